"""Find the regions of masks that a model contradicts.

Every model confuses some classes in most images. So a region counts by how far it exceeds what is
usual for its pair of classes.
"""

from __future__ import annotations

from typing import Any, Iterator, Mapping

import numpy as np

from mmlabelcheck.auditing.labels.doubts import Doubts, fingerprint_region, group_rows, round_box
from mmlabelcheck.auditing.labels.loose_labels import RIM, doubt_rims, measure_rims
from mmlabelcheck.auditing.labels.regions import (
    find_nearby,
    find_offset,
    find_window,
    number_given_regions,
    number_regions,
)
from mmlabelcheck.auditing.predictions import UNLABELLED, MaskPrediction
from mmlabelcheck.auditing.results import SplitScores, Suspect
from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.review import SuspectKind, spell_fingerprint
from mmlabelcheck.core.words import plural

_REGION = np.dtype(
    [
        ('position', 'i4'),
        ('given', 'i4'),
        ('predicted', 'i4'),
        ('box', 'f4', 4),
        ('fingerprint', 'u4'),
        ('evidence', 'f4'),
        ('label_support', 'f4'),  # The model agrees so much with the labelled region around it.
        ('prediction_support', 'f4'),  # The labels agree so much with the predicted region.
    ]
)
_OFFSET = np.dtype(
    [('position', 'i4'), ('size', 'i4', 2), ('move', 'f4', 2), ('gain', 'f4'), ('is_farthest', '?')]
)
_MOST_PAIRS = 16  # Each image keeps one region for so many pairs of classes.
_PIXELS_PER_BORDER = 256  # For so many pixels of a mask's side, one pixel at borders is forgiven.
_BORDER_WEIGHT = 0.01
_LEAST_BELIEF = 0.003  # This limits the evidence of one pixel.
_USUAL_QUANTILE = 0.95
# A mistake that a person makes in many images must not pass as usual. So the usual evidence of a
# pair is at most this multiple of the strongest evidence in an ordinary image.
_MOST_USUAL = 4
_ALWAYS_USUAL = 0.5  # This share of it is usual for any pair.
_LEAST_EVIDENCE = 3e-4
_LEAST_GAIN = 0.015
_EXPLAINING_GAIN = 0.5
_TRUSTED_IOU = 0.6
_LEAST_TRUST = 0.5
_LEARNED_IOU = 0.05
_OUTLIER, _OUTLIER_QUANTILE, _FEWEST_PEERS = 5, 0.9, 20
_UNSUPPORTED = 0.25
_LIKELY_STRENGTH = 5
# Where the model is nearly perfect, a speck is unusual too. So a likely error also needs these.
_LIKELY_EVIDENCE, _LIKELY_GAIN = 0.01, 0.1


