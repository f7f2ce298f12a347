"""Turn what a model's ``val_step`` returns into plain predictions."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Collection, Mapping, Sequence

import numpy as np

from mmlabelcheck.auditing.predictions import (
    UNLABELLED,
    BoxPrediction,
    MaskPrediction,
    Objects,
    intersect_boxes,
    measure_areas,
    overlap_boxes,
)
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import encode_outline

_LONGEST_SIDE = 512  # Masks are compared at up to this size.
_GRID_PIXELS = 2**13  # The hook looks at about so many pixels of each mask.
_FEWEST_DETECTIONS = 100  # So many are kept, or three for each label.
_IGNORED_SHARE = 0.5  # A detection with so much of its area in an ignored box is ignored too.
_PANOPTIC_OFFSET = 1000  # A panoptic id is the instance times this, plus the label.


def _to_array(tensor: Any) -> np.ndarray:
    tensor = getattr(tensor, 'tensor', tensor).detach()
    return (tensor.float() if tensor.is_floating_point() else tensor).cpu().numpy()


def measure_network_scale(sample: Any) -> float:
    return float(np.mean(sample.get('scale_factor', 1)))


def _mark_unlabelled(labels: np.ndarray, classes: int, ignored: Collection[int]) -> np.ndarray:
    is_valid = (labels >= 0) & (labels < classes)
    for value in ignored:
        is_valid &= labels != value
    return np.where(is_valid, labels.astype(np.int64), UNLABELLED)


def read_mask_grid(sample: Any, classes: int) -> MaskPrediction | None:
    """A grid of pixels, which costs the same for an image of any size."""
    given, predicted = sample.gt_sem_seg.data, sample.pred_sem_seg.data
    if given.shape != predicted.shape:
        return None
    height, width = given.shape[-2:]
    step = math.ceil(math.sqrt(height * width / _GRID_PIXELS))
    given, predicted = (_to_array(one[0, ::step, ::step]) for one in (given, predicted))
    return MaskPrediction(
        _mark_unlabelled(given, classes, ()), predicted.astype(np.int64), (width, height)
    )


def read_masks(sample: Any, classes: int, ignored: Collection[int]) -> MaskPrediction:
    if 'gt_sem_seg' not in sample:
        raise CannotRun('the val pipeline loads no masks; add LoadAnnotations to it')
    predicted = _to_array(sample.pred_sem_seg.data[0]).astype(np.int64)
    height, width = predicted.shape
    given = _mark_unlabelled(_to_array(sample.gt_sem_seg.data[0]), classes, ignored)
    shrinking = min(1, _LONGEST_SIDE / max(height, width))
    shape = max(1, round(height * shrinking)), max(1, round(width * shrinking))
    predicted = resize_labels(predicted, shape)
    return MaskPrediction(
        resize_labels(given, shape),
        predicted,
        (width, height),
        measure_network_scale(sample),
        _read_probabilities(sample, predicted, classes),
        resize_labels(given, (height, width)),
    )


def _pick_centres(old: int, new: int) -> np.ndarray:
    return (2 * np.arange(new) + 1) * old // (2 * new)


def resize_labels(labels: Any, shape: Sequence[int]) -> Any:
    """For arrays and tensors. It changes the last two axes."""
    if tuple(labels.shape[-2:]) == tuple(shape):
        return labels
    rows, columns = map(_pick_centres, labels.shape[-2:], shape)
    return labels[..., rows[:, None], columns]


def _read_probabilities(sample: Any, predicted: np.ndarray, classes: int) -> np.ndarray:
    if 'seg_logits' not in sample:
        return (np.arange(classes)[:, None, None] == predicted).astype(np.float32)
    scores = resize_labels(sample.seg_logits.data, predicted.shape).float().nan_to_num()
    if len(scores) == 1:  # The host has applied the sigmoid already.
        scores = require('torch').cat([1 - scores, scores])
    # Mask2Former and its like give sums of probabilities under the name of logits.
    are_logits = bool(scores.min() < 0)
    chances = _to_array(scores.softmax(0) if are_logits else scores / (scores.sum(0) + 1e-12))
    if len(chances) >= classes:
        return chances[:classes]
    return np.pad(chances, [(0, classes - len(chances)), (0, 0), (0, 0)])


def encode_mask(mask: np.ndarray) -> Any:
    return require('pycocotools.mask').encode(np.asfortranarray(mask, np.uint8))


def _require_upright(boxes: np.ndarray) -> np.ndarray:
    if boxes.size and boxes.shape[-1] != 4:
        raise CannotRun('the boxes are rotated, and only upright ones can be audited')
    return boxes.reshape(-1, 4).astype(np.float32)


def _read_detections(sample: Any, classes: int, most: int, with_masks: bool) -> Objects:
    if 'pred_instances' not in sample:
        return _read_panoptic(sample, classes)
    found = sample.pred_instances
    labels, scores = _to_array(found.labels), np.nan_to_num(_to_array(found.scores))
    order = np.argsort(-scores, kind='stable')
    order = order[labels[order] < classes][:most]
    boxes = np.zeros((len(order), 4), np.float32)
    if 'bboxes' in found:
        boxes = np.nan_to_num(_require_upright(_to_array(found.bboxes))[order])
    masks = []
    if with_masks and 'masks' in found:
        masks = [encode_mask(_to_array(found.masks[int(index)])) for index in order]
    if masks and not boxes.any():  # SOLO predicts no boxes.
        boxes = _surround_masks(masks)
    return Objects(boxes, labels[order].astype(np.int64), scores[order], masks)


def _read_panoptic(sample: Any, classes: int) -> Objects:
    """The things of a model that gives only a panoptic map. It has no scores."""
    ids = _to_array(sample.pred_panoptic_seg.sem_seg[0])
    things = np.unique(ids[(ids >= _PANOPTIC_OFFSET) & (ids % _PANOPTIC_OFFSET < classes)])
    masks = [encode_mask(ids == one) for one in things]
    labels = (things % _PANOPTIC_OFFSET).astype(np.int64)
    return Objects(_surround_masks(masks), labels, np.ones(len(things)), masks)


def _surround_masks(masks: Sequence[Any]) -> np.ndarray:
    boxes = np.array([require('pycocotools.mask').toBbox(one) for one in masks], np.float32)
    boxes = boxes.reshape(-1, 4)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _add_areas(objects: Objects) -> Objects:
    areas = [require('pycocotools.mask').area(one) if one else 0 for one in objects.masks]
    return objects._replace(areas=np.array(areas, float))


def _compare_sample(
    sample: Any, given: Objects, ignored: np.ndarray, found: Objects
) -> BoxPrediction:
    height, width = sample.ori_shape[:2]
    prediction = compare_objects(given, ignored, found, (width, height))
    return replace(prediction, network_scale=measure_network_scale(sample))


def compare_objects(
    given: Objects, ignored: np.ndarray, found: Objects, size: tuple[int, int]
) -> BoxPrediction:
    """Return their overlaps, without the detections that lie in an ``ignored`` box."""
    overlaps = overlap_boxes(given.boxes, found.boxes)
    outlined = [index for index, mask in enumerate(given.masks) if mask]
    if outlined and found.masks:
        masks = [given.masks[index] for index in outlined]
        overlaps[outlined] = require('pycocotools.mask').iou(found.masks, masks, [0] * len(masks)).T
    if len(ignored):
        inside = intersect_boxes(ignored, found.boxes) > _IGNORED_SHARE * measure_areas(found.boxes)
        kept = np.flatnonzero(~inside.any(0) | (overlaps >= _IGNORED_SHARE).any(0))
        masks = [found.masks[index] for index in kept.tolist()] if found.masks else []
        found = Objects(found.boxes[kept], found.labels[kept], found.scores[kept], masks)
        overlaps = overlaps[:, kept]
    return BoxPrediction(_add_areas(given), _add_areas(found), overlaps, size)


def read_objects(sample: Any, entry: Mapping[str, Any], classes: int) -> BoxPrediction:
    """The labels are those of the dataset's ``entry``, which no step has moved."""
    if 'instances' not in entry:
        raise CannotRun('the dataset lists no instances, so there are no boxes to compare')
    everything = entry['instances']
    boxes = _require_upright(np.array([one['bbox'] for one in everything], np.float32))
    labels = np.array([one['bbox_label'] for one in everything], np.int64)
    is_used = np.array([not one.get('ignore_flag') for one in everything], bool)
    is_used &= (labels >= 0) & (labels < classes) & (measure_areas(boxes) > 0)
    outlines = [everything[index].get('mask') for index in np.flatnonzero(is_used)]
    masks = [encode_outline(one, sample.ori_shape[:2]) if one else None for one in outlines]
    given = Objects(boxes[is_used], labels[is_used], np.ones(len(masks)), masks)
    found = _read_detections(sample, classes, max(_FEWEST_DETECTIONS, 3 * len(masks)), True)
    prediction = _compare_sample(sample, given, boxes[~is_used], found)
    return replace(prediction, stored_outlines=outlines)


def read_packed_boxes(sample: Any, classes: int, are_scaled: bool) -> BoxPrediction | None:
    """The labels are those in the sample. ``are_scaled`` says that the pipeline resizes them."""
    packed = sample.get('gt_instances')
    if packed is None or 'bboxes' not in packed or 'labels' not in packed:
        return None
    boxes, labels = _to_array(packed.bboxes), _to_array(packed.labels)
    found = _read_detections(sample, classes, max(_FEWEST_DETECTIONS, 3 * len(labels)), False)
    if boxes.shape[-1] != 4 or (len(found.boxes) and not found.boxes.any()):
        return None
    if are_scaled:
        boxes = boxes / np.resize(sample.get('scale_factor', 1), 4)
    is_used = (labels >= 0) & (labels < classes)
    given = Objects(boxes[is_used], labels[is_used], np.ones(is_used.sum()))
    return _compare_sample(sample, given, boxes[:0], found)
