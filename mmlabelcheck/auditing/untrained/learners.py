"""Teach the heads with labelled images, and turn their outputs into predictions."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mmlabelcheck.auditing.outputs import compare_objects, encode_mask, resize_labels
from mmlabelcheck.auditing.predictions import UNLABELLED, BoxPrediction, MaskPrediction, Objects
from mmlabelcheck.auditing.untrained.box_head import BoxHead, find_nearest, locate_cells
from mmlabelcheck.auditing.untrained.grids import CELL, Grid
from mmlabelcheck.auditing.untrained.images import LabelledImage
from mmlabelcheck.auditing.untrained.mask_head import PARTS, MaskHead
from mmlabelcheck.core.exports import Shape
from mmlabelcheck.formats.common.shapes import scale_shape
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import encode_outline

_MEAN_COMPONENTS = 128
_CENTRAL = 0.5  # A cell shows its object from this height of the object's bump.


def _choose_shape(image: LabelledImage, grid: Grid) -> tuple[int, int]:
    """Return the height and the width at which masks are compared."""
    return grid.scale_image(image.size, per_cell=max(4, 8 // grid.tiles))


def _measure_scale(image: LabelledImage, grid: Grid) -> float:
    return CELL * math.sqrt(grid.rows * grid.columns / math.prod(image.size))


def _average_classes(features: np.ndarray, labels: np.ndarray) -> dict[int, np.ndarray]:
    """Return the mean of the cells of each class. ``labels`` has one for each cell."""
    cells, labels = features.reshape(labels.size, -1)[:, :_MEAN_COMPONENTS], labels.ravel()
    present = np.unique(labels[labels != UNLABELLED]).tolist()
    return {label: cells[labels == label].mean(0).astype(np.float16) for label in present}


class MaskLearner:
    """For semantic masks."""

    def __init__(self, classes: int, variances: np.ndarray, images: int) -> None:
        self._head = MaskHead(classes, variances, images)

    def add(self, image: LabelledImage, features: np.ndarray, grid: Grid) -> None:
        labels = image.load_labels((PARTS * grid.rows, PARTS * grid.columns))
        self._head.add(features, labels, image.fold)

    def fit(self) -> None:
        self._head.fit()

    def predict(self, image: LabelledImage, features: np.ndarray, grid: Grid) -> MaskPrediction:
        shape, full_mask = _choose_shape(image, grid), image.load_labels(image.size[::-1])
        chances = self._head.predict(features, image.fold, shape)
        return MaskPrediction(
            resize_labels(full_mask, shape),
            chances.argmax(0),
            image.size,
            _measure_scale(image, grid),
            chances,
            full_mask,
            _average_classes(features, resize_labels(full_mask, grid[:2])),
        )


class ObjectLearner:
    """For boxes. With outlines, an object's mask is the foreground that lies in its box."""

    def __init__(self, classes: int, variances: np.ndarray, outlined_images: int) -> None:
        self._head = BoxHead(classes, len(variances))
        self._foreground = MaskHead(2, variances, outlined_images) if outlined_images else None

    def add(self, image: LabelledImage, features: np.ndarray, grid: Grid) -> None:
        assert image.objects
        boxes = image.objects.boxes * _count_cells_per_pixel(image, grid)
        self._head.add(features, boxes, image.objects.labels, image.fold)
        if self._foreground and any(image.outlines):
            shape = PARTS * grid.rows, PARTS * grid.columns
            self._foreground.add(features, _paint_foreground(image, shape), image.fold)

    def fit(self) -> None:
        self._head.fit()
        if self._foreground:
            self._foreground.fit()

    def predict(self, image: LabelledImage, features: np.ndarray, grid: Grid) -> BoxPrediction:
        assert image.objects
        given, scale = image.objects, _count_cells_per_pixel(image, grid)
        found = self._head.predict(features, image.fold, grid.tiles)
        found = found._replace(boxes=found.boxes / scale)
        if self._foreground:
            shape = _choose_shape(image, grid)
            is_object = self._foreground.predict(features, image.fold, shape)[1] > 0.5
            masks = [is_object & _paint_boxes(box[None], image, shape) for box in found.boxes]
            found = found._replace(masks=[*map(encode_mask, masks)])
            given = given._replace(masks=_encode_outlines(image, shape))
        return replace(
            compare_objects(given, image.ignored, found, image.size),
            network_scale=_measure_scale(image, grid),
            stored_outlines=image.outlines,
            class_means=_average_classes(features, _label_cells(given, scale, grid)),
        )


def _count_cells_per_pixel(image: LabelledImage, grid: Grid) -> np.ndarray:
    """Return the factor for each of a box's four numbers."""
    return np.array([grid.columns / image.size[0], grid.rows / image.size[1]] * 2, np.float32)


def _label_cells(objects: Objects, scale: np.ndarray, grid: Grid) -> np.ndarray:
    cells = locate_cells(grid.rows, grid.columns)
    if not len(objects.labels):
        return np.full(len(cells), UNLABELLED)
    nearest, bumps = find_nearest(cells, objects.boxes * scale)
    return np.where(bumps >= _CENTRAL, objects.labels[nearest], UNLABELLED)


def _encode_outlines(image: LabelledImage, shape: tuple[int, int]) -> list[Any]:
    """Return each outline as a compressed RLE of this height and width, or None."""
    masks = []
    for stored in image.outlines:
        outline = encode_outline(stored, image.size[::-1]) if stored else None
        if outline and isinstance(stored, list):  # Polygons shrink far sooner than pixels do.
            polygons = [one for one in stored if len(one) >= 6 and len(one) % 2 == 0]
            outline = scale_shape(
                Shape('', (0, 0, 0, 0), polygons), image.size, shape[::-1]
            ).outline
            outline = encode_outline(outline, shape)
        elif outline:
            outline = encode_mask(resize_labels(require('pycocotools.mask').decode(outline), shape))
        masks.append(outline)
    return masks


def _paint_boxes(boxes: np.ndarray, image: LabelledImage, shape: tuple[int, int]) -> np.ndarray:
    region = np.zeros(shape, bool)
    corners = np.rint(boxes * np.tile(np.divide(shape[::-1], image.size), 2)).astype(int)
    for left, top, right, bottom in corners:
        region[top:bottom, left:right] = True
    return region


def _paint_foreground(image: LabelledImage, shape: tuple[int, int]) -> np.ndarray:
    """Return 1 within the outlines, and 0 outside. A box without one is UNLABELLED."""
    assert image.objects
    masks, coco = _encode_outlines(image, shape), require('pycocotools.mask')
    bare = image.objects.boxes[[not mask for mask in masks]]
    labels = np.where(_paint_boxes(np.vstack([bare, image.ignored]), image, shape), UNLABELLED, 0)
    for mask in filter(None, masks):
        labels[coco.decode(mask) > 0] = 1
    return labels
