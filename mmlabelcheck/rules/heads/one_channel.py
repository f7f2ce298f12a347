"""Heads with one output channel, whose losses have to suit it."""

from __future__ import annotations

from mmlabelcheck.core.heads import Head
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, WARNING, Fix
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.labels.class_counts import find_miscounted
from mmlabelcheck.labels.patches import assign
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule, Stock

ONE_CHANNEL_WITHOUT_SIGMOID = Rule(
    'one-channel-without-sigmoid',
    """A head with one output channel uses a softmax loss.
    Label 1 is out of range for it, and without that label the loss is always zero. It needs
    use_sigmoid=True. TverskyLoss, and LovaszLoss unless it is binary, run but learn nothing.""",
    example='A head has out_channels=1 and the default CrossEntropyLoss.',
    repair='Set use_sigmoid=True on the loss.',
    assumes=Stock.HEAD,
)
ONE_CHANNEL_DICE = Rule(
    'one-channel-dice',
    """DiceLoss on a one-channel head learns the background as the foreground.
    It expands the labels to one-hot form and keeps the channel of label 0. Use two channels.""",
    example='A head has out_channels=1 and DiceLoss.',
    repair='Set out_channels=2.',
    assumes=Stock.HEAD,
)


@check('the losses of one-channel heads', emits=[ONE_CHANNEL_WITHOUT_SIGMOID, ONE_CHANNEL_DICE])
def check_one_channel_losses(evidence: Evidence) -> Results:
    setup = evidence.setup
    if not setup.trains:
        return
    heads = [h for h in setup.pixel_heads if h.one_channel and find_miscounted(evidence, h) is None]
    softmax = [(h, loss) for h in heads for loss in h.losses if loss.family == 'softmax']
    if softmax:
        yield ONE_CHANNEL_WITHOUT_SIGMOID.found(
            ERROR,
            'a head with one output channel needs use_sigmoid=True in its loss',
            config=[s for h, loss in softmax for s in (loss.sigmoid or loss.kind, _width(h))],
            count=len(softmax),
            notes=['A softmax over one channel has one class, so label 1 is out of range.'],
            fixes=[
                Fix('use the sigmoid loss', assign([loss.sigmoid for _, loss in softmax], True))
            ],
        )
    if overlap := [(h, loss) for h in heads for loss in h.losses if loss.family == 'overlap']:
        is_all = any(all(loss.family == 'overlap' for loss in head.losses) for head, _ in overlap)
        yield ONE_CHANNEL_WITHOUT_SIGMOID.found(
            ERROR if is_all else WARNING,
            f'{overlap[0][1].kind.value} takes a softmax over one channel, which is always 1, so '
            'it teaches nothing',
            config=[setting for head, loss in overlap for setting in (loss.kind, _width(head))],
            count=len(overlap),
            fixes=[_two_channels([head for head, _ in overlap])],
        )
    dice = [(head, loss) for head in heads for loss in head.losses if loss.family == 'dice']
    if dice:
        yield ONE_CHANNEL_DICE.found(
            WARNING,
            'DiceLoss on a one-channel head takes label 0, the background, as its target',
            config=[setting for head, loss in dice for setting in (loss.kind, _width(head))],
            count=len(dice),
            fixes=[_two_channels([head for head, _ in dice])],
        )


def _two_channels(heads: list[Head]) -> Fix:
    patch: Patch = {}
    for head in heads:
        patch.update(assign([head.size, head.channels], 2))
        patch.update(assign([loss.sigmoid for loss in head.losses], False))
    return Fix('use two channels', patch)


def _width(head: Head) -> Setting:
    return head.channels if head.channels and head.channels.value else head.size
