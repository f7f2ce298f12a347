"""Polygons that pycocotools cannot draw."""

from __future__ import annotations

import math

import numpy as np

# It walks along each edge at 40 bytes a pixel, and takes NaN for 400 million. It does not check
# its allocations, so such a point ends the process.
FATAL_REACH = 1e8


def reaches(polygon: list[float], distance: float) -> bool:
    """Whether a coordinate is that far from the origin, or is no finite number."""
    try:
        if math.hypot(*polygon) < distance:  # far quicker than looking at each
            return False
    except (TypeError, OverflowError):
        pass
    try:
        points = np.array(polygon, float)
    except (TypeError, ValueError, OverflowError):
        return True
    return points.ndim != 1 or not (np.abs(points) < distance).all()
