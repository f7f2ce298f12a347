"""Every count of classes in the model against the dataset's."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Sequence

from mmlabelcheck.core.heads import Head, Target
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, WARNING, Finding, Fix
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.sources import BoxSource, splits_of
from mmlabelcheck.core.words import listed, plural, quoted
from mmlabelcheck.labels.class_counts import Wanted, find_miscounted, wanted_classes
from mmlabelcheck.labels.patches import resize_patch
from mmlabelcheck.rules.doubts import own_code_doubt
from mmlabelcheck.rules.heads.weights import CLASS_WEIGHT_LENGTH, weights_for_the_dataset_only
from mmlabelcheck.rules.judging import FirstCause, Results, check
from mmlabelcheck.rules.rule import Rule, Stock

HEAD_TOO_SMALL = Rule(
    'head-too-small',
    """A head has fewer outputs than there are classes.
    The loss fails on the first label beyond them, or takes it as background. Auxiliary and
    cascaded heads each have a count of their own. It is a warning where no such label occurs.""",
    example='decode_head has 5 classes, and auxiliary_head still has 2.',
    repair='Set num_classes on every head.',
    blocks_checks=True,
    hides=['checkpoint-differs', 'export-names-differ'],
    assumes=Stock.PIPELINE | Stock.HEAD,
)
HEAD_TOO_LARGE = Rule(
    'head-too-large',
    """A head has more outputs than there are classes.
    It trains, but can predict classes that do not exist. CocoMetric fails on such a prediction, so
    it is an error where no score threshold holds them back. In detection, the count excludes the
    background.""",
    example='The head inherits num_classes=80, and the dataset has 3 classes.',
    repair='Set num_classes=3.',
    assumes=Stock.HEAD,
)
HEAD_CHANNELS = Rule(
    'head-channels',
    """A value that follows from the number of classes does not match it.
    Examples are out_channels, the num_classes of a Seesaw loss or of MMYOLO's assigners, and the
    filters before a Darknet [yolo] layer.""",
    example='A head has num_classes=3 and out_channels=19.',
    repair='Set both to 3.',
    assumes=Stock.HEAD,
)
_MUST_BE_EQUAL = 'The trainer refuses to start unless the two are equal.'
_NAME_THE_CLASSES = 'The names came with {}. If your data has others, give them in metainfo.'
_NEVER_READ = 'Training does not read this count, but other tools may.'


@check(
    "the heads' numbers of classes",
    emits=[HEAD_TOO_SMALL, HEAD_TOO_LARGE, HEAD_CHANNELS, CLASS_WEIGHT_LENGTH],
)
def check_head_sizes(evidence: Evidence) -> Results:
    targets: list[Target] = ['pixels']
    if not any(o.relabelled and o.source.split == 'train' for o in evidence.boxes):
        targets += ['boxes', 'things', 'stuff']
    for target in targets:
        want = wanted_classes(evidence, target)
        if want is None:
            continue
        heads = [head for head in evidence.setup.heads if head.target == target]
        wrong = [head for head in heads if find_miscounted(evidence, head) is not None]
        small = [h for h in wrong if h.capacity < len(want.names) and not _may_merge(h, want)]
        if small:
            finding = _too_small(evidence, small, want)
            yield FirstCause([finding], otherwise=partial(_judge_accepted_heads, evidence, small))
        if large := [head for head in wrong if head.capacity > len(want.names)]:
            finding = _too_large(evidence, large, want)
            yield FirstCause([finding], otherwise=partial(_judge_accepted_heads, evidence, large))


def _judge_accepted_heads(evidence: Evidence, heads: Sequence[Head]) -> Results:
    """Where the user has accepted these heads' counts, their other values have to follow those."""
    yield from _untied(heads)
    yield from weights_for_the_dataset_only(evidence, heads)


def _may_merge(head: Head, want: Wanted) -> bool:
    """A dataset class that we cannot see into may merge its named classes on purpose."""
    unseen = all(isinstance(s, BoxSource) and s.format.in_memory for s in want.sources)
    return unseen and want.labels is not None and max(want.labels) < head.capacity


def _subject(heads: Sequence[Head]) -> str:
    sizes = listed(sorted({head.capacity for head in heads}))
    if all(head.one_channel for head in heads):
        return 'a one-channel head can tell 2 classes apart'
    if len(heads) > 1:
        return f'the class count is {sizes} in {len(heads)} places'
    return f'{heads[0].size.key} is {sizes}'


def _report(
    rule: Rule, fails: bool, evidence: Evidence, heads: list[Head], want: Wanted, notes: list[str]
) -> Finding:
    """Return the finding about heads whose number of classes is not the dataset's."""
    count, doubt = len(want.names), own_code_doubt(evidence, want.sources)
    noun = {'things': 'thing class', 'stuff': 'stuff class'}.get(heads[0].target, 'class')
    has = 'has only' if rule is HEAD_TOO_LARGE else 'has'
    sizes = [h.channels if h.channels and h.channels.value == 1 else h.size for h in heads]
    fix = Fix(f'give the model {plural(count, "class")}', resize_patch(heads, count), doubt=doubt)
    if want.rests_on_defaults:
        notes = [*notes, _NAME_THE_CLASSES.format(want.sources[0].kind.value)]
    return rule.found(
        ERROR if fails else WARNING,
        f'{_subject(heads)}, but the dataset {has} {plural(count, noun)}',
        want.sources,
        config=[*sizes, *(source.classes.setting for source in want.sources)],
        count=len(heads),
        notes=notes,
        fixes=[] if want.rests_on_defaults else [fix],
    )


