"""The fate of every annotation in a detection dataset."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from itertools import compress
from typing import Callable, Sequence

import numpy as np

from mmlabelcheck.core.annotations import (
    MOST_FLAWS,
    Annotations,
    BoxFile,
    Category,
    Flaw,
    FlawKind,
    Id,
    Outline,
)
from mmlabelcheck.core.box_formats import Fate, LabelledBy
from mmlabelcheck.core.outcome import BoxOutcome, DroppedImages
from mmlabelcheck.core.reading import is_missing
from mmlabelcheck.core.scan_results import ImageFile, ScanResults
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.sources import BoxSource, Listing
from mmlabelcheck.labels.box_faults import BoxFault, box_faults


def box_outcome(source: BoxSource, scanned: ScanResults) -> BoxOutcome:
    data = _annotations(source, scanned)
    label_names, by_category = category_labels(source, data.categories)
    label = np.array([*by_category, -1], int)[data.category]
    with np.errstate(all='ignore'):
        corners = source.format.corners(data.numbers)
        fate = _fates(source, data, label, corners)
        kept, dropped_images = _filter_images(source, data, label, fate)
    checked = total = len(data.image_names)
    if source.listing and source.listing.labels:
        read = scanned.box_files(source)
        checked = sum(path in read for path in source.listing.labels)
        total = len(source.listing.labels)
    samples = [sample for sample in scanned.samples(source) if not sample.has_failed]
    return BoxOutcome(
        source=source,
        data=data,
        label_names=label_names,
        label=label,
        fate=fate,
        corners=corners,
        image_kept=kept,
        dropped_images=dropped_images,
        image_paths=_image_paths(source, data),
        checked=checked,
        total=total,
        relabelled=any(sample.labels_changed for sample in samples),
        reshaped=any(sample.boxes_changed for sample in samples),
        assumes=(*(() if samples else source.pipeline.custom), *source.pipeline.on_batches),
    )


def _annotations(source: BoxSource, scanned: ScanResults) -> Annotations:
    unread = Annotations(complete=False, numbers=np.zeros((0, source.format.layout.length)))
    if not source.listing:
        return unread
    if source.format.in_document:
        return scanned.of(source.read_as).get(source.annotations.file or '', unread)
    if source.format.in_memory:
        return _measured(source, source.annotations.loaded or unread, scanned)
    return source.annotations.loaded or _gathered(source, source.listing, scanned)


def _measured(source: BoxSource, data: Annotations, scanned: ScanResults) -> Annotations:
    """Some dataset classes record a constant or a wrong size, which only their filters read."""
    images = [scanned.images.get(path) for path in data.image_names]
    sizes = [_size(source, BoxFile(), image) for image in images]
    return replace(data, sizes=np.array(sizes, float).reshape(-1, 2))


def _image_paths(source: BoxSource, data: Annotations) -> Sequence[str]:
    folder = os.path.join(source.annotations.image_folder, '')
    if not folder:
        return data.image_names
    return [name if os.path.isabs(name) else folder + name for name in data.image_names]


def category_labels(
    source: BoxSource, categories: Sequence[Category]
) -> tuple[tuple[str, ...], list[Id]]:
    """The file's name for each label, and each category's label or -1."""
    names = source.classes.names
    if source.format.labelled_by is LabelledBy.FILE_ORDER:
        # An empty list selects every category.
        listed = set(names or ())
        chosen = [entry for entry in categories if names == () or entry.name in listed]
        by_id = {entry.id: label for label, entry in enumerate(chosen)}
        return tuple(entry.name for entry in chosen), [by_id.get(c.id, -1) for c in categories]
    if source.format.labelled_by is LabelledBy.NAME:
        by_name = {name: label for label, name in enumerate(names or ())}
        return names or (), [by_name.get(entry.name, -1) for entry in categories]
    return names or (), [entry.id for entry in categories]


def _gathered(source: BoxSource, listing: Listing, scanned: ScanResults) -> Annotations:
    """One table from the files of single images."""
    read = scanned.box_files(source)
    images, paths, files = [], [], []
    for image, path in zip(listing.images, listing.labels):
        file = read.get(path)
        if file and (not file.error or (source.format.optional_files and is_missing(file))):
            images.append(image)
            paths.append(path)
            files.append(file)
    boxes = [box for file in files for box in file.boxes]
    stored = dict.fromkeys(box.category for box in boxes)
    place = {category: index for index, category in enumerate(stored)}
    names = source.classes.names or ()
    name_of_id: dict[str | int, str] = dict(enumerate(names))
    faults = [
        (path, f'line {fault.line}: {fault.cause}')
        for path, file in zip(paths, files)
        for fault in file.faults
        if fault.name is None or fault.name in names  # the loader skips other objects unread
    ]
    sizes = [_size(source, file, scanned.images.get(image)) for image, file in zip(images, files)]
    length = source.format.layout.length
    return Annotations(
        categories=[Category(one, name_of_id.get(one, str(one))) for one in stored],
        flaws=[Flaw(FlawKind.BAD_LINE, len(faults), faults[:MOST_FLAWS])] if faults else [],
        complete=0 < len(files) == len(listing.labels),
        image_ids=range(len(files)),
        image_names=images,
        label_files=paths,
        sizes=np.array(sizes, float).reshape(-1, 2),
        ids=[box.line for box in boxes],
        image=np.array([index for index, file in enumerate(files) for _ in file.boxes], int),
        category=np.array([place[box.category] for box in boxes], int),
        numbers=np.array([box.numbers for box in boxes], float).reshape(-1, length),
        crowd=np.array([box.difficult for box in boxes], bool),
    )


def _size(source: BoxSource, file: BoxFile, image: ImageFile | None) -> tuple[float, float]:
    """The frame that the boxes of a file are in."""
    if source.format.relative:
        return 1, 1
    if math.isinf(file.width) and image and not image.error:
        return image.size(source.image_reader)
    return file.width, file.height


def _fates(
    source: BoxSource, data: Annotations, label: np.ndarray, corners: np.ndarray
) -> np.ndarray:
    """For each annotation, the first of the loader's tests that applies."""

    def no_overlap() -> np.ndarray:
        size = data.list_image_sizes()
        inside = np.minimum(corners[:, 2:], size) - np.maximum(corners[:, :2], 0)
        return ~(inside > 0).all(1)

    def no_such_category() -> np.ndarray:
        if source.format.labelled_by is LabelledBy.STORED_ID and source.classes.names:
            return (label < 0) | (label >= len(source.classes.names))
        return data.category < 0

    def stuff() -> np.ndarray:
        return np.array([*(not entry.thing for entry in data.categories), False])[data.category]

    tests: dict[Fate, Callable[[], np.ndarray | np.bool_]] = {
        Fate.NO_SUCH_IMAGE: lambda: data.image < 0,
        Fate.MARKED_IGNORE: lambda: data.skipped,
        Fate.NO_OVERLAP: no_overlap,
        Fate.NO_AREA: lambda: data.area <= 0,
        Fate.UNDER_ONE_PIXEL: lambda: (data.numbers[:, 2:] < 1).any(1),
        Fate.NO_SUCH_CATEGORY: no_such_category,
        Fate.CLASS_NOT_LISTED: lambda: label < 0,
        Fate.STUFF: stuff,
    }
    hits = [(fate, tests[fate]()) for fate in source.format.drops]
    hits.append((Fate.CROWD, data.crowd))
    if least := source.filters.min_box_size:
        sides = corners[:, 2:] - corners[:, :2]
        hits.append((Fate.BELOW_MIN_BOX_SIZE, (sides < least.value).any(1)))
    if source.instance_masks and source.loads_instance_masks:
        unusable = [Outline.TOO_SHORT, Outline.NO_COUNTS]
        if source.instance_masks.polygons_only:
            unusable.append(Outline.RLE)
        hits.append((Fate.NO_USABLE_MASK, np.isin(data.outline, unusable)))
    fates = np.zeros(len(label), np.uint8)
    for fate, applies in reversed(hits):
        fates[applies] = fate
    return fates


