"""Boxes that are inverted, empty or outside their image."""

from __future__ import annotations

import numpy as np

from mmlabelcheck.effects.box_faults import box_faults
from mmlabelcheck.model.box_formats import Fate
from mmlabelcheck.model.outcome import BoxOutcome, Evidence
from mmlabelcheck.model.pipeline import Role
from mmlabelcheck.model.report import ERROR, INFO, WARNING, Sample
from mmlabelcheck.model.words import listed, plural
from mmlabelcheck.rules.boxes.hits import (
    YOLO_SLACK,
    Hits,
    file_settings,
    in_pixels,
    overhanging,
    selected,
    slack_of,
    with_data,
)
from mmlabelcheck.rules.rule import Results, Rule, check

INVALID = Rule(
    'boxes-invalid',
    """Boxes are inverted, empty, not finite or outside their image.
    A COCO dataset drops most of them in silence, which is a warning while they are few. Other
    datasets keep them, and the loss becomes NaN or fails.""",
    ('class-lost',),
)
OVERHANG = Rule(
    'boxes-overhang',
    """Boxes reach beyond their image by more than two pixels.
    Pipelines clip them, and some datasets draw the hidden part of an object on purpose.""",
)


def _faults(outcome: BoxOutcome) -> dict[str, np.ndarray]:
    """Each box under its first fault."""
    corners, size = outcome.corners, outcome.image_size
    sides, centre = corners[:, 2:] - corners[:, :2], (corners[:, 2:] + corners[:, :2]) / 2
    outside = ((corners[:, :2] >= size) | (corners[:, 2:] <= 0)).any(1)
    if outcome.source.format.relative:
        numbers = outcome.data.numbers
        outside |= ((numbers > 1 + YOLO_SLACK) | (numbers < -YOLO_SLACK)).any(1)
    tests = {
        'not finite': ~np.isfinite(corners).all(1),
        'inverted': (sides < 0).any(1),
        'of zero size': (sides == 0).any(1),
        'outside the image': outside,
    }
    if outcome.source.format.in_memory is False:  # pedestrian datasets do this on purpose
        tests['centred outside the image'] = (centre > size + slack_of(outcome)).any(1)
    left = selected(outcome) & ~in_pixels(outcome)
    if outcome.relabelled:
        left &= outcome.fate > Fate.STUFF
    for name, test in tests.items():
        tests[name], left = test & left, left & ~test
    return tests


@check
def invalid_boxes(evidence: Evidence) -> Results:
    outcomes = with_data(evidence)
    with np.errstate(all='ignore'):
        faults = {outcome: _faults(outcome) for outcome in outcomes}
    hits = Hits.where(outcomes, lambda outcome: np.any(list(faults[outcome].values()), 0))
    tried = [
        (
            o.source,
            Sample(
                trial.path,
                f'leaves the pipeline with {plural(int(bad), "box")} inverted or empty',
            ),
        )
        for o in outcomes
        if o.relabelled
        and o.source.split == 'train'
        and not o.source.pipeline.has(Role.FILTERS_BOXES)
        for trial in evidence.census.samples(o.source)
        if trial.boxes is not None and (bad := np.count_nonzero(box_faults(trial.boxes)))
    ]
    if tried:
        message = f'after {listed(tried[0][0].pipeline.custom)}, boxes are inverted or empty'
        yield INVALID.found(WARNING, message, [s for s, _ in tried], samples=[s for _, s in tried])
    if hits:

        def kind(outcome: BoxOutcome, index: int) -> str:
            return next(name for name, test in faults[outcome].items() if test[index])

        kinds = list(
            {name: 0 for each in faults.values() for name, test in each.items() if test.any()}
        )
        kept = Hits.where(outcomes, lambda o: np.any(list(faults[o].values()), 0) & o.trains)
        harmful = any(_harmful(outcome, faults[outcome]) for outcome in outcomes)
        effect = 'They reach the loss, which then becomes NaN or fails.'
        if any(source.format.relative for source in hits.sources):
            effect = 'The trainer skips such a box or its whole image, or trains on it as it is.'
        elif not kept:
            effect = 'The dataset leaves them out, so their objects train as background.'
        elif not harmful:
            effect = 'The dataset keeps them, and some losses become NaN on such a box.'
        stray = not kept and kinds == ['of zero size'] and hits.worst_share < 0.001
        yield INVALID.found(
            ERROR if harmful or hits.worst_share >= 0.5 else INFO if stray else WARNING,
            f'{hits.subject} {hits.verb("is", "are")} {listed(kinds).replace(" and ", " or ")}',
            **hits.fields(kind),
            config=file_settings(s for s in hits.sources if s.format.in_document),
            notes=[effect],
        )

    def overhangs(outcome: BoxOutcome) -> np.ndarray:
        sound = outcome.trains & ~np.any(list(faults[outcome].values()), 0)
        return sound & overhanging(outcome, outcome.corners)

    if hits := Hits.where(outcomes, overhangs):
        message = f'{hits.subject} {hits.verb("reaches", "reach")} beyond the image'
        yield OVERHANG.found(INFO, message, **hits.fields())


def _harmful(outcome: BoxOutcome, faults: dict[str, np.ndarray]) -> bool:
    source = outcome.source
    if source.split != 'train' and source.format.relative is False:
        return False
    # FilterAnnotations removes inverted boxes, and outside ones once they are clipped.
    grave = [
        'not finite',
        *([] if source.pipeline.has(Role.FILTERS_BOXES) else ['inverted', 'outside the image']),
    ]
    return any((faults[name] & outcome.trains).any() for name in grave)
