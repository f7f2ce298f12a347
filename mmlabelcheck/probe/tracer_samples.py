"""Samples whose image shows its own labels, and how to tell whether the two still agree.

A step may change the colours in any way, so only the shapes of the regions are compared.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.hosts.openmmlab.runtime.environment import require

# No exchange of channels, and no inversion, turns one of these into another.
_COLOURS = np.array(
    [(31, 97, 170), (201, 43, 112), (74, 222, 19), (143, 181, 236), (240, 133, 62), (108, 12, 203)]
)
_POINTS = 3000
_MOST_REGIONS = 24
# As shares of the image. No flip, turn or transposition brings one onto another.
_BOXES = np.array(
    [
        (0.10, 0.30, 0.24, 0.42),
        (0.30, 0.06, 0.44, 0.22),
        (0.56, 0.24, 0.70, 0.38),
        (0.80, 0.44, 0.95, 0.57),
        (0.42, 0.78, 0.55, 0.94),
    ]
)


def _painted(indices: np.ndarray, like: np.ndarray) -> np.ndarray:
    channels = like.shape[2] if like.ndim == 3 else 1
    table = _COLOURS[:, np.arange(channels) % 3].astype(like.dtype)
    return np.take(table, indices, axis=0).reshape(like.shape)


def _blocks(shape: Sequence[int], cells: tuple[int, int], count: int) -> np.ndarray:
    """The same pattern in any size."""
    grid = np.random.default_rng(0).integers(0, count, cells, dtype=np.uint8)
    rows, columns = (np.arange(side) * n // side for side, n in zip(shape, cells))
    return grid[rows][:, columns]


def mask_tracer(
    image: np.ndarray, mask: np.ndarray | None, ids: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """An image and a mask with the sizes and types of these."""
    height, width = image.shape[:2]
    cell = float(np.clip(min(height, width) / 7, 4, 48))
    cells = max(1, round(height / cell)), max(1, round(width / cell))
    like = np.zeros((height, width), np.uint8) if mask is None else mask
    labels = np.array(ids, like.dtype)[_blocks(like.shape, cells, len(ids))]
    return _painted(_blocks((height, width), cells, len(ids)), image), labels


def _flat_values(array: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values at these shares of height and width, and whether the neighbours agree."""
    last = np.array(array.shape[:2]) - 1
    places = (points * (last + 1)).astype(int)
    values, flat = array[tuple(places.T)].reshape(len(points), -1), np.ones(len(points), bool)
    for offset in ((-1, -1), (1, 1), (-1, 1), (1, -1)):
        beside = array[tuple(np.clip(places + offset, 0, last).T)].reshape(len(points), -1)
        flat &= (beside == values).all(1)
    return values, flat


def mask_agrees(image: np.ndarray, mask: np.ndarray, ids: Sequence[int]) -> bool | None:
    """None where noise, or too few regions, leave it open."""
    points = np.random.default_rng(0).random((_POINTS, 2))
    (colours, plain), (labels, inside) = _flat_values(image, points), _flat_values(mask, points)
    kept = plain & inside
    if len(np.intersect1d(labels, ids)) > 1:  # then the other values are padding, or other samples
        kept &= np.isin(labels[:, 0], ids)
    if kept.sum() < _POINTS / 15:
        return None
    _, colour = np.unique(colours[kept], axis=0, return_inverse=True)
    _, label = np.unique(labels[kept], return_inverse=True)
    table = np.zeros((colour.max() + 1, label.max() + 1), int)
    np.add.at(table, (colour.ravel(), label.ravel()), 1)
    table = table[table.sum(1) >= 0.02 * kept.sum()]
    if not 3 <= len(table) <= _MOST_REGIONS or table.shape[1] < 2:
        return None
    # A cut-out paints one colour over every label.
    table = np.delete(table, np.argmax(table.sum(1) - table.max(1)), axis=0)
    # A step may merge colours or labels, or split them. One of the two directions still holds.
    return bool(max(table.max(0).sum(), table.max(1).sum()) >= 0.85 * table.sum())


class BoxTracer(NamedTuple):
    """An image of coloured objects, with their boxes."""

    image: np.ndarray
    boxes: np.ndarray

    def masks_like(self, masks: Any) -> Any:
        structures, (height, width) = require('mmdet.structures.mask'), self.image.shape[:2]
        if isinstance(masks, structures.PolygonMasks):
            outlines = [[box[[0, 1, 2, 1, 2, 3, 0, 3]]] for box in self.boxes]
            return structures.PolygonMasks(outlines, height, width)
        bitmaps = np.zeros((len(self.boxes), height, width), np.uint8)
        for bitmap, (left, top, right, bottom) in zip(bitmaps, self.boxes.astype(int)):
            bitmap[top:bottom, left:right] = 1
        return structures.BitmapMasks(bitmaps, height, width)


def box_tracer(image: np.ndarray) -> BoxTracer:
    height, width = image.shape[:2]
    boxes = np.round(_BOXES * (width, height, width, height)).astype(np.float32)
    indices = np.zeros((height, width), np.uint8)
    for number, (left, top, right, bottom) in enumerate(boxes.astype(int), 1):
        indices[top:bottom, left:right] = number
    return BoxTracer(_painted(indices, image), boxes)


def objects_agree(image: np.ndarray, shapes: np.ndarray) -> bool | None:
    """``shapes`` are boxes, or masks of any size. None where no object kept its colour."""
    stride = max(1, min(image.shape[:2]) // 100)
    rows, columns = (np.arange(0, side, stride) + 0.5 for side in image.shape[:2])
    pixels = image[::stride, ::stride].reshape(len(rows), len(columns), -1).astype(float)
    colours = _COLOURS[1:, np.arange(pixels.shape[2]) % 3]
    objects = [(abs(pixels - colour) <= 1).all(2) for colour in colours]
    objects = [one for one in objects if one.sum() >= 9]
    if len(objects) < 2 or not len(shapes):
        return None
    if shapes.ndim == 2:
        left, top, right, bottom = shapes.T[:, :, None]
        across, down = (left <= columns) & (columns <= right), (top <= rows) & (rows <= bottom)
        covers = down[:, :, None] & across[:, None, :]
    else:
        at_rows = (rows * shapes.shape[1] / (image.shape[0] + 0.5)).astype(int)
        at_columns = (columns * shapes.shape[2] / (image.shape[1] + 0.5)).astype(int)
        covers = shapes[:, at_rows][:, :, at_columns] > 0
    covered, painted = covers.any(0), np.any(objects, axis=0)
    # A crop drops boxes, and a cut-out hides objects. Only a displacement gives both.
    without_label = sum(covered[one].mean() < 0.5 for one in objects)
    without_object = sum(not cover.any() or painted[cover].mean() < 0.3 for cover in covers)
    return not (without_label >= max(2, len(objects) / 2) and without_object >= 2)
