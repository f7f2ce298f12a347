"""A linear detector: each cell predicts whether it is an object's centre, and that object's box."""

from __future__ import annotations

import numpy as np

from mmlabelcheck.auditing.predictions import Objects, overlap_boxes
from mmlabelcheck.auditing.untrained.folds import FOLDS

_RIDGE = 30
_SPREAD, _LEAST_SPREAD = 0.2, 0.5  # A bump spreads over this share of its box, or of a cell.
_LEAST_SCORE = 0.02
_CANDIDATES, _DETECTIONS = 400, 60  # Each tile has at most so many.
_SAME_OBJECT, _VOTING = 0.4, 0.5  # These are IoUs.


def locate_cells(rows: int, columns: int) -> np.ndarray:
    """Return x and y of each cell's centre, row by row."""
    return np.mgrid[:rows, :columns][::-1].reshape(2, -1).T.astype(np.float32) + 0.5


def find_nearest(cells: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the box that each cell lies most centrally in, and how much so, from 0 to 1."""
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    spreads = np.maximum(_SPREAD * sides, _LEAST_SPREAD)
    distances = (((cells[:, None] - centres) / spreads) ** 2).sum(2)
    return distances.argmin(1), np.exp(-distances.min(1) / 2)


class BoxHead:
    """Two ridge regressions, for the scores and for the boxes. All lengths are in cells.

    Only the sums of their normal equations are kept, so the memory does not grow with the images.
    """

    def __init__(self, classes: int, channels: int) -> None:
        self._classes, inputs = classes, channels + 1
        self._for_scores = np.zeros((FOLDS, inputs, inputs + classes))
        self._for_boxes = np.zeros((FOLDS, inputs, inputs + 4))
        self._weights = np.zeros((FOLDS, inputs, classes + 4), np.float32)

    def add(self, features: np.ndarray, boxes: np.ndarray, labels: np.ndarray, fold: int) -> None:
        inputs, cells = _add_ones(features), locate_cells(*features.shape[:2])
        scores = np.zeros((len(cells), self._classes), np.float32)
        if len(boxes):
            nearest, bumps = find_nearest(cells, boxes)
            scores[np.arange(len(cells)), labels[nearest]] = bumps
            near = np.flatnonzero(bumps > 0.01)
            own = boxes[nearest[near]]
            sides = np.maximum(own[:, 2:] - own[:, :2], 0.1)
            offsets = ((own[:, :2] + own[:, 2:]) / 2 - cells[near]) / np.maximum(sides, 1)
            columns = np.hstack([inputs[near], offsets, np.log(sides)])
            self._for_boxes[fold] += (inputs[near] * bumps[near, None]).T @ columns
        self._for_scores[fold] += inputs.T @ np.hstack([inputs, scores])

    def fit(self) -> None:
        self._weights[:] = np.dstack(
            [_solve_folds(self._for_scores), _solve_folds(self._for_boxes)]
        )

    def predict(self, features: np.ndarray, fold: int, tiles: int) -> Objects:
        rows, columns, _ = features.shape
        outputs = _add_ones(features) @ self._weights[fold]
        scores, offsets, log_sides = np.split(outputs, [-4, -2], 1)
        sides = np.exp(log_sides.clip(-3, 6))
        centres = locate_cells(rows, columns) + offsets * np.maximum(sides, 1)
        boxes = np.hstack([centres - sides / 2, centres + sides / 2]).clip(0, (columns, rows) * 2)
        order = np.argsort(-scores.ravel(), kind='stable')[: _CANDIDATES * tiles**2]
        cells, labels = np.divmod(order[scores.ravel()[order] > _LEAST_SCORE], self._classes)
        candidates = Objects(boxes[cells], labels, scores[cells, labels].clip(0, 1))
        return _suppress(candidates, _DETECTIONS * tiles**2)


def _add_ones(features: np.ndarray) -> np.ndarray:
    return np.pad(features.reshape(-1, features.shape[-1]), [(0, 0), (0, 1)], constant_values=1)


def _solve_folds(sums: np.ndarray) -> np.ndarray:
    """Return the weights of each fold, which come from the sums of all other folds."""
    others, inputs = sums.sum(0) - sums, sums.shape[1]
    return np.linalg.solve(others[..., :inputs] + _RIDGE * np.eye(inputs), others[..., inputs:])


def _suppress(candidates: Objects, most: int) -> Objects:
    """Keep the best of each group of boxes, and move it to the weighted mean of that group."""
    boxes, labels, scores = candidates[:3]
    is_open, voted = np.ones(len(boxes), bool), []
    kept: list[int] = []
    while is_open.any() and len(kept) < most:
        best = int(is_open.argmax())
        overlaps = overlap_boxes(boxes[best][None], boxes)[0] * (labels == labels[best])
        overlaps[best] = 1
        is_open &= overlaps <= _SAME_OBJECT
        kept.append(best)
        voted.append(np.average(boxes, 0, scores * (overlaps > _VOTING)))
    return Objects(np.array(voted, np.float32).reshape(-1, 4), labels[kept], scores[kept])
