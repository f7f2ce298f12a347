"""Make a Shape from the ways in which tools describe an object."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Sequence

import numpy as np

from mmlabelcheck.core.exports import Item, Shape
from mmlabelcheck.formats.common.outlines import region_of, run_lengths

if TYPE_CHECKING:
    from PIL.Image import Image

_CORNERS_OF_AN_ELLIPSE = 48


def read_points(numbers: Any) -> np.ndarray:
    """A row of x and y for each point."""
    points = np.array(numbers, float).reshape(-1, 2)
    if not len(points) or not np.isfinite(points).all():
        raise ValueError('its points are not pairs of numbers')
    return points


def make_box_shape(name: str, corners: Any) -> Shape:
    """``corners`` are any two opposite ones."""
    points = read_points(corners)
    return Shape(name, np.r_[points.min(0), np.ptp(points, axis=0)].round(2).tolist())


def make_outlined_shape(name: str, polygons: Sequence[np.ndarray]) -> Shape:
    """Each polygon has a row of x and y for each corner."""
    points = np.concatenate(polygons)
    box = [*points.min(0).tolist(), *np.ptp(points, axis=0).tolist()]
    return Shape(name, box, [polygon.round(2).ravel().tolist() for polygon in polygons])


def make_painted_shape(name: str, region: np.ndarray) -> Shape:
    """``region`` has the size of the image."""
    columns, rows = np.flatnonzero(region.any(0)).tolist(), np.flatnonzero(region.any(1)).tolist()
    box = (0, 0, 0, 0)
    if rows:
        box = columns[0], rows[0], columns[-1] + 1 - columns[0], rows[-1] + 1 - rows[0]
    return Shape(name, box, run_lengths(region), area=int(region.sum()))


def place_patch(patch: np.ndarray, left: int, top: int, size: tuple[int, int]) -> np.ndarray:
    """A region of the size of the image, with the patch in it."""
    region = np.zeros(size[::-1], bool)
    patch, left, top = patch[max(0, -top) :, max(0, -left) :], max(0, left), max(0, top)
    window = region[top : top + patch.shape[0], left : left + patch.shape[1]]
    window[:] = patch[: window.shape[0], : window.shape[1]]
    return region


def find_opaque(image: Image) -> np.ndarray:
    """Return the pixels that are not transparent. In an image without alpha, black is so."""
    if image.mode in ('LA', 'RGBA') or 'transparency' in image.info:
        return np.asarray(image.convert('RGBA'))[..., 3] > 0
    return np.asarray(image.convert('L')) > 0


def outline_rectangle(corners: Any) -> np.ndarray:
    points = read_points(corners)
    (left, top), (right, bottom) = points.min(0), points.max(0)
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def outline_ellipse(centre: Any, radii: Any) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, _CORNERS_OF_AN_ELLIPSE, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return read_points(centre) + read_points(radii) * circle


def rotate_points(points: np.ndarray, degrees: float, pivot: np.ndarray) -> np.ndarray:
    """Clockwise on the screen, where y grows downward."""
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return read_points((points - pivot) @ np.array([[cosine, sine], [-sine, cosine]]) + pivot)


def turn_box(shape: Shape, degrees: float) -> Shape:
    """Return the outline of a box that is turned clockwise around its centre."""
    if not degrees:
        return shape
    x, y, width, height = shape.box
    corners = outline_rectangle([x, y, x + width, y + height])
    turned = make_outlined_shape(shape.name, [rotate_points(corners, degrees, corners.mean(0))])
    return shape._replace(box=turned.box, outline=turned.outline)


def outline_pixels(pixels: np.ndarray) -> np.ndarray:
    """Return the polygon around one whose corners are pixels, and whose line is a part of it.

    Each side moves outward by half a pixel. So the pixels (0, 0) and (9, 2) of a rectangle become
    the corners (0, 0) and (10, 3).
    """
    pixels = pixels[(pixels != np.roll(pixels, 1, 0)).any(1)] if np.ptp(pixels, 0).any() else pixels
    sides = np.roll(pixels, -1, 0) - pixels
    is_clockwise = np.sum(pixels[:, 0] * sides[:, 1] - pixels[:, 1] * sides[:, 0]) >= 0
    normals = sides[:, ::-1] * ((1, -1) if is_clockwise else (-1, 1))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-9)
    moves = normals * np.abs(normals).max(1, keepdims=True) / 2
    mitres = 1 + np.sum(normals * np.roll(normals, 1, 0), 1, keepdims=True)
    return pixels + 0.5 + ((moves + np.roll(moves, 1, 0)) / mitres.clip(0.25)).clip(-0.5, 0.5)


def scale_shape(shape: Shape, old: tuple[int, int], new: tuple[int, int]) -> Shape:
    """Move a shape from an image of one width and height to an image of another."""
    factors = np.divide(new, old)
    if isinstance(shape.outline, dict):
        columns, rows = (((np.arange(n) + 0.5) / f).astype(int) for n, f in zip(new, factors))
        region = region_of(shape.outline, old, with_border=False)[np.ix_(rows, columns)]
        return make_painted_shape(shape.name, region)._replace(group=shape.group)

    def scale(numbers: Any) -> list[float]:
        scaled: list[float] = (read_points(numbers) * factors).round(2).ravel().tolist()
        return scaled

    outline = shape.outline and [scale(polygon) for polygon in shape.outline]
    return shape._replace(box=scale(shape.box), outline=outline)


def join_parts(item: Item) -> list[Shape]:
    """Return one shape for each object. Its box holds all its parts."""
    return [
        parts[0] if len(parts) == 1 else _join(parts, item.size) for parts in item.list_objects()
    ]


def _join(parts: Sequence[Shape], size: tuple[int, int]) -> Shape:
    corners = [(x, y, x + width, y + height) for x, y, width, height in (one.box for one in parts)]
    shape = make_box_shape(parts[0].name, corners)
    outlines = [part.outline for part in parts if part.outline]
    if all(isinstance(outline, list) for outline in outlines):
        return shape._replace(outline=[polygon for one in outlines for polygon in one] or None)
    region = np.zeros(size[::-1], bool)
    for outline in outlines:
        region |= region_of(outline, size, with_border=False)
    return make_painted_shape(shape.name, region)._replace(box=shape.box)
