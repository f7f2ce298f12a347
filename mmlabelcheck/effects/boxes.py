"""The fate of every annotation in a detection dataset."""

from __future__ import annotations

import os
from typing import Any, Sequence

import numpy as np

from mmlabelcheck.model.census import MISSING, Annotations, Category, Census, Flaw, Outline
from mmlabelcheck.model.outcome import BoxOutcome, Fate
from mmlabelcheck.model.report import MOST_SAMPLES
from mmlabelcheck.model.setup import BoxSource

COCO_FORMATS = ('coco', 'panoptic')
YOLO_FORMATS = ('darknet', 'ultralytics')


def box_outcome(source: BoxSource, census: Census) -> BoxOutcome:
    if source.format in COCO_FORMATS:
        unread = Annotations(complete=False)
        data = census.documents.get(source.file or '', unread) if source.listing else unread
    elif source.format == 'loaded':
        data = source.loaded or Annotations(complete=False)
    else:
        data = _gathered(source, census)
    label_names, by_category = category_labels(source, data.categories)
    label = np.array([*by_category, -1], int)[data.category]
    with np.errstate(all='ignore'):
        corners = _corners(source.format, data.numbers)
        fate = _fates(source, data, label, corners)
        kept = _filter_images(source, data, label, fate)
    folder = os.path.join(source.image_folder, '')
    paths = [n if os.path.isabs(n) else folder + n for n in data.image_names] if folder else None
    per_file = source.listing and source.listing.labels
    trials = census.pipeline_samples.get(source.key, ())
    tried = [trial for trial in trials if not trial.error]
    return BoxOutcome(
        source,
        data,
        label_names,
        label,
        fate,
        corners,
        kept,
        paths or data.image_names,
        checked=sum(p in census.box_files for p in per_file) if per_file else len(data.image_names),
        total=len(per_file or data.image_names),
        relabelled=bool(source.custom) and (not tried or any(t.boxes_changed for t in tried)),
    )


def category_labels(
    source: BoxSource, categories: Sequence[Category]
) -> tuple[tuple[str, ...], list[int]]:
    """The file's name for each label, and each category's label or -1."""
    names = source.classes.names
    if source.format in COCO_FORMATS:
        # The file's order counts, not the config's. An empty list selects every category.
        listed = set(names or ())
        chosen = [entry for entry in categories if names == () or entry.name in listed]
        labels = {entry.id: label for label, entry in enumerate(chosen)}
        return tuple(entry.name for entry in chosen), [labels.get(c.id, -1) for c in categories]
    if source.format == 'voc':
        labels = {name: label for label, name in enumerate(names or ())}
        return names or (), [labels.get(entry.name, -1) for entry in categories]
    return names or (), [entry.id for entry in categories]


def _gathered(source: BoxSource, census: Census) -> Annotations:
    """One table from the files of single images."""
    listing, yolo = source.listing, source.format in YOLO_FORMATS
    pairs = list(zip(listing.images, listing.labels)) if listing else []
    read = [(i, label, census.box_files[label]) for i, label in pairs if label in census.box_files]
    usable = [
        row for row in read if not row[2].error or (yolo and row[2].error.startswith(MISSING))
    ]
    rows = [(index, *box) for index, (_, _, file) in enumerate(usable) for box in file.boxes]
    kinds = {kind: index for index, kind in enumerate(dict.fromkeys(row[1] for row in rows))}
    names = source.classes.names or ()
    known: dict[Any, str] = dict(enumerate(names)) if yolo else {}
    faults = [
        (label, f'line {line}: {cause}')
        for _, label, file in usable
        for line, cause, name in file.faults
        if name is None or name in names  # the loader skips other objects unread
    ]
    return Annotations(
        categories=[Category(kind, known.get(kind, str(kind))) for kind in kinds],
        flaws=[Flaw('entry', len(faults), faults[:MOST_SAMPLES])] if faults else [],
        complete=bool(pairs) and len(usable) == len(pairs),
        image_ids=range(len(usable)),
        image_names=[image for image, _, _ in usable],
        label_files=[label for _, label, _ in usable],
        sizes=np.array([(1, 1) if yolo else file[1:3] for *_, file in usable], float).reshape(
            -1, 2
        ),
        ids=[row[7] for row in rows],
        image=np.array([row[0] for row in rows], int),
        category=np.array([kinds[row[1]] for row in rows], int),
        numbers=np.array([row[2:6] for row in rows], float).reshape(-1, 4),
        crowd=np.array([row[6] for row in rows], bool),
    )