def _pick(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    places = np.maximum(labels, 0) * labels.size + np.arange(labels.size).reshape(labels.shape)
    return probabilities.take(places)


def _average_by_region(regions: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each pixel gets the mean of the values in its region."""
    sums, areas = np.bincount(regions.ravel(), values.ravel()), np.bincount(regions.ravel())
    return (sums / np.maximum(areas, 1))[regions]


class MaskJudge:
    """It looks at each image of one split once, and keeps a few numbers about it."""

    def __init__(self) -> None:
        self._regions, self._offsets, self._rims = bytearray(), bytearray(), bytearray()

    def add(self, position: int, one: MaskPrediction) -> None:
        offset = find_offset(one.given, one.predicted)
        move = offset.right * one.pixel_size, offset.down * one.pixel_size
        self._offsets += np.array([(position, one.size, move, *offset[2:])], _OFFSET).tobytes()
        self._regions += np.array(list(self._find_regions(position, one)), _REGION).tobytes()
        assert one.probabilities is not None
        self._rims += measure_rims(position, one, _pick(one.probabilities, one.given)).tobytes()

    def _find_regions(self, position: int, one: MaskPrediction) -> Iterator[tuple[object, ...]]:
        """The strongest region for each pair of a given and a predicted class."""
        import cv2

        assert one.probabilities is not None
        given, chances, classes = one.given, one.probabilities, len(one.probabilities)
        predicted = np.where(
            (given == UNLABELLED) | (one.predicted >= classes), given, one.predicted
        )
        differs = predicted != given
        radius = max(1, round(max(given.shape) / _PIXELS_PER_BORDER))
        inside = ~find_nearby(given, predicted, radius) & ~find_nearby(predicted, given, radius)
        belief = _pick(chances, given)
        margin = np.log(chances.max(0) / (belief + _LEAST_BELIEF) + 1e-12).clip(1e-3) / given.size
        if (differs & inside).any():
            differs &= inside
        else:
            margin *= _BORDER_WEIGHT
        label_support = _average_by_region(number_given_regions(one), belief)
        prediction_support = _average_by_region(number_regions(predicted), predicted == given)

        pairs = np.where(differs, given * classes + predicted, -1)
        totals = np.bincount(pairs[differs], margin[differs])
        present = np.flatnonzero(totals)
        for pair in present[np.argsort(-totals[present])[:_MOST_PAIRS]]:
            pixels = pairs == pair
            window = find_window(pixels)
            pixels = pixels[window]
            _, regions, boxes, _ = cv2.connectedComponentsWithStats(pixels.view(np.uint8))
            numbers, areas = regions[pixels] - 1, boxes[1:, cv2.CC_STAT_AREA]
            supports = [
                np.bincount(numbers, one[window][pixels]) / areas
                for one in (label_support, prediction_support)
            ]
            # A person gets a whole region wrong, while a model mostly errs on a part of one.
            lack = 1 - np.array(supports)
            evidence = np.bincount(numbers, margin[window][pixels])
            evidence = evidence * (lack**2).mean(0) * lack.max(0)
            best = evidence.argmax()
            left, top, width, height = boxes[best + 1, :4]
            left, top = left + window[1].start, top + window[0].start
            box = np.array([left, top, left + width, top + height]) * one.pixel_size
            box = np.minimum(box, one.size * 2)
            yield (
                position,
                *divmod(pair, classes),
                box,
                fingerprint_region(one, pair // classes, box),
                evidence[best],
                *(s[best] for s in supports),
            )

    def list_doubts(
        self, scores: SplitScores, images: Mapping[int, str], trust: np.ndarray
    ) -> list[Doubts]:
        """``images`` has the path for each position, and ``trust`` a weight for each class."""
        regions = np.frombuffer(self._regions, _REGION)
        offsets = np.frombuffer(self._offsets, _OFFSET)
        weights = np.maximum(
            trust[regions['given']], _LEAST_TRUST * _find_outliers(regions, scores)
        )
        weights *= trust[regions['predicted']]
        strengths = weights * _weigh_regions(regions, len(trust), scores.samples)
        strengths[weights == 0] = np.nan
        moved = offsets[offsets['gain'] > 0] if np.count_nonzero(trust) > 1 else offsets[:0]
        move_strengths = 1 + moved['gain'] / (np.quantile(offsets['gain'], 0.8) + _LEAST_GAIN)
        # Where a move explains most of the disagreement, it takes the place of the regions.
        for index in np.flatnonzero(moved['gain'] >= _EXPLAINING_GAIN):
            own = slice(
                *np.searchsorted(regions['position'], moved['position'][index] + np.arange(2))
            )
            move_strengths[index] = np.nanmax([move_strengths[index], *strengths[own]])
            strengths[own] = np.nan
        return [
            Doubts(
                regions['position'],
                strengths,
                (strengths >= _LIKELY_STRENGTH) & (regions['evidence'] >= _LIKELY_EVIDENCE),
                lambda n, score: _describe_region(regions[n], score, scores, images),
            ),
            Doubts(
                moved['position'],
                move_strengths,
                (move_strengths >= _LIKELY_STRENGTH) & (moved['gain'] >= _LIKELY_GAIN),
                lambda n, score: _describe_offset(moved[n], score, scores, images),
            ),
            doubt_rims(np.frombuffer(self._rims, RIM), scores, images, trust),
        ]

    def trust_classes(self, scores: SplitScores) -> np.ndarray:
        """From 1 for a class that is learned well, to 0 for one that is not learned."""
        ious = np.nan_to_num(scores.scores)
        return (ious >= _LEARNED_IOU) * np.clip(ious / _TRUSTED_IOU, _LEAST_TRUST, 1)


def _find_outliers(regions: np.ndarray, scores: SplitScores) -> np.ndarray:
    """The regions whose evidence is far beyond that of all other labels of their class.

    A model contradicts every label of a class that it has not learned, the right ones too. But if
    a whole road is labelled as such a class, the model's knowledge of roads shows that.
    """
    is_outlier = np.zeros(len(regions), bool)
    for rows in group_rows(regions['given']):
        own, images = regions[rows], scores.images[regions['given'][rows[0]]]
        usual = _take_quantile(_take_strongest(own), images, _OUTLIER_QUANTILE)
        is_outlier[rows] = (own['evidence'] > _OUTLIER * usual) & (images >= _FEWEST_PEERS)
    return is_outlier


def _take_strongest(regions: np.ndarray) -> np.ndarray:
    """The highest evidence in each image."""
    return np.array([regions['evidence'][rows].max() for rows in group_rows(regions['position'])])


def _weigh_regions(regions: np.ndarray, classes: int, images: int) -> np.ndarray:
    evidence = regions['evidence']
    ordinary = max(_take_quantile(_take_strongest(regions), images, 0.5), _LEAST_EVIDENCE)
    usual = np.zeros(len(regions))
    for rows in group_rows(regions['given'] * classes + regions['predicted']):
        usual[rows] = _take_quantile(evidence[rows], images, _USUAL_QUANTILE)
    return evidence / (np.minimum(usual, _MOST_USUAL * ordinary) + _ALWAYS_USUAL * ordinary)


def _take_quantile(values: np.ndarray, images: int, share: float) -> float:
    """An image without a value counts as 0."""
    above = int(np.ceil((1 - share) * images))
    return float(np.sort(values)[-1 - above]) if above < len(values) else 0.0


def _describe_region(
    row: Any, score: float, scores: SplitScores, images: Mapping[int, str]
) -> Suspect:
    given, predicted = scores.names[row['given']], scores.names[row['predicted']]
    kind: SuspectKind
    is_empty = row['predicted'] == scores.background or is_background(predicted)
    if row['label_support'] < _UNSUPPORTED:
        kind = 'spurious' if is_empty else 'wrong-class'
        reason = f'A region is labelled {given!r}, but the model sees {predicted!r} there.'
    elif row['prediction_support'] < _UNSUPPORTED and not is_empty:
        kind = 'missing'
        reason = f'The model sees {predicted!r} where the mask has only {given!r}.'
    else:
        kind = 'misplaced'
        reason = f'The region of {given!r} reaches into what the model sees as {predicted!r}.'
    position = int(row['position'])
    box = round_box(row['box'])
    return Suspect(
        images[position],
        scores.split,
        position,
        kind,
        score,
        box,
        given,
        predicted,
        reason,
        fingerprint=spell_fingerprint(int(row['fingerprint'])),
    )


def _describe_offset(
    row: Any, score: float, scores: SplitScores, images: Mapping[int, str]
) -> Suspect:
    right, down = (round(part) for part in row['move'].tolist())
    ways = [(right, 'right' if right > 0 else 'left'), (down, 'down' if down > 0 else 'up')]
    move = ' and '.join(f'{plural(abs(length), "pixel")} {way}' for length, way in ways if length)
    more = ', or further' if row['is_farthest'] else ''
    reason = f'The whole mask fits the image better when it is moved {move}{more}.'
    position, box = int(row['position']), (0, 0, *row['size'].tolist())
    return Suspect(
        images[position], scores.split, position, 'misplaced', score, box, None, None, reason
    )