def _filter_images(
    source: BoxSource, data: Annotations, label: np.ndarray, fate: np.ndarray
) -> tuple[np.ndarray, list[DroppedImages]]:
    """Which images stay, and why the others go. Their annotations get their fate here."""
    filters, kept = source.filters, np.ones(len(data.image_names), bool)
    loaded, dropped = fate <= Fate.STUFF, []

    def drop(setting: Setting, images: np.ndarray, reason: Fate) -> None:
        going = kept & images
        if going.any():
            dropped.append(DroppedImages(setting, np.flatnonzero(going)))
            fate[loaded & np.append(going, False)[data.image]] = reason
            kept[going] = False

    def all_but(indices: np.ndarray) -> np.ndarray:
        images = np.ones(len(kept), bool)
        images[indices] = False
        return images

    if filters.min_image_size:
        small = data.sizes.min(1, initial=np.inf) < filters.min_image_size.value
        drop(filters.min_image_size, small, Fate.BELOW_MIN_IMAGE_SIZE)
    if filters.drop_empty_images:
        # COCO's filter looks at the annotations as stored, not at those that survived.
        counts = fate == Fate.TRAINS if source.format.has_stuff else label >= 0
        empty = all_but(data.image[counts & (data.image >= 0)])
        drop(filters.drop_empty_images, empty, Fate.IMAGE_LEFT_OUT)
    if filters.indices and data.complete:
        chosen = _chosen(np.flatnonzero(kept), filters.indices.value)
        drop(filters.indices, all_but(chosen), Fate.IMAGE_LEFT_OUT)
    return kept, dropped


def _chosen(images: np.ndarray, wanted: int | Sequence[int]) -> np.ndarray:
    if isinstance(wanted, (int, np.integer)):
        return images[:wanted] if wanted >= 0 else images[wanted:]
    return images[[index for index in wanted if -len(images) <= index < len(images)]]


def kept_images(outcome: BoxOutcome) -> list[str]:
    return list(compress(outcome.image_paths, outcome.image_kept.tolist()))


def images_with_each_label(outcome: BoxOutcome) -> list[str]:
    """A few images that show every label between them, and some with a faulty box."""
    trains = np.flatnonzero(outcome.trains)
    _, first = np.unique(outcome.label[trains], return_index=True)
    corners = outcome.corners[trains]
    faulty = np.flatnonzero(box_faults(corners) != BoxFault.NONE)[:4]
    images = np.unique(outcome.data.image[trains[np.r_[first[:256], faulty]]])
    return [outcome.image_paths[index] for index in images]
