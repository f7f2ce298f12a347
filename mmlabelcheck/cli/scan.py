"""Check a folder of masks, a list file or a COCO file, with no config."""

from __future__ import annotations

import argparse

from mmlabelcheck.cli import options
from mmlabelcheck.hosts.trainers.coco_file import CocoFile
from mmlabelcheck.hosts.trainers.folder import Folder
from mmlabelcheck.model.errors import CannotRun


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'path', help='a folder, a list of masks or of image and mask, or a COCO file'
    )
    parser.add_argument(
        '--num-classes', type=options.positive, metavar='N', help='needed for masks'
    )
    parser.add_argument('--ignore-index', type=int, default=255, metavar='V', help='default: 255')
    parser.add_argument(
        '--reduce-zero-label', action='store_true', help='0 is void; ids start at 1'
    )
    options.add_root(parser)
    options.add_reporting(parser)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.path.lower().endswith('.json'):
        return options.report_on(lambda: CocoFile(arguments.path, arguments.num_classes), arguments)
    if not arguments.num_classes:
        raise CannotRun('masks do not say how many classes there are: give --num-classes')
    declared = arguments.num_classes, arguments.ignore_index, arguments.reduce_zero_label
    return options.report_on(lambda: Folder(arguments.path, *declared, arguments.root), arguments)
