"""Boxes that the dataset drops for their recorded area or their size."""

from __future__ import annotations

import numpy as np

from mmlabelcheck.core.box_formats import Fate
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.recipes import CocoRecipe
from mmlabelcheck.core.report import INFO, WARNING
from mmlabelcheck.labels.conversions import coco_conversions
from mmlabelcheck.rules.boxes.hits import (
    Hits,
    are_selected,
    file_settings,
    select_documents,
    severity_by_share,
)
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule
from mmlabelcheck.rules.symptoms import BOXES_ARE_LOST, has_no_other_cause

AREA_NOT_POSITIVE = Rule(
    'area-not-positive',
    """COCO annotations have an area of 0.
    The dataset drops them whatever their box says. Some exporters write 0 for all.""",
    example='Every annotation has "area": 0.',
    repair='Convert the file with --recompute-areas.',
    hides=BOXES_ARE_LOST,
    hides_if={'best-score-low': has_no_other_cause},
)
BOXES_UNDER_ONE_PIXEL = Rule(
    'boxes-under-one-pixel',
    """COCO boxes are narrower than one pixel, and are dropped.
    A few are normal.""",
    example='A stray click has left a box that is 0.4 pixels wide.',
    repair='Remove such boxes. If they are real objects, use larger images.',
    hides=BOXES_ARE_LOST,
    hides_if={'best-score-low': has_no_other_cause},
)


@check('which boxes are dropped for their size', emits=[AREA_NOT_POSITIVE, BOXES_UNDER_ONE_PIXEL])
def check_dropped_by_size(evidence: Evidence) -> Results:
    outcomes = select_documents(evidence)
    if hits := Hits.where(outcomes, _has_only_a_wrong_area):
        files = [source.annotations.file for source in hits.sources]
        yield AREA_NOT_POSITIVE.found(
            severity_by_share(hits.worst_share),
            f'{hits.subject} {hits.verb("has", "have")} an area of 0 or less, so the dataset drops '
            f'{hits.verb("it", "them")}',
            affected=hits.affected(),
            config=file_settings(hits.sources),
            conversions=coco_conversions(evidence.setup, files, CocoRecipe(recompute_areas=True)),
        )
    if hits := Hits.where(outcomes, _tiny):
        severity = severity_by_share(hits.worst_share, warn_from=0.05)
        if severity == WARNING and hits.count <= 2:
            severity = INFO
        yield BOXES_UNDER_ONE_PIXEL.found(
            severity,
            f'{hits.subject} {hits.verb("is", "are")} under one pixel wide or high, and dropped',
            affected=hits.affected(),
        )


def _has_only_a_wrong_area(outcome: BoxOutcome) -> np.ndarray:
    sides = outcome.data.numbers[:, 2:]
    return are_selected(outcome) & (outcome.fate == Fate.NO_AREA) & (sides >= 1).all(1)


def _tiny(outcome: BoxOutcome) -> np.ndarray:
    sides = outcome.data.numbers[:, 2:]
    dropped = are_selected(outcome) & np.isin(outcome.fate, [Fate.NO_AREA, Fate.UNDER_ONE_PIXEL])
    return dropped & (sides > 0).all(1) & (sides < 1).any(1)
