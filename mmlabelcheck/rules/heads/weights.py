"""Class weights."""

from __future__ import annotations

from mmlabelcheck.effects.sizes import fills_of
from mmlabelcheck.model.heads import Head, Loss
from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.report import ERROR, Fix
from mmlabelcheck.model.setting import Patch, Setting
from mmlabelcheck.model.words import plural
from mmlabelcheck.rules.heads.sizes import miscounted, weights_patch
from mmlabelcheck.rules.rule import Results, Rule, assign, check

LENGTH = Rule(
    'class-weight-length',
    """class_weight does not have one entry per class.
    Heads with a background or no-object label need one more. Under a sigmoid loss the weights are
    broadcast along the image's width, so only a single one works.""",
)
MEETS_IGNORE = Rule(
    'class-weight-meets-ignore',
    """A weighted CrossEntropyLoss fails on an ignored or padded pixel.
    MMSegmentation 1.2.2 looks up a weight for every label, 255 included, which gives "index 255 is
    out of bounds" or a device-side assert although the labels are valid. The OneDL fork fails
    with avg_non_ignore=True instead. mmlabelcheck.WeightedCrossEntropyLoss takes the same arguments
    and has neither defect.""",
)


def _needed(loss: Loss, size: int) -> int:
    return 1 if loss.family == 'sigmoid' else size + loss.extra_weights


def _fits(loss: Loss, size: int) -> bool:
    needed = _needed(loss, size)
    count = needed if loss.weight_count is None else loss.weight_count
    return count == needed or (loss.spare_weights_ok and count > needed)


def _repair(head: Head, loss: Loss, size: int) -> Patch:
    given = loss.weights.value if loss.weights else None
    pair = isinstance(given, (list, tuple)) and len(given) == 2 and given[0]
    if loss.family == 'sigmoid' and head.one_channel and given and pair:
        return assign([loss.weights], [given[1] / given[0]])
    return weights_patch(loss, size)


def _trains(evidence: Evidence) -> bool:
    return any(source.split == 'train' for source in evidence.setup.sources)


@check
def weight_lengths(evidence: Evidence) -> Results:
    wrong = []
    for head in evidence.setup.heads if _trains(evidence) else ():
        right = miscounted(evidence, head)
        sizes = [head.size.value, *([] if right is None else [right])]
        for loss in head.losses:
            # With a wrong class count, a list that suits either count is not the cause.
            if not any(_fits(loss, size) for size in sizes) and head.target != 'stuff':
                wrong.append((head, loss, sizes[-1]))
    wrong = [
        entry for entry in wrong if not (entry[0].one_channel and entry[1].family == 'softmax')
    ]
    if not wrong:
        return
    head, loss, size = wrong[0]
    if loss.family == 'sigmoid':
        need = 'a sigmoid loss takes a single weight, for the foreground'
    elif loss.extra_weights:
        need = f'{_needed(loss, size)} are needed: one per class and one for no object'
    else:
        need = f'there are {plural(size, "class")}'
    assert loss.weights
    name = loss.weights.key.rpartition('.')[2]
    yield LENGTH.found(
        ERROR,
        f'{name} has {loss.weight_count} entries, but {need}',
        config=[setting for head, loss, _ in wrong for setting in (loss.weights, head.size)],
        count=len(wrong),
        notes=['`mmlabelcheck stats` computes weights for your classes.'],
        fixes=[
            Fix(
                'reset the weights, which do not fit these classes',
                {key: value for entry in wrong for key, value in _repair(*entry).items()},
            )
        ],
    )


@check
def weights_meet_ignore(evidence: Evidence) -> Results:
    fragile = [
        (head, loss)
        for head in evidence.setup.pixel_heads
        for loss in head.losses
        if loss.weight_defect and loss.weight_count == head.size.value and not head.one_channel
    ]
    if not fragile or not _trains(evidence):
        return
    failing, config, reason = [], [], ''
    for head, loss in fragile:
        because, settings = _meeting(evidence, head, loss)
        if because:
            failing.append(loss)
            config += [loss.weights, *settings]
            reason = reason or because
        elif because is None and loss.weights:
            yield f'whether {loss.weights.key} meets an ignored pixel, on which this loss fails'
    if failing:
        yield MEETS_IGNORE.found(
            ERROR,
            f"this version's CrossEntropyLoss fails with class_weight {reason}",
            [source for source in evidence.setup.masks if source.split == 'train'],
            config=config,
            count=len(failing),
            notes=['The labels are not at fault: it is a defect of that loss.'],
            fixes=[
                Fix(
                    'use the same loss without the defect',
                    {key: value for loss in failing for key, value in loss.replacement.items()},
                )
            ],
        )


def _meeting(evidence: Evidence, head: Head, loss: Loss) -> tuple[str | None, list[Setting | None]]:
    """Why the loss will fail; '' if it will not, and None if that cannot be told."""
    if loss.weight_defect == 'always':
        return 'and avg_non_ignore=True', []
    void, size = head.ignores[0].value, head.size.value
    if not isinstance(void, int) or -size <= void < size:
        return '', []
    certain = True
    for outcome in evidence.masks:
        source = outcome.source
        if source.split != 'train':
            continue
        if void in outcome.trained:
            flags = [source.mapping.reduce_zero] * source.mapping.values.reduce_zero
            return f'once a pixel is {void}, and the masks have such ignored pixels', flags
        for _, fill, active in fills_of(outcome, evidence.census):
            if fill.value == void and active:
                return f'once a pixel is {void}, and padding adds such pixels', [fill]
            certain &= fill.value != void or active is False
        certain &= 0 < outcome.total == len(outcome.files)
    return '' if certain else None, []
