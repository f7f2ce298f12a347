"""Arguments of heads and losses with which the model cannot be built."""

from __future__ import annotations

from typing import Sequence

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.place import Place, place_at
from mmlabelcheck.core.report import ERROR, Finding, Fix
from mmlabelcheck.core.setting import UNSET, Patch, Setting
from mmlabelcheck.labels.patches import void_patch
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

HEAD_WITHOUT_TYPE = Rule(
    'head-without-type',
    """num_classes is set on a head that the config does not have.
    A dict merges only with an inherited one at the same place, and a list replaces the inherited
    list whole. What is left has no type, and the model cannot be built. In MMYOLO, the count
    belongs to the head_module inside the head.""",
    example='model = dict(bbox_head=dict(num_classes=3)) inherits from Faster R-CNN.',
    repair='Write model = dict(roi_head=dict(bbox_head=dict(num_classes=3))).',
    blocks_checks=True,
)
LOSS_ARGUMENT_REFUSED = Rule(
    'loss-argument-refused',
    """A loss is given an ignore_index or a class_weight that it cannot take.
    CrossEntropyLoss gets its ignore value from the head, DiceLoss has no weights, and a string as
    class_weight has to name a file that MMEngine can read.""",
    example="loss_decode=dict(type='CrossEntropyLoss', ignore_index=11)",
    repair='Set ignore_index on the head.',
    blocks_checks=True,
    hides=['ignore-mismatch', 'void-not-ignored'],
)


@check('whether each head has a type', emits=[HEAD_WITHOUT_TYPE])
def check_untyped_heads(evidence: Evidence) -> Results:
    if heads := evidence.setup.untyped_heads:
        if finding := _restore_inherited(evidence.setup.config, heads):
            yield finding
            return
        parent, _, last = heads[0].key.rpartition('.')
        note = 'Nothing is inherited at this place; the head that you mean stands elsewhere.'
        if last.isdigit():
            note = f'A list replaces the inherited one. Write _base_.{parent}[0].num_classes = ...'
        message = f'{heads[0].key} has num_classes but no type, so the model cannot be built'
        if last == 'num_classes':
            message = f'{parent} takes no num_classes, so the model cannot be built'
            note = f'The count belongs in {parent}.head_module.'
        strays = {head.key: UNSET for head in heads if not head.name.isdigit()}
        yield HEAD_WITHOUT_TYPE.found(
            ERROR,
            message,
            config=heads,
            notes=[note],
            fixes=[Fix('remove it', strays)],
        )


def _restore_inherited(root: Place | None, heads: Sequence[Setting]) -> Finding | None:
    """The user has replaced heads that the model needs, and meant only to change their values."""
    keys = [head.key.rpartition('.')[0] if head.name.isdigit() else head.key for head in heads]
    patch: Patch = {}
    for place in (place_at(root, key) for key in keys) if root else ():
        assert root is not None
        old, new = place.find_inherited(), place.value
        owner = place_at(root, place.key.rpartition('.')[0])
        old_owner = owner.find_inherited()
        if not isinstance(old_owner, dict) or old_owner.get('type') != owner.get('type'):
            continue
        if isinstance(old, dict) and old.get('type') and isinstance(new, dict):
            patch[place.key] = {**old, **new}
        elif isinstance(old, list) and all(isinstance(one, dict) for one in old):
            changes = new if isinstance(new, list) else [new] * len(old)
            if len(changes) == len(old):
                patch[place.key] = [{**one, **change} for one, change in zip(old, changes)]
    if not patch:
        return None
    key, restored = next(iter(patch.items()))
    lost = f'a list of {len(restored)} heads' if isinstance(restored, list) else 'a head'
    return HEAD_WITHOUT_TYPE.found(
        ERROR,
        f'{key} replaces {lost} of the base, and has no type, so the model cannot be built',
        config=heads,
        notes=['Keep each inherited head, and change only its values.'],
        fixes=[Fix('keep what is inherited, with your values', patch)],
    )


@check('the arguments of the losses', emits=[LOSS_ARGUMENT_REFUSED])
def check_refused_loss_arguments(evidence: Evidence) -> Results:
    setup = evidence.setup
    if not setup.refused:
        return
    first = setup.refused[0]
    patch: Patch = {setting.key: UNSET for setting in setup.refused}
    fix, problem = Fix('remove it', patch), 'is not an argument of that loss'
    if first.name == 'ignore_index' and isinstance(first.value, int) and setup.pixel_heads:
        everywhere = void_patch(setup, first.value, setup.pixel_heads[0].capacity)
        fix = Fix(f'ignore {first.value} through the heads instead', {**patch, **everywhere})
    elif isinstance(first.value, str):
        fix, problem = (
            Fix('', {}),
            'names a file that does not exist, or is not .npy, .json, .yaml or .pkl',
        )
    yield LOSS_ARGUMENT_REFUSED.found(
        ERROR,
        f'{first.key} {problem}, so the model cannot be built',
        config=setup.refused,
        fixes=[fix],
    )
