"""Say what is wrong with a doubted box, and what the model sees in its place."""

from __future__ import annotations

from typing import Any, Mapping

from mmlabelcheck.auditing.labels.counts import MATCH
from mmlabelcheck.auditing.labels.doubts import round_box
from mmlabelcheck.auditing.predictions import overlap_boxes
from mmlabelcheck.auditing.results import SplitScores, Suspect
from mmlabelcheck.core.review import SuspectKind

SAME_OBJECT = 0.3  # Two detections with this IoU show one object.
NEARBY, _WELL_PLACED = 0.15, 0.75  # Between these IoUs, a label is near its object but off it.
LEAST_STRETCH = 1.25  # Less than this is never called loose.


def describe_label(
    row: Any, rival_support: float, score: float, scores: SplitScores, images: Mapping[int, str]
) -> Suspect:
    given, own, rival = scores.names[row['label']], row['own'], row['rival']
    least = (scores.threshold or 0) / 2
    kind: SuspectKind
    box_overlap = overlap_boxes(row['box'][None], own['box'][None]).item()
    is_near = own['label'] == row['label'] and max(own['overlap'], box_overlap) >= NEARBY
    is_contested = rival['overlap'] >= SAME_OBJECT and rival['score'] >= least
    if is_contested and rival_support > own['support']:
        kind, witness = 'wrong-class', rival
        reason = (
            f'The label is {given!r}, but the model sees {scores.names[rival["label"]]!r} there, '
            f'with a score of {rival["score"]:.2f}.'
        )
    elif is_near and own['score'] >= least and own['stretch'] >= LEAST_STRETCH:
        kind, witness = 'misplaced', own
        reason = (
            f'The label covers {own["stretch"] ** 2:.1f} times the area of the {given!r} '
            'that the model sees in it.'
        )
    elif is_near and own['score'] >= least and own['overlap'] < _WELL_PLACED:
        kind, witness = 'misplaced', own
        reason = (
            f'The model sees this {given!r} with another outline, '
            f'whose IoU with the label is {own["overlap"]:.2f}.'
        )
    else:
        kind, witness = 'spurious', None
        reason = f'The label is {given!r}, but the model sees no such object there.'
        if own['overlap'] >= MATCH:
            reason = f'The model gives this {given!r} a score of only {own["score"]:.2f}.'
    position = int(row['position'])
    return Suspect(
        images[position],
        scores.split,
        position,
        kind,
        score,
        round_box(row['box']),
        given,
        None if witness is None else scores.names[witness['label']],
        reason,
        None if witness is None else round_box(witness['box']),
    )


def describe_stray(
    row: Any, score: float, scores: SplitScores, images: Mapping[int, str]
) -> Suspect:
    position, box, name = int(row['position']), round_box(row['box']), scores.names[row['label']]
    reason = f'The model sees {name!r} with a score of {row["score"]:.2f}, where there is no label.'
    return Suspect(
        images[position], scores.split, position, 'missing', score, box, None, name, reason, box
    )
