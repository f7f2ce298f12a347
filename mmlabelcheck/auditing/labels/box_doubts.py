"""Find the labelled objects that a detector contradicts, and those that have no label.

Detectors differ widely in their scores, and so do the classes of one detector. So each label and
each detection is compared only with the others of its class.
"""

from __future__ import annotations

from collections import Counter
from statistics import NormalDist
from typing import Mapping

import numpy as np

from mmlabelcheck.auditing.labels.box_reasons import (
    LEAST_STRETCH,
    NEARBY,
    SAME_OBJECT,
    describe_label,
    describe_stray,
)
from mmlabelcheck.auditing.labels.counts import MATCH, SCORE_BINS, bin_scores
from mmlabelcheck.auditing.labels.doubts import Doubts, group_rows
from mmlabelcheck.auditing.labels.loose_labels import measure_excess
from mmlabelcheck.auditing.predictions import (
    BoxPrediction,
    Objects,
    intersect_boxes,
    measure_areas,
    overlap_boxes,
)
from mmlabelcheck.auditing.results import SplitScores, Suspect

_OBJECT = [('position', 'i4'), ('label', 'i4'), ('box', 'f4', 4)]
# This is the detection that fits a label best. Its support is the root of its score times its IoU.
# The root of the label's area is `stretch` times that of the detection.
_NUMBERS = [(name, 'f4') for name in ('score', 'overlap', 'support', 'stretch')]
_WITNESS = np.dtype([('label', 'i4'), ('box', 'f4', 4), *_NUMBERS])
_FLAGS = [('at_edge', '?'), ('is_covered', '?')]  # In both cases, only a part may be seen.
# A label has one such detection of its own class, and one of another class.
_LABEL = np.dtype([*_OBJECT, *_FLAGS, ('own', _WITNESS), ('rival', _WITNESS)])
_STRAY = np.dtype([*_OBJECT, ('score', 'f4')])  # This is a detection that lies on no label.
_MOST_STRAYS = 10  # So many are kept for each image.
_UNTOUCHED = 0.4  # A detection lies on no label if each has less than this IoU with it.
_PART_OF_A_LABEL = 0.7  # A detection with so much of its area in a label shows a part of that.
_EDGE = 0.012  # A box this near to the edge, as a share of the side, may show a cut object.
_EDGE_WEIGHT = 0.8
_COVERED = 0.6  # A box with so much of its area in another may show a hidden object.
_SAME_BOX = 0.9  # Two labels with this IoU lie on one object, and neither hides the other.
_RIVAL_WEIGHT = 0.6
_EVEN_LABEL, _TAIL_WEIGHT = 1, 1.5  # These limit a strength by the share of labels as weak.
_CLEAR_LOSS = 0.7
_LEAST_SPREAD = 0.03
_FEWEST_LABELS = 10  # A class with fewer is compared with all labels.
_LEARNED_AP = 0.05
_NEIGHBOUR_SHARE = 0.2  # A detection is compared with this share of the hits, above and below it.
_FEWEST_NEIGHBOURS = 25
_SIMILAR_SCORE = 1.5  # Their scores differ from its own by at most this factor.
_EVEN_STRAY = 0.6  # This is its strength if half of those have a label.
_STRONG = 2  # Further doubts above this strength add to the strongest of their image.
_FURTHER_WEIGHT = 0.15
# The labelling of an image is unfinished if it has so many strays of that strength, and twice as
# many as labels. Its first stray then has at least the last strength.
_FEWEST_MISSING, _BELIEVED_STRAY, _UNFINISHED = 3, 1.1, 2.4
_LOOSE_WEIGHT, _USUAL_EXCESS = 2, 1.8  # An excess of 3.3 gives a strength of 3.
# A doubt of this strength is a likely error. A small dataset gives no high strengths, so less is
# enough for a clear case, in a class that the model has mastered.
_LIKELY, _LIKELY_IF_COVERED, _LIKELY_IF_CLEAR = 3, 4.5, 2
_CLEAR_RIVAL = 1.5  # Another class has so many times the support of the label's own.
_FEWEST_WITNESSES, _MASTERED = 15, 0.9
_normal_quantile = np.vectorize(NormalDist().inv_cdf, [float])


