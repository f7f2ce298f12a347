"""Check configs and all their labels."""

from __future__ import annotations

import argparse

from mmlabelcheck.cli import options
from mmlabelcheck.cli.terminal import CANNOT_RUN, complain, show, show_json, working
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.engine.check import Checker, open_checker
from mmlabelcheck.report.lines import Line
from mmlabelcheck.report.text import report_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser, several=True)
    parser.add_argument('--config-only', action='store_true', help='read no data')
    parser.add_argument(
        '--deep', action='store_true', help='also decode every image, and run the model on the CPU'
    )
    parser.add_argument(
        '--checkpoint', metavar='FILE', help='also compare the classes of a checkpoint to be tested'
    )
    options.add_reporting(parser)


def execute(arguments: argparse.Namespace) -> int:
    first, *others = arguments.config
    if others:
        with open_checker() as checker:
            return _check_several(checker, arguments)
    return options.report_on(options.check_from(arguments, first), arguments)


def _check_several(checker: Checker, arguments: argparse.Namespace) -> int:
    """One that cannot be checked does not stop the others."""
    if arguments.html or arguments.launcher != 'none':
        raise CannotRun('--html and --launcher are for one config at a time')
    statuses: list[int] = []
    results = []
    for path in arguments.config:
        if arguments.format == 'text':
            show([*([Line()] if statuses else ()), Line(f'{path}:', 'bold underline')])
        try:
            with working() as progress:
                report = checker.report(options.check_from(arguments, path), progress)
        except CannotRun as error:
            complain(str(error))
            statuses.append(CANNOT_RUN)
            results.append({'config': path, 'error': str(error)})
            continue
        statuses.append(int(not report.ok))
        results.append({'config': path, **report.to_dict()})
        if arguments.format == 'text':
            show(report_lines(report, arguments.info))
    if arguments.format == 'json':
        show_json(results)
    return max(statuses)
