"""The learning rate of a job, beside that of its base config."""

from __future__ import annotations

import os
import re
from numbers import Real
from typing import Iterable

from mmlabelcheck.core.keys import lookup
from mmlabelcheck.core.place import Place

_RATE = 'optim_wrapper.optimizer.lr'
_BATCH_IN_A_NAME = re.compile(r'_(\d+)xb(\d+)')  # The GPUs, and the images on each.


def compare_with_the_base(root: Place, files: Iterable[str], ranks: int) -> str:
    """Return a sentence on the base's rate for this job's batch size. It loads the bases."""
    trees = [root.value, *root.provenance.list_ancestors()]
    rates = [rate for tree in trees if isinstance(rate := lookup(tree, _RATE), Real)]
    steps = root['optim_wrapper'].get('accumulative_counts', 1)
    own_batch = root['train_dataloader'].get('batch_size', 1) * ranks * steps
    if not rates:
        return ''
    own, base = float(rates[0]), float(rates[-1])
    start = f'The config has lr={own:g} for a total batch of {own_batch}.'
    base_batch = root['auto_scale_lr'].get('base_batch_size') or _read_batch_size(files)
    if not base_batch:
        return f'{start} Its base has lr={base:g}, and does not say for which batch size.'
    scaled = f'Its base has {base:g} for {base_batch}, which is {base * own_batch / base_batch:.3g}'
    is_on = (
        ' auto_scale_lr scales yours in that way.' if root['auto_scale_lr'].get('enable') else ''
    )
    return f'{start} {scaled} for {own_batch}.{is_on}'


def _read_batch_size(files: Iterable[str]) -> int | None:
    names = sorted(map(os.path.basename, files))
    match = next(filter(None, map(_BATCH_IN_A_NAME.search, names)), None)
    return int(match[1]) * int(match[2]) if match else None
