"""The options that several commands share."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING

from mmlabelcheck.cli.terminal import LISTING, LOADING, show, show_json, working
from mmlabelcheck.commands.check import require_files
from mmlabelcheck.core.report import ERROR, Report
from mmlabelcheck.engine.check import Checker, CheckTask
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.ranks import LAUNCHERS, join_ranks
from mmlabelcheck.engine.workplace import Subject, open_workplace
from mmlabelcheck.hosts.registry import TRAINERS
from mmlabelcheck.report.affected_table import write_affected
from mmlabelcheck.report.lines import Line
from mmlabelcheck.report.pull_request import render_github, render_markdown
from mmlabelcheck.report.tallies import describe_files
from mmlabelcheck.report.text import report_lines

if TYPE_CHECKING:
    from mmlabelcheck.scan.scanner import Progress

_FOR_PULL_REQUESTS = {'markdown': render_markdown, 'github': render_github}


def positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'{text!r} is not a whole number of at least 1')
    return int(text)


def add_loading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action='extend',
        default=[],
        metavar='KEY=VALUE',
        help='override config keys, as with tools/train.py',
    )
    add_imports(parser)


def add_imports(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--import',
        dest='imports',
        action='append',
        default=[],
        metavar='MODULE',
        help='import this first, as your training script does; it may hold rules of your own',
    )


def add_writable(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--writable',
        action='append',
        default=[],
        metavar='DIR',
        help='let your code write into this folder, as for a lock file; this may be repeated',
    )


def add_config(
    parser: argparse.ArgumentParser,
    several: bool = False,
    text: str = 'the config that you train with',
) -> None:
    parser.add_argument('config', nargs='+' if several else None, help=text)
    add_loading(parser)
    add_writable(parser)
    parser.add_argument(
        '--trainer',
        choices=list(TRAINERS),
        help='whose config it is; by default, that is recognised from the file',
    )
    add_root(parser)
    parser.add_argument('--model-cfg', metavar='FILE', help="Darknet's .cfg file")


def add_root(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--root',
        metavar='DIR',
        help="the folder at which the paths in a list or in another trainer's config start",
    )


def add_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--workers',
        type=positive,
        metavar='N',
        help='the number of threads that read files; by default, one for each usable CPU',
    )


def add_speed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--max-samples',
        type=positive,
        metavar='N',
        help='read only so many samples; each run takes the same ones',
    )
    add_workers(parser)
    add_no_cache(parser)


def add_no_cache(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--no-cache', action='store_true', help='neither read nor write the cache')


def add_ignore(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--ignore',
        action='append',
        default=[],
        metavar='RULE',
        help='silence a rule; this may be repeated',
    )


def add_ignore_index(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        '--ignore-index',
        type=int,
        default=255,
        metavar='V',
        help='the value of pixels without a label; default: 255',
    )


def add_format(parser: argparse.ArgumentParser, *further: str) -> None:
    choices = 'text', 'json', *further
    parser.add_argument(
        '--format', choices=choices, default='text', help='of the output; default: text'
    )


def add_strict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--strict', action='store_true', help='exit with 1 on warnings too')


def add_reporting(parser: argparse.ArgumentParser) -> None:
    add_format(parser, *_FOR_PULL_REQUESTS)
    parser.add_argument('--html', metavar='FILE', help='also write a page with pictures')
    parser.add_argument('--csv', metavar='FILE', help='also write a table of every affected file')
    add_strict(parser)
    parser.add_argument('--info', action='store_true', help='show remarks that are not faults')
    add_ignore(parser)
    add_speed(parser)
    parser.add_argument(
        '--launcher',
        choices=LAUNCHERS,
        default='none',
        help='share the files among the processes that torchrun or srun has started',
    )


def subject_from(arguments: argparse.Namespace, config: str) -> Subject:
    names = ('cfg_options', 'trainer', 'root', 'model_cfg', 'imports', 'checkpoint')
    return Subject.from_config(config, **{name: vars(arguments).get(name) for name in names})


def options_from(arguments: argparse.Namespace, progress: Progress | None = None) -> Options:
    given = vars(arguments)
    names = ('config_only', 'deep', 'ignore', 'strict', 'max_samples', 'workers', 'writable')
    chosen = {name: given[name] for name in (*names, 'baseline') if name in given}
    return Options(**chosen, use_cache=not given.get('no_cache'), progress=progress)


def report_on(subject: Subject, task: CheckTask, arguments: argparse.Namespace) -> int:
    wanted = replace(options_from(arguments), lists_all=bool(arguments.csv))
    require_files(wanted, arguments.csv, task.baseline_to_write)
    with open_workplace() as workplace:
        checker = Checker(workplace, join_ranks(arguments.launcher))
        with working(LISTING if arguments.command == 'scan' else LOADING) as progress:
            report = checker.report(subject, replace(wanted, progress=progress), task)
        with checker.ranks.waiting_for_the_leader():
            if checker.ranks.leads:
                give(report, arguments)
            if checker.ranks.leads and arguments.csv:
                write_affected(arguments.csv, report)
            if checker.ranks.leads and arguments.html:
                with working('drawing the page'):
                    checker.draw_page().write(arguments.html)
    return int(not report.ok)


def give(report: Report, arguments: argparse.Namespace) -> None:
    if arguments.format == 'json':
        show_json(report.to_dict())
    elif render := _FOR_PULL_REQUESTS.get(arguments.format):
        show(map(Line, render(report, arguments.info)))
    else:
        show([*describe_files(report), *report_lines(report, arguments.info)])
        if written := vars(arguments).get('write_baseline'):
            failure = f'{written} was not written, since errors may hide warnings'
            show([Line(failure if report.at(ERROR) else f'wrote {written}', 'bold')])
