"""Boxes whose four numbers mean something else than their format says."""

from __future__ import annotations

from collections import defaultdict
from typing import Mapping

import numpy as np

from mmlabelcheck.core.box_formats import BoxLayout, Fate
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.report import ERROR, Conversion
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.words import listed
from mmlabelcheck.labels.box_conventions import (
    BoxConvention,
    are_in_fractions,
    are_in_pixels,
    other_convention,
)
from mmlabelcheck.labels.conversions import coco_conversions
from mmlabelcheck.rules.boxes.hits import Hits, convertible_files, file_settings, select_annotated
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule, Stock
from mmlabelcheck.rules.symptoms import BOXES_ARE_LOST, has_no_other_cause

BOX_CONVENTION = Rule(
    'box-convention',
    """The numbers of the boxes mean something else than the format says.
    COCO wants x, y, width and height in pixels, VOC and DOTA corners in pixels, and YOLO centre and
    size as fractions of the image. The evidence is where the boxes fall, and their polygons.""",
    example='A COCO file has [x1, y1, x2, y2] as bbox.',
    repair='Convert the file with --boxes-from xyxy.',
    hides=[
        *BOXES_ARE_LOST,
        'boxes-repeated',
        'pipeline-fails',
        'boxes-invalid',
        'boxes-under-one-pixel',
        'area-not-positive',
        'filter-removes-class',
        'boxes-overhang',
    ],
    hides_if={'best-score-low': has_no_other_cause},
    assumes=Stock.PIPELINE,
)


_NORMALISED = 'are normalised to 0..1, where pixels are expected'
# By the layout that the format expects, and the one that the boxes have.
_STORIES = {
    (
        BoxLayout.XYWH,
        BoxLayout.XYXY,
    ): 'hold corners (x1, y1, x2, y2), where COCO expects x, y, width and height',
    (BoxLayout.XYWH, BoxLayout.CXCYWH): 'hold their centre, where COCO expects the top left corner',
    (
        BoxLayout.XYXY,
        BoxLayout.XYWH,
    ): 'hold width and height in the place of the corner xmax and ymax',
    (BoxLayout.CXCYWH, BoxLayout.XYXY): 'hold corners, where YOLO expects centre, width and height',
    (BoxLayout.CXCYWH, BoxLayout.XYWH): 'hold their top left corner, where YOLO expects the centre',
}


def _convention(outcome: BoxOutcome) -> BoxConvention | None:
    found = other_convention(outcome)
    if found and outcome.reshaped:
        # The user's own transform can undo anything but the dataset's dropping of tiny boxes.
        dropped = found.normalised and Fate.UNDER_ONE_PIXEL in outcome.source.format.drops
        return found if dropped else None
    return found


@check('what the numbers of the boxes mean', emits=[BOX_CONVENTION], reads=['labels'])
def check_box_conventions(evidence: Evidence) -> Results:
    by_story: dict[str, dict[BoxOutcome, BoxConvention]] = defaultdict(dict)
    for outcome in select_annotated(evidence):
        if found := _convention(outcome):
            expected = outcome.source.format.layout
            story = _NORMALISED if found.normalised else _STORIES[expected, found.layout]
            by_story[story][outcome] = found
    for story, conventions in by_story.items():
        hits = Hits.where(conventions, lambda outcome: np.ones(len(outcome.fate), bool))
        files = convertible_files(hits.sources)
        subject = f'the {hits.count:,} boxes' if hits.count > 1 else 'the boxes'
        if files:
            subject += f' in {listed(files)}'
        yield BOX_CONVENTION.found(
            ERROR,
            f'{subject} {story}',
            affected=hits.affected(),
            config=file_settings(hits.sources),
            notes=['The conversion takes x before y. TensorFlow puts y first, so look at a box.']
            if story == _NORMALISED and files
            else [],
            conversions=_conversions(evidence.setup, conventions),
        )
    as_stored = [outcome for outcome in select_annotated(evidence) if not outcome.reshaped]
    if hits := Hits.where(as_stored, are_in_fractions):
        yield BOX_CONVENTION.found(
            ERROR,
            f'{hits.subject} {hits.verb("is", "are")} normalised to 0..1, not in pixels',
            affected=hits.affected(),
            notes=["Multiply each x by the image's width, and each y by its height."],
        )
    if hits := Hits.where(select_annotated(evidence), are_in_pixels):
        yield BOX_CONVENTION.found(
            ERROR,
            f'{hits.subject} {hits.verb("is", "are")} in pixels, where YOLO expects coordinates '
            'normalised to 0..1',
            affected=hits.affected(),
            notes=["Divide x and width by the image's width, and y and height by its height."],
        )


def _conversions(setup: Setup, conventions: Mapping[BoxOutcome, BoxConvention]) -> list[Conversion]:
    """Each file has its own: two normalised files need not have one layout."""
    recipes = {
        file: convention.recipe
        for outcome, convention in conventions.items()
        for file in convertible_files([outcome.source])
    }
    return [one for file, own in recipes.items() for one in coco_conversions(setup, [file], own)]
