"""What a model predicts for one image, beside that image's labels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping, NamedTuple, Sequence, Union

import numpy as np

UNLABELLED = -1  # An ignored pixel has this label.


@dataclass(frozen=True, eq=False)
class MaskPrediction:
    """The arrays have one size, which may be smaller than the image's."""

    given: np.ndarray  # It has a label or UNLABELLED for each pixel.
    predicted: np.ndarray
    size: tuple[int, int]  # This is the width and the height of the image.
    network_scale: float = 1  # The network sees the image so many times as large.
    probabilities: np.ndarray | None = None  # The shape is classes x height x width.
    full_mask: np.ndarray | None = None  # These are the labels at the size of the image.
    class_means: Mapping[int, np.ndarray] | None = None  # Only a frozen backbone gives these.

    @property
    def pixel_size(self) -> float:
        """How many of the image's pixels lie along one of the arrays' pixels."""
        return self.size[0] / self.given.shape[1]


class Objects(NamedTuple):
    """Labelled or detected objects."""

    boxes: np.ndarray  # Each row is x1, y1, x2, y2, in the pixels of the image.
    labels: np.ndarray
    scores: np.ndarray  # Detections are sorted by these, the highest first.
    masks: Sequence[Any] = ()  # Each is a compressed RLE of COCO, or None for a mere box.
    areas: np.ndarray = np.zeros(0)  # These are the pixels of each mask, if there are masks.


@dataclass(frozen=True, eq=False)
class BoxPrediction:
    """Ignored objects, and the detections on them, are left out."""

    given: Objects
    found: Objects
    overlaps: np.ndarray  # It has the IoU of each given object (row) with each detection.
    size: tuple[int, int]
    network_scale: float = 1
    stored_outlines: Sequence[Any] = ()  # Each given object has its polygons, its RLE or None.
    class_means: Mapping[int, np.ndarray] | None = None


Prediction = Union[MaskPrediction, BoxPrediction]


def measure_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).clip(0).prod(1)


def intersect_boxes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that each of the first boxes (rows) shares with each of the second."""
    starts = np.maximum(first[:, None, :2], second[:, :2])
    sides = np.maximum(np.minimum(first[:, None, 2:], second[:, 2:]) - starts, 0)
    return sides[..., 0] * sides[..., 1]


def overlap_boxes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoU of each of the first boxes (rows) with each of the second."""
    shared = intersect_boxes(first, second)
    return shared / (measure_areas(first)[:, None] + measure_areas(second) - shared + 1e-9)


def make_empty_prediction(size: tuple[int, int]) -> BoxPrediction:
    """Return one with no labels and no detections, for an image of this width and height."""
    nothing = Objects(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0))
    return BoxPrediction(nothing, nothing, np.zeros((0, 0)), size)
