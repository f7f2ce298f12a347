"""Boxes that are inverted, empty or outside their image."""

from __future__ import annotations

from typing import Dict

import numpy as np

from mmlabelcheck.core.box_formats import Fate
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.pipeline import Role
from mmlabelcheck.core.report import ERROR, INFO, WARNING, Finding, Sample, Severity
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.labels.box_conventions import are_in_fractions, are_in_pixels
from mmlabelcheck.labels.box_faults import (
    FAULT_WORDS,
    BoxFault,
    box_faults,
    overhanging,
    stored_box_faults,
)
from mmlabelcheck.rules.boxes.hits import Hits, are_selected, file_settings, select_annotated
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule, Stock
from mmlabelcheck.rules.symptoms import BOXES_ARE_LOST, has_no_other_cause

BOXES_INVALID = Rule(
    'boxes-invalid',
    """Boxes are inverted, empty, not finite or outside their image.
    A COCO dataset drops most of them without a message, which is a warning while they are few.
    Other datasets keep them, and the loss may then become NaN or fail.""",
    example='A box that was dragged to the left has a negative width.',
    repair='Correct or remove the boxes that the finding lists.',
    hides=[*BOXES_ARE_LOST, 'pipeline-fails'],
    hides_if={'best-score-low': has_no_other_cause},
    assumes=Stock.PIPELINE,
)
BOXES_OVERHANG = Rule(
    'boxes-overhang',
    """Boxes reach beyond their image by more than two pixels.
    Pipelines clip them, and some datasets draw the hidden part of an object on purpose.""",
    example='A box ends at x=700 in an image that is 640 wide.',
    repair='Clip the boxes, unless they are meant to show hidden parts.',
)


Faults = Dict[BoxOutcome, np.ndarray]  # a BoxFault for each annotation
_WORDS = {**FAULT_WORDS, BoxFault.EMPTY: 'of zero size'}


@check('the shapes of the boxes', emits=[BOXES_INVALID, BOXES_OVERHANG], reads=['labels'])
def check_box_geometry(evidence: Evidence) -> Results:
    faults = {outcome: _faults(outcome) for outcome in select_annotated(evidence)}
    if finding := _judge_pipeline_output(evidence):
        yield finding
    if hits := Hits.where(faults, lambda outcome: faults[outcome] != BoxFault.NONE):
        yield _invalid(hits, faults)

    def overhangs(outcome: BoxOutcome) -> np.ndarray:
        sound = outcome.trains & (faults[outcome] == BoxFault.NONE)
        return sound & overhanging(outcome, outcome.corners)

    if hits := Hits.where(faults, overhangs):
        message = f'{hits.subject} {hits.verb("reaches", "reach")} beyond the image'
        yield BOXES_OVERHANG.found(INFO, message, affected=hits.affected())


def _faults(outcome: BoxOutcome) -> np.ndarray:
    judged = are_selected(outcome) & ~are_in_pixels(outcome) & ~are_in_fractions(outcome)
    if outcome.reshaped:  # the user's own code may mend those that reach it
        judged &= outcome.fate > Fate.STUFF
    return np.where(judged, stored_box_faults(outcome), BoxFault.NONE)


def _judge_pipeline_output(evidence: Evidence) -> Finding | None:
    sources, samples = [], []
    for outcome in select_annotated(evidence):
        source = outcome.source
        if (
            not outcome.reshaped
            or source.split != 'train'
            or source.pipeline.has(Role.FILTERS_BOXES)
        ):
            continue
        for sample in evidence.scanned.samples(source):
            if sample.boxes is not None and (
                bad := int(np.count_nonzero(box_faults(sample.boxes)))
            ):
                sources.append(source)
                detail = f'leaves the pipeline with {plural(bad, "box")} inverted or empty'
                samples.append(Sample(sample.path, detail))
    if not samples:
        return None
    message = (
        f'after {listed(sources[0].pipeline.custom)}, boxes are inverted or empty in '
        f'{len(samples):,} of the samples that were tried'
    )
    return BOXES_INVALID.found(WARNING, message, sources, samples=samples)


def _invalid(hits: Hits, faults: Faults) -> Finding:
    present = (np.unique(faults[outcome][indices]) for outcome, indices in hits.indices.items())
    kinds = list(dict.fromkeys(BoxFault(kind) for own in present for kind in own))
    kept = any(outcome.trains[indices].any() for outcome, indices in hits.indices.items())
    harmful = any(_harmful(outcome, own) for outcome, own in faults.items())
    if any(source.format.may_skip_bad_boxes for source in hits.sources):
        effect = 'The trainer skips such a box or its whole image, or trains on it as it is.'
    elif not kept:
        effect = 'The dataset leaves such a box out, so its object trains as background.'
    elif harmful:
        effect = 'Such a box reaches the loss. Some models then fail or give NaN.'
    else:
        effect = 'The dataset keeps such a box, and some losses become NaN on it.'
    severity: Severity = WARNING
    if harmful or hits.worst_share >= 0.5:
        severity = ERROR
    elif not kept and kinds == [BoxFault.EMPTY] and hits.worst_share < 0.001:
        severity = INFO
    words = listed(_WORDS[kind] for kind in kinds).replace(' and ', ' or ')
    return BOXES_INVALID.found(
        severity,
        f'{hits.subject} {hits.verb("is", "are")} {words}',
        affected=hits.affected(lambda outcome, index: _WORDS[faults[outcome][index].item()]),
        config=file_settings(source for source in hits.sources if source.format.in_document),
        notes=[effect],
    )


def _harmful(outcome: BoxOutcome, faults: np.ndarray) -> bool:
    source = outcome.source
    if source.split != 'train' and not source.format.may_skip_bad_boxes:
        return False
    grave = [BoxFault.NOT_FINITE]
    # FilterAnnotations removes inverted boxes, and outside ones once they are clipped.
    if not source.pipeline.has(Role.FILTERS_BOXES):
        grave += [BoxFault.INVERTED, BoxFault.OUTSIDE]
        if source.format.is_rotated:  # its loss becomes infinite
            grave.append(BoxFault.EMPTY)
    return bool((np.isin(faults, grave) & outcome.trains).any())
