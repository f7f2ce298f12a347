"""What the formats with one label file for each image have in common."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from typing import Callable, Optional, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import VOID_NAME, Export, Item, NamedClasses, Shape
from mmlabelcheck.core.words import plural
from mmlabelcheck.formats.common.class_lists import read_exported_classes
from mmlabelcheck.formats.common.export_folder import (
    PREVIEW,
    ExportFolder,
    left_out,
    size_of,
    stem_of,
)

ReadShapes = Callable[[str], Optional[Sequence[Shape]]]


def list_unlabelled(folder: ExportFolder, items: Sequence[Item]) -> list[str]:
    """The images without a label file that lie beside labelled ones."""
    used = {item.image for item in items}
    folders = set(map(os.path.dirname, used))
    beside = (path for path in folder.images if os.path.dirname(path) in folders)
    return [path for path in beside if path not in used and not PREVIEW.search(stem_of(path))]


def collect_export(
    folder: ExportFolder, name: str, labelled: Sequence[tuple[str, Item]], lost: Sequence[str]
) -> Export:
    """``labelled`` has each label file with its item, and ``lost`` the files without an image."""
    refuse_twins(labelled)
    items = [item for _, item in labelled]
    notes = [
        *left_out('label file', 'without an image', lost),
        *left_out('image', 'without a label file', list_unlabelled(folder, items)),
    ]
    return Export(name, items, order_names(items, read_exported_classes(folder)), notes=notes)


def read_label_files(
    folder: ExportFolder, name: str, suffix: str, read_shapes: ReadShapes
) -> Export | None:
    """Read an export in which each label file is named after its image."""
    labelled, lost = [], []
    for path in folder.labels(suffix):
        if image := folder.image_of(path):
            if (shapes := read_shapes(path)) is not None:
                item = Item(image, folder.split_of(path), shapes=shapes, size=size_of(image))
                labelled.append((path, item))
        else:
            with suppress(CannotRun):  # A file without an image may be something else.
                if read_shapes(path):
                    lost.append(path)
    if not lost and not any(item.shapes for _, item in labelled):
        return None
    return collect_export(folder, name, labelled, lost)


def refuse_twins(labelled: Sequence[tuple[str, Item]]) -> None:
    first: dict[str, str] = {}
    for file, item in labelled:
        if first.setdefault(item.image, file) != file:
            raise CannotRun(
                f'{first[item.image]} and {file} both have labels for {item.image}; '
                'choose by a part of their path, with --labels'
            )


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


def require_same_size(place: str, recorded: Sequence[int], size: tuple[int, int]) -> None:
    """A side that the labels do not record is 0."""
    if all(recorded) and tuple(recorded) != size:
        sizes = '{} x {} pixels, but its image has {} x {}'.format(*recorded, *size)
        raise CannotRun(f'{place} was drawn on {sizes}')
