"""Every count of classes in the model against the dataset's."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

from mmlabelcheck.effects.allowed_labels import ignore_values
from mmlabelcheck.model.box_formats import ALREADY_LOADED, COCO_PANOPTIC
from mmlabelcheck.model.heads import Head, Loss
from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.report import ERROR, WARNING, Finding, Fix
from mmlabelcheck.model.setting import UNSET, Patch, Setting
from mmlabelcheck.model.sources import Source
from mmlabelcheck.model.words import listed, plural, quoted
from mmlabelcheck.rules.rule import Results, Rule, assign, check

TOO_SMALL = Rule(
    'head-too-small',
    """A head has fewer outputs than there are classes.
    The loss fails on the first label beyond them, or takes it as background. Auxiliary and
    cascaded heads each have a count of their own. It is a warning where no such label occurs.""",
    hides=True,
)
TOO_LARGE = Rule(
    'head-too-large',
    """A head has more outputs than there are classes.
    It trains, but can predict classes that do not exist. CocoMetric fails on such a prediction, so
    it is an error where no score threshold holds them back. In detection, the count excludes the
    background.""",
)
TIED = Rule(
    'head-channels',
    """A value that follows from the number of classes does not match it.
    Examples are out_channels, the num_classes of a Seesaw loss, and the filters before a Darknet
    [yolo] layer.""",
)
UNTYPED = Rule(
    'head-without-type',
    """num_classes is set on a head that the config does not have.
    A dict merges only with an inherited one at the same place, and a list replaces the inherited
    list whole. What is left has no type, and the model cannot be built.""",
    hides=True,
)
NEEDS_SIGMOID = Rule(
    'one-channel-without-sigmoid',
    """A head with one output channel uses a softmax loss.
    Label 1 is out of range for it, and without that label the loss is always zero. It needs
    use_sigmoid=True.""",
)
ONE_CHANNEL_DICE = Rule(
    'one-channel-dice',
    """DiceLoss on a one-channel head learns the background as the foreground.
    It expands the labels to one-hot form and keeps the channel of label 0. Use two channels.""",
)


class Wanted(NamedTuple):
    """The classes that heads of one target should have."""

    names: tuple[str, ...]
    sources: Sequence[Source]
    counts: set[int]  # of every split, since any of them may be the one that is meant
    labels: set[int] | None  # those that train, where that is known


def wanted(evidence: Evidence, target: str) -> Wanted | None:
    setup = evidence.setup
    pool: Sequence[Source] = setup.masks if target == 'pixels' else setup.boxes
    pool = [source for source in pool if source.classes.names and not source.classes.broken]
    sources = [source for source in pool if source.split == 'train']
    if not any(source.split == 'train' for source in setup.sources):
        sources = [source for source in pool if not source.classes.may_differ][:1]
    if not sources:
        return None

    def names(source: Source) -> tuple[str, ...]:
        classes = source.classes
        if getattr(source, 'format', '') is not COCO_PANOPTIC and not (
            classes.things and classes.stuff
        ):
            return () if target == 'stuff' else classes.names or ()
        return (classes.stuff if target == 'stuff' else classes.things) or ()

    counts = {len(names(s)) for s in pool if not s.classes.may_differ or s in sources}
    return Wanted(max(map(names, sources), key=len), sources, counts, _labels(evidence, sources))


def _labels(evidence: Evidence, sources: Sequence[Source]) -> set[int] | None:
    masks = [outcome for outcome in evidence.masks if outcome.source in sources]
    boxes = [outcome for outcome in evidence.boxes if outcome.source in sources]
    labels = {label for outcome in masks for label in outcome.table.values()}
    for outcome in boxes:
        labels |= set(outcome.label[outcome.trains].tolist())
    return labels or None


def _weights_for(loss: Loss, size: int) -> Any:
    """Weights of other classes mean nothing for these; only that of no-object carries over."""
    assert loss.weights
    if loss.extra_weights and isinstance(loss.weights.value, (list, tuple)) and loss.weights.value:
        return [1.0] * (size + loss.extra_weights - 1) + [loss.weights.value[-1]]
    return None


def weights_patch(loss: Loss, size: int) -> Patch:
    return assign([loss.weights], _weights_for(loss, size))


def resize_patch(heads: Sequence[Head], size: int) -> Patch:
    """Change the heads' class count, and all that is tied to it."""
    if not all(head.size.editable for head in heads):
        return {}
    patch: Patch = {}
    for head in heads:
        patch.update(head.size.to(size))
        if (
            head.channels
            and head.channels.value is not None
            and not (head.one_channel and size == 2)
        ):
            patch.update(head.channels.to(size))
        for tied in head.tied:
            patch.update(tied.setting.to(tied.expected(size)))
        for loss in head.losses:
            if loss.family == 'sigmoid':
                if head.one_channel and size > 2:
                    patch.update(assign([loss.sigmoid], False))
                elif head.one_channel and head.channels:
                    patch.update(head.channels.to(1))
            elif loss.weight_count not in (None, size + loss.extra_weights):
                patch.update(weights_patch(loss, size))
    return patch


