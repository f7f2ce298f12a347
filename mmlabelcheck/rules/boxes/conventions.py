"""Boxes whose four numbers mean something else than their format says."""

from __future__ import annotations

import numpy as np

from mmlabelcheck.model.box_formats import COCO, DARKNET, ULTRALYTICS, VOC
from mmlabelcheck.model.outcome import BoxOutcome, Evidence
from mmlabelcheck.model.report import ERROR
from mmlabelcheck.model.words import listed
from mmlabelcheck.rules.boxes.hits import (
    PIXEL_SLACK,
    Hits,
    file_settings,
    in_pixels,
    overhanging,
    with_data,
)
from mmlabelcheck.rules.conversions import coco_conversions
from mmlabelcheck.rules.rule import Results, Rule, check

CONVENTION = Rule(
    'box-convention',
    """The four numbers of the boxes mean something else than the format says.
    COCO wants x, y, width and height in pixels, VOC corners in pixels, and YOLO centre and size as
    fractions of the image. The evidence is where the boxes fall, and their polygons.""",
    (
        'boxes-invalid',
        'boxes-under-one-pixel',
        'area-not-positive',
        'class-lost',
        'boxes-overhang',
        'filter-removes-class',
    ),
)


def _convention(outcome: BoxOutcome) -> str | None:
    """The convention that the boxes really follow, if it is not the format's."""
    data, form = outcome.data, outcome.source.format
    finite = np.isfinite(data.numbers).all(1) & (data.image >= 0)
    numbers = data.numbers[finite]
    if not len(numbers):
        return None
    if form.relative:
        from_top_left = outcome.corners + np.tile(data.numbers[:, 2:], 2) / 2
        return _fitting(outcome, finite, {'yolo-xyxy': data.numbers, 'yolo-xywh': from_top_left})
    first, second = numbers[:, :2], numbers[:, 2:]
    if (np.abs(numbers).max(1) <= 1.01).mean() >= 0.9 and ((numbers % 1) != 0).any():
        return 'normalised'
    if form is VOC:
        inverted = (second <= first).any(1).mean()
        fits = (first + second <= outcome.image_size[finite] + PIXEL_SLACK).all(1).mean()
        return 'xywh' if len(numbers) >= 8 and inverted >= 0.25 and fits >= 0.98 else None
    if form is not COCO:
        return None
    readings = {
        'xywh': outcome.corners,
        'xyxy': data.numbers,
        'cxcywh': outcome.corners - np.tile(data.numbers[:, 2:], 2) / 2,
    }
    index, bounds = data.outline_bounds[:, 0].astype(int), data.outline_bounds[:, 1:]
    for name, corners in readings.items() if len(index) >= 4 else ():
        if (np.abs(corners[index] - bounds).max(1) <= PIXEL_SLACK).mean() >= 0.9:
            if name != 'xywh':
                return name
            break
    return _fitting(outcome, finite, {name: readings[name] for name in ('xyxy', 'cxcywh')})


def _fitting(
    outcome: BoxOutcome, finite: np.ndarray, readings: dict[str, np.ndarray]
) -> str | None:
    """The reading under which boxes lie inside their images, if many overhang as they are read."""
    if finite.sum() < 8 or overhanging(outcome, outcome.corners)[finite].mean() < 0.15:
        return None
    for name, corners in readings.items():
        sound = (corners[:, 2:] > corners[:, :2]).all(1) & ~overhanging(outcome, corners)
        if sound[finite].mean() >= 0.98:
            return name
    return None


@check
def conventions(evidence: Evidence) -> Results:
    outcomes = [o for o in with_data(evidence) if not o.relabelled or o.source.format.convertible]
    with np.errstate(all='ignore'):
        found = {outcome: _convention(outcome) for outcome in outcomes}
    stories = {
        'normalised': 'are normalised to 0..1, where pixels are expected',
        'xyxy': 'hold corners (x1, y1, x2, y2), where COCO expects x, y, width and height',
        'cxcywh': 'hold their centre, where COCO expects the top left corner',
        'xywh': 'hold width and height in the place of the corner xmax and ymax',
        'yolo-xyxy': 'hold corners, where YOLO expects centre, width and height',
        'yolo-xywh': 'hold their top left corner, where YOLO expects the centre',
    }
    for name, story in stories.items():
        # The user's own transform can undo anything but the dataset's dropping of tiny boxes.
        own = [
            o for o in outcomes if found[o] == name and (name == 'normalised' or not o.relabelled)
        ]
        if hits := Hits.where(own, lambda outcome: np.ones(len(outcome.fate), bool)):
            files = [
                source.annotations.file for source in hits.sources if source.format.convertible
            ]
            stored = _normalised_form(own[0]) if name == 'normalised' else name
            yield CONVENTION.found(
                ERROR,
                f'the boxes{" in " * bool(files)}{listed(dict.fromkeys(files))} {story}',
                **hits.fields(),
                config=file_settings(hits.sources),
                conversions=coco_conversions(
                    evidence.setup, files, '--boxes-from', stored, '--recompute-areas'
                ),
            )
    if hits := Hits.where(with_data(evidence, (DARKNET, ULTRALYTICS)), in_pixels):
        yield CONVENTION.found(
            ERROR,
            f'{hits.subject} {hits.verb("is", "are")} in pixels, where YOLO expects coordinates '
            'normalised to 0..1',
            **hits.fields(),
            notes=["Divide x and width by the image's width, and y and height by its height."],
        )


def _normalised_form(outcome: BoxOutcome) -> str:
    first, second = outcome.data.numbers[:, :2], outcome.data.numbers[:, 2:]
    if (first + second <= 1.01).all():
        return 'normalised-xywh'
    return 'normalised-xyxy' if (second > first).all() else 'normalised-cxcywh'
