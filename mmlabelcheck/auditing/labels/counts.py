"""Add up predictions to the scores of a split. The memory does not grow with the images."""

from __future__ import annotations

import copy
from collections import Counter
from typing import Any, Collection, Sequence, Union

import numpy as np

from mmlabelcheck.auditing.labels.regions import number_given_regions
from mmlabelcheck.auditing.predictions import (
    UNLABELLED,
    BoxPrediction,
    MaskPrediction,
    measure_areas,
)
from mmlabelcheck.auditing.results import SizeScore, SplitScores
from mmlabelcheck.core.sources import Split

MATCH = 0.5  # A detection finds a label from this IoU.
_SIZES = (0, 8, 16, 32, 96)  # The ranges of object sizes start at these. The last two are COCO's.
# The bins of the scores are narrow near 1, where the detections of a good model crowd.
_SCORE_EDGES = np.append(0, 1 / (1 + np.exp(-np.linspace(-6, 8, 169))))
SCORE_BINS = len(_SCORE_EDGES)
_LEAST_F1 = 0.05  # A model below this has no best threshold.
_PLAIN_THRESHOLD = 0.1
_LEAST_REGION = 4  # A smaller region of a mask is a speck, and no object.


def bin_scores(scores: np.ndarray) -> np.ndarray:
    return np.maximum(np.searchsorted(_SCORE_EDGES, scores, 'right') - 1, 0)


def _bin_sizes(areas: np.ndarray) -> np.ndarray:
    return np.searchsorted(_SIZES, np.sqrt(areas), 'right') - 1


def _list_sizes(objects: np.ndarray, found: np.ndarray) -> list[SizeScore]:
    rows = zip(_SIZES, (*_SIZES[1:], None), objects.tolist(), found.tolist())
    return [SizeScore(*row) for row in rows if row[2]]


