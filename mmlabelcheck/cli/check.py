"""Compare one or more configs with all their labels."""

from __future__ import annotations

import argparse

from mmlabelcheck.cli import options
from mmlabelcheck.cli.terminal import CANNOT_RUN, complain, show, show_json, working
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.engine.check import Checker, CheckTask
from mmlabelcheck.engine.workplace import open_workplace
from mmlabelcheck.report.lines import Line
from mmlabelcheck.report.text import report_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser, several=True)
    parser.add_argument(
        '--config-only', action='store_true', help='check only the config, and read no data'
    )
    parser.add_argument(
        '--deep', action='store_true', help='also decode every image, and run the model on the CPU'
    )
    parser.add_argument(
        '--checkpoint', metavar='FILE', help='also compare the classes of a checkpoint to be tested'
    )
    options.add_reporting(parser)


def execute(arguments: argparse.Namespace) -> int:
    first, *others = arguments.config
    if not others:
        task = CheckTask(with_page=bool(arguments.html))
        return options.report_on(options.subject_from(arguments, first), task, arguments)
    if arguments.html or arguments.launcher != 'none':
        raise CannotRun('--html and --launcher are for one config at a time')
    with open_workplace() as workplace:
        return _check_several(Checker(workplace), arguments)


def _check_several(checker: Checker, arguments: argparse.Namespace) -> int:
    """One that cannot be checked does not stop the others."""
    statuses: list[int] = []
    results = []
    for path in arguments.config:
        if arguments.format == 'text':
            show([*([Line()] if statuses else ()), Line(f'{path}:', 'bold underline')])
        try:
            with working() as progress:
                subject = options.subject_from(arguments, path)
                report = checker.report(subject, options.options_from(arguments, progress))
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
