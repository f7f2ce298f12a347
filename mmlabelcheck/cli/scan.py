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
from mmlabelcheck.labels.masks import masks_read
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
    path, count = arguments.path, arguments.num_classes
    if not count and (status := _describe_an_export(arguments)) is not None:
        return status
    open_project: Callable[[], Project]
    scanner = Scanner(arguments.workers, not arguments.no_cache)
    if path.lower().endswith('.json'):
        data = _read_coco(path, scanner)
        open_project, describe = partial(CocoFile, path, count, data), _describe_boxes
    else:
        declared = count, arguments.ignore_index, arguments.reduce_zero_label
        open_project, describe = partial(Folder, path, *declared, arguments.root), _describe_masks
    task = CheckTask(bool(arguments.html), None if count else describe, [Share(scanner.results)])
    return options.report_on(Subject(open_project), task, arguments)


def _read_coco(path: str, scanner: Scanner) -> Annotations:
    """It is read before the check, which needs its categories as the classes."""
    with working('reading the file'):
        scanner.scan([Job(AS_COCO, path)])
    data: Annotations = scanner.snapshot().of(AS_COCO)[path]
    if data.error and not os.path.isfile(path):
        raise CannotRun(f'cannot read {path}: there is no such file')
    return data


def _describe_an_export(arguments: argparse.Namespace) -> int | None:
    from mmlabelcheck.commands.scan import describe_export, find_export_at

    with working(LISTING) as progress:
        export = find_export_at(arguments.path)
        if export is None:
            return None
        if arguments.html:
            raise CannotRun('for a page about a whole export, run `init` and then `check --html`')
        scanner = Scanner(arguments.workers, not arguments.no_cache, progress)
        report = describe_export(export, arguments.path, scanner)
    options.give(report, arguments)
    return 0


def _describe_masks(evidence: Evidence, report: Report) -> Report:
    from mmlabelcheck.commands.scan import add_stored_values

    return add_stored_values(report, masks_read(evidence.setup.masks[0], evidence.scanned))


def _describe_boxes(evidence: Evidence, report: Report) -> Report:
    return replace(report, about=(f'{report.subject} is a COCO file',) if report.tallies else ())
