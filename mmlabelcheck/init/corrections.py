"""Lay deliveries that hold only corrected labels over an export, which stays as it is."""

from __future__ import annotations

import filecmp
import os
import zlib
from collections import defaultdict
from dataclasses import replace
from typing import Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Export, Item, Omission, Task
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.formats.checksum import compute_checksum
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
    for path, bases in corrections:
        if bases is not None:
            if gone := [name for name, old in bases.items() if _describe(own.get(name)) != old]:
                notes.append(f'the export has newer labels than {path} for {listed(gone, 3)}')
            if not (bases := {name: old for name, old in bases.items() if name not in gone}):
                continue
        delivery = _read_delivery(export, folder, path, task)
        new = {name_within(folder.root, item.image): item for item in delivery.items}
        if bases is None:
            bases = {name: _describe(own.get(name)) for name in new}
            notes += [
                *delivery.notes,
                f'took the labels of {plural(len(new), "image")} from {path}',
            ]
        for name in bases.keys() & new.keys():
            items[name] = new[name]._replace(split=own.get(name, new[name]).split)
        if classes and delivery.classes and not export.has_masks:
            names = dict.fromkeys([*classes.names, *delivery.classes.names])
            classes = classes._replace(names=list(names))
        holding.append(Correction(path, bases))
    documents = {} if holding else export.documents
    changes = dict(items=list(items.values()), classes=classes, documents=documents, notes=notes)
    return replace(export, **changes), holding  # type: ignore[arg-type]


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
