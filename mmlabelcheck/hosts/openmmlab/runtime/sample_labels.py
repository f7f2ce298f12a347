"""The labels in a sample, wherever in the pipeline it is."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.outlines import endangers
from mmlabelcheck.hosts.openmmlab.runtime.environment import require


class SampleLabels(NamedTuple):
    """Views of the sample's own arrays where it allows that."""

    path: str = ''
    mask_path: str = ''
    mask: np.ndarray | None = None
    labels: np.ndarray | None = None
    boxes: np.ndarray | None = None  # only upright ones, as x1, y1, x2, y2
    ignored: np.ndarray | None = None
    image_shape: tuple[int, ...] | None = None
    original_shape: tuple[int, ...] | None = None
    from_text: bool = False  # labels index the phrases of a caption


def _array(value: Any) -> np.ndarray | None:
    if value is None or isinstance(value, np.ndarray):
        return value
    tensor = getattr(value, 'tensor', value)
    return tensor.detach().cpu().numpy() if hasattr(tensor, 'detach') else np.asarray(tensor)


def _upright(boxes: Any) -> np.ndarray | None:
    array = _array(boxes)
    return array if array is not None and array.ndim == 2 and array.shape[1] == 4 else None


def extract_labels(sample: Any) -> SampleLabels:
    """``sample`` is a pipeline's results dict, packed or not, or a data sample."""
    if isinstance(sample, dict) and 'data_samples' in sample:
        sample = sample['data_samples']
    if not hasattr(sample, 'get'):
        return SampleLabels()
    if isinstance(sample, dict):
        mask, labels, boxes = map(sample.get, ('gt_seg_map', 'gt_bboxes_labels', 'gt_bboxes'))
    else:
        pixels, instances = sample.get('gt_sem_seg'), sample.get('gt_instances')
        mask = None if pixels is None else _array(pixels.get('data', pixels.get('sem_seg')))
        mask = mask[0] if mask is not None and mask.ndim == 3 and len(mask) == 1 else mask
        labels, boxes = (
            None if instances is None else instances.get(k) for k in ('labels', 'bboxes')
        )
    path = str(sample.get('img_path') or '')
    return SampleLabels(
        path,
        str(sample.get('seg_map_path') or path),
        _array(mask),
        _array(labels),
        _upright(boxes),
        _array(sample.get('gt_ignore_flags')),
        sample.get('img_shape'),
        sample.get('ori_shape'),
        sample.get('tokens_positive') is not None,
    )


def encode_outline(stored: Any, size: Sequence[int]) -> Any:
    """Polygons or an RLE as a compressed RLE of this height and width. None if there is none."""
    coco = require('pycocotools.mask')
    if endangers(stored):
        return None
    if isinstance(stored, list):
        polygons = [one for one in stored if isinstance(one, list) and len(one) >= 6]
        stored = coco.merge(coco.frPyObjects(polygons, *size)) if polygons else None
    elif stored and isinstance(stored.get('counts'), list):
        stored = coco.frPyObjects(stored, *size)
    fits = stored and stored.get('counts') and list(stored.get('size', ())) == list(size)
    return stored if fits else None
