"""Compare one or more configs with all their labels."""

from __future__ import annotations

import argparse
from dataclasses import replace

from mmlabelcheck.cli import options
from mmlabelcheck.cli.saved_check import Output, load_output, make_key, save_output
from mmlabelcheck.cli.terminal import CANNOT_RUN, complain, show, show_json, working
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.engine.check import Checker, open_checker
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
    if arguments.html or arguments.launcher != 'none':
        if others:
            raise CannotRun('--html and --launcher are for one config at a time')
        return options.report_on(options.check_from(arguments, first), arguments)
    with open_checker() as checker:
        if others:
            return _check_several(checker, arguments)
        output = _check(checker, arguments, first, _make_key(arguments, first))
    if arguments.format == 'json':
        show_json(output.json)
    else:
        show(output.lines)
    return int(not output.ok)


def _check_several(checker: Checker, arguments: argparse.Namespace) -> int:
    """One that cannot be checked does not stop the others."""
    statuses: list[int] = []
    results = []
    # Loading a config may change the environment, which is a part of each key.
    keys = {path: _make_key(arguments, path) for path in arguments.config}
    for path in arguments.config:
        if arguments.format == 'text':
            show([*([Line()] if statuses else ()), Line(f'{path}:', 'bold underline')])
        try:
            output = _check(checker, arguments, path, keys[path])
        except CannotRun as error:
            complain(str(error))
            statuses.append(CANNOT_RUN)
            results.append({'config': path, 'error': str(error)})
            continue
        statuses.append(int(not output.ok))
        results.append({'config': path, **output.json})
        if arguments.format == 'text':
            show(output.lines)
    if arguments.format == 'json':
        show_json(results)
    return max(statuses)


def _make_key(arguments: argparse.Namespace, path: str) -> bytes | None:
    """None if no output is saved or reused."""
    # Whether a model can run depends on the free memory, which no stamp shows.
    if not arguments.owns_process or arguments.no_cache or arguments.deep or arguments.imports:
        return None
    return make_key({**vars(arguments), 'config': path, 'execute': None, 'format': None})


def _check(checker: Checker, arguments: argparse.Namespace, path: str, key: bytes | None) -> Output:
    with working() as progress:
        if key and (saved := load_output(key)):
            return saved
        task = replace(options.check_from(arguments, path), records_inputs=bool(key))
        report = checker.report(task, progress)
    output = Output(report.ok, report.to_dict(), list(report_lines(report, arguments.info)))
    if key and report.inputs:
        save_output(key, output, report.inputs)
    return output
