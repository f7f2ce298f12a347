"""Turn polygons and run lengths into pixels."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from mmlabelcheck.core.errors import CannotRun


def region_of(outline: Any, size: tuple[int, int], with_border: bool) -> np.ndarray:
    """``outline`` is as in COCO. labelme also paints the border, and COCO only what is inside."""
    width, height = size
    if isinstance(outline, dict):
        region = _decoded(outline)
        if region.shape != (height, width):
            raise ValueError(f'a mask of {region.shape[1]} x {region.shape[0]} pixels')
        return region
    region = np.zeros((height, width), bool)
    for numbers in (numbers for numbers in outline if len(numbers) >= 6):
        points = np.array(numbers, float).reshape(-1, 2)
        if not np.isfinite(points).all():
            raise ValueError('a corner that is not finite')
        (_paint_with_border if with_border else _paint_inside)(region, points)
    return region


def _paint_with_border(region: np.ndarray, points: np.ndarray) -> None:
    from PIL import Image, ImageDraw

    image = Image.new('1', region.shape[::-1])
    ImageDraw.Draw(image).polygon(points.clip(-(2**20), 2**20).ravel().tolist(), 1, 1)
    region |= np.asarray(image)


def _paint_inside(region: np.ndarray, points: np.ndarray) -> None:
    """A pixel is inside if an odd number of edges cross its row to the left of its centre."""
    height, width = region.shape
    top, bottom = np.clip([points[:, 1].min(), points[:, 1].max() + 1], 0, height).astype(int)
    centres = np.arange(top, bottom)[:, None] + 0.5
    (x1, y1), (x2, y2) = points.T, np.roll(points, 1, 0).T
    rows, edges = np.nonzero((y1 <= centres) != (y2 <= centres))
    slopes = (x2 - x1)[edges] / (y2 - y1)[edges]
    columns = np.ceil(x1[edges] + (centres[rows, 0] - y1[edges]) * slopes - 0.5)
    crossings = np.zeros((bottom - top, width + 1), np.uint8)
    np.add.at(crossings, (rows, columns.clip(0, width).astype(int)), 1)
    region[top:bottom] |= crossings.cumsum(1, dtype=np.uint8)[:, :width] % 2 == 1


def _decoded(rle: dict[str, Any]) -> np.ndarray:
    height, width = rle['size']
    counts: Sequence[int] = rle['counts']
    if isinstance(counts, list):
        if sum(counts) != height * width:
            raise ValueError('run lengths that do not fill the image')
        return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(width, height).T
    try:
        from pycocotools.mask import decode
    except ImportError:
        raise CannotRun('compressed RLE needs pycocotools: pip install pycocotools') from None
    return np.asarray(decode(rle), bool)


def run_lengths(region: np.ndarray) -> dict[str, Any]:
    """As COCO has them without compression: column by column, and first the outside."""
    pixels = region.T.ravel()
    changes = np.flatnonzero(np.r_[pixels[0], pixels[1:] != pixels[:-1]])
    return dict(size=list(region.shape), counts=np.diff([0, *changes, len(pixels)]).tolist())