class BoxJudge:
    """It looks at each image of one split once, and keeps a few numbers about each object."""

    def __init__(self) -> None:
        self._labels, self._strays = bytearray(), bytearray()
        self._by_score: Counter[tuple[int, int, bool]] = Counter()  # class, bin, has a label

    def add(self, position: int, one: BoxPrediction) -> None:
        given, found = one.given, one.found
        same_class = given.labels[:, None] == found.labels
        labels = np.zeros(len(given.labels), _LABEL)
        labels['position'], labels['label'], labels['box'] = position, given.labels, given.boxes
        relative = given.boxes / (one.size * 2)
        labels['at_edge'] = ((relative < _EDGE) | (relative > 1 - _EDGE)).any(1)
        labels['is_covered'] = _find_covered(given.boxes)
        labels['own'] = _find_witnesses(one, same_class)
        labels['rival'] = _find_witnesses(one, ~same_class)
        self._labels += labels.tobytes()

        repeats = np.triu(overlap_boxes(found.boxes, found.boxes) > SAME_OBJECT, 1).any(0)
        inside = intersect_boxes(given.boxes, found.boxes) * same_class
        is_part = (inside > _PART_OF_A_LABEL * measure_areas(found.boxes)).any(0)
        is_stray = ~repeats & ~is_part & (one.overlaps < _UNTOUCHED).all(0)
        is_hit = ~repeats & (same_class & (one.overlaps >= MATCH)).any(0)
        columns = found.labels, bin_scores(found.scores), is_hit
        self._by_score.update(zip(*(column[is_stray | is_hit].tolist() for column in columns)))
        kept = np.flatnonzero(is_stray & ~is_hit)[:_MOST_STRAYS]
        rows = [(position, found.labels[n], found.boxes[n], found.scores[n]) for n in kept]
        self._strays += np.array(rows, _STRAY).tobytes()

    def trust_classes(self, scores: SplitScores) -> np.ndarray:
        """1 for a class that is learned, and 0 for any other."""
        return 1.0 * (np.nan_to_num(scores.scores) >= _LEARNED_AP)

    def list_doubts(
        self, scores: SplitScores, images: Mapping[int, str], trust: np.ndarray
    ) -> list[Doubts]:
        """``images`` has the path for each position, and ``trust`` a weight for each class."""
        is_learned = trust > 0
        labels, strays = np.frombuffer(self._labels, _LABEL), np.frombuffer(self._strays, _STRAY)
        labels, strays = labels[is_learned[labels['label']]], strays[is_learned[strays['label']]]
        rivals = labels['rival']['support'] * is_learned[labels['rival']['label']]
        contradicted, loose = _weigh_labels(labels, rivals), _weigh_stretches(labels)
        unlabelled, is_alone = self._weigh_strays(strays)
        strengths = np.append(np.maximum(contradicted, loose), unlabelled)
        is_unfinished = _find_unfinished(labels, strays, unlabelled)
        positions = np.append(labels['position'], strays['position'])
        _add_further_doubts(strengths, positions)
        firsts = len(labels) + np.flatnonzero(is_unfinished)
        strengths[firsts] = np.maximum(strengths[firsts], _UNFINISHED + strengths[firsts] / 100)

        def describe(index: int, score: float) -> Suspect:
            if index < len(labels):
                return describe_label(labels[index], rivals[index], score, scores, images)
            return describe_stray(strays[index - len(labels)], score, scores, images)

        is_alone &= scores.scores[strays['label']] >= _MASTERED
        least = _choose_limits(labels, rivals, strays, is_alone | is_unfinished, scores)
        return [Doubts(positions, strengths, strengths >= least, describe)]

    def _weigh_strays(self, strays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return their strengths, by how often a detection of that class and score has a label.

        Also return True for each one that is the only such detection without a label.
        """
        strengths, bins = np.zeros(len(strays)), bin_scores(strays['score'])
        is_alone = np.zeros(len(strays), bool)
        for rows in group_rows(strays['label']):
            label, steps = int(strays['label'][rows[0]]), range(SCORE_BINS)
            hits, misses = ([self._by_score[label, n, hit] for n in steps] for hit in (True, False))
            # The detections stand in a row, by their scores. These are the counts up to each bin.
            places, hits_before = np.cumsum([0, *np.add(hits, misses)]), np.cumsum([0, *hits])
            middle = (places[bins[rows]] + places[bins[rows] + 1]) / 2
            reach = max(_FEWEST_NEIGHBOURS, _NEIGHBOUR_SHARE * hits_before[-1])
            scores = strays['score'][rows]
            low = np.maximum(middle - reach, places[bin_scores(scores / _SIMILAR_SCORE)])
            high = np.minimum(middle + reach, places[bin_scores(scores * _SIMILAR_SCORE) + 1])
            near = np.interp(high, places, hits_before) - np.interp(low, places, hits_before)
            strengths[rows] = _EVEN_STRAY + _normal_quantile((near + 0.5) / (high - low + 1))
            is_alone[rows] = (high - low - near < 1.5) & (near >= _FEWEST_WITNESSES)
        return strengths, is_alone


def _choose_limits(
    labels: np.ndarray,
    rivals: np.ndarray,
    strays: np.ndarray,
    is_clear_stray: np.ndarray,
    scores: SplitScores,
) -> np.ndarray:
    """Return the strength from which each label, and then each stray, is a likely error."""
    is_contested = rivals > _CLEAR_RIVAL * labels['own']['support']
    is_clear = np.append(is_contested & ~labels['is_covered'], is_clear_stray)
    # Missing labels lower the AP, but not the share of the labels that are found.
    found = scores.confusion.diagonal()[:-1] / np.maximum(scores.labelled, 1)
    is_mastered = np.fmax(scores.scores, found) >= _MASTERED
    is_clear &= is_mastered[np.append(labels['label'], strays['label'])]
    is_covered = np.append(labels['is_covered'], np.zeros(len(strays), bool))
    return np.select([is_clear, is_covered], [_LIKELY_IF_CLEAR, _LIKELY_IF_COVERED], _LIKELY)


def _find_covered(boxes: np.ndarray) -> np.ndarray:
    shared = intersect_boxes(boxes, boxes) * (overlap_boxes(boxes, boxes) < _SAME_BOX)
    return np.asarray((shared > _COVERED * measure_areas(boxes)).any(0))


def _find_witnesses(one: BoxPrediction, allowed: np.ndarray) -> np.ndarray:
    witnesses, found = np.zeros(len(allowed), _WITNESS), one.found
    if allowed.size:
        support = allowed * one.overlaps * np.sqrt(found.scores.clip(0))
        # A mask may miss its object wholly, while its box still shows which object is meant.
        best = (support + 1e-3 * allowed * overlap_boxes(one.given.boxes, found.boxes)).argmax(1)
        for name, values in dict(label=found.labels, box=found.boxes, score=found.scores).items():
            witnesses[name] = values[best]
        witnesses['overlap'] = (allowed * one.overlaps)[np.arange(len(best)), best]
        witnesses['support'] = support.max(1)
        witnesses['stretch'] = _measure_stretches(one.given, found, best)
    return witnesses


def _measure_stretches(given: Objects, found: Objects, best: np.ndarray) -> np.ndarray:
    """Return the root of each label's area over that of its detection, by box or by mask."""
    ratios = measure_areas(given.boxes) / np.maximum(measure_areas(found.boxes[best]), 1)
    if len(given.areas) and len(found.areas):
        ratios = np.maximum(ratios, given.areas / np.maximum(found.areas[best], 1))
    return np.asarray(np.sqrt(np.maximum(ratios, 1e-3)))


def _weigh_stretches(labels: np.ndarray) -> np.ndarray:
    """Return how unusually far each label exceeds the detection that lies within it."""
    own, strengths = labels['own'], np.full(len(labels), -np.inf)
    shared = (
        np.minimum(own['box'], labels['box'])[:, 2:] - np.maximum(own['box'], labels['box'])[:, :2]
    )
    is_inside = shared.clip(0).prod(1) > _PART_OF_A_LABEL * measure_areas(own['box'])
    rows = np.flatnonzero(own['overlap'] >= NEARBY)
    excess = measure_excess(np.log(own['stretch'][rows]), labels['label'][rows])
    strengths[rows] = _LOOSE_WEIGHT * (excess - _USUAL_EXCESS)
    return np.where(is_inside & (own['stretch'] >= LEAST_STRETCH), strengths, -np.inf)


def _weigh_labels(labels: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """By how far their support lies below that of their class, as a robust z-score."""
    own = labels['own']['support']
    support, strengths = own - _RIVAL_WEIGHT * rivals, np.zeros(len(labels))
    for rows in group_rows(labels['label']):
        peers = rows if len(rows) >= _FEWEST_LABELS else slice(None)
        ordered = np.sort(support[peers])
        low, middle = np.quantile(ordered, (0.2, 0.5))
        spread = (middle - low) / NormalDist().inv_cdf(0.8)
        spread += _LEAST_SPREAD * np.median(own[peers]) + 1e-3
        distance = (middle - support[rows]) / spread
        # A good model has a narrow spread and still misses its hardest objects. Where many labels
        # have as little support, that says little about each.
        share_as_low = np.searchsorted(ordered, support[rows], 'right') / (len(ordered) + 1)
        most = _EVEN_LABEL - _TAIL_WEIGHT * _normal_quantile(share_as_low)
        # Nor does a label deserve doubt if it has lost only a small part of the usual support.
        loss = (middle - support[rows]) / (np.median(own[peers]) + 1e-3)
        weight = np.sqrt(np.clip(loss / _CLEAR_LOSS, 0.01, 1))
        strengths[rows] = weight * np.minimum(distance, most + distance / 100)
    return strengths * np.where(labels['at_edge'], _EDGE_WEIGHT, 1)


def _find_unfinished(labels: np.ndarray, strays: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Return True for the strongest stray of each image in which most objects have no label."""
    labelled, is_first = Counter(labels['position'].tolist()), np.zeros(len(strays), bool)
    for rows in group_rows(strays['position']):
        least = max(_FEWEST_MISSING, 2 * labelled[strays['position'][rows[0]]])
        missing = np.count_nonzero(strengths[rows] >= _BELIEVED_STRAY)
        is_first[rows[strengths[rows].argmax()]] = missing >= least
    return is_first


def _add_further_doubts(strengths: np.ndarray, positions: np.ndarray) -> None:
    """Strengthen the first doubt of each image by its next five."""
    for rows in group_rows(positions):
        first, *further = rows[np.argsort(-strengths[rows])[:6]]
        strengths[first] += _FURTHER_WEIGHT * (strengths[further] - _STRONG).clip(0).sum()
