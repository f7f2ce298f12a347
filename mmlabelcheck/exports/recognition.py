"""Which export a folder holds, and which split each of its images is in."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Callable, Iterator

from mmlabelcheck.exports.coco import read_coco
from mmlabelcheck.exports.folder import SPLIT_WORDS, ExportFolder, stem_of
from mmlabelcheck.exports.labelme import read_labelme
from mmlabelcheck.exports.masks import read_masks
from mmlabelcheck.exports.voc import read_voc
from mmlabelcheck.exports.yolo import read_yolo
from mmlabelcheck.hosts.parsing.lists import IMAGE_SUFFIXES, lines_of
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.exports import Export, Task
from mmlabelcheck.model.sources import Split

_OF_OBJECTS = (read_coco, read_labelme, read_voc, read_yolo)
_LISTS = tuple(f'{word}.txt' for word in SPLIT_WORDS)


def find_export(folder: ExportFolder, task: Task | None) -> Export | None:
    """Where a folder has several formats, the first that can serve the task."""
    readers: tuple[Callable[[ExportFolder], Export | None], ...] = (*_OF_OBJECTS, read_masks)
    if task == 'masks':
        readers = (read_masks, *_OF_OBJECTS)
    first = None
    for export in filter(None, (read(folder) for read in readers)):
        first = first or export
        if export.items and serves(export, task):
            return _with_listed_splits(folder, export)
    return first


def serves(export: Export, task: Task | None) -> bool:
    if export.format == 'masks':
        return task in (None, 'masks')
    return task in (None, 'boxes') or export.has_outlines


def no_export(folder: ExportFolder) -> CannotRun:
    text = f'found no labels for the images in {folder.root}'
    if folder.only:
        text += f' whose path has {folder.only!r}'
    if not folder.images:
        text = f'{folder.root} holds no images. Export them together with the labels'
    elif folder.named('annotations.xml'):
        text += ". annotations.xml is CVAT's own format; export the task as COCO"
    elif any('-tag-' in os.path.basename(path) for path in folder.images):
        text += '. Label Studio does not say whose brush masks these are; export COCO'
    else:
        text += '. It may hold masks that are named after them, COCO, Pascal VOC, YOLO or labelme'
    return CannotRun(text)


def _with_listed_splits(folder: ExportFolder, export: Export) -> Export:
    """Lists such as ImageSets/Main/train.txt count unless the folders give a split."""
    if {'train', 'val'} <= {item.split for item in export.items}:
        return export
    lists = folder.named(*_LISTS)
    preferred = 'Segmentation' if export.format == 'masks' else 'Main'
    lists = [path for path in lists if preferred in folder.folders_of(path)] or lists
    splits: dict[str, Split] = {}
    for path in sorted(lists, key=lambda path: SPLIT_WORDS[stem_of(path).lower()] != 'train'):
        for stem in _stems_in(path):
            splits.setdefault(stem, SPLIT_WORDS[stem_of(path).lower()])
    items = [one._replace(split=splits.get(stem_of(one.image), one.split)) for one in export.items]
    return export if items == list(export.items) else replace(export, items=items, documents={})


def _stems_in(path: str) -> Iterator[str]:
    for line in filter(None, map(str.strip, lines_of(path)[0])):
        for entry in {line, line.replace(',', ' ').split()[0] if line.strip(', ') else line}:
            name = os.path.basename(entry.replace('\\', '/').lstrip('\ufeff'))
            yield stem_of(name) if name.lower().endswith(IMAGE_SUFFIXES) else name
