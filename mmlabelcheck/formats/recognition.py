"""Which export a folder holds, and which split each of its images is in."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from typing import Callable, Iterator, Optional, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Export, Item, Task
from mmlabelcheck.core.sources import SPLITS, Split
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.formats.common.class_lists import load_yaml_as_text, yolo_settings
from mmlabelcheck.formats.common.export_folder import SPLIT_WORDS, ExportFolder, stem_of
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES
from mmlabelcheck.formats.common.limits import MOST_LIST_BYTES
from mmlabelcheck.formats.common.per_image import list_unlabelled, order_names
from mmlabelcheck.formats.common.text import read_text, split_lines
from mmlabelcheck.formats.registry import FORMATS, MASKS

_Reader = Callable[[ExportFolder], Optional[Export]]
_LISTS = tuple(f'{word}.txt' for word in SPLIT_WORDS)


def find_export(folder: ExportFolder, task: Task | None) -> Export | None:
    """Where a folder has several formats, the first that can serve the task."""
    formats = [MASKS, *FORMATS] if task == 'masks' else FORMATS
    readers = list(dict.fromkeys(one.read_export for one in formats if one.read_export))
    first = None
    for at, read in enumerate(readers):
        export = _name_classes(read(folder))
        first = first or export
        if export and export.items and serves(export, task):
            return _apply_split_lists(folder, _fullest(folder, export, readers[at + 1 :], task))
    return first


def _name_classes(export: Export | None) -> Export | None:
    """A format that has no list of classes gets the names that its shapes use."""
    if not export or export.classes or export.has_masks or export.stores_ids:
        return export
    return replace(export, classes=order_names(export.items, None))


def read_single_file(path: str) -> Export | None:
    """Read one label file of a format that has a file for each image."""
    for one in FORMATS:
        if one.read_shapes and path.lower().endswith(one.suffix):
            shapes = one.read_shapes(path)
            if shapes is not None:
                return Export(one.name, [Item(path, shapes=shapes)])
    return None


def _fullest(
    folder: ExportFolder, export: Export, others: Sequence[_Reader], task: Task | None
) -> Export:
    """An old file in one format may cover only a part of the images."""
    for read in others if list_unlabelled(folder, export.items) else ():
        with suppress(CannotRun):
            other = _name_classes(read(folder))
            if other and serves(other, task) and _labelled(other) > len(export.items):
                note = (
                    f'did not use the {export.labels}, which cover only '
                    f'{plural(len(export.items), "image")}; --labels selects them'
                )
                return replace(other, notes=[note, *other.notes])
    return export


def _labelled(export: Export) -> int:
    return sum(bool(item.mask or item.shapes) for item in export.items)


def serves(export: Export, task: Task | None) -> bool:
    if export.has_masks:
        return task in (None, 'masks')
    return task in (None, 'boxes') or export.has_outlines


def explain_missing_export(folder: ExportFolder) -> CannotRun:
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
        text += f'. Supported formats: {listed(one.name for one in FORMATS if one.read_export)}'
    return CannotRun(text)


def _apply_split_lists(folder: ExportFolder, export: Export) -> Export:
    """Lists such as ImageSets/Main/train.txt count unless the folders give a split."""
    if {'train', 'val'} <= {item.split for item in export.items}:
        return export
    lists = folder.named(*_LISTS)
    preferred = 'Segmentation' if export.has_masks else 'Main'
    lists = [path for path in lists if preferred in folder.folders_of(path)] or lists
    split_of = _named_in_yaml(folder) or {p: SPLIT_WORDS[stem_of(p).lower()] for p in lists}
    splits: dict[str, Split] = {}
    for path in sorted(split_of, key=lambda path: split_of[path] != 'train'):
        for stem in _stems_in(path) if path.endswith('.txt') else _stems_under(folder, path):
            splits.setdefault(stem, split_of[path])
    items = [one._replace(split=splits.get(stem_of(one.image), one.split)) for one in export.items]
    return export if items == list(export.items) else replace(export, items=items, documents={})


def _named_in_yaml(folder: ExportFolder) -> dict[str, Split]:
    """The lists and folders that the YAML file of a YOLO export names, if it names two splits."""
    places: dict[str, Split] = {}
    for file in yolo_settings(folder)[:1]:
        with suppress(ValueError, AttributeError, RecursionError):
            settings = load_yaml_as_text(read_text(file))
            for split in SPLITS:
                entry = settings.get(split) or []
                for name in entry if isinstance(entry, list) else [entry]:
                    path = os.path.normpath(os.path.join(os.path.dirname(file), str(name)))
                    if os.path.exists(path):
                        places.setdefault(path, split)
    return places if {'train', 'val'} <= set(places.values()) else {}


def _stems_under(folder: ExportFolder, path: str) -> Iterator[str]:
    return (stem_of(image) for image in folder.images if image.startswith(path + os.sep))


def _stems_in(path: str) -> Iterator[str]:
    for line in filter(None, map(str.strip, split_lines(read_text(path, MOST_LIST_BYTES)))):
        for entry in {line, line.replace(',', ' ').split()[0] if line.strip(', ') else line}:
            name = os.path.basename(entry.replace('\\', '/'))
            yield stem_of(name) if name.lower().endswith(IMAGE_SUFFIXES) else name
