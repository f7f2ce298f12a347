"""Polygons that pycocotools cannot draw."""

from __future__ import annotations

import math

import numpy as np

# It walks along each edge at 40 bytes a pixel, and takes NaN for 400 million. It does not check
# its allocations, so such a point ends the process.
FATAL_REACH = 1e8
_SAFE_REACH = 1e6
_SAFE_SIDE = 2**15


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


def endangers(mask: object) -> bool:
    """Drawing this instance mask could exhaust the memory. The rules judge it from the file."""
    if isinstance(mask, dict):
        return isinstance(mask.get('size'), list) and reaches(mask['size'], _SAFE_SIDE)
    polygons = mask if isinstance(mask, list) else ()
    return any(isinstance(one, list) and reaches(one, _SAFE_REACH) for one in polygons)
