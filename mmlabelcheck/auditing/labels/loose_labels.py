"""Find the boxes and the regions that reach far beyond their object.

Such a label still covers its object, so the model supports it. Only its edges show the fault.
"""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from mmlabelcheck.auditing.labels.doubts import Doubts, fingerprint_region, group_rows, round_box
from mmlabelcheck.auditing.labels.regions import number_given_regions
from mmlabelcheck.auditing.predictions import MaskPrediction
from mmlabelcheck.auditing.results import SplitScores, Suspect
from mmlabelcheck.core.review import spell_fingerprint

# The model believes a label by `core` in the inside of its region, and by `rim` along its edge.
RIM = np.dtype(
    [
        ('position', 'i4'),
        ('label', 'i4'),
        ('box', 'f4', 4),
        ('fingerprint', 'u4'),
        ('core', 'f4'),
        ('rim', 'f4'),
    ]
)
_RIM_WIDTH = 1 / 50  # This is a share of the mask's longer side.
_LEAST_CORE = 0.002  # This is a share of the mask's area.
_FEWEST_PEERS = 10  # A class with fewer labels is compared with all labels.
_LEAST_SPREAD = 0.03
_BELIEVED = 0.5
_EVEN_EXCESS = 1.8  # This gives a strength of 1, and twice as much gives 4.
_LIKELY_EXCESS = 5


def measure_excess(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return how far each value lies above those of its class, as a robust z-score.

    With a median of 0.1 and a 90th percentile of 0.23, the spread is 0.1 + 0.03. So 0.49 gives 3.
    """
    excess = np.zeros(len(values))
    for rows in group_rows(labels):
        peers = values[rows] if len(rows) >= _FEWEST_PEERS else values
        middle, high = np.quantile(peers, (0.5, 0.9))
        excess[rows] = (values[rows] - middle) / ((high - middle) / 1.28 + _LEAST_SPREAD)
    return excess


def measure_rims(position: int, one: MaskPrediction, belief: np.ndarray) -> np.ndarray:
    """Return a row of RIM for each region with an inside. ``belief`` is that in each label."""
    import cv2

    side = 2 * max(1, round(max(one.given.shape) * _RIM_WIDTH)) + 1
    disc, labels = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)), one.given
    is_rim = cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, disc) > 0
    regions = number_given_regions(one)
    parts, length = (2 * regions + is_rim).ravel(), 2 * regions.max() + 2
    areas = np.bincount(parts, minlength=length).reshape(-1, 2)
    beliefs = np.bincount(parts, belief.ravel(), length).reshape(-1, 2) / np.maximum(areas, 1)
    has_both = (areas[:, 0] >= _LEAST_CORE * labels.size) & (areas[:, 1] > 0)
    rows = []
    for number in np.flatnonzero(has_both[1:]) + 1:
        inside = regions == number
        left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
        box = np.array([left, top, left + width, top + height]) * one.pixel_size
        label = labels.flat[inside.argmax()]
        box = np.minimum(box, one.size * 2)
        rows.append((position, label, box, fingerprint_region(one, label, box), *beliefs[number]))
    return np.array(rows, RIM)


def doubt_rims(
    rims: np.ndarray, scores: SplitScores, images: Mapping[int, str], trust: np.ndarray
) -> Doubts:
    """Return a doubt for each region whose inside the model believes, and whose rim it does not."""
    contrast = np.log((rims['core'] + 0.1) / (rims['rim'] + 0.05))
    excess = measure_excess(contrast, rims['label'])
    is_loose = (trust[rims['label']] > 0) & (rims['core'] > _BELIEVED) & (rims['rim'] < _BELIEVED)
    strengths = np.where(is_loose & (excess > 0), (excess / _EVEN_EXCESS) ** 2, np.nan)
    return Doubts(
        rims['position'],
        strengths,
        excess >= _LIKELY_EXCESS,
        lambda index, score: _describe_rim(rims[index], score, scores, images),
    )


def _describe_rim(
    row: Any, score: float, scores: SplitScores, images: Mapping[int, str]
) -> Suspect:
    position, name, box = int(row['position']), scores.names[row['label']], round_box(row['box'])
    reason = f'The outline of this {name!r} is wider than the object that the model sees in it.'
    return Suspect(
        images[position],
        scores.split,
        position,
        'misplaced',
        score,
        box,
        name,
        None,
        reason,
        fingerprint=spell_fingerprint(int(row['fingerprint'])),
    )
