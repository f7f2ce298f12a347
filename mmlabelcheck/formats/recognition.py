"""Which export a folder holds."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import replace
from typing import Callable, Optional, Sequence

from mmlabelcheck.core.errors import CannotRun, OpenChoice
from mmlabelcheck.core.exports import Export, Item, Shape, Task
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.formats.common.entries import naming_faults
from mmlabelcheck.formats.common.export_folder import ExportFolder, left_out
from mmlabelcheck.formats.common.items import list_unlabelled
from mmlabelcheck.formats.common.limits import memory_for
from mmlabelcheck.formats.common.text import peek_at_ends
from mmlabelcheck.formats.registry import FORMATS, MASKS
from mmlabelcheck.formats.split_lists import apply_split_lists
from mmlabelcheck.formats.unread import name_unread_format

_Reader = Callable[[ExportFolder], Optional[Export]]
_WHOLE_FILES = {
    '.json': re.compile(rb'(?s)\A\W*\w.*[}\]]\s*\Z'),
    '.xml': re.compile(rb'>\s*\Z'),
    '.csv': re.compile(rb'\w'),
}


def find_export(folder: ExportFolder, task: Task | None) -> Export | None:
    """Where a folder has several formats, the first that can serve the task."""
    formats = [MASKS, *FORMATS] if task == 'masks' else FORMATS
    readers = {one.name: one.read_export for one in formats if one.read_export}
    first = None
    for at, (name, read) in enumerate(readers.items()):
        try:
            export = read(folder)
        except OpenChoice:
            raise
        except CannotRun as error:  # Rotated boxes, for one, look like damaged upright ones.
            unread = name_unread_format(folder, taken_for=name)
            raise (CannotRun(unread) if unread else error) from None
        first = first or export
        if export and export.items and serves(export, task):
            others = list(readers.values())[at + 1 :]
            export = _fullest(folder, export, others, task)
            export = replace(export, notes=[*export.notes, *_note_broken_files(folder, export)])
            return apply_split_lists(folder, export)
    return first


def read_single_file(path: str) -> Export | None:
    """Read one label file of a format that has a file for each image."""
    for one in FORMATS:
        if one.read_entry and path.lower().endswith(one.suffix):
            with naming_faults(path):
                if entry := one.read_entry(path):
                    size = entry.drawn_on
                    with memory_for(size[0] * size[1]):
                        shapes = [s for s in entry.read_shapes(size) if isinstance(s, Shape)]
                    return Export(one.name, [Item(path, None, '', shapes, size, path)])
    return None


def _fullest(
    folder: ExportFolder, export: Export, others: Sequence[_Reader], task: Task | None
) -> Export:
    """An old file in one format may cover only a part of the images."""
    for read in others if list_unlabelled(folder, export.items) else ():
        with suppress(CannotRun):
            other = read(folder)
            if other and serves(other, task) and _labelled(other) > len(export.items):
                note = (
                    f'did not use the {export.labels}, which cover only '
                    f'{plural(len(export.items), "image")}; --labels selects them'
                )
                return replace(other, notes=[note, *other.notes])
    return export


def _note_broken_files(folder: ExportFolder, export: Export) -> list[str]:
    """Return a note on the files that have too little left to show their format.

    They have the ending and the folder of a label file that was read, or they name a split.
    """
    used = {item.label_file for item in export.items}
    homes = set(map(os.path.dirname, used))
    endings = {os.path.splitext(path)[1].lower() for path in used} & _WHOLE_FILES.keys()
    broken = [
        path
        for ending in sorted(endings)
        for path in folder.labels(ending)
        if path not in used
        and (os.path.dirname(path) in homes or folder.split_of(path, with_name=True))
        and not _WHOLE_FILES[ending].search(peek_at_ends(path))
    ]
    return left_out('file', 'with no content, or cut short', broken, asks=True)


def _labelled(export: Export) -> int:
    return sum(bool(item.mask or item.shapes) for item in export.items)


def serves(export: Export, task: Task | None) -> bool:
    if export.has_masks:
        return task in (None, 'masks')
    return task in (None, 'boxes') or export.has_outlines


def explain_missing_export(folder: ExportFolder) -> CannotRun:
    if unread := name_unread_format(folder):
        return CannotRun(unread)
    if not folder.images:
        return CannotRun(f'{folder.root} holds no images. Export them together with the labels')
    chosen = f' whose path has {only!r}' if (only := folder.answers.labels) else ''
    formats = listed((one.name for one in FORMATS if one.read_export), len(FORMATS))
    return CannotRun(
        f'found no labels for the images in {folder.root}{chosen}. Supported formats: {formats}'
    )
