"""Write a config that trains on a labelling tool's export."""

from __future__ import annotations

import argparse
from typing import Iterator

from mmlabelcheck.cli import options
from mmlabelcheck.cli.terminal import show, working
from mmlabelcheck.core.errors import OpenChoice
from mmlabelcheck.core.recipes import Stored, colour_key
from mmlabelcheck.core.shell import shell
from mmlabelcheck.report.lines import Line, table_lines
from mmlabelcheck.report.tallies import split_table
from mmlabelcheck.report.text import report_lines


def stored_value(text: str) -> Stored:
    return (
        colour_key(tuple(bytes.fromhex(text[1:])))
        if text[:1] == '#' and len(text) == 7
        else int(text)
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('data', metavar='DATA', help='the folder of the export; it is not changed')
    parser.add_argument('-o', '--output', required=True, metavar='NEW.py')
    parser.add_argument(
        '--base', metavar='CONFIG', help='a path, mmseg::... or mmdet::...; default: a small model'
    )
    parser.add_argument(
        '--classes', metavar='A,B,C', help="names in the order of their ids, or '0=a,#ff0000=b'"
    )
    parser.add_argument(
        '--ignore-index', type=stored_value, metavar='N', help='the value or colour that is void'
    )
    parser.add_argument(
        '--val-share',
        type=float,
        default=0.2,
        metavar='S',
        help='if there is no split; default: 0.2',
    )
    parser.add_argument(
        '--labels', default='', metavar='TEXT', help='use only label files with this in their path'
    )
    parser.add_argument(
        '--crowds', choices=('train', 'ignore'), help='what to do with crowds and difficult objects'
    )
    parser.add_argument('--force', action='store_true', help='replace the output if it exists')
    options.add_imports(parser)
    options.add_workers(parser)
    options.add_no_cache(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mmlabelcheck.commands.init.steps import InitOptions, init
    from mmlabelcheck.formats.common.class_lists import given_classes

    wanted = InitOptions(
        data=arguments.data,
        output=arguments.output,
        base=arguments.base,
        classes=None if arguments.classes is None else given_classes(arguments.classes),
        ignore=arguments.ignore_index,
        val_share=arguments.val_share,
        labels=arguments.labels,
        force=arguments.force,
        imports=arguments.imports,
        crowds=arguments.crowds,
    )
    try:
        with working() as progress:
            done = init(wanted, options.options_from(arguments, progress))
    except OpenChoice as choice:
        show(_choice_lines(choice))
        return 1
    lines = [*map(Line, done.notes), Line(f'wrote {arguments.output}', 'bold'), Line()]
    if done.report.tallies:
        lines += [
            Line('What will train:', 'bold'),
            *table_lines(split_table(done.report.tallies)),
            Line(),
        ]
    lines += [*report_lines(done.report), Line()]
    if done.report.ok:
        lines += [
            Line('To train, run this from the same folder:', 'bold'),
            Line(f'  {done.command}'),
        ]
    else:
        lines.append(
            Line(f'{arguments.output} cannot train until these errors are repaired.', 'bold red')
        )
    show(lines)
    return int(not done.report.ok)


def _choice_lines(choice: OpenChoice) -> Iterator[Line]:
    yield Line(f'{choice}. Run this again with:', 'bold')
    for words, meaning in choice.answers:
        yield Line(f'  {shell(words)}', 'green')
        yield Line(f'      {meaning}')
    yield Line('nothing was written', 'bold')
