"""Compare one or more configs with all their labels."""

from __future__ import annotations

import argparse

from mmlabelcheck.cli import options
from mmlabelcheck.cli.terminal import CANNOT_RUN, complain, show, show_json, working
from mmlabelcheck.commands.check import require_files
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.engine.check import Checker, CheckTask
from mmlabelcheck.engine.workplace import open_workplace
from mmlabelcheck.hosts.openmmlab.config.children import add_children
from mmlabelcheck.report.lines import Line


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
    parser.add_argument(
        '--with-children',
        action='store_true',
        help='also check the configs that inherit from these, and skip those in _base_',
    )
    baseline = parser.add_mutually_exclusive_group()
    baseline.add_argument(
        '--baseline',
        metavar='FILE',
        help="count only the warnings that are not in this file; default: the hook's baseline",
    )
    baseline.add_argument(
        '--write-baseline', metavar='FILE', help="record today's warnings as accepted"
    )
    options.add_reporting(parser)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.with_children:
        arguments.config = add_children(arguments.config)
    elif len(arguments.config) == 1:
        task = CheckTask(bool(arguments.html), baseline_to_write=arguments.write_baseline)
        subject = options.subject_from(arguments, arguments.config[0])
        return options.report_on(subject, task, arguments)
    if arguments.html or arguments.csv or arguments.write_baseline or arguments.launcher != 'none':
        raise CannotRun(
            '--html, --csv, --write-baseline and --launcher are for one config at a time'
        )
    require_files(options.options_from(arguments), None, None)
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
        if arguments.format != 'json':
            options.give(report, arguments)
    if arguments.format == 'json':
        show_json(results)
    return max(statuses, default=0)
