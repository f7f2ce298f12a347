"""Write repaired masks, or a repaired COCO file, to a new place."""

from __future__ import annotations

import argparse
import dataclasses
from functools import partial

from mmlabelcheck.cli import options
from mmlabelcheck.cli.terminal import LISTING, show, working
from mmlabelcheck.commands.convert.for_config import convert
from mmlabelcheck.commands.convert.mask_keys import parse_mapping
from mmlabelcheck.commands.convert.steps import Request
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.recipes import CocoRecipe, ContentRecipe, MaskRecipe
from mmlabelcheck.engine.workplace import open_workplace
from mmlabelcheck.formats.coco.repair import CONVENTIONS
from mmlabelcheck.report.lines import Line, table_lines
from mmlabelcheck.report.text import change_lines

_PRESET_HELP = {
    'binary': 'turn 0 and 255 into 0 and 1',
    'dense': 'turn the grey levels, in rising order, into 0, 1, 2 and so on',
    'cityscapes': 'turn the label ids of Cityscapes into its train ids',
    'palette': 'turn colours into ids, by the palette of --config',
}
_MASK_OPTIONS = ('map', 'preset', 'num_classes', 'stray', 'alpha', 'only_colours', 'grey', 'suffix')
_COCO_OPTIONS = [field.name for field in dataclasses.fields(CocoRecipe)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('source', metavar='SRC', help='a folder of masks, one mask, a COCO .json file, or a list')
    add('destination', metavar='DST', help='the new folder or file; it may not overlap SRC')
    add('--config', help='the config that reads SRC, to print its exact change')
    options.add_loading(parser)
    options.add_writable(parser)
    add('--dry-run', action='store_true', help='show the mapping and the counts, and write nothing')
    add('--force', action='store_true', help='replace files in DST that have other content')
    options.add_workers(parser)

    masks = parser.add_argument_group('masks')
    mapping = masks.add_mutually_exclusive_group()
    mapping.add_argument(
        '--map',
        nargs='+',
        metavar='OLD=NEW',
        help="give each grey level or colour an id, as in 0=0,255=1 or '#ff0000=1'",
    )
    for name, text in _PRESET_HELP.items():
        mapping.add_argument(
            f'--{name}', dest='preset', action='store_const', const=name, help=text
        )
    mapping.add_argument(
        '--num-classes', type=options.positive, metavar='N', help='keep 0..N-1 and the ignore value'
    )
    add = masks.add_argument
    add(
        '--stray',
        choices=('nearest', 'ignore'),
        help='give any other value the class beside it, or ignore it; by default it is an error',
    )
    options.add_ignore_index(masks)
    add('--alpha', action='store_true', help='the label is in the alpha channel')
    add(
        '--only-colours',
        action='store_true',
        help='in a folder with both kinds, masks with one channel keep their values',
    )
    add('--grey', action='store_true', help='write no palette, for trainers that read with OpenCV')
    add('--suffix', help='convert only the files that end in this')

    add = parser.add_argument_group('COCO files').add_argument
    add('--renumber', action='store_true', help='give annotations the ids 1, 2, 3 and so on')
    add('--drop-repeats', action='store_true', help='keep one of each box that occurs twice')
    add(
        '--recompute-areas',
        action='store_true',
        help='compute each area from the outline, or else from the box',
    )
    add('--categories-like', metavar='FILE', help="take this file's order of categories")
    add(
        '--rename',
        action='append',
        default=[],
        metavar='OLD=NEW',
        help='rename a class, or merge it into another; this also takes a folder of VOC files',
    )
    add('--merge-categories', action='store_true', help='join categories of one name')
    add('--shift-categories', type=int, default=0, metavar='N', help='add N to each category_id')
    add('--boxes-from', choices=CONVENTIONS, help='what the four numbers of the stored boxes mean')
    add(
        '--fix-types',
        action='store_true',
        help='turn texts into numbers, and add a missing iscrowd or info',
    )
    add('--encoding', help='the encoding of SRC, such as gbk, if it is not Unicode')

    by_contents = parser.add_argument_group(
        'by the images of --config'
    ).add_mutually_exclusive_group()
    for recipe in ContentRecipe:
        by_contents.add_argument(
            recipe.value, dest='contents', action='store_const', const=recipe, help=recipe.summary
        )


def execute(arguments: argparse.Namespace) -> int:
    given = {**vars(arguments), 'rename': tuple(arguments.rename)}
    is_coco = arguments.source.lower().endswith('.json') or bool(arguments.rename)
    others = [name for name in (*_MASK_OPTIONS, *_COCO_OPTIONS) if given[name]]
    if arguments.contents and others:
        raise CannotRun(f'{arguments.contents.value} takes no other repair; convert twice')
    if wrong := [name for name in (_MASK_OPTIONS if is_coco else _COCO_OPTIONS) if given[name]]:
        name = given['preset'] if wrong[0] == 'preset' else wrong[0].replace('_', '-')
        raise CannotRun(f'--{name} is not for {"COCO files" if is_coco else "masks"}')
    if not 0 <= arguments.ignore_index <= 255 or (arguments.num_classes or 0) > 256:
        raise CannotRun('an 8-bit mask holds only ids and an ignore value within 0..255')
    if arguments.stray and not (arguments.map or arguments.preset or arguments.num_classes):
        raise CannotRun('--stray needs to know the valid values: give --num-classes or a mapping')
    recipe = arguments.contents
    if is_coco and not recipe:
        recipe = CocoRecipe(**{name: given[name] for name in _COCO_OPTIONS})
    elif not recipe:
        mapping = parse_mapping(','.join(arguments.map)) if arguments.map else None
        names = ('ignore_index', *_MASK_OPTIONS[1:])
        recipe = MaskRecipe(mapping, **{name: given[name] for name in names})
    paths = arguments.source, arguments.destination
    request = Request(*paths, dry_run=arguments.dry_run, force=arguments.force)
    work = partial(convert, request, recipe, {})
    with working(LISTING) as progress, open_workplace() as workplace:
        reading = options.options_from(arguments, progress)
        if arguments.config:
            done = workplace.run(options.subject_from(arguments, arguments.config), work, reading)
        else:
            done = work(None, reading)
    lines = [*(table_lines(done.table) if done.table else ()), *map(Line, done.lines)]
    if done.patch:
        lines += [
            Line('To use it, set:', 'bold'),
            *change_lines(done.patch, done.cfg_options, '  '),
        ]
    show(lines if done.patch else [*lines, Line(done.advice, 'bold')])
    return 0
