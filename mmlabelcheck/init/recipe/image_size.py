"""A larger image size, where that of the base would make the small objects too small."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from mmlabelcheck.core.exports import Task
from mmlabelcheck.core.picture import SplitSizes
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.words import plural
from mmlabelcheck.hosts.openmmlab.config.node import Node

_SMALL_SHARE = 0.2  # So many of the objects count as the small ones.
_SPECK = 4  # A smaller region of a mask is no object.
_ENOUGH_PIXELS = {'masks': 8, 'boxes': 16, 'instances': 16}  # These are sizes at the input.
_FACTORS = (1.5, 2)
_FACTORS_WITH_CROPS = (1.5, 2, 3, 4)
_RESIZE_KEYS = ('scale', 'scales', 'max_size')
_INPUT_KEYS = ('img_scale', 'crop_size', 'size', 'border', 'random_size_range', 'width')
_FIXED_INPUT_KEYS = ('input_size', 'img_size', 'image_size')  # Such a model takes only one size.
_STRIDE = 32


class ImageSize(NamedTuple):
    """A change of the config, and a line about it."""

    patch: Patch
    note: str = ''
    memory_factor: float = 1  # A training image then takes so many times the memory.
    scale_factor: float = 1  # The image that is cropped then has sides so many times as long.


def plan_image_size(root: Node, task: Task, sizes: SplitSizes | None) -> ImageSize:
    objects = sizes.objects[sizes.objects >= _SPECK] if sizes else ()
    if not sizes or not len(objects) or not sizes.images:
        return ImageSize({})
    shrinking = _measure_resizing(root, _find_commonest_size(sizes))
    small = float(np.quantile(objects, _SMALL_SHARE)) * shrinking
    sample = f' in a sample of {plural(sizes.sampled_masks, "mask")}' if sizes.sampled_masks else ''
    objects_are = f'a fifth of the objects{sample} are at most {small:.0f} pixels wide'
    # Enlarging an image beyond its own size adds nothing to it.
    wanted = min(_ENOUGH_PIXELS[task] / small, 1 / shrinking)
    if wanted < 1.2:
        return ImageSize({}, f'the image size stays; after resizing, {objects_are}')
    crop = _find_crop(root) if task == 'masks' else None
    if not crop and any(node[key] for node in root['model'].walk() for key in _FIXED_INPUT_KEYS):
        advice = 'choose a base whose input size is not fixed'
        return ImageSize({}, f'after resizing, {objects_are}; {advice}')
    factors = _FACTORS_WITH_CROPS if crop else _FACTORS
    factor = next((one for one in factors if one >= wanted), factors[-1])
    note = (
        f'the images are {factor:g} times as large as in the base, where {objects_are}; '
        f'they now have up to {small * factor:.0f}'
    )
    if wanted > 1.5 * factor:
        note += '. That is still little; cut the images into tiles'
    if not crop:
        return ImageSize(_enlarge(root, (*_RESIZE_KEYS, *_INPUT_KEYS), factor), note, factor**2)
    patch = _enlarge(root, _RESIZE_KEYS, factor)
    if factor > 2 and root['model']['test_cfg'].get('mode') == 'whole':  # This saves memory.
        window = dict(crop_size=crop, stride=tuple(side * 3 // 4 for side in crop))
        patch['model.test_cfg'] = dict(root['model'].get('test_cfg'), mode='slide', **window)
    return ImageSize(patch, note, scale_factor=factor)


def count_crops(root: Node, task: Task, sizes: SplitSizes | None, size: ImageSize) -> float:
    """How many training crops it takes to cover one image."""
    crop = _find_crop(root) if task == 'masks' else None
    if not crop or not sizes or not sizes.images:
        return 1
    image = _find_commonest_size(sizes)
    factor = _measure_resizing(root, image) * size.scale_factor
    return max(1, math.prod(image) * factor**2 / math.prod(crop))


def _find_commonest_size(sizes: SplitSizes) -> tuple[int, int]:
    return max(sizes.images, key=sizes.images.__getitem__)


def _measure_resizing(root: Node, image: tuple[int, int]) -> float:
    """The factor by which the val pipeline resizes an image of this size."""
    for step in root['val_dataloader'].walk():
        scale = step.get('scale')
        if 'Resize' in step.type_name and isinstance(scale, (list, tuple)) and len(scale) == 2:
            if step.get('keep_ratio', step.type_name != 'Resize'):
                return float(min(max(scale) / max(image), min(scale) / min(image)))
            return math.sqrt(math.prod(scale) / math.prod(image))
    return 1


def _find_crop(root: Node) -> tuple[int, ...] | None:
    """Training then needs the same memory at any image size."""
    steps = (step for step in root['train_dataloader'].walk() if step.type_name == 'RandomCrop')
    size = next((step.get('crop_size') for step in steps), None)
    return (size, size) if isinstance(size, int) else size and tuple(size)


def _enlarge(root: Node, keys: tuple[str, ...], factor: float) -> Patch:
    parts = [root[f'{split}_dataloader'] for split in ('train', 'val', 'test')]
    parts += [root['custom_hooks'], root['model']['data_preprocessor']]
    return {
        node[key].key: _multiply(node.get(key), factor)
        for part in parts
        for node in part.walk()
        for key in keys
        if node[key] and node['type']
    }


def _multiply(value: Any, factor: float) -> Any:
    """A side that suits the strides of the network still does afterwards."""
    if isinstance(value, (list, tuple)):
        return type(value)(_multiply(item, factor) for item in value)
    if type(value) is not int:
        return value
    step = _STRIDE if value % _STRIDE == 0 else 1
    return round(value * factor / step) * step
