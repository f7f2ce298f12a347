"""How long to train, and all that depends on that length."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from mmlabelcheck.core.exports import Task
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.words import plural
from mmlabelcheck.hosts.openmmlab.config.node import Node

_EPOCHS, _FEWEST_EPOCHS = 100, 12
_FEWEST_STEPS, _MOST_STEPS = 1000, 16_000  # A large dataset gets more, for its fewest epochs.
_LONGEST_WARM_UP = 500
_VALIDATIONS = 10
_FINAL_RATE = 0.05  # The learning rate falls to this share.
# The hosts' hooks and heads count epochs or steps under these names.
_EPOCH_KEYS = ('switch_epoch', 'num_last_epochs', 'initial_epoch', 'max_epochs', 'begin_epoch')
_WARM_UP_KEYS = ('warmup_iters', 'pairwise_warmup', 'warmup_mim_iter')


class Schedule(NamedTuple):
    """A change of the config, and a line about it."""

    patch: Patch
    note: str


def plan_schedule(root: Node, task: Task, images: int, batch: int, crops: float) -> Schedule:
    """A step sees only one of the ``crops`` that cover an image, so more crops need more steps."""
    loop, per_epoch = root['train_cfg'], math.ceil(images / batch)
    steps = min(max(round(_EPOCHS * per_epoch * crops), _FEWEST_STEPS), _MOST_STEPS)
    steps = max(steps, _FEWEST_EPOCHS * per_epoch)
    by_epoch = bool(loop['max_epochs'])
    if by_epoch:
        length, key = math.ceil(steps / per_epoch), 'max_epochs'
        steps = length * per_epoch
    else:  # A number of iterations suits any dataset that it is not too long for.
        length = steps = min(-(-steps // 100) * 100, loop.get('max_iters') or steps)
        key = 'max_iters'
    interval, warm_up = max(1, length // _VALIDATIONS), min(_LONGEST_WARM_UP, steps // 10)
    patch: Patch = {loop[key].key: length, loop['val_interval'].key: interval}
    patch.update({loop[name].key: None for name in ['dynamic_intervals'] if loop[name]})
    patch.update({loop[name].key: 1 for name in ['val_begin'] if loop[name]})
    if root['param_scheduler'] or 'YOLO' not in root['default_hooks']['param_scheduler'].type_name:
        patch['param_scheduler'] = _make_schedulers(warm_up, length, by_epoch)
    patch.update(
        _adapt_parts(root, length / loop.get(key, length) if by_epoch else 1, steps, warm_up)
    )
    patch.update(_keep_best_checkpoint(root, task, interval, by_epoch))
    unit = 'epoch' if by_epoch else 'step'
    in_steps = f' ({steps:,} steps on one GPU)' if by_epoch else ''
    note = (
        f'{plural(length, unit)}{in_steps}, with a warm-up of {plural(warm_up, "step")} and a '
        f'validation every {plural(interval, unit)}'
    )
    for switch in (value for name, value in patch.items() if name.endswith('.switch_epoch')):
        note += f'; the pipeline switches at epoch {switch}'
    return Schedule(patch, note)


def _make_schedulers(warm_up: int, length: int, by_epoch: bool) -> list[dict[str, Any]]:
    """The rate rises, stays for the first half, and then falls."""
    decay = dict(type='CosineAnnealingLR', eta_min_ratio=_FINAL_RATE, by_epoch=by_epoch)
    decay.update(begin=length // 2, end=length)
    decay.update({'convert_to_iter_based': True} if by_epoch else {})
    rise = dict(type='LinearLR', start_factor=0.001, by_epoch=False, begin=0, end=warm_up)
    return [rise, decay] if warm_up > 1 else [decay]


def _adapt_parts(root: Node, ratio: float, steps: int, warm_up: int) -> Patch:
    """``ratio`` is the new number of epochs over the old one."""
    patch: Patch = {}
    parts = ('custom_hooks', 'default_hooks', 'model', 'train_dataloader')
    for node in (node for part in parts for node in root[part].walk()):
        for name in (
            name for name in _EPOCH_KEYS if type(node.get(name)) is int and node.get(name) > 0
        ):
            patch[node[name].key] = max(1, round(node.get(name) * ratio))
        for name in (name for name in _WARM_UP_KEYS if node[name]):
            patch[node[name].key] = min(node.get(name), max(1, warm_up))
        if node.type_name == 'RepeatDataset':
            patch[node['times'].key] = 1
        # A plain average of the weights has to forget its start long before the training ends.
        if node.type_name == 'EMAHook' and node.get('ema_type') != 'ExpMomentumEMA':
            patch[node['momentum'].key] = max(
                node.get('momentum', 0.0002), round(min(20 / steps, 0.1), 4)
            )
    return patch


def _keep_best_checkpoint(root: Node, task: Task, interval: int, by_epoch: bool) -> Patch:
    hooks = root['default_hooks']
    if hooks.get('checkpoint', {}) is None:  # The base saves none on purpose.
        return {}
    hook = {'type': 'CheckpointHook', **hooks.get('checkpoint', {})}
    hook.update(interval=interval, by_epoch=by_epoch)
    if not hook.get('save_best'):
        hook.update(_name_main_score(root['val_evaluator'], task))
    return {hooks['checkpoint'].key: hook}


def _name_main_score(evaluator: Node, task: Task) -> dict[str, str]:
    """'auto' would take the first score, which for masks is the accuracy of all pixels."""
    given = (
        evaluator.get('iou_metrics', 'mIoU') if task == 'masks' else evaluator.get('metric', 'bbox')
    )
    names = [given] if isinstance(given, str) else list(given)
    if evaluator['prefix'] or not (task == 'masks' or names[-1] in ('bbox', 'segm')):
        return dict(save_best='auto')
    return dict(save_best=names[0] if task == 'masks' else f'coco/{names[-1]}_mAP', rule='greater')
