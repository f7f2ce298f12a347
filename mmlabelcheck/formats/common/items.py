"""The images of an export as a whole: which are left out, and which classes they have."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Iterable, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import VOID_NAME, Export, Item, NamedClasses
from mmlabelcheck.core.words import plural
from mmlabelcheck.formats.common.export_folder import (
    PREVIEW,
    ExportFolder,
    left_out,
    stem_of,
)


def list_unlabelled(folder: ExportFolder, items: Sequence[Item]) -> list[str]:
    """The images without a label file that lie beside labelled ones."""
    used = {item.image for item in items}
    folders = set(map(os.path.dirname, used))
    beside = (path for path in folder.images if os.path.dirname(path) in folders)
    return [path for path in beside if path not in used and not PREVIEW.search(stem_of(path))]


def drop_rivals(items: Iterable[Item]) -> tuple[list[Item], list[str]]:
    """Return one item for each image, and a note if a file has one twice with other labels.

    That is the work of a second annotator. The last one stays.
    """
    kept: dict[str, Item] = {}
    disputed: dict[str, None] = {}
    for item in items:
        other = kept.setdefault(item.image, item)
        if other.shapes == item.shapes:  # A tool may save the same labels twice.
            continue
        if other.label_file != item.label_file:
            raise CannotRun(
                f'{other.label_file} and {item.label_file} both have labels for {item.image}; '
                'choose by a part of their path, with --labels'
            )
        kept[item.image], disputed[item.image] = item, None
    why = 'by a second annotator, since only the latest can train'
    return list(kept.values()), left_out('annotation', why, list(disputed), asks=True)


def order_names(items: Sequence[Item], listed: NamedClasses | None) -> NamedClasses:
    """In the order of the export's own list, and then by the alphabet."""
    used = {shape.name for item in items for shape in item.shapes} - {VOID_NAME}
    known = [name for name in listed.names if name in used] if listed else []
    return NamedClasses([*known, *sorted(used - set(known))], origin='the label files')


def name_shapes(export: Export, classes: NamedClasses | None) -> Export:
    """Name the shapes of an export that stores ids."""
    highest = max((int(shape.name) for item in export.items for shape in item.shapes), default=0)
    notes = list(export.notes)
    if classes is None:
        classes = NamedClasses([f'class_{label}' for label in range(highest + 1)], origin='ids')
        notes.append('the export names no classes; give their names with --classes')
    names = classes.names
    if list(classes.values) not in ([], list(range(len(names)))):
        raise CannotRun(
            f'the ids in {classes.origin} do not count from 0, as those of {export.format} '
            'do; give the names with --classes'
        )
    if highest >= len(names):
        holder = next(i for i in export.items if any(int(s.name) == highest for s in i.shapes))
        raise CannotRun(
            f'{os.path.basename(holder.image)} has the class id {highest}, but {classes.origin} '
            f'names only {plural(len(names), "class")}, which count from 0'
        )
    items = [
        item._replace(shapes=[shape._replace(name=names[int(shape.name)]) for shape in item.shapes])
        for item in export.items
    ]
    unique = classes._replace(names=list(dict.fromkeys(names)))
    return replace(export, items=items, classes=unique, notes=notes)
