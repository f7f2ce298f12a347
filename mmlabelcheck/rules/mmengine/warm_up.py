"""A warm-up that outlasts the training."""

from __future__ import annotations

import math

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.place import Place
from mmlabelcheck.core.report import WARNING, Fix
from mmlabelcheck.core.words import plural
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

WARM_UP_TOO_LONG = Rule(
    'warm-up-too-long',
    """The warm-up of the learning rate is longer than the whole training.
    The rate then never reaches its value, and the model learns little. It happens when a schedule
    that was made for a large dataset is used on a small one.""",
    example='32 images in one batch train for 300 steps, and the warm-up has 1,000.',
    repair='Shorten the warm-up to a tenth of the training, and choose a smaller batch.',
)


def _is_warm_up(scheduler: Place) -> bool:
    if scheduler.type_name == 'LinearLR':
        return bool(scheduler.get('start_factor', 1 / 3) < scheduler.get('end_factor', 1))
    return scheduler.type_name == 'QuadraticWarmupLR'


def _count_steps_per_epoch(evidence: Evidence, root: Place) -> int | None:
    """On one GPU, which gives the most. None where the dataset's length is not known."""
    outcomes = [one for one in evidence.outcomes if one.source.split == 'train']
    loader = root['train_dataloader']
    wrappers = {node.type_name for node in loader['dataset'].walk() if node['dataset']}
    is_plain = wrappers <= {'RepeatDataset', 'MultiImageMixDataset'} and not evidence.setup.unread
    if not outcomes or not is_plain or loader['sampler'].type_name not in ('', 'DefaultSampler'):
        return None
    if any(one.source.pipeline.own_loader or not one.total for one in outcomes):
        return None
    images = sum(one.total * one.source.repeats for one in outcomes)
    return math.ceil(images / (loader.get('batch_size') or 1))


@check('the length of the warm-up', emits=[WARM_UP_TOO_LONG])
def check_warm_up(evidence: Evidence) -> Results:
    root = evidence.setup.config
    if not root or not evidence.setup.trains or evidence.setup.mistyped:
        return
    loop = root['train_cfg']
    length = loop['max_epochs'] if loop['max_epochs'] else loop['max_iters']
    for scheduler in filter(_is_warm_up, root['param_scheduler'].each()):
        end, total, unit = scheduler.get('end'), length.value, 'step'
        if type(end) is not int or type(total) is not int:
            continue
        if scheduler.get('by_epoch', True):
            total, unit = (total if loop['max_epochs'] else 0), 'epoch'
        elif loop['max_epochs']:
            total *= _count_steps_per_epoch(evidence, root) or 0
        if 0 < total < end:
            patch = scheduler.setting('end').to(max(2, total // 10)) if unit == 'step' else {}
            yield WARM_UP_TOO_LONG.found(
                WARNING,
                f'the warm-up has {plural(end, unit)}, but the training ends after {total:,}, so '
                'the learning rate never reaches its value',
                config=[scheduler.setting('end'), length.here()],
                notes=['A small dataset needs a short warm-up, a small batch and more epochs.'],
                fixes=[
                    Fix('shorten the warm-up', patch, doubt='a longer training may suit better')
                ],
            )
