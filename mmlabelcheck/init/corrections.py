"""Lay deliveries that hold only corrected labels over an export, which stays as it is."""

from __future__ import annotations

import filecmp
import os
import zlib
from collections import defaultdict
from dataclasses import replace
from typing import Iterable, Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Export, Item, NamedClasses, Omission, Shape, Task
from mmlabelcheck.core.recipes import spelled
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.formats.checksum import compute_checksum
from mmlabelcheck.formats.common.class_lists import read_exported_classes
from mmlabelcheck.formats.common.export_folder import ExportFolder, stem_of
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES
from mmlabelcheck.formats.recognition import find_export
from mmlabelcheck.formats.record import LABEL_SUFFIXES, name_within
from mmlabelcheck.init.options import Correction
from mmlabelcheck.init.output_folder import describe_shapes


def apply_corrections(
    export: Export, folder: ExportFolder, corrections: Sequence[Correction], task: Task | None
) -> tuple[Export, list[Correction]]:
    """Return the corrected export, and the corrections that still hold.

    A correction of an image holds until the export itself has other labels for that image.
    """
    own = {name_within(folder.root, item.image): item for item in export.items}
    items, classes, notes, holding = dict(own), export.classes, list(export.notes), []
    for path, bases, meanings in corrections:
        if bases is not None:
            if gone := [name for name, old in bases.items() if _describe(own.get(name)) != old]:
                notes.append(f'the export has newer labels than {path} for {listed(gone, 3)}')
            if not (bases := {name: old for name, old in bases.items() if name not in gone}):
                continue
        delivery = _read_delivery(export, folder, path, task)
        if export.has_masks or export.stores_ids:
            own_classes = read_exported_classes(ExportFolder(path))
            meanings = meanings or _list_meanings(own_classes or classes)
            classes = _join_classes(classes, own_classes, meanings, export, path)
            if classes and export.stores_ids:
                delivery = _translate_ids(delivery, meanings, classes.names, path)
        elif classes and delivery.classes:
            classes = _add_names(classes, delivery.classes.names)
        new = {name_within(folder.root, item.image): item for item in delivery.items}
        if bases is None:
            bases = {name: _describe(own.get(name)) for name in new}
            notes += [
                *delivery.notes,
                f'took the labels of {plural(len(new), "image")} from {path}',
            ]
        for name in bases.keys() & new.keys():
            items[name] = new[name]._replace(split=own.get(name, new[name]).split)
        holding.append(Correction(path, bases, meanings))
    documents = {} if holding else export.documents
    changes = dict(items=list(items.values()), classes=classes, documents=documents, notes=notes)
    return replace(export, **changes), holding  # type: ignore[arg-type]


def _list_meanings(classes: NamedClasses | None) -> dict[str, str]:
    if classes is None:
        return {}
    return dict(zip(map(spelled, classes.values or range(len(classes.names))), classes.names))


def _add_names(classes: NamedClasses, names: Iterable[str]) -> NamedClasses:
    new = [name for name in dict.fromkeys(names) if name not in classes.names]
    return classes._replace(names=[*classes.names, *new], values=()) if new else classes


def _join_classes(
    classes: NamedClasses | None,
    own: NamedClasses | None,
    meanings: Mapping[str, str],
    export: Export,
    path: str,
) -> NamedClasses | None:
    """Return the classes of the export and of a delivery. In masks, their values have to agree."""
    if classes is None or export.stores_ids:
        return _add_names(classes, meanings.values()) if classes else own
    known = _list_meanings(classes)
    for value, name in meanings.items():
        if known.get(value, name) != name:
            raise CannotRun(
                f'the value {value} is {name!r} in {path}, but {known[value]!r} in the export. '
                'Give the corrected masks the values of the export, or put them into the export'
            )
    return own if own and meanings.keys() > known.keys() else classes


def _translate_ids(
    delivery: Export, meanings: Mapping[str, str], names: Sequence[str], path: str
) -> Export:
    """Give each shape the id that its class has in ``names``."""

    def translate(shape: Shape) -> Shape:
        if meanings and shape.name not in meanings:
            raise CannotRun(f'{path} has the class id {shape.name}, which no list of classes names')
        return shape._replace(name=str(names.index(meanings[shape.name]))) if meanings else shape

    items = [item._replace(shapes=[*map(translate, item.shapes)]) for item in delivery.items]
    return replace(delivery, items=items)


def _describe(item: Item | None) -> int:
    """Return a checksum of the labels of one image."""
    if item is None:
        return 0
    if item.mask:
        return compute_checksum(item.mask)
    return zlib.crc32(repr(sorted(describe_shapes(item).items())).encode())


def _read_delivery(export: Export, folder: ExportFolder, path: str, task: Task | None) -> Export:
    """Return the labels in ``path``. They are read beside the export's images and class lists."""
    places = _place_files(export, folder, ExportFolder(path))
    hidden = set(places.values())
    has_own_files = export.has_masks or any(
        stem_of(item.label_file).startswith(stem_of(item.image)) for item in export.items
    )
    if not has_own_files:  # One file has the labels of many images, as in COCO.
        hidden.update(folder.labels(*{os.path.splitext(file)[1].lower() for file in places}))
    files = {**{file: file for file in folder.files if file not in hidden}, **places}
    read = find_export(ExportFolder(folder.root, folder.answers, files), task) if places else None
    if read and read.format == export.format:
        items = [
            item
            for item in read.items
            if not has_own_files or item.mask in places or item.label_file in places
        ]
        notes = [
            note
            for note in read.notes
            if path in note or (isinstance(note, Omission) and note.needs_consent)
        ]
        if items:
            return replace(read, items=items, notes=notes)
    raise CannotRun(f'{path} holds no {export.labels} for the images in {folder.root}')


def _place_files(export: Export, folder: ExportFolder, delivery: ExportFolder) -> dict[str, str]:
    """Return the path in the export that each delivered label file stands for."""
    by_name = defaultdict(list)
    for file in folder.files:
        by_name[os.path.basename(file)].append(file)
    photos, places = {item.image for item in export.items}, {}
    for file in delivery.files:
        namesakes = by_name[os.path.basename(file)]
        if any(one in photos and filecmp.cmp(one, file, shallow=False) for one in namesakes):
            continue  # A photo often comes back with its labels.
        labels = [one for one in namesakes if one not in photos]
        is_image = file.lower().endswith(IMAGE_SUFFIXES)
        if is_image and (not labels or delivery.is_in_a_mask_folder(file) is False):
            raise CannotRun(
                f'{file} is a new or changed image, and a patch takes only labels. Put that image '
                f'into {folder.root}, and run `update` without --patch'
            )
        if labels:
            places[file] = _choose_namesake(file, labels)
        elif file.lower().endswith(LABEL_SUFFIXES):
            places[file] = os.path.join(folder.root, delivery.relative(file))
    return places


def _choose_namesake(file: str, namesakes: Sequence[str]) -> str:
    def count_shared_folders(other: str) -> int:
        return len(os.path.commonprefix([one.split(os.sep)[::-1] for one in (file, other)]))

    best, *others = sorted(namesakes, key=count_shared_folders, reverse=True)
    if others and count_shared_folders(others[0]) == count_shared_folders(best):
        raise CannotRun(f'{file} may correct {best} or {others[0]}; give it the same folders')
    return best
