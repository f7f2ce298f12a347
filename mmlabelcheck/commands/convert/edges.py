"""Give the pixels of a damaged edge back to the classes that meet there.

The nearest level is often wrong: an edge between 0 and 150 passes through 76, which may be a class
too. So a pixel chooses only among the levels whose regions lie close by.
"""

from __future__ import annotations

from itertools import combinations_with_replacement

import numpy as np

from mmlabelcheck.core.regions import off_the_blend
from mmlabelcheck.formats.masks.regions import around

_WIDEST_REACH = 12
_JPEG_NOISE = 30
_STRIP = 2**22  # pixels restored at once
_MARGIN = 10 * _WIDEST_REACH  # rows beyond a strip that can change its result


def nearest_levels(points: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of ``points``: the index of the nearest level, and the distance to it."""
    index, least = np.zeros(len(points), np.int16), np.full(len(points), np.inf)
    for position, level in enumerate(levels):
        distance = np.linalg.norm(points - level, axis=1)
        index[distance < least] = position
        least = np.minimum(least, distance)
    return index, least


def restore_edges(
    codes: np.ndarray, points: np.ndarray, levels: np.ndarray, lossy: bool
) -> np.ndarray:
    """The index of each pixel's level.

    ``points`` has a row of red, green and blue for each value of the mask, and ``codes`` gives each
    pixel's row in it. ``levels`` has such a row for each class.
    """
    result = np.empty(codes.shape, np.int16)
    rows = max(_MARGIN, _STRIP // codes.shape[1])
    for top in range(0, len(codes), rows):
        start = max(0, top - _MARGIN)
        strip = _restored(codes[start : top + rows + _MARGIN], points, levels, lossy)
        result[top : top + rows] = strip[top - start :][:rows]
    return result


def _restored(codes: np.ndarray, points: np.ndarray, levels: np.ndarray, lossy: bool) -> np.ndarray:
    index, off = nearest_levels(points, levels)
    level, stray = index[codes], (off > 0)[codes]
    if len(levels) < 3:  # no class lies between two others
        return level
    close = (off <= _gaps(levels)[index] / 8)[codes]
    sure = np.where(close, level, -1)
    core = close & (around(sure, np.minimum) == around(sure, np.maximum))
    core |= around(codes, np.minimum) == around(codes, np.maximum)  # a region is no edge
    if core.all() or not core.any():
        return level

    # A few strays in a sound mask say nothing against the pixels that hold a class's exact value.
    damaged_throughout = lossy or np.count_nonzero(stray) * 10 >= np.count_nonzero(~core)
    edge = ~core if damaged_throughout else stray
    colours, edge_off = points[codes[edge]], off[codes[edge]]
    reach = _reach(core)
    wide = 2 * reach + 8
    seeds = np.where(edge, -1, level)

    # A class that is too thin for a core shows as a peak that no blend of its neighbours gives.
    unexplained = np.zeros(codes.shape, np.float32)
    unexplained[edge] = _off_the_blends(colours, levels, _nearby(seeds, edge, wide))
    is_peak = unexplained >= 0.75 * around(unexplained, np.maximum, wide)
    seeds[edge] = np.where(is_peak[edge] & (unexplained[edge] > edge_off + 1e-3), level[edge], -1)

    # A thin part of a region, such as an arm, keeps its level along its ridge.
    on_a_ridge = (close & _is_extreme(points.sum(1).astype(np.float32)[codes]))[edge]
    attached = np.zeros(len(colours), bool)
    for candidate, near in _nearby(seeds, edge, wide).items():
        attached |= near & (level[edge] == candidate)
    seeds[edge] = np.where(on_a_ridge & attached, level[edge], seeds[edge])

    # JPEG adds noise and hardly blends, so there a level that fits far better needs no region.
    best, least = level[edge], edge_off + (_JPEG_NOISE if lossy else np.inf)
    for candidate, near in _nearby(seeds, edge, reach + 1).items():
        distance = np.where(near, np.linalg.norm(colours - levels[candidate], axis=1), np.inf)
        best[distance < least] = candidate
        least = np.minimum(least, distance)
    level[edge] = best
    return level


def _is_extreme(plane: np.ndarray) -> np.ndarray:
    return (plane == around(plane, np.minimum)) | (plane == around(plane, np.maximum))


def _gaps(levels: np.ndarray) -> np.ndarray:
    """From each level to the one that is nearest to it."""
    apart = np.linalg.norm(levels[:, None] - levels[None], axis=2)
    return np.where(apart > 0, apart, np.inf).min(1)


def _reach(core: np.ndarray) -> int:
    """How many pixels most of the damage lies from a core."""
    covered, damaged = core, np.count_nonzero(~core)
    for steps in range(1, _WIDEST_REACH):
        covered = around(covered, np.maximum)
        if np.count_nonzero(~covered) * 4 <= damaged:
            return steps
    return _WIDEST_REACH


def _nearby(seeds: np.ndarray, pixels: np.ndarray, reach: int) -> dict[int, np.ndarray]:
    """For each level, which of these pixels have one of its seeds within reach."""
    present = np.flatnonzero(np.bincount(seeds.ravel() + 1)[1:]).tolist()
    return {level: around(seeds == level, np.maximum, reach)[pixels] for level in present}


def _off_the_blends(
    colours: np.ndarray, levels: np.ndarray, nearby: dict[int, np.ndarray]
) -> np.ndarray:
    """How far each colour lies from any mixture of two nearby levels."""
    least = np.full(len(colours), np.inf)
    for one, other in combinations_with_replacement(nearby, 2):
        both = np.flatnonzero(nearby[one] & nearby[other])
        distance = off_the_blend(colours[both], levels[one], levels[other])
        least[both] = np.minimum(least[both], distance)
    return least