def _too_small(evidence: Evidence, heads: list[Head], want: Wanted) -> Finding:
    size, count = min(head.capacity for head in heads), len(want.names)
    inherited = all(source.classes.stock_default for source in want.sources)
    beyond = {label for label in want.labels or () if size <= label < count}
    if inherited and beyond == {size} and count > size + 1:
        beyond = set()  # one label too many is a void value or a one-based id, not a class
    all_read = all(o.checked == o.total for o in evidence.outcomes if o.source in want.sources)
    labels_known = (
        want.labels is not None and heads[0].target != 'stuff' and (all_read or inherited)
    )
    labels_fit = labels_known and not beyond
    lost, fails = quoted(want.names[size:], 5), not labels_fit
    if any(head.must_be == 'equal' for head in heads):
        fails, note = True, _MUST_BE_EQUAL
    elif all(head.must_be == 'anything' for head in heads):
        fails, note = False, _NEVER_READ
    elif untied := _untied_values(heads):
        fails, note = True, _must_agree(untied)
    elif labels_fit and inherited:
        note = (
            f'The labels fit the head. The names came with {want.sources[0].kind.value}, so '
            "the scores will appear under that dataset's names; give yours as classes."
        )
        return replace(_report(HEAD_TOO_SMALL, fails, evidence, heads, want, [note]), fixes=())
    elif labels_fit:
        note = f'No label of {lost} was seen, so training runs, but cannot predict them.'
    else:
        note = f'There is no output for {lost}.'
    return _report(HEAD_TOO_SMALL, fails, evidence, heads, want, [note])


def _too_large(evidence: Evidence, heads: list[Head], want: Wanted) -> Finding:
    setup, count = evidence.setup, len(want.names)
    detects = heads[0].target != 'pixels'
    notes = []
    if detects and {head.capacity for head in heads} == {count + 1}:
        notes.append('In detection the count does not include the background.')
    splits = splits_of(setup.sources)
    if any(h.refines for h in setup.heads) and len({h.capacity for h in setup.heads}) > 1:
        fails = True
        notes.append(
            'A PointHead and the stage before it need the same count, or the first step fails.'
        )
    elif untied := _untied_values(heads):
        fails = True
        notes.append(_must_agree(untied))
    elif any(head.must_be == 'equal' for head in heads):
        fails = True
        notes.append(_MUST_BE_EQUAL)
    elif all(head.needs_instance_masks for head in heads):
        fails = False
        notes.append('The labels come from the box head, so the spare outputs are never used.')
    elif detects and any(e.file is not None and e.split in splits for e in setup.evaluators):
        fails = setup.predicts_any_label
        notes.append('CocoMetric fails with "list index out of range" on a spare class.')
    elif any(head.must_be == 'no more' for head in heads):
        fails = True
    elif all(head.must_be == 'anything' for head in heads):
        fails = False
        notes.append(_NEVER_READ)
    else:
        fails = False
        notes.append('Training runs, but the model can predict classes that do not exist.')
    return _report(HEAD_TOO_LARGE, fails, evidence, heads, want, notes)


@check('the values that follow from the number of classes', emits=[HEAD_CHANNELS])
def check_tied_values(evidence: Evidence) -> Results:
    yield from _untied(
        [head for head in evidence.setup.heads if find_miscounted(evidence, head) is None]
    )


class _Untied(NamedTuple):
    """A value that does not follow from its head's number of classes."""

    setting: Setting
    expected: int
    head: Head


def _untied_values(heads: Sequence[Head]) -> list[_Untied]:
    wrong = []
    for head in heads:
        expected = [(t.setting, t.expected(head.size.value)) for t in head.tied if t.binding]
        if head.channels and head.channels.value not in (None, 1):
            expected.append((head.channels, head.size.value))
        wrong += [_Untied(one, value, head) for one, value in expected if one.value != value]
    return wrong


def _must_agree(untied: Sequence[_Untied]) -> str:
    return f'It has to agree with {untied[0].setting.key}, or the run fails as it starts.'


def _untied(heads: Sequence[Head]) -> Results:
    if wrong := _untied_values(heads):
        first = wrong[0]
        yield HEAD_CHANNELS.found(
            ERROR,
            f'{first.setting.key} is {first.setting.value}, but has to be {first.expected} for '
            f'a head with {plural(first.head.size.value, "class")}',
            config=[setting for one in wrong for setting in (one.setting, one.head.size)],
            count=len(wrong),
            fixes=[Fix('match the class count', {one.setting.key: one.expected for one in wrong})],
        )