def _corners(form: str, numbers: np.ndarray) -> np.ndarray:
    first, second = numbers[:, :2], numbers[:, 2:]
    if form in COCO_FORMATS:
        return np.hstack([first, first + second])
    if form in YOLO_FORMATS:
        return np.hstack([first - second / 2, first + second / 2])
    return np.trunc(numbers) - 1 if form == 'voc' else numbers


def _fates(
    source: BoxSource, data: Annotations, label: np.ndarray, corners: np.ndarray
) -> np.ndarray:
    """The first of these that applies, in the loader's own order."""
    tests: list[tuple[Fate, Any]] = []
    if source.format in COCO_FORMATS:
        tests.append((Fate.NO_SUCH_IMAGE, data.image < 0))
        if source.format == 'coco':
            size = np.vstack([data.sizes, [0, 0]])[data.image]
            inside = np.minimum(corners[:, 2:], size) - np.maximum(corners[:, :2], 0)
            tests += [(Fate.MARKED_IGNORE, data.skipped), (Fate.NO_OVERLAP, ~(inside > 0).all(1))]
        tests += [
            (Fate.NO_AREA, data.area <= 0),
            (Fate.UNDER_ONE_PIXEL, (data.numbers[:, 2:] < 1).any(1)),
            (Fate.NO_SUCH_CATEGORY, data.category < 0),
        ]
    if source.format in (*COCO_FORMATS, 'voc'):
        tests.append((Fate.CLASS_NOT_LISTED, label < 0))
    if source.format in YOLO_FORMATS and source.classes.names:
        tests.append((Fate.NO_SUCH_CATEGORY, (label < 0) | (label >= len(source.classes.names))))
    if source.format == 'panoptic':
        stuff = np.array([*(not entry.thing for entry in data.categories), False])
        tests.append((Fate.STUFF, stuff[data.category]))
    tests.append((Fate.CROWD, data.crowd))
    if source.min_box_size:
        sides = corners[:, 2:] - corners[:, :2]
        tests.append((Fate.BELOW_MIN_BOX_SIZE, (sides < source.min_box_size.value).any(1)))
    if source.with_masks:
        unusable = [Outline.TOO_SHORT, Outline.NO_COUNTS, *[Outline.RLE] * source.polygons_only]
        tests.append((Fate.NO_USABLE_MASK, np.isin(data.outline, unusable)))
    fate = np.zeros(len(label), np.uint8)
    for value, applies in reversed(tests):
        fate[applies] = value
    return fate


def _filter_images(
    source: BoxSource, data: Annotations, label: np.ndarray, fate: np.ndarray
) -> np.ndarray:
    """Which images stay. The annotations of the others get their fate here."""
    kept = np.ones(len(data.image_names), bool)
    if source.drop_empty_images:
        # COCO's filter looks at the annotations as stored, not at those that survived.
        counts = fate == Fate.TRAINS if source.format == 'panoptic' else label >= 0
        kept[:] = False
        kept[data.image[counts & (data.image >= 0)]] = True
    small = np.zeros_like(kept)
    if source.min_image_size:
        small = data.sizes.min(1, initial=np.inf) < source.min_image_size.value
        kept &= ~small
    if source.indices is not None and data.complete:
        order, wanted = np.flatnonzero(kept), source.indices
        if isinstance(wanted, int):
            chosen = order[:wanted] if wanted >= 0 else order[wanted:]
        else:
            chosen = order[[index for index in wanted if -len(order) <= index < len(order)]]
        kept[:] = False
        kept[chosen] = True
    loaded = fate <= Fate.STUFF
    fate[loaded & ~np.append(kept, True)[data.image]] = Fate.IMAGE_LEFT_OUT
    fate[loaded & np.append(small, False)[data.image]] = Fate.BELOW_MIN_IMAGE_SIZE
    return kept


def kept_images(outcome: BoxOutcome) -> list[str]:
    return [outcome.image_paths[index] for index in np.flatnonzero(outcome.image_kept).tolist()]


def images_with_each_label(outcome: BoxOutcome) -> list[str]:
    """A few images that show every label between them, and some with a faulty box."""
    trains = np.flatnonzero(outcome.trains)
    _, first = np.unique(outcome.label[trains], return_index=True)
    corners = outcome.corners[trains]
    faulty = np.flatnonzero(~(corners[:, 2:] > corners[:, :2]).all(1))[:4]
    images = np.unique(outcome.data.image[trains[np.r_[first[:256], faulty]]])
    return [outcome.image_paths[index] for index in images]