def _divide(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.where(counts > 0, sums / np.maximum(counts, 1e-12), np.nan)


class MaskCounts:
    """The confusion of pixels. The attributes of several ranks can be added up."""

    def __init__(self, classes: int) -> None:
        self.samples = 0
        self.confusion = np.zeros((classes + 1, classes + 1), np.int64)
        self.images = np.zeros(classes, np.int64)
        self.areas, self.outlines = np.zeros((2, classes))  # Both are in the network's pixels.
        self.objects, self.found = np.zeros((2, len(_SIZES)), np.int64)

    def add(self, one: MaskPrediction) -> None:
        side = len(self.confusion)
        # UNLABELLED gives the first row here, which is then dropped.
        pairs = (one.given + 1) * side + np.minimum(one.predicted, side - 1)
        counts = np.bincount(pairs.ravel(), minlength=side * side).reshape(side, side)[1:]
        self.confusion[:-1] += counts
        self.images += counts.any(1)
        self.samples += 1

    def drop_labels(self, labels: Collection[int]) -> None:
        """Count the pixels with these labels as unlabelled."""
        rows = [label for label in labels if 0 <= label < len(self.images)]
        self.confusion[rows], self.images[rows] = 0, 0

    def add_sizes(self, one: MaskPrediction) -> None:
        """This takes longer than ``add``, so the hook leaves it out."""
        given, classes = one.given, len(self.images)
        pixel = one.pixel_size * one.network_scale
        self.areas += np.bincount(given[given != UNLABELLED], minlength=classes) * pixel**2
        for first, second in ((given[1:], given[:-1]), (given[:, 1:], given[:, :-1])):
            differs = first != second
            borders = np.concatenate([first[differs], second[differs]])
            self.outlines += np.bincount(borders[borders != UNLABELLED], minlength=classes) * pixel
        regions = number_given_regions(one).ravel()
        areas = np.bincount(regions)[1:]
        right = np.bincount(regions, (given == one.predicted).ravel())[1:]
        sizes, is_object = _bin_sizes(areas * pixel**2), areas >= _LEAST_REGION
        np.add.at(self.objects, sizes[is_object], 1)
        np.add.at(self.found, sizes[is_object & (2 * right >= areas)], 1)

    def summarise(self, split: Split, names: Sequence[str], threshold: None = None) -> SplitScores:
        right = self.confusion.diagonal()[:-1]
        labelled, predicted = self.confusion.sum(1)[:-1], self.confusion.sum(0)[:-1]
        return SplitScores(
            split,
            'pixels',
            names,
            self.samples,
            self.confusion,
            scores=_divide(right, (labelled + predicted - right) * (labelled > 0)),
            images=self.images,
            widths=_divide(4 * self.areas, self.outlines),  # This is the side of a square.
            by_size=_list_sizes(self.objects, self.found),
        )


def match_detections(one: BoxPrediction) -> np.ndarray:
    """For each detection, the label that it is the first to find, or -1. This is VOC's rule."""
    matches = np.full(len(one.found.labels), -1)
    if one.overlaps.size:
        own = one.overlaps * (one.given.labels[:, None] == one.found.labels)
        fitting = np.flatnonzero(own.max(0) >= MATCH)
        labels, first = np.unique(own.argmax(0)[fitting], return_index=True)
        matches[fitting[first]] = labels
    return matches


class BoxCounts:
    """Detections by class and score. The attributes of several ranks can be added up."""

    def __init__(self, classes: int) -> None:
        self.samples = 0
        self.images = np.zeros(classes, np.int64)
        self.labelled = np.zeros(classes, np.int64)
        self.with_masks = 0  # In so many images, masks were compared in the place of boxes.
        self.sides = np.zeros(classes)
        # These count all detections, those that find a label, and those that lie on no label.
        self.detections, self.hits, self.strays = np.zeros((3, classes, SCORE_BINS), int)
        # The key is a label's class and size, and the class and the score of the detection on it.
        self.pairs: Counter[tuple[int, int, int, int]] = Counter()

    def add(self, one: BoxPrediction) -> None:
        given, found, classes = one.given, one.found, len(self.images)
        counts = np.bincount(given.labels, minlength=classes)
        areas = measure_areas(given.boxes) * one.network_scale**2
        self.samples += 1
        self.labelled += counts
        self.with_masks += bool(found.masks) and any(given.masks)
        self.images += counts > 0
        self.sides += np.bincount(given.labels, np.sqrt(areas), classes)

        bins, matches, touches = (
            bin_scores(found.scores),
            match_detections(one),
            one.overlaps >= MATCH,
        )
        hit, stray = matches >= 0, ~touches.any(0)
        np.add.at(self.detections, (found.labels, bins), 1)
        np.add.at(self.hits, (found.labels[hit], bins[hit]), 1)
        np.add.at(self.strays, (found.labels[stray], bins[stray]), 1)

        # A label is taken for the best detection on it that has not found another label.
        is_free = touches & (~hit | (matches == np.arange(len(areas))[:, None]))
        best = np.column_stack([is_free, np.ones(len(areas), bool)]).argmax(1)
        columns = (
            given.labels,
            _bin_sizes(areas),
            np.append(found.labels, classes)[best],
            np.append(bins, 0)[best],
        )
        self.pairs.update(zip(*(column.tolist() for column in columns)))

    def summarise(
        self, split: Split, names: Sequence[str], threshold: float | None = None
    ) -> SplitScores:
        """Without a ``threshold`` for the detections, the best one is chosen."""
        classes = len(self.images)
        least_bin = int(bin_scores(np.array(threshold))) if threshold else self._choose_threshold()
        confusion = np.zeros((classes + 1, classes + 1), np.int64)
        objects, found = np.zeros((2, len(_SIZES)), np.int64)
        for (given, size, predicted, score), count in self.pairs.items():
            column = predicted if score >= least_bin else classes
            confusion[given, column] += count
            objects[size] += count
            found[size] += count * (column == given)
        confusion[classes, :classes] = self.strays[:, least_bin:].sum(1)
        return SplitScores(
            split,
            'boxes',
            names,
            self.samples,
            confusion,
            scores=self._measure_average_precision(),
            images=self.images,
            widths=_divide(self.sides, self.labelled),
            by_size=_list_sizes(objects, found),
            of_masks=self.with_masks > 0,
            threshold=round(float(_SCORE_EDGES[least_bin]), 3),
        )

    def _measure_average_precision(self) -> np.ndarray:
        hits, detections = self.hits[:, ::-1], self.detections[:, ::-1]
        precision = hits.cumsum(1) / np.maximum(detections.cumsum(1), 1)
        best_below = np.maximum.accumulate(precision[:, ::-1], 1)
        return _divide((self.hits * best_below).sum(1), self.labelled)

    def _choose_threshold(self) -> int:
        """The bin with the best F1 over all classes. No fixed score suits every detector."""
        on_labels = np.zeros(SCORE_BINS)
        for (_, _, predicted, score), count in self.pairs.items():
            if predicted < len(self.images):
                on_labels[score] += count
        found, detections = (
            one[::-1].cumsum()[::-1] for one in (on_labels, self.detections.sum(0))
        )
        f1 = 2 * found / np.maximum(detections + self.labelled.sum(), 1)
        plain = int(bin_scores(np.array(_PLAIN_THRESHOLD)))
        return int(f1.argmax()) if f1.max() >= _LEAST_F1 else plain


Counts = Union[MaskCounts, BoxCounts]


def start_counts(first: MaskPrediction | BoxPrediction, classes: int) -> Any:
    return MaskCounts(classes) if isinstance(first, MaskPrediction) else BoxCounts(classes)


def merge_counts(parts: Sequence[Any]) -> Any:
    """Return the counts or the judges of several ranks as one, by adding up their attributes."""
    merged = copy.copy(parts[0])
    for part in parts[1:]:
        for name, value in vars(part).items():
            setattr(merged, name, getattr(merged, name) + value)
    return merged
