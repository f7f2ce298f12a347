"""What a bad box is. The rules, the transform and the pipeline samples all ask here."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from mmlabelcheck.core.box_formats import BoxFormat
from mmlabelcheck.core.outcome import BoxOutcome

PIXEL_SLACK, RELATIVE_SLACK = 2.0, 0.01  # how far over the edge a box may reach
_NO_AREA = 1e-9


class BoxFault(IntEnum):
    """Why a box cannot be trained on."""

    NONE = 0
    NOT_FINITE = 1
    INVERTED = 2
    EMPTY = 3
    OUTSIDE = 4
    CENTRE_OUTSIDE = 5


# Each completes "the box is ...".
FAULT_WORDS = {
    BoxFault.NOT_FINITE: 'not finite',
    BoxFault.INVERTED: 'inverted',
    BoxFault.EMPTY: 'empty',
    BoxFault.OUTSIDE: 'outside the image',
    BoxFault.CENTRE_OUTSIDE: 'centred outside the image',
}


def box_faults(corners: np.ndarray, size: np.ndarray | tuple[int, int] | None = None) -> np.ndarray:
    """The first fault of each box. ``size`` is one image size for all, or one for each."""
    with np.errstate(all='ignore'):
        sides = corners[:, 2:] - corners[:, :2]
        tests = {
            BoxFault.NOT_FINITE: ~np.isfinite(corners),
            BoxFault.INVERTED: sides < 0,
            BoxFault.EMPTY: sides == 0,
        }
        if size is not None:
            tests[BoxFault.OUTSIDE] = (corners[:, :2] >= size) | (corners[:, 2:] <= 0)
    faults = np.zeros(len(corners), np.uint8)
    for fault in reversed(tests):
        faults[tests[fault].any(1)] = fault
    return faults


def stored_box_faults(outcome: BoxOutcome) -> np.ndarray:
    """The first fault of each annotation of a dataset."""
    corners, size, form = outcome.corners, outcome.image_size, outcome.source.format
    faults = box_faults(corners, size)
    with np.errstate(all='ignore'):
        if form.is_rotated:
            faults[_are_on_one_line(outcome.data.numbers) & (faults == BoxFault.NONE)] = (
                BoxFault.EMPTY
            )
        if form.relative:
            numbers = outcome.data.numbers
            beyond = ((numbers > 1 + RELATIVE_SLACK) | (numbers < -RELATIVE_SLACK)).any(1)
            faults[beyond & (faults == BoxFault.NONE)] = BoxFault.OUTSIDE
        if not form.in_memory:  # pedestrian datasets do this on purpose
            centre = (corners[:, 2:] + corners[:, :2]) / 2
            beyond = (centre > size + _slack(form)).any(1)
            faults[beyond & (faults == BoxFault.NONE)] = BoxFault.CENTRE_OUTSIDE
    return faults


def _are_on_one_line(quadrilaterals: np.ndarray) -> np.ndarray:
    """Whatever the order of the corners, since the loader fits a rectangle around them."""
    points = quadrilaterals.reshape(-1, 4, 2)
    x, y = (points[:, 1:] - points[:, :1]).transpose(2, 0, 1)
    areas = x * np.roll(y, 1, 1) - y * np.roll(x, 1, 1)
    return np.all(np.abs(areas) < _NO_AREA, 1)


def overhanging(outcome: BoxOutcome, corners: np.ndarray) -> np.ndarray:
    """Which of these boxes reach beyond their image by more than rounding explains."""
    slack = _slack(outcome.source.format)
    if outcome.source.format.counts_from_one:
        slack += 1
    return np.any((corners[:, :2] < -slack) | (corners[:, 2:] > outcome.image_size + slack), 1)


def _slack(form: BoxFormat) -> float:
    return RELATIVE_SLACK if form.relative else PIXEL_SLACK
