"""The connected regions of a mask, and how well two masks fit when one is moved."""

from __future__ import annotations

import functools
import math
from itertools import product
from typing import NamedTuple

import numpy as np

from mmlabelcheck.auditing.predictions import UNLABELLED, MaskPrediction

_COARSE_SIDE = 128  # Masks are moved at this size.
_FARTHEST = 6  # They are moved by up to so many pixels of that size.
_NEAREST = 1.5  # A shorter move is within the precision of a model.
_LEAST_ERROR = 0.01  # This keeps the gain small where nearly all pixels are right already.


def find_window(pixels: np.ndarray) -> tuple[slice, slice]:
    """Return the rows and the columns around all true pixels."""
    import cv2

    left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
    return slice(top, top + height), slice(left, left + width)


def number_regions(labels: np.ndarray) -> np.ndarray:
    """Each connected region of one label gets a number from 1. Unlabelled pixels get 0."""
    import cv2

    regions, count = np.zeros(labels.shape, np.int32), 0
    small = np.ascontiguousarray(labels, np.int32)
    starts = small[:, 1:][small[:, 1:] != small[:, :-1]]  # Each label starts a run of pixels.
    for label in sorted({*small[:, 0].tolist(), *starts.tolist()} - {UNLABELLED}):
        inside = small == label
        window = find_window(inside)
        found, numbers = cv2.connectedComponents(inside[window].view(np.uint8))
        np.add(numbers, count, out=regions[window], where=inside[window])
        count += found - 1
    return regions.astype(np.intp)


@functools.lru_cache(maxsize=1)
def number_given_regions(one: MaskPrediction) -> np.ndarray:
    """Number the regions of the labels, once for all who look at this prediction."""
    return number_regions(one.given)


def find_nearby(labels: np.ndarray, others: np.ndarray, radius: int) -> np.ndarray:
    """Whether each pixel's label occurs in the other mask within this distance."""
    height, width = labels.shape
    labels, others = labels.astype(np.int32), others.astype(np.int32)
    padded, is_near = np.pad(others, radius, mode='edge'), np.zeros(labels.shape, bool)
    for top, left in product(range(2 * radius + 1), repeat=2):
        is_near |= padded[top : top + height, left : left + width] == labels
    return is_near


class Offset(NamedTuple):
    """The move of the labels with which they fit the prediction best."""

    right: int  # Both are in the pixels of the masks.
    down: int
    gain: float  # It removes this share of the disagreement.
    is_farthest: bool  # No longer move was tried.


def find_offset(given: np.ndarray, predicted: np.ndarray) -> Offset:
    step = max(1, round(max(given.shape) / _COARSE_SIDE))
    given, predicted = (one[::step, ::step].astype(np.int16) for one in (given, predicted))
    reach = min(_FARTHEST, min(given.shape) // 8)
    height, width = given.shape[0] - 2 * reach, given.shape[1] - 2 * reach

    def cut(mask: np.ndarray, right: int = 0, down: int = 0) -> np.ndarray:
        return mask[reach - down :, reach - right :][:height, :width]

    def measure_error(labels: np.ndarray, prediction: np.ndarray) -> float:
        labelled = np.count_nonzero(labels != UNLABELLED)
        return 1 - np.count_nonzero(labels == prediction) / labelled if labelled else 1

    moves = product(range(-reach, reach + 1), repeat=2)
    errors = {move: measure_error(cut(given, *move), cut(predicted)) for move in moves}
    right, down = min(errors, key=lambda move: (errors[move], math.hypot(*move)))
    # A move can also push a mistake out of the window. The opposite move of the prediction cannot.
    error = max(errors[right, down], measure_error(cut(given), cut(predicted, -right, -down)))
    gain = max(0, errors[0, 0] - error) / (errors[0, 0] + _LEAST_ERROR)
    gain = gain if np.hypot(right, down) >= _NEAREST else 0
    return Offset(right * step, down * step, gain, reach in (abs(right), abs(down)))
