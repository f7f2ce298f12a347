"""Where the steps of an evaluation pipeline move the image, and the labels that are scored.

A map is a 3 x 3 matrix that takes (x, y, 1), with 0 at the edge of the first pixel.
"""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from mmlabelcheck.hosts.openmmlab.runtime.environment import keep_random_state
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import extract_labels
from mmlabelcheck.probe.chance import is_random
from mmlabelcheck.probe.watched import Results, Step, copy_of

_MARK = 77  # the third channel of the coordinate image; padding and changes of colour lose it
_LOWEST, _SPAN = 8, 240


def scaling(old: Sequence[int], new: Sequence[int]) -> np.ndarray:
    """Between two sizes, each as height and width."""
    return np.diag([new[1] / old[1], new[0] / old[0], 1])


def map_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:2, :2].T + matrix[:2, 2]


class Frames:
    """Follows one sample through the pipeline. ``inspect`` is the watcher of its steps."""

    def __init__(self, turn: int) -> None:
        self.turn = turn  # with which the random steps are forced on
        self.to_network = np.eye(3)  # from the stored image
        self.to_truth = np.eye(3)  # to the labels that the metric gets
        self.lost_at = ''  # the step whose move could not be measured
        self.moves_image: list[str] = []  # in another way than by scaling it as a whole
        self.scales_image: list[str] = []
        self.scales_unrecorded: list[str] = []  # of those, the ones that set no scale_factor
        self.moves_truth: list[str] = []
        self.by_chance = False  # a random step has moved the image
        self.by_own_code = False
        self._stored_size: Sequence[int] = ()

    def inspect(self, step: Step, results: Results) -> Any:
        image = results.get('img')
        if isinstance(image, (list, tuple)) and not step.loads_labels and not _packs(step):
            self.lost_at = self.lost_at or step.node.key  # It has several images.
        if not isinstance(image, np.ndarray) or _packs(step):
            return step.run(results)
        self._stored_size = self._stored_size or image.shape[:2]
        given = copy_of(results)
        with keep_random_state(seed=0):
            output = step.run(results, self.turn)
        if not isinstance(output, dict) or 'data_samples' in output:
            return output
        before, after = extract_labels(given), extract_labels(output)
        if before.mask is None and after.mask is not None:
            self.to_truth = scaling(self._stored_size, after.mask.shape)
        elif before.mask is not None and after.mask is not None:
            self._fit_the_mask(before.mask.shape[:2], after.mask.shape[:2], image, output)
        if not isinstance(output.get('img'), np.ndarray):
            self.lost_at = self.lost_at or step.node.key
        elif not np.array_equal(given['img'], output['img']):
            truth_changed = any(
                old is not None and new is not None and not np.array_equal(old, new)
                for old, new in ((before.mask, after.mask), (before.boxes, after.boxes))
            )
            sizes = image.shape[:2], output['img'].shape[:2]
            recorded = not np.array_equal(
                output.get('scale_factor', 1), given.get('scale_factor', 1)
            )
            move = _move(step, given, sizes[1], self.turn)
            self._add(step, move, scaling(*sizes), truth_changed, recorded)
        return output

    def _fit_the_mask(
        self, old: Sequence[int], new: Sequence[int], image: np.ndarray, output: Results
    ) -> None:
        """A step may bring a mask of another size to that of its image."""
        if old != image.shape[:2] and new != old and new == np.shape(output.get('img', 0))[:2]:
            self.to_truth = scaling(old, image.shape) @ self.to_truth

    def _add(
        self,
        step: Step,
        move: np.ndarray | None,
        scale: np.ndarray,
        truth_changed: bool,
        knows_its_scale: bool,
    ) -> None:
        if move is None:
            self.lost_at = self.lost_at or step.node.key
            return
        self.to_network = move @ self.to_network
        if not np.array_equal(move, np.eye(3)):
            self.by_chance |= is_random(step.transform)
            self.by_own_code |= step.own_code
        if not np.array_equal(move, scale):
            self.moves_image.append(step.node.key)
        elif not np.array_equal(move, np.eye(3)):
            self.scales_image.append(step.node.key)
            if not knows_its_scale:
                self.scales_unrecorded.append(step.node.key)
        if truth_changed and not np.array_equal(move, np.eye(3)):
            self.to_truth = move @ self.to_truth
            self.moves_truth.append(step.node.key)


def _packs(step: Step) -> bool:
    return step.node.type_name.startswith('Pack')


def _coordinates(like: np.ndarray) -> np.ndarray:
    height, width = like.shape[:2]
    image = np.full((height, width, 3), _MARK, np.uint8)
    image[..., 0] = np.round(_LOWEST + _SPAN * (np.arange(width) + 0.5) / width)
    image[..., 1] = np.round(_LOWEST + _SPAN * (np.arange(height) + 0.5) / height)[:, None]
    return image.astype(like.dtype)


def _move(step: Step, given: Results, size: Sequence[int], turn: int) -> np.ndarray | None:
    """Measured on an image that holds its own coordinates. None where that is not possible."""
    old = given['img'].shape[:2]
    stays = np.eye(3) if tuple(size) == old else None
    try:
        with keep_random_state(seed=0):
            image = step.run({**copy_of(given), 'img': _coordinates(given['img'])}, turn)['img']
    except Exception:  # it may need the real number of channels
        return stays
    if image.shape != (*size, 3):
        return stays
    places = (np.random.default_rng(0).random((2000, 2)) * size).astype(int)
    values = image[tuple(places.T)].astype(float)
    marked = abs(values[:, 2] - _MARK) < 0.01
    if marked.sum() < 100:
        return stays
    sources = (values[marked, :2] - _LOWEST) / _SPAN * old[::-1]
    targets = np.column_stack([places[marked, ::-1] + 0.5, np.ones(marked.sum())])
    back = np.linalg.lstsq(targets, sources, rcond=None)[0]
    tolerance = 1 + max(old) / _SPAN
    if np.median(abs(targets @ back - sources)) > tolerance or abs(np.linalg.det(back[:2])) < 1e-6:
        return stays
    move = np.linalg.inv(np.vstack([back.T, (0, 0, 1)]))
    return _snapped(move, old, size, tolerance)


def _snapped(move: np.ndarray, old: Sequence[int], new: Sequence[int], slack: float) -> np.ndarray:
    """The usual moves are known exactly, once the measurement has picked one."""
    corners = np.array([(0, 0), (old[1], 0), (0, old[0]), (old[1], old[0])], float)
    usual = [np.eye(3), scaling(old, new)]
    errors = [abs(map_points(one, corners) - map_points(move, corners)).max() for one in usual]
    return usual[int(np.argmin(errors))] if min(errors) <= slack * abs(move[:2, :2]).max() else move
