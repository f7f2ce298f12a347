"""Class weights."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, Sequence

from mmlabelcheck.core.heads import Head, Loss
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, Finding, Fix
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.words import plural
from mmlabelcheck.labels.class_counts import find_miscounted
from mmlabelcheck.labels.padding import fills_of
from mmlabelcheck.labels.patches import assign, merge_patches, weights_patch
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule, Stock

CLASS_WEIGHT_LENGTH = Rule(
    'class-weight-length',
    """class_weight does not have one entry per class.
    Heads with a background or no-object label need one more. Under a sigmoid loss the weights are
    broadcast along the image's width, so only a single one works.""",
    example='A head of 3 classes inherits the 19 weights of Cityscapes.',
    repair='Remove class_weight, or take new weights from `mmlabelcheck stats`.',
    assumes=Stock.HEAD,
)
CLASS_WEIGHT_MEETS_IGNORE = Rule(
    'class-weight-meets-ignore',
    """A weighted CrossEntropyLoss fails on an ignored or padded pixel.
    MMSegmentation 1.2.2 looks up a weight for every label, 255 included, which gives "index 255 is
    out of bounds" or a device-side assert although the labels are valid. The OneDL fork fails
    with avg_non_ignore=True instead. mmlabelcheck.WeightedCrossEntropyLoss takes the same arguments
    and has neither defect.""",
    example='CrossEntropyLoss has class_weight, and a small crop is padded with 255.',
    repair="Set the loss's type to 'mmlabelcheck.WeightedCrossEntropyLoss'.",
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC | Stock.HEAD,
)


class _Misfit(NamedTuple):
    """A loss whose weights are not for this many classes."""

    head: Head
    loss: Loss
    size: int


def _needed(loss: Loss, size: int) -> int:
    return 1 if loss.family == 'sigmoid' else size + loss.extra_weights


def _fits(head: Head, loss: Loss, size: int) -> bool:
    # Stuff shares its loss with the things, and a softmax over one channel has a rule of its own.
    if head.target == 'stuff' or (head.one_channel and loss.family == 'softmax'):
        return True
    if loss.weight_count is None:
        return True
    if loss.family == 'focal' and head.one_channel:
        return loss.weight_count <= 2  # it broadcasts them
    needed = _needed(loss, size)
    return loss.weight_count == needed or (loss.spare_weights_ok and loss.weight_count > needed)


def _repair(head: Head, loss: Loss, size: int) -> Patch:
    given = loss.weights.value if loss.weights else None
    if (
        loss.family == 'sigmoid'
        and head.one_channel
        and isinstance(given, (list, tuple))
        and len(given) == 2
        and given[0]
    ):
        background, foreground = given
        return assign([loss.weights], [foreground / background])
    return weights_patch(loss, size)


@check('the lengths of the class weights', emits=[CLASS_WEIGHT_LENGTH])
def check_weight_lengths(evidence: Evidence) -> Results:
    if not evidence.setup.trains:
        return
    wrong = []
    for head in evidence.setup.heads:
        right = find_miscounted(evidence, head)
        size = head.size.value if right is None else right
        for loss in head.losses:
            # With a wrong class count, a list that suits either count is not the cause.
            if not _fits(head, loss, head.size.value) and not _fits(head, loss, size):
                wrong.append(_Misfit(head, loss, size))
    if wrong:
        yield _wrong_length(wrong)


def weights_for_the_dataset_only(evidence: Evidence, heads: Sequence[Head]) -> Results:
    """The lists that ``weight_lengths`` lets pass, since they suit the count that is right."""
    wrong = [
        _Misfit(head, loss, head.size.value)
        for head in heads
        for loss in head.losses
        if not _fits(head, loss, head.size.value)
        and _fits(head, loss, find_miscounted(evidence, head) or 0)
    ]
    if wrong and evidence.setup.trains:
        yield replace(_wrong_length(wrong), fixes=())


def _wrong_length(wrong: list[_Misfit]) -> Finding:
    _, loss, size = wrong[0]
    if loss.family == 'sigmoid':
        need = 'a sigmoid loss takes a single weight, for the foreground'
    elif loss.extra_weights:
        need = f'{_needed(loss, size)} are needed: one per class and one for no object'
    else:
        need = f'the head has {plural(size, "class")}'
    assert loss.weights
    patch = merge_patches(_repair(*misfit) for misfit in wrong)
    return CLASS_WEIGHT_LENGTH.found(
        ERROR,
        f'{loss.weights.name} has {plural(loss.weight_count or 0, "entry")}, but {need}',
        config=[setting for one in wrong for setting in (one.loss.weights, one.head.size)],
        count=len(wrong),
        notes=['`mmlabelcheck stats` computes weights for your classes.'],
        fixes=[Fix('reset the weights, which do not fit these classes', patch)],
    )


class _Trigger(NamedTuple):
    """What sets off the defect of a weighted loss."""

    text: str
    setting: Setting | None = None


@check('whether class weights meet ignored pixels', emits=[CLASS_WEIGHT_MEETS_IGNORE])
def check_weights_meet_ignore(evidence: Evidence) -> Results:
    if not evidence.setup.trains:
        return
    failing: list[tuple[Loss, _Trigger]] = []
    for head in evidence.setup.pixel_heads:
        for loss in head.losses:
            if not loss.weights or not loss.weight_defect:
                continue
            if loss.weight_count != head.size.value or head.one_channel:
                continue
            trigger = _trigger(evidence, head, loss)
            if isinstance(trigger, _Trigger):
                failing.append((loss, trigger))
            elif trigger:
                yield trigger
    if failing:
        patch = merge_patches(loss.replacement for loss, _ in failing)
        yield CLASS_WEIGHT_MEETS_IGNORE.found(
            ERROR,
            f"this version's CrossEntropyLoss fails with class_weight {failing[0][1].text}",
            [source for source in evidence.setup.masks if source.split == 'train'],
            config=[one for loss, trigger in failing for one in (loss.weights, trigger.setting)],
            count=len(failing),
            notes=['The labels are not at fault: it is a defect of that loss.'],
            fixes=[Fix('use the same loss without the defect', patch)],
        )


def _trigger(evidence: Evidence, head: Head, loss: Loss) -> _Trigger | NotChecked | None:
    """None where the loss is sure not to fail."""
    assert loss.weights
    if loss.weight_defect == 'always':
        return _Trigger('and avg_non_ignore=True')
    void, size = head.ignores[0].value, head.size.value
    if not isinstance(void, int) or -size <= void < size:
        return None
    certain = True
    for outcome in evidence.masks:
        if outcome.source.split != 'train':
            continue
        if void in outcome.trained:
            mapping = outcome.source.mapping
            flag = mapping.reduce_zero if mapping.values.reduce_zero else None
            return _Trigger(f'once a pixel is {void}, and the masks have such ignored pixels', flag)
        for fill in fills_of(outcome, evidence.scanned):
            if fill.setting.value == void and fill.happens:
                return _Trigger(
                    f'once a pixel is {void}, and padding adds such pixels', fill.setting
                )
            if fill.setting.value == void and fill.happens is None:
                certain = False
        if not 0 < outcome.total == len(outcome.files):
            certain = False
    if certain:
        return None
    return NotChecked(
        f'whether {loss.weights.key} meets an ignored pixel, on which this loss fails'
    )
