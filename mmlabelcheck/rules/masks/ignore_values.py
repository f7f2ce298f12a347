"""The ignore value has to be the same wherever void is made or passed over."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from mmlabelcheck.effects.allowed_labels import class_count, void_settings
from mmlabelcheck.effects.sizes import fills_of
from mmlabelcheck.model.outcome import Evidence, MaskOutcome
from mmlabelcheck.model.report import ERROR, WARNING, Finding, Fix, Sample, Severity
from mmlabelcheck.model.setting import UNSET, Patch, Setting
from mmlabelcheck.model.sources import Source
from mmlabelcheck.model.words import listed, plural
from mmlabelcheck.rules.masks.group import Group, void_patch
from mmlabelcheck.rules.rule import Results, Rule, assign, check

MISMATCH = Rule(
    'ignore-mismatch',
    """Ignore values disagree, and a pixel is affected.
    Heads, some losses, padding, rotation and the evaluator each have their own, and nothing
    compares them. Void that a head does not ignore crashes it; void that the evaluator does not
    ignore lowers the scores; padding with a class trains as that class. A value that never reaches
    a mask is not reported.""",
    hides=True,
)
DATASET_ONLY = Rule(
    'ignore-on-dataset-only',
    """ignore_index is set on the dataset, where it has no effect.
    MMSegmentation stores it there and never uses it. The heads' ignore_index is the one that
    counts.""",
    hides=True,
)
REFUSED = Rule(
    'loss-argument-refused',
    """A loss is given an ignore_index or a class_weight that it cannot take.
    CrossEntropyLoss gets its ignore value from the head, DiceLoss has no weights, and a string as
    class_weight has to name a file.""",
    ('void-not-ignored', 'ignore-mismatch'),
    hides=True,
)


class Effect(NamedTuple):
    severity: Severity
    text: str
    settings: tuple[Setting, ...]
    source: Source


@check
def ignore_values_agree(evidence: Evidence) -> Results:
    setup = evidence.setup
    heads = [setting for head in setup.pixel_heads for setting in head.ignores]
    sized = [(o, n) for o in evidence.masks if (n := class_count(o.source, setup))]
    if not heads or not sized or 'train' in setup.opaque_splits:
        return
    size = sized[0][1]
    if finding := _on_dataset_only(evidence, heads, size):
        yield finding
        return
    declared = {setting.value for setting in void_settings(setup)}
    stored: Counter[int] = Counter()
    effects: list[Effect] = []
    for outcome, count in sized:
        voids = {v: n for v, n in outcome.trained.items() if v in declared}
        stored.update({value: n for value, n in voids.items() if not 0 <= value < count})
        for value in voids:
            effects += _stored_void(evidence, outcome, value, not 0 <= value < count, heads)
        if outcome.source.split == 'train':
            for _, fill, active in fills_of(outcome, evidence.census):
                deaf = tuple(setting for setting in heads if setting.value != fill.value)
                if deaf and active:
                    effects += _painted_void(outcome.source, fill, deaf, count)
                elif deaf and active is None and not 0 <= fill.value < count:
                    yield f'whether {fill.key} = {fill.value}, which is not ignored, reaches a mask'
    if not effects:
        return
    effects.sort(key=lambda effect: effect.severity != ERROR)
    written = [setting for setting in heads if not setting.default and setting.value is not None]
    void = stored.most_common(1)[0][0] if stored else (written or heads)[0].value
    void = 255 if void is None else void
    patch = void_patch(setup, void, size)
    patch.update(assign([s for effect in effects for s in effect.settings], void))
    yield MISMATCH.found(
        effects[0].severity,
        effects[0].text,
        [effect.source for effect in effects],
        config=[setting for effect in effects for setting in effect.settings],
        notes=[f'Also, {effect.text}.' for effect in effects if effect.text != effects[0].text],
        samples=_samples(evidence, set(stored), [effect.source for effect in effects], size),
        fixes=[Fix(f'use {void} as the ignore value everywhere', patch)],
    )


def _values(settings: tuple[Setting, ...]) -> str:
    return listed(dict.fromkeys(setting.value for setting in settings))


def _stored_void(
    evidence: Evidence, outcome: MaskOutcome, value: int, beyond: bool, heads: list[Setting]
) -> list[Effect]:
    source = outcome.source
    hearing = tuple(s for s in void_settings(evidence.setup) if s.value == value)
    by_a_head = any(setting.value == value for setting in heads)
    made = value not in outcome.pixels and source.mapping.values.reduce_zero
    what = (
        f'reduce_zero_label turns 0 into {value}'
        if made
        else f'the {source.split} labels hold {value}'
    )
    if source.split == 'train':
        deaf = tuple(setting for setting in heads if setting.value != value)
        who, result = 'a head', 'so its loss fails' if beyond else 'and trains it as a class'
    else:
        metrics = [e.ignore for e in evidence.setup.evaluators if e.split == source.split]
        deaf = tuple(setting for setting in metrics if setting and setting.value != value)
        who = 'the evaluator'
        result = (
            'so predictions there count as errors' if beyond else 'and scores an untrained class'
        )
    # Leaving a class out of the scores alone is a choice.
    if not deaf or not (beyond or by_a_head):
        return []
    text = f'{what}, but {who} ignores {_values(deaf)} {result}'.replace(' so ', ', so ')
    return [Effect(ERROR if beyond else WARNING, text, (*deaf, *hearing), source)]


def _painted_void(
    source: Source, fill: Setting, deaf: tuple[Setting, ...], size: int
) -> list[Effect]:
    start = f'padding fills masks with {fill.value}, but a head ignores {_values(deaf)}'
    if not 0 <= fill.value < size:
        return [Effect(ERROR, f'{start}, so its loss fails', (fill, *deaf), source)]
    if fill.key.endswith('seg_fill_in'):  # cutting out to a class is what that option is for
        return []
    names = source.classes.names or ()
    name = repr(names[fill.value]) if fill.value < len(names) else 'a class'
    return [Effect(WARNING, f'{start}, so the padding trains as {name}', (fill, *deaf), source)]


def _samples(
    evidence: Evidence, labels: set[int], sources: list[Source], size: int
) -> list[Sample]:
    outcomes = tuple(outcome for outcome in evidence.masks if outcome.source in sources)
    values = {value for o in outcomes for value, label in o.table.items() if label in labels}
    return Group(evidence.setup, outcomes, size).samples(values)[:4] if outcomes else []


def _on_dataset_only(evidence: Evidence, heads: list[Setting], size: int) -> Finding | None:
    hit = []
    for outcome in evidence.masks:
        inert = outcome.source.ignore
        if inert is None or any(setting.value == inert.value for setting in heads):
            continue
        # 255 is its default too, and reduce_zero_label already does what ignore_index=0 asks for.
        done = inert.value == 255 or (
            inert.value == 0 and outcome.source.mapping.values.reduce_zero
        )
        if not done and inert.value in outcome.trained:
            hit.append((outcome, inert))
    if not hit:
        return None
    void, sources = hit[0][1].value, [outcome.source for outcome, _ in hit]
    beyond = not 0 <= void < size
    files = sum(len(o.holders([v for v, t in o.table.items() if t == void])) for o, _ in hit)
    return DATASET_ONLY.found(
        ERROR if beyond else WARNING,
        f'ignore_index={void} has no effect on a dataset, and the heads ignore '
        + _values(tuple(heads)),
        sources,
        config=[*(inert for _, inert in hit), *heads],
        count=files,
        samples=_samples(evidence, {void}, list(sources), size),
        notes=[
            f'{void} is in {plural(files, "mask")}, and '
            + ('is out of range for the loss.' if beyond else 'still trains as a class.')
        ],
        fixes=[Fix(f'ignore {void} everywhere', void_patch(evidence.setup, void, size))],
    )


@check
def refused_arguments(evidence: Evidence) -> Results:
    setup = evidence.setup
    if not setup.refused:
        return
    first = setup.refused[0]
    patch: Patch = {setting.key: UNSET for setting in setup.refused}
    fix, problem = Fix('remove it', patch), 'is no argument of that loss'
    if first.key.endswith('ignore_index') and isinstance(first.value, int) and setup.pixel_heads:
        everywhere = void_patch(setup, first.value, setup.pixel_heads[0].capacity)
        fix = Fix(f'ignore {first.value} through the heads instead', {**patch, **everywhere})
    elif isinstance(first.value, str):
        fix, problem = Fix('', {}), 'names a file that does not exist'
    yield REFUSED.found(
        ERROR,
        f'{first.key} {problem}, so the model cannot be built',
        config=setup.refused,
        fixes=[fix],
    )
