"""Make a Shape from the ways in which tools describe an object."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from mmlabelcheck.core.exports import Shape
from mmlabelcheck.formats.coco.outlines import run_lengths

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
