"""What a bad box is. The rules, the transform and the pipeline samples all ask here."""

from __future__ import annotations

from enum import IntEnum

import numpy as np


class BoxFault(IntEnum):
    """Why a box cannot be trained on."""

    NONE = 0
    NOT_FINITE = 1
    INVERTED = 2
    EMPTY = 3
    OUTSIDE = 4

    @property
    def text(self) -> str:
        """Completes "the box is ..."."""
        return (
            'outside the image' if self is BoxFault.OUTSIDE else self.name.lower().replace('_', ' ')
        )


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
