"""The batch, the learning rate, the weights and the image size that suit a dataset."""

from __future__ import annotations

import math
import os
import re

from mmlabelcheck.core.picture import SplitSizes
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.words import plural
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.value_kinds import is_number
from mmlabelcheck.init.bases import Base
from mmlabelcheck.init.recipe.image_size import count_crops, plan_image_size
from mmlabelcheck.init.recipe.schedule import plan_schedule
from mmlabelcheck.init.recipe.weights import find_released_weights

_LARGEST_BATCH = 16  # The shipped configs with more need a large GPU.
_FEWEST_BATCHES = 4  # An epoch has at least so many.
_GPUS_AND_BATCH = re.compile(r'(?<![\d.])(\d+)xb(\d+)')  # as in rtmdet_tiny_8xb32-300e_coco.py
_SHIPPED_BATCH = 16  # A shipped config whose name gives no batch has 8 GPUs with 2 images each.


def plan_recipe(
    root: Node, base: Base, images: int, sizes: SplitSizes | None
) -> tuple[Patch, list[str]]:
    """Return a change of the config, and what to tell the user about it.

    ``root`` is the base, pointed at the new data. ``images`` and ``sizes`` are those of train.
    """
    size = plan_image_size(root, base.task, sizes)
    own_batch = root['train_dataloader'].get('batch_size') or 1
    batch = _choose_batch(own_batch, images, size.memory_factor)
    crops = count_crops(root, base.task, sizes, size)
    schedule = plan_schedule(root, base.task, images, batch, crops)
    patch = {'train_dataloader.batch_size': batch, **size.patch, **schedule.patch}
    words = f'recipe: a batch of {batch} for {plural(images, "training image")}'
    optimiser = root['optim_wrapper']['optimizer']
    if is_number(optimiser.get('lr')):
        total = _find_total_batch(root, base, own_batch)
        # These are the usual rules: in proportion for SGD, and by the root for Adam and its like.
        factor = (batch / total) ** (1 if optimiser.type_name == 'SGD' else 0.5)
        patch[optimiser['lr'].key] = rate = float(f'{optimiser.get("lr") * factor:.2g}')
        words += (
            f', and a learning rate of {rate:g} '
            f'(the base has {optimiser.get("lr"):g} for a batch of {total})'
        )
    for node in (root['auto_scale_lr']['base_batch_size'], optimiser['batch_size_per_gpu']):
        patch.update({node.key: batch} if node else {})
    weights = root.get('load_from') or find_released_weights(base.path)
    if weights:
        patch['load_from'] = weights
        start = f'it starts from the weights {weights}'
    else:
        start = 'no released weights are known for this base; set load_from if you have some'
    return patch, [words, *(f'  {n}' for n in (schedule.note, size.note, start) if n)]


def _choose_batch(own: int, images: int, memory_factor: float) -> int:
    most = min(own / memory_factor, _LARGEST_BATCH, images / _FEWEST_BATCHES)
    if most >= own:
        return own
    return max(
        min(own, 2), 2 ** math.floor(math.log2(most)) if most >= 1 else 1
    )  # BatchNorm needs 2.


def _find_total_batch(root: Node, base: Base, own: int) -> int:
    """The batch over all GPUs for which the base has its learning rate."""
    if match := _GPUS_AND_BATCH.search(os.path.basename(base.name)):
        return int(match[1]) * int(match[2])
    return root['auto_scale_lr'].get('base_batch_size') or (
        _SHIPPED_BATCH if base.is_shipped else own
    )