def miscounted(evidence: Evidence, head: Head) -> int | None:
    """The right class count for a head that has another."""
    want = wanted(evidence, head.target)
    if want is None or (not want.names and head.target != 'stuff'):
        return None
    count = len(want.names)
    if head.one_channel:
        return count if count > 2 else None
    # The last name may be that of void, which needs no output.
    named_void = head.target == 'pixels' and ignore_values(evidence.setup, 'train') == {count - 1}
    fits = head.capacity in want.counts or (named_void and head.capacity == count - 1)
    return None if fits else count


@check
def head_sizes(evidence: Evidence) -> Results:
    relabelled = [outcome for outcome in evidence.boxes if outcome.relabelled]
    for target in ('pixels', 'boxes', 'things', 'stuff'):
        if target != 'pixels' and any(outcome.source.split == 'train' for outcome in relabelled):
            continue
        heads = [head for head in evidence.setup.heads if head.target == target]
        wrong = [head for head in heads if miscounted(evidence, head) is not None]
        want = wanted(evidence, target)
        # A dataset class that we cannot see into may merge its named classes on purpose.
        opaque = want and all(
            getattr(source, 'format', '') is ALREADY_LOADED for source in want.sources
        )
        if want and opaque and want.labels:
            wrong = [h for h in wrong if not max(want.labels) < h.capacity < len(want.names)]
        if want and (small := [head for head in wrong if head.capacity < len(want.names)]):
            yield _too_small(evidence, small, want)
        if want and (large := [head for head in wrong if head.capacity > len(want.names)]):
            yield _too_large(evidence, large, want)


def _settings(heads: Sequence[Head], want: Wanted) -> list[Setting]:
    sizes = [h.channels if h.channels and h.channels.value == 1 else h.size for h in heads]
    return [*sizes, *(source.classes.setting for source in want.sources)]


def _subject(heads: Sequence[Head]) -> str:
    sizes = listed(sorted({head.capacity for head in heads}))
    if all(head.one_channel for head in heads):
        return 'a one-channel head can tell 2 classes apart'
    if len(heads) > 1:
        return f'the class count is {sizes} in {len(heads)} places'
    return f'{heads[0].size.key} is {sizes}'


def _kind(heads: Sequence[Head], count: int) -> str:
    prefix = {'things': 'thing ', 'stuff': 'stuff '}.get(heads[0].target, '')
    return plural(count, prefix + 'class')


def _too_small(evidence: Evidence, heads: list[Head], want: Wanted) -> Finding:
    size, count = min(head.capacity for head in heads), len(want.names)
    beyond = {label for label in want.labels or () if size <= label < count}
    inherited = all(source.classes.stock_default for source in want.sources)
    # One label too many under inherited names is a void value or a one-based id, not a class.
    beyond = set() if inherited and beyond == {size} and count > size + 1 else beyond
    all_read = all(o.checked == o.total for o in evidence.outcomes if o.source in want.sources)
    unused = want.labels is not None and not beyond and (all_read or inherited)
    unused = unused and heads[0].target != 'stuff'
    lost = quoted(want.names[size:], 5)
    if unused and inherited:
        note = (
            f'The labels fit the head. The names came with {want.sources[0].kind.value}, so '
            "the scores will appear under that dataset's names; give yours in metainfo.classes."
        )
    elif unused:
        note = f'No label of {lost} was seen, so training runs, but cannot predict them.'
    else:
        note = f'There is no output for {lost}.'
    fix = Fix(f'give the model {plural(count, "class")}', resize_patch(heads, count))
    return TOO_SMALL.found(
        WARNING if unused else ERROR,
        f'{_subject(heads)}, but the dataset has {_kind(heads, count)}',
        want.sources,
        config=_settings(heads, want),
        count=len(heads),
        notes=[note],
        fixes=[] if unused and inherited else [fix],
    )


