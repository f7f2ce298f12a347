"""What a perfect network gives for one sample, after the host's post-processing."""

from __future__ import annotations

import copy
from types import SimpleNamespace
from typing import Any, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.observations import SeenSample
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.value_kinds import is_number
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import encode_outline, extract_labels
from mmlabelcheck.probe.frames import Frames, map_points
from mmlabelcheck.probe.watched import Results

_OWN_POST_PROCESSING = ('border', 'pad_param')  # these meta keys are for heads that undo more


class Followed(NamedTuple):
    """A sample as the model gets it."""

    sample: Any
    seen: SeenSample
    info: Results
    frames: Frames
    input_size: Sequence[int]


class Predicted(NamedTuple):
    """What a perfect model gives for one sample, and what it would give if nothing displaced it."""

    real: Any
    in_place: Any
    displacement: float
    removed_by: Sequence[str] = ()  # keys of test_cfg


def _centres(height: int, width: int) -> np.ndarray:
    """x and y of each pixel."""
    columns, rows = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in (width, height)))
    return np.dstack([columns, rows]) + 0.5


def segmentation(one: Followed) -> Predicted | None:
    """The post-processing is given coordinates as scores, so it shows where each pixel is from."""
    torch, models = require('torch'), require('mmseg.models')
    truth = extract_labels(one.sample).mask
    if (
        truth is None
        or truth.ndim != 2
        or not {'ori_shape', 'img_shape'} <= {*one.sample.all_keys()}
    ):
        return None
    model = SimpleNamespace(align_corners=False)
    scores = torch.from_numpy(_centres(*one.input_size)).permute(2, 0, 1)[None]
    scores = models.FCNHead.predict_by_feat(model, scores, [one.sample.metainfo])
    (result,) = models.BaseSegmentor.postprocess_result(model, scores, [copy.deepcopy(one.sample)])
    origins = result.seg_logits.data.permute(1, 2, 0).numpy()
    to_truth = one.frames.to_truth @ np.linalg.inv(one.frames.to_network)
    own = _centres(*truth.shape)

    def prediction(points: np.ndarray) -> Any:
        # The network has one label for each of its own pixels.
        places = map_points(to_truth.astype(np.float32), np.floor(points) + 0.5).astype(np.int32)
        rows, columns = (places[..., 1 - axis].clip(0, truth.shape[axis] - 1) for axis in (0, 1))
        sample = copy.copy(one.sample)
        data = torch.from_numpy(truth[rows, columns][None])
        sample.pred_sem_seg = require('mmengine.structures').PixelData(data=data)
        return sample

    inside = slice(len(own) // 10, None, 4), slice(own.shape[1] // 10, None, 4)
    offsets = abs(map_points(to_truth, origins[inside]) - own[inside])
    displacement = _noticeable(np.quantile(offsets, 0.9, axis=(0, 1)), truth.shape, to_truth)
    real = prediction(origins)
    in_place = prediction(map_points(np.linalg.inv(to_truth), own)) if displacement else real
    return Predicted(real, in_place, displacement)


def _noticeable(offsets: np.ndarray, size: Sequence[int], to_truth: np.ndarray) -> float:
    """As a share of the image's side. Rounding to the network's pixels is no displacement."""
    rounding = 1.5 * max(1, abs(to_truth[:2, :2]).max())
    return float(np.max(np.where(offsets > rounding, offsets / size[::-1], 0)))


def detection(one: Followed, metric: Node, test_cfg: Node) -> Predicted | None:
    torch, heads = require('torch'), require('mmdet.models.dense_heads')
    meta = one.sample.metainfo
    if 'scale_factor' not in meta or 'ori_shape' not in meta or 'instances' not in one.info:
        return None
    if any(key in meta for key in _OWN_POST_PROCESSING):
        return None
    objects = [entry for entry in one.info['instances'] if not entry.get('ignore_flag')]
    if any(len(entry['bbox']) != 4 for entry in objects):
        return None
    size, stored = meta['ori_shape'][:2], np.array([entry['bbox'] for entry in objects], float)
    masks = _instance_masks(objects, size) if 'segm' in metric.get('metric', ()) else None

    kept, removed_by = _kept(stored.reshape(-1, 4), test_cfg)

    def prediction(boxes: Any, move: np.ndarray) -> Any:
        sample = copy.copy(one.sample)
        sample.pred_instances = require('mmengine.structures').InstanceData(
            bboxes=torch.as_tensor(boxes, dtype=torch.float32).reshape(-1, 4),
            scores=torch.ones(len(objects)),
            labels=torch.tensor([entry['bbox_label'] for entry in objects], dtype=torch.long),
        )
        if masks is not None:
            sample.pred_instances.masks = torch.from_numpy(_warped(masks, move))
        sample.pred_instances = sample.pred_instances[torch.from_numpy(kept)]
        return sample

    def restored(boxes: np.ndarray) -> np.ndarray:
        found = require('mmengine.structures').InstanceData()
        found.bboxes = torch.from_numpy(_moved(one.frames.to_network, boxes))
        found = heads.AnchorHead._bbox_post_process(None, found, {}, True, False, meta)
        return found.bboxes.numpy()

    # Only VOCMetric takes the labels from the sample; CocoMetric has them as they are stored.
    scored_in = one.frames.to_truth if metric.type_name == 'VOCMetric' else np.eye(3)
    whole = np.array([[0, 0, size[1] / 2, size[0] / 2], [size[1] / 2, size[0] / 2, *size[::-1]]])
    offsets = abs(restored(whole) - _moved(scored_in, whole)).reshape(-1, 2).max(0)
    displacement = _noticeable(offsets, size, np.linalg.inv(one.frames.to_network))
    undone = np.diag([*(1 / factor for factor in meta['scale_factor'][:2]), 1])
    return Predicted(
        prediction(restored(stored), undone @ one.frames.to_network if displacement else np.eye(3)),
        prediction(_moved(scored_in, stored), np.eye(3)),
        displacement,
        removed_by,
    )


def _kept(boxes: np.ndarray, test_cfg: Node) -> tuple[np.ndarray, list[str]]:
    """Which boxes test_cfg lets through, and its keys that remove the others."""
    kept, keys = np.ones(len(boxes), bool), []
    least, most = test_cfg['min_bbox_size'], (test_cfg['rcnn'] or test_cfg)['max_per_img']
    if (
        is_number(least.value)
        and (small := (boxes[:, 2:] - boxes[:, :2] <= least.value).any(1)).any()
    ):
        kept &= ~small
        keys.append(least.key)
    if is_number(most.value) and 0 < most.value < kept.sum():
        kept &= np.cumsum(kept) <= most.value
        keys.append(most.key)
    return kept, keys


def _moved(matrix: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    corners = map_points(
        matrix, boxes.reshape(-1, 4)[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    )
    return np.hstack([corners.min(1), corners.max(1)])


def _instance_masks(objects: Sequence[Results], size: Sequence[int]) -> np.ndarray:
    coco = require('pycocotools.mask')
    masks = np.zeros((len(objects), *size), np.uint8)
    for mask, entry in zip(masks, objects):
        if outline := encode_outline(entry.get('mask'), size):
            mask[:] = coco.decode(outline)
    return masks


def _warped(masks: np.ndarray, move: np.ndarray) -> np.ndarray:
    if not len(masks) or np.array_equal(move, np.eye(3)):
        return masks > 0
    cv2, size = require('cv2'), masks.shape[:0:-1]
    return (
        np.array([cv2.warpAffine(one, move[:2], size, flags=cv2.INTER_NEAREST) for one in masks])
        > 0
    )
