"""What do the four numbers of these boxes really mean?"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mmlabelcheck.core.box_formats import BoxLayout
from mmlabelcheck.core.outcome import BoxOutcome
from mmlabelcheck.core.recipes import CocoRecipe
from mmlabelcheck.labels.box_faults import PIXEL_SLACK, BoxFault, box_faults, overhanging

_ENOUGH_BOXES = 8
_ENOUGH_POLYGONS = 4


class BoxConvention(NamedTuple):
    """A meaning of the four numbers."""

    layout: BoxLayout
    normalised: bool = False  # to 0..1, in a format that expects pixels

    @property
    def recipe(self) -> CocoRecipe:
        name = f'normalised-{self.layout.value}' if self.normalised else self.layout.value
        return CocoRecipe(boxes_from=name, recompute_areas=True)


def other_convention(outcome: BoxOutcome) -> BoxConvention | None:
    """The convention that the boxes follow, if it is not their format's."""
    data, form = outcome.data, outcome.source.format
    usable = np.isfinite(data.numbers).all(1) & (data.image >= 0)
    if not usable.any() or form.is_rotated:
        return None
    with np.errstate(all='ignore'):
        if not form.relative and _are_fractions(data.numbers, usable):
            return BoxConvention(_layout_of_fractions(data.numbers), normalised=True)
        if form.in_memory or form.has_stuff:
            return None
        if form.layout is BoxLayout.XYXY:
            layout = _sizes_for_corners(outcome, usable)
        else:
            layout = _infer_from_polygons(outcome) or _infer_from_overhang(outcome, usable)
    return BoxConvention(layout) if layout else None


def are_in_pixels(outcome: BoxOutcome) -> np.ndarray:
    """The boxes that are in pixels, in a format that expects fractions."""
    return outcome.source.format.relative & ((outcome.data.numbers > 2).sum(1) >= 2)


def are_in_fractions(outcome: BoxOutcome) -> np.ndarray:
    """The rotated boxes whose corners are normalised, as those of YOLO's are."""
    numbers = outcome.data.numbers
    if not outcome.source.format.is_rotated:
        return np.zeros(len(numbers), bool)
    with np.errstate(invalid='ignore'):
        return np.all(np.abs(numbers) <= 1.01, 1) & np.any(numbers % 1 != 0, 1)


def _are_fractions(numbers: np.ndarray, usable: np.ndarray) -> bool:
    are_small = np.all((numbers >= -1.01) & (numbers <= 1.01), 1)
    return bool(are_small[usable].mean() >= 0.9 and (numbers[usable] % 1 != 0).any())


def _layout_of_fractions(numbers: np.ndarray) -> BoxLayout:
    first, second = numbers[:, :2], numbers[:, 2:]
    if (first + second <= 1.01).all():
        return BoxLayout.XYWH
    return BoxLayout.XYXY if (second > first).all() else BoxLayout.CXCYWH


def _sizes_for_corners(outcome: BoxOutcome, usable: np.ndarray) -> BoxLayout | None:
    """Many boxes are inverted as corners, and all fit their image as width and height."""
    numbers = outcome.data.numbers[usable]
    first, second = numbers[:, :2], numbers[:, 2:]
    inverted = (second <= first).any(1).mean()
    fitting = (first + second <= outcome.image_size[usable] + PIXEL_SLACK).all(1).mean()
    if len(numbers) >= _ENOUGH_BOXES and inverted >= 0.25 and fitting >= 0.98:
        return BoxLayout.XYWH
    return None


def _infer_from_polygons(outcome: BoxOutcome) -> BoxLayout | None:
    """The other layout under which the boxes are the bounds of their polygons."""
    data = outcome.data
    index, bounds = data.outline_bounds[:, 0].astype(int), data.outline_bounds[:, 1:]
    if len(index) < _ENOUGH_POLYGONS:
        return None

    def matches(layout: BoxLayout) -> bool:
        distance = np.abs(layout.corners(data.numbers[index]) - bounds).max(1)
        return bool((distance <= PIXEL_SLACK).mean() >= 0.9)

    if matches(outcome.source.format.layout):
        return None
    return next(filter(matches, _other_layouts(outcome)), None)


def _infer_from_overhang(outcome: BoxOutcome, usable: np.ndarray) -> BoxLayout | None:
    """The layout under which boxes lie inside their images, if many overhang as they are read."""
    if usable.sum() < _ENOUGH_BOXES or overhanging(outcome, outcome.corners)[usable].mean() < 0.15:
        return None
    for layout in _other_layouts(outcome):
        corners = layout.corners(outcome.data.numbers)
        sound = (box_faults(corners) == BoxFault.NONE) & ~overhanging(outcome, corners)
        if sound[usable].mean() >= 0.98:
            return layout
    return None


def _other_layouts(outcome: BoxOutcome) -> list[BoxLayout]:
    """Corners first: they are the commonest mistake."""
    layouts = (BoxLayout.XYXY, BoxLayout.XYWH, BoxLayout.CXCYWH)
    return [layout for layout in layouts if layout is not outcome.source.format.layout]
