"""Write a config that trains on a labelling tool's export."""

from __future__ import annotations

import argparse
import dataclasses
from typing import TYPE_CHECKING, Any, Iterator

from mmlabelcheck.cli import options
from mmlabelcheck.cli.terminal import show, working
from mmlabelcheck.core.errors import OpenChoice
from mmlabelcheck.core.report import ERROR
from mmlabelcheck.core.shell import shell
from mmlabelcheck.engine.options import Options
from mmlabelcheck.formats.common.class_lists import parse_stored_value
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import has_operators
from mmlabelcheck.init.options import InitOptions
from mmlabelcheck.report.lines import Line, fit_lines, table_lines
from mmlabelcheck.report.tallies import split_table
from mmlabelcheck.report.text import report_lines

if TYPE_CHECKING:
    from mmlabelcheck.init.steps import Initialised
    from mmlabelcheck.scan.scanner import Progress


def stored_value(text: str) -> str:
    parse_stored_value(text)
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('data', metavar='DATA', help='the folder or the zip file of the export; it is not changed')
    add('-o', '--output', required=True, metavar='NEW.py', help='the new config')
    add(
        '--base',
        metavar='CONFIG',
        help='the config to inherit from: a path, mmseg::... or mmdet::...; default: a small model',
    )
    add_reading(parser)
    add(
        '--val-share',
        type=float,
        default=0.2,
        metavar='S',
        help='the share of val, if the export has no split; default: 0.2',
    )
    add('--split-like', metavar='CONFIG', help='keep the split and the class ids of this config')
    add(
        '--keep-schedule',
        action='store_true',
        help="keep the base's batch, schedule and image size",
    )
    add('--force', action='store_true', help='replace the output if it exists')


def add_reading(parser: argparse.ArgumentParser) -> None:
    """These say what the files of an export mean. `update` takes them too."""
    add = parser.add_argument
    add(
        '--classes',
        metavar='A,B,C',
        help="names in the order of their ids, '0=a,#ff0000=b' for values, or 'old=new'",
    )
    add(
        '--ignore-index',
        dest='ignore',
        type=stored_value,
        metavar='N',
        help='the value or colour of pixels without a label',
    )
    add(
        '--stray',
        choices=('nearest', 'ignore'),
        help='give the stray pixels of masks the class beside them, or ignore them',
    )
    add('--labels', default='', metavar='TEXT', help='use only label files with this in their path')
    add(
        '--crowds',
        choices=('train', 'ignore'),
        help='whether to train on crowds and difficult objects; by default they are ignored',
    )
    add(
        '--run-lengths',
        choices=('columns', 'rows'),
        help='the direction in which the masks of a CSV file count their pixels',
    )
    add(
        '--class-key',
        metavar='NAME',
        help="the column of a table, or the attribute of VIA, that has the class; or 'none'",
    )
    add(
        '--other-size',
        choices=('scale', 'keep', 'skip'),
        help='what becomes of labels that record another size than their image has',
    )
    add('--leave-out', action='store_true', help='go on although files or labels cannot be used')
    options.add_imports(parser)
    options.add_writable(parser)
    options.add_workers(parser)
    options.add_no_cache(parser)


def select_options(arguments: argparse.Namespace) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(InitOptions)]
    return {name: value for name, value in vars(arguments).items() if name in names}


def execute(arguments: argparse.Namespace) -> int:
    from mmlabelcheck.init.steps import init

    try:
        with working() as progress:
            done = init(InitOptions(**select_options(arguments)), make_options(arguments, progress))
    except OpenChoice as choice:
        show(fit_lines(choice_lines(choice)))
        return 1
    written = Line(f'wrote {arguments.output}', 'bold')
    notes = fit_lines(map(Line, done.notes))
    show([*notes, written, *result_lines(done), *advice_lines(done, arguments.output)])
    return int(not done.report.ok)


def make_options(arguments: argparse.Namespace, progress: Progress) -> Options:
    # Here, --ignore names a stored value, and not a rule.
    return dataclasses.replace(options.options_from(arguments, progress), ignore=())


def result_lines(done: Initialised) -> Iterator[Line]:
    if done.report.tallies:
        yield from (Line(), Line('What will train:', 'bold'))
        yield from table_lines(split_table(done.report.tallies))
    yield from (Line(), *report_lines(done.report), Line())


def advice_lines(done: Initialised, config: str) -> Iterator[Line]:
    if done.report.at(ERROR):
        yield Line(f'{config} cannot train until these errors are repaired.', 'bold red')
        return
    if not has_operators():
        yield Line('The training script needs the full mmcv, but only mmcv-lite is here.')
    yield Line('To train, run this from the same folder:', 'bold')
    yield Line(f'  {done.command}')


def choice_lines(choice: OpenChoice) -> Iterator[Line]:
    yield Line(f'{choice}. Run this again with:', 'bold')
    for words, meaning in choice.answers:
        yield Line(f'  {shell(words)}', 'green', is_command=True)
        yield Line(f'      {meaning}')
    yield Line('nothing was written', 'bold')
