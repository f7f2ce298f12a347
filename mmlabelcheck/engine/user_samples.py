"""The samples that users' rules are given: labels as they are trained, before augmentation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Callable, Iterator, Mapping, NamedTuple

import numpy as np

from mmlabelcheck.core.errors import describe
from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.scan_results import COLOURS_FROM, ScanResults
from mmlabelcheck.core.sources import BoxSource, MaskSource, Source, is_semantic_map, repeats_val
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES, own_pixel_limit
from mmlabelcheck.formats.common.storage import read_bytes
from mmlabelcheck.formats.masks.reader import decode, pack_channels


class TrainedLabels(NamedTuple):
    """Either a mask, or boxes and their labels."""

    mask: np.ndarray | None = None
    boxes: np.ndarray | None = None
    labels: np.ndarray | None = None


class LabelsUnavailable(BaseException):
    """The labels of a sample cannot be loaded. A rule's own `except` must not catch this."""


@dataclass
class DatasetEntry:
    """One sample of a dataset. Its labels are loaded when a rule first asks for them."""

    source: Source
    image_path: str | None
    mask_path: str | None
    load: Callable[[], TrainedLabels]

    @cached_property
    def labels(self) -> TrainedLabels:
        try:
            return self.load()
        except Exception as error:
            raise LabelsUnavailable(describe(error)) from error


class UserSample:
    """What one rule sees of an entry. It has copies, so no rule can change what the next sees."""

    def __init__(self, entry: DatasetEntry) -> None:
        self.image_path = entry.image_path
        self.split = entry.source.split
        self.classes = tuple(entry.source.classes.names or ())
        self._entry = entry

    @cached_property
    def mask(self) -> np.ndarray | None:
        return self._copy('mask', MaskSource)

    @cached_property
    def boxes(self) -> np.ndarray | None:
        return self._copy('boxes', BoxSource)

    @cached_property
    def labels(self) -> np.ndarray | None:
        return self._copy('labels', BoxSource)

    def _copy(self, name: str, kind: type[Source]) -> np.ndarray | None:
        if not isinstance(self._entry.source, kind):
            return None
        array: np.ndarray | None = getattr(self._entry.labels, name)
        if array is None:
            raise LabelsUnavailable(f'the pipeline gives no {name}')
        return array.copy()


def list_lacking(sample: UserSample) -> list[str]:
    """The labels that a rule has asked for, and that this kind of dataset does not have."""
    return [name for name in ('mask', 'boxes', 'labels') if vars(sample).get(name, 0) is None]


def select_outcomes(evidence: Evidence) -> list[MaskOutcome | BoxOutcome]:
    """Without a test split that repeats val. A detector's samples are those of its boxes."""
    return [
        one
        for one in evidence.outcomes
        if not is_semantic_map(one.source) and not repeats_val(one.source, evidence.setup.sources)
    ]


def needs_real_pipeline(outcome: MaskOutcome | BoxOutcome) -> bool:
    """Whether the user's code changes the labels in a way that no table describes."""
    if isinstance(outcome, BoxOutcome):
        return outcome.relabelled or outcome.reshaped
    return outcome.observed and not outcome.learned


def list_entries(outcome: MaskOutcome | BoxOutcome, scanned: ScanResults) -> Iterator[DatasetEntry]:
    """The samples whose label files have been read."""
    if isinstance(outcome, BoxOutcome):
        return _list_box_entries(outcome, scanned)
    return _list_mask_entries(outcome)


def _list_mask_entries(outcome: MaskOutcome) -> Iterator[DatasetEntry]:
    source, listing = outcome.source, outcome.source.listing
    table = outcome.learned or outcome.table
    for index, path in enumerate(listing.labels if listing else ()):
        if listing and path in outcome.files:
            image = listing.images[index] if listing.images else None
            yield DatasetEntry(source, image, path, partial(_load_mask, source, path, table))


def _load_mask(source: MaskSource, path: str, table: Mapping[float, int]) -> TrainedLabels:
    with own_pixel_limit():
        pixels = decode(read_bytes(path, source.storage, MOST_IMAGE_BYTES), source.decoding.decoder)
    stored: Any = pack_channels(pixels)
    if pixels.ndim == 3:
        stored = stored.astype(np.int64) + COLOURS_FROM
    if stored.dtype == np.uint8 and all(value == label for value, label in table.items()):
        return TrainedLabels(mask=stored)
    values = sorted(table)
    labels = np.array([table[value] for value in values])
    if 0 <= labels.min() <= labels.max() <= 255:
        labels = labels.astype(np.uint8)
    return TrainedLabels(mask=labels[np.searchsorted(values, stored)])


def _list_box_entries(outcome: BoxOutcome, scanned: ScanResults) -> Iterator[DatasetEntry]:
    rows = np.flatnonzero(outcome.trains)
    rows = rows[np.argsort(outcome.data.image[rows], kind='stable')]
    starts = np.searchsorted(outcome.data.image[rows], np.arange(len(outcome.image_paths) + 1))
    for index in np.flatnonzero(outcome.image_kept).tolist():
        path, own = outcome.image_paths[index], rows[starts[index] : starts[index + 1]]
        yield DatasetEntry(
            outcome.source, path, None, partial(_load_boxes, outcome, own, scanned, path)
        )


def _load_boxes(
    outcome: BoxOutcome, rows: np.ndarray, scanned: ScanResults, path: str
) -> TrainedLabels:
    boxes = outcome.corners[rows]
    if outcome.source.format.relative:
        image = scanned.images.get(path)
        if image is None or image.error:
            raise LabelsUnavailable('the size of the image is not known')
        boxes = boxes * np.tile(image.size(outcome.source.image_reader), 2)
    return TrainedLabels(boxes=boxes, labels=outcome.label[rows])
