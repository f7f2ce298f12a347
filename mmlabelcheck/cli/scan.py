"""Say what a folder or a label file holds, and check it, with no config."""

from __future__ import annotations

import argparse
import os
from dataclasses import replace
from functools import partial
from typing import Callable

from mmlabelcheck.cli import options
from mmlabelcheck.cli.terminal import LISTING, working
from mmlabelcheck.core.annotations import Annotations
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.reading import AS_COCO
from mmlabelcheck.core.report import Report
from mmlabelcheck.engine.check import CheckTask
from mmlabelcheck.engine.workplace import Subject
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.trainers.coco_file import CocoFile
from mmlabelcheck.hosts.trainers.folder import Folder
from mmlabelcheck.hosts.trainers.object_export import ObjectExport
from mmlabelcheck.scan.scanner import Scanner, Share


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'path', help='a folder, a list of masks or of image and mask, or a label file'
    )
    parser.add_argument(
        '--num-classes',
        type=options.positive,
        metavar='N',
        help='the number of classes; without it, masks are only counted',
    )
    options.add_ignore_index(parser)
    parser.add_argument(
        '--reduce-zero-label', action='store_true', help='0 means no label, and the ids start at 1'
    )
    options.add_root(parser)
    options.add_reporting(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mmlabelcheck.commands.scan import add_export, add_stored_values, find_export_at

    path, count = arguments.path, arguments.num_classes
    with working(LISTING):
        export = find_export_at(path, expects_masks=bool(count))
    declared = count, arguments.ignore_index, arguments.reduce_zero_label, arguments.root
    open_project: Callable[[], Project] = partial(Folder, path, *declared, export)
    describe: Callable[[Evidence, Report], Report] | None = None if count else add_stored_values
    scanner = Scanner(arguments.workers, not arguments.no_cache)
    if export:
        describe = partial(add_export, export, path)
        if not export.has_masks:
            open_project = partial(ObjectExport, path, export, count, os.path.isdir(path))
    elif path.lower().endswith('.json'):
        open_project = partial(CocoFile, path, count, _read_coco(path, scanner))
        describe = None if count else _describe_boxes
    task = CheckTask(bool(arguments.html), describe, [Share(scanner.results)])
    return options.report_on(Subject(open_project), task, arguments)


def _read_coco(path: str, scanner: Scanner) -> Annotations:
    """It is read before the check, which needs its categories as the classes."""
    with working('reading the file'):
        scanner.scan([Job(AS_COCO, path)])
    data: Annotations = scanner.snapshot().of(AS_COCO)[path]
    if data.error and not os.path.isfile(path):
        raise CannotRun(f'cannot read {path}: there is no such file')
    return data


def _describe_boxes(evidence: Evidence, report: Report) -> Report:
    return replace(report, about=(f'{report.subject} is a COCO file',) if report.tallies else ())
