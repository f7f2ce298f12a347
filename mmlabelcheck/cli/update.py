"""Give a config that `init` wrote the labels of a new delivery."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING, Iterator

from mmlabelcheck.cli import init, options
from mmlabelcheck.cli.terminal import show, show_json, working
from mmlabelcheck.core.errors import OpenChoice
from mmlabelcheck.core.report import Table, plain
from mmlabelcheck.report.lines import Line, fit_lines, table_lines

if TYPE_CHECKING:
    from mmlabelcheck.init.update import Updated

_SHOWN_IMAGES = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'config', help='the config that `init` wrote; only the file that it inherits is changed'
    )
    parser.add_argument('--data', metavar='DATA', help='the export, if it now lies elsewhere')
    parser.add_argument(
        '--patch', metavar='DATA', help='a folder or a zip file with only the corrected labels'
    )
    parser.add_argument(
        '--dry-run', action='store_true', help='show and check the result, and change nothing'
    )
    parser.add_argument('--keep-val', action='store_true', help='put new images into train only')
    options.add_strict(parser)
    options.add_format(parser)
    init.add_reading(parser)
    parser.add_argument(
        '--force', action='store_true', help='replace the generated file although it was edited'
    )


def execute(arguments: argparse.Namespace) -> int:
    from mmlabelcheck.init.update import Request, update

    given = {name: value for name, value in init.select_options(arguments).items() if value}
    flags = arguments.force, arguments.dry_run, arguments.keep_val
    try:
        with working() as progress:
            request = Request(arguments.config, given, *flags, arguments.patch)
            done = update(request, init.make_options(arguments, progress))
    except OpenChoice as choice:
        if arguments.format == 'json':
            answers = [dict(add=words, meaning=meaning) for words, meaning in choice.answers]
            show_json(dict(question=str(choice), answers=answers, written=False))
        else:
            show(fit_lines(init.choice_lines(choice)))
        return 1
    if arguments.format == 'json':
        changes = dict(
            written=not arguments.dry_run,
            notes=done.notes,
            images=[image._asdict() for image in done.images],
            classes=plain(done.classes._asdict()),
        )
        show_json(json.loads(done.draft.respell(json.dumps({**done.report.to_dict(), **changes}))))
    else:
        show(one._replace(text=done.draft.respell(one.text)) for one in _lay_out(done, arguments))
    return int(not done.report.ok)


def _lay_out(done: Updated, arguments: argparse.Namespace) -> Iterator[Line]:
    yield from fit_lines(map(Line, done.notes))
    if done.images:
        yield Line()
        yield from table_lines(Table(('image', 'split', 'change'), done.images[:_SHOWN_IMAGES]))
    if (more := len(done.images) - _SHOWN_IMAGES) > 0:
        yield Line(f'  and {more:,} more, which --format json lists', 'dim')
    yield from (Line(), *table_lines(done.classes), *init.result_lines(done))
    if arguments.dry_run:
        yield Line('Nothing was written. To take this delivery, leave out --dry-run.', 'bold')
    else:
        yield from init.advice_lines(done, arguments.config)
