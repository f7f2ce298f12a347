"""The ignore value has to be the same wherever void is made or passed over."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Iterable, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.outcome import Evidence, MaskOutcome
from mmlabelcheck.core.report import ERROR, WARNING, Finding, Fix, Sample, Severity
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import Source
from mmlabelcheck.core.words import agreeing, listed, plural
from mmlabelcheck.labels.allowed_labels import class_count, void_settings
from mmlabelcheck.labels.encodings.mask_group import MaskGroup
from mmlabelcheck.labels.padding import Fill, fills_of
from mmlabelcheck.labels.patches import assign, void_patch
from mmlabelcheck.rules.judging import FirstCause, Results, check
from mmlabelcheck.rules.masks.wording import samples_with
from mmlabelcheck.rules.rule import Rule, Stock

IGNORE_MISMATCH = Rule(
    'ignore-mismatch',
    """Ignore values disagree, and a pixel is affected.
    Heads, some losses, padding, rotation and the evaluator each have their own, and nothing
    compares them. Void that a head does not ignore crashes it; void that the evaluator does not
    ignore lowers the scores; padding with a class trains as that class. A value that never reaches
    a mask is not reported.""",
    example='The head ignores 11, and the preprocessor pads with 255.',
    repair='Use one value everywhere; `mmlabelcheck fix` sets all its places.',
    blocks_checks=True,
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC | Stock.HEAD,
    shows_examples=True,
)
IGNORE_ON_DATASET_ONLY = Rule(
    'ignore-on-dataset-only',
    """ignore_index is set on the dataset, where it has no effect.
    MMSegmentation stores it there and never uses it. The heads' ignore_index is the one that
    counts.""",
    example='The dataset has ignore_index=11, and the heads have their default.',
    repair='Set it on the heads, the padding and the evaluator.',
    blocks_checks=True,
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
    shows_examples=True,
)


class _Clash(NamedTuple):
    """Pixels of one value that meet a head or a metric with another ignore value."""

    severity: Severity
    text: str
    settings: tuple[Setting, ...]
    source: Source


@check('the ignore values', emits=[IGNORE_ON_DATASET_ONLY, IGNORE_MISMATCH], reads=['labels'])
def check_ignore_values_agree(evidence: Evidence) -> Results:
    setup = evidence.setup
    counts = {o: count for o in evidence.masks if (count := class_count(o.source, setup))}
    if _head_ignores(setup) and counts:
        size = next(iter(counts.values()))
        yield FirstCause(
            [_report_dataset_ignore(evidence, size)],
            otherwise=partial(_mismatch, evidence, counts, size),
        )


def _head_ignores(setup: Setup) -> list[Setting]:
    return [setting for head in setup.pixel_heads for setting in head.ignores]


def _mismatch(evidence: Evidence, counts: Mapping[MaskOutcome, int], size: int) -> Results:
    setup = evidence.setup
    declared = {setting.value for setting in void_settings(setup)}
    void_pixels: Counter[int] = Counter()  # of ignore values that are no class
    clashes: list[_Clash] = []
    for outcome, count in counts.items():
        for value, pixels in outcome.trained.items():
            if value not in declared:
                continue
            if not 0 <= value < count:
                void_pixels[value] += pixels
            if clash := _stored_void(setup, outcome, value, count):
                clashes.append(clash)
        if outcome.source.split != 'train':
            continue
        for fill in fills_of(outcome, evidence.scanned):
            setting = fill.setting
            others = tuple(one for one in _head_ignores(setup) if one.value != setting.value)
            if others and fill.happens:
                clashes += _painted_void(setup, outcome.source, fill, others, count)
            elif others and fill.happens is None and not 0 <= setting.value < count:
                yield NotChecked(
                    f'whether {setting.key} = {setting.value}, which is not ignored, reaches a mask'
                )
    if not clashes:
        return
    clashes.sort(key=lambda clash: clash.severity != ERROR)
    worst, sources = clashes[0], [clash.source for clash in clashes]
    settings = [setting for clash in clashes for setting in clash.settings]
    void = _intended_void(setup, void_pixels)
    patch = {**void_patch(setup, void, size), **assign(settings, void)}
    yield IGNORE_MISMATCH.found(
        worst.severity,
        worst.text,
        sources,
        config=settings,
        notes=[f'Also, {clash.text}.' for clash in clashes if clash.text != worst.text],
        samples=_samples(evidence, set(void_pixels), sources, size),
        fixes=[Fix(f'use {void} as the ignore value everywhere', patch)],
    )


def _intended_void(setup: Setup, void_pixels: Counter[int]) -> int:
    """The one that the masks hold, or else the one that the user gave a head."""
    if void_pixels:
        return void_pixels.most_common(1)[0][0]
    heads = _head_ignores(setup)
    written = [setting for setting in heads if not setting.default and setting.value is not None]
    void = (written or heads)[0].value
    return 255 if void is None else void


def _values(settings: Iterable[Setting]) -> str:
    return listed(dict.fromkeys('nothing' if one.value is None else one.value for one in settings))


def _effect(setup: Setup, unaware: Sequence[Setting]) -> str:
    """Of void that is out of range. TverskyLoss clamps its labels."""
    losses = [loss for head in setup.heads for loss in head.losses if loss.family == 'overlap']
    clamping = {loss.kind.key.rpartition('.')[0] for loss in losses}
    if all(setting.key.rpartition('.')[0] in clamping for setting in unaware):
        return 'so it trains as the last class'
    return 'so its loss fails'


def _stored_void(setup: Setup, outcome: MaskOutcome, value: int, count: int) -> _Clash | None:
    source, heads = outcome.source, _head_ignores(setup)
    is_class = 0 <= value < count
    if is_class and all(setting.value != value for setting in heads):
        return None  # leaving a class out of the scores alone is a choice
    if source.split == 'train':
        who, settings = 'a head', heads
        unaware = [setting for setting in heads if setting.value != value]
        result = ' and trains it as a class' if is_class else f', {_effect(setup, unaware)}'
        counters = [counter for head in setup.heads for counter in head.counters]
        if unaware and all(setting in counters for setting in unaware):
            who = f'the layer {unaware[0].key.partition(".")[0]!r}'
            result = ' and counts it as a class' if is_class else ', so it writes out of bounds'
    else:
        who = 'the evaluator'
        settings = [e.ignore for e in setup.evaluators if e.ignore and e.split == source.split]
        result = (
            ' and scores an untrained class'
            if is_class
            else ', so predictions there count as errors'
        )
    others = [setting for setting in settings if setting.value != value]
    if not others:
        return None
    files = len(outcome.holders([v for v, label in outcome.table.items() if label == value]))
    masks = plural(files, f'{source.split} mask')
    what = f'{masks} {agreeing(files, "holds", "hold")} {value}'
    if value not in outcome.pixels and source.mapping.values.reduce_zero:
        what = f'reduce_zero_label turns 0 into {value} in {masks}'
    agreeing_settings = [setting for setting in void_settings(setup) if setting.value == value]
    text = f'{what}, but {who} ignores {_values(others)}{result}'
    return _Clash(WARNING if is_class else ERROR, text, (*others, *agreeing_settings), source)


def _painted_void(
    setup: Setup, source: Source, fill: Fill, others: tuple[Setting, ...], count: int
) -> list[_Clash]:
    value, settings = fill.setting.value, (fill.setting, *others)
    start = f'padding fills masks with {value}, but a head ignores {_values(others)}'
    if not 0 <= value < count:
        return [_Clash(ERROR, f'{start}, {_effect(setup, others)}', settings, source)]
    if fill.step.kind == 'cut-out':  # cutting out to a class is what that option is for
        return []
    names = source.classes.names or ()
    if not fill.setting.default and value < len(names) and is_background(names[value]):
        return []  # The user has written that an empty corner is background.
    name = repr(names[value]) if value < len(names) else 'a class'
    return [_Clash(WARNING, f'{start}, so the padding trains as {name}', settings, source)]


def _samples(
    evidence: Evidence, labels: set[int], sources: Sequence[Source], size: int
) -> list[Sample]:
    group = MaskGroup(evidence.setup, evidence.masks, size).of(sources)
    values = {v for o in group.outcomes for v, label in o.table.items() if label in labels}
    return samples_with(group, values)[:4]


def _report_dataset_ignore(evidence: Evidence, size: int) -> Finding | None:
    heads = _head_ignores(evidence.setup)
    in_vain: dict[MaskOutcome, Setting] = {}
    for outcome in evidence.masks:
        own, values = outcome.source.ignore, outcome.source.mapping.values
        if own is None or any(setting.value == own.value for setting in heads):
            continue
        # 255 is its default too, and reduce_zero_label already does what ignore_index=0 asks for.
        harmless = own.value == 255 or (own.value == 0 and values.reduce_zero)
        if not harmless and own.value in outcome.trained:
            in_vain[outcome] = own
    if not in_vain:
        return None
    void, sources = next(iter(in_vain.values())).value, [outcome.source for outcome in in_vain]
    is_class = 0 <= void < size
    files = sum(
        len(o.holders([v for v, label in o.table.items() if label == void])) for o in in_vain
    )
    effect = 'still trains as a class' if is_class else 'is out of range for the loss'
    return IGNORE_ON_DATASET_ONLY.found(
        WARNING if is_class else ERROR,
        f'ignore_index={void} has no effect on a dataset, and the heads ignore {_values(heads)}',
        sources,
        config=[*in_vain.values(), *heads],
        count=files,
        samples=_samples(evidence, {void}, sources, size),
        notes=[f'{void} is in {plural(files, "mask")}, and {effect}.'],
        fixes=[Fix(f'ignore {void} everywhere', void_patch(evidence.setup, void, size))],
    )