def _too_large(evidence: Evidence, heads: list[Head], want: Wanted) -> Finding:
    setup, count = evidence.setup, len(want.names)
    detects = heads[0].target != 'pixels'
    splits = {source.split for source in setup.sources}
    coco = detects and any(e.file is not None and e.split in splits for e in setup.evaluators)
    yolo = any(source.format.relative for source in setup.boxes)
    notes = []
    if detects and {head.capacity for head in heads} == {count + 1}:
        notes.append('In detection the count does not include the background.')
    unequal = any(h.refines for h in setup.heads) and len({h.capacity for h in setup.heads}) > 1
    if unequal:
        notes.append(
            'A PointHead and the stage before it need the same count, or the first step fails.'
        )
    elif coco:
        notes.append('CocoMetric fails with "list index out of range" on a spare class.')
    elif not yolo:
        notes.append('Training runs, but the model can predict classes that do not exist.')
    return TOO_LARGE.found(
        ERROR if unequal or yolo or (coco and setup.predicts_any_label) else WARNING,
        f'{_subject(heads)}, but the dataset has only {_kind(heads, count)}',
        want.sources,
        config=_settings(heads, want),
        count=len(heads),
        notes=notes,
        fixes=[Fix(f'give the model {plural(count, "class")}', resize_patch(heads, count))],
    )


@check
def tied_values(evidence: Evidence) -> Results:
    wrong: list[tuple[Setting, int, Head]] = []
    for head in evidence.setup.heads:
        if miscounted(evidence, head) is None:
            size = head.size.value
            wrong += [(t.setting, t.expected(size), head) for t in head.tied if t.binding]
            if head.channels and head.channels.value not in (None, 1):
                wrong.append((head.channels, size, head))
    wrong = [entry for entry in wrong if entry[0].value != entry[1]]
    if wrong:
        setting, expected, head = wrong[0]
        yield TIED.found(
            ERROR,
            f'{setting.key} is {setting.value}, but {plural(head.size.value, "class")} '
            f'need {expected}',
            config=[each for setting, _, head in wrong for each in (setting, head.size)],
            count=len(wrong),
            fixes=[Fix('match the class count', {s.key: value for s, value, _ in wrong})],
        )


@check
def one_channel_losses(evidence: Evidence) -> Results:
    setup = evidence.setup
    heads = [h for h in setup.pixel_heads if h.one_channel and miscounted(evidence, h) is None]
    if not any(source.split == 'train' for source in setup.sources):
        return
    softmax = [(h, loss) for h in heads for loss in h.losses if loss.family == 'softmax']
    if softmax:
        yield NEEDS_SIGMOID.found(
            ERROR,
            'a head with one output channel needs use_sigmoid=True in its loss',
            config=[s for h, loss in softmax for s in (loss.sigmoid or loss.kind, _width(h))],
            count=len(softmax),
            notes=['A softmax over one channel has one class, so label 1 is out of range.'],
            fixes=[
                Fix('use the sigmoid loss', assign([loss.sigmoid for _, loss in softmax], True))
            ],
        )
    dice = [(head, loss) for head in heads for loss in head.losses if loss.family == 'dice']
    if dice:
        patch: Patch = {}
        for head, _ in dice:
            patch.update(assign([head.size, head.channels], 2))
            patch.update(assign([loss.sigmoid for loss in head.losses], False))
        yield ONE_CHANNEL_DICE.found(
            WARNING,
            'DiceLoss on a one-channel head takes label 0, the background, as its target',
            config=[setting for head, loss in dice for setting in (loss.kind, _width(head))],
            count=len(dice),
            fixes=[Fix('use two channels', patch)],
        )


def _width(head: Head) -> Setting:
    return head.channels if head.channels and head.channels.value else head.size


@check
def untyped_heads(evidence: Evidence) -> Results:
    if heads := evidence.setup.untyped_heads:
        parent, _, last = heads[0].key.rpartition('.')
        note = 'Nothing is inherited at this place; the head that you mean stands elsewhere.'
        if last.isdigit():
            note = f'A list replaces the inherited one. Write _base_.{parent}[0].num_classes = ...'
        strays = {head.key: UNSET for head in heads if not head.key[-1].isdigit()}
        yield UNTYPED.found(
            ERROR,
            f'{heads[0].key} has num_classes but no type, so the model cannot be built',
            config=heads,
            notes=[note],
            fixes=[Fix('remove it', strays)],
        )
