"""Why a group of masks does not fit its classes: one cause, the most specific one that holds."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator, NamedTuple

from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.pipeline import Role
from mmlabelcheck.model.report import ERROR, INFO, WARNING, Finding, Fix
from mmlabelcheck.model.words import label_range, listed, plural, share, spans
from mmlabelcheck.rules.classes.class_lists import too_few_names
from mmlabelcheck.rules.heads.sizes import resize_patch
from mmlabelcheck.rules.masks import encodings
from mmlabelcheck.rules.masks.group import Fit, Group, groups, void_patch
from mmlabelcheck.rules.masks.mapping import by_flag, dropped_zero, flag_disagreement, needless_map
from mmlabelcheck.rules.rule import Results, Rule, check, places_of, proven, splits_of

OUT_OF_RANGE = Rule(
    'label-out-of-range',
    """A label is neither a class nor the ignore value.
    On a GPU the loss then fails with "device-side assert triggered" or "an illegal memory
    access"; some losses and all metrics go on and give wrong numbers. This rule fires where no
    more specific cause fits, as for a stray pixel or the labels of another dataset.""",
)
ONE_BASED = Rule(
    'one-based-ids',
    """The masks count their classes from 1.
    Training counts from 0, so the highest id is out of range. reduce_zero_label=True subtracts
    one and ignores 0.""",
)
VOID = Rule(
    'void-not-ignored',
    """One value beyond the classes runs through the masks, and nothing ignores it.
    A new ignore value has to be set on heads, losses, padding, crop and evaluator together. If the
    masks hold 0..N for N classes, either N is void or 0 is unlabelled; the values cannot tell,
    so both readings are shown.""",
)
ALL_IGNORED = Rule(
    'all-ignored',
    """Every pixel of a split is ignored.
    The loss is zero or NaN, and so are the scores.""",
)
SINGLE_CLASS = Rule(
    'single-class-left',
    """Only one class is left to train.
    The model learns to predict it everywhere, with a loss near zero and a perfect accuracy.""",
)
ABSENT = Rule(
    'class-absent',
    """Some classes never occur in the training labels.
    That alone is no fault. They cannot be learned, and their score is NaN or zero.""",
)
IMBALANCE = Rule(
    'class-imbalance',
    """Some classes have less than a thousandth of the commonest one's labels.
    `mmlabelcheck stats` shows the counts and computes class weights.""",
)


class Reading(NamedTuple):
    fix: Fix
    fit: Fit


@check
def mask_values(evidence: Evidence) -> Results:
    for whole in groups(evidence):
        if finding := flag_disagreement(whole):
            yield finding
            continue
        for part in by_flag(whole):
            group = part.only(outcome for outcome in part.outcomes if outcome.pixels)
            opaque = set(evidence.setup.opaque_splits)
            findings = _judge(group) if group.outcomes else ()
            yield from (finding for finding in findings if not set(finding.splits) <= opaque)


def _judge(group: Group) -> Iterator[Finding]:
    bad = group.fit().bad
    for diagnose in (encodings.wrapped, encodings.lossy, encodings.binary, needless_map):
        if finding := diagnose(group):
            yield finding
            if finding.severity == ERROR or not bad:
                return
    if bad:
        yield _softened(_out_of_range(_culprits(group)), group)
    elif finding := dropped_zero(group):
        yield finding
    else:
        yield from _what_is_left(group)


def _culprits(group: Group) -> Group:
    """Set aside the datasets that fit exactly, if the others are plainly stored in another way."""
    rest = group.only(o for o in group.outcomes if not group.only([o]).fit().exact)
    bad = rest.fit().bad
    return rest if len(bad) > 1 or rest.fit().empty or 0 not in rest.levels else group


def _softened(finding: Finding, group: Group) -> Finding:
    sources = [source for source in group.sources if source.split in finding.splits]
    stray = finding.rule in (OUT_OF_RANGE.name, encodings.BLENDED.name)
    if stray and all(source.pipeline.has(Role.VOIDS_BAD_LABELS) for source in sources):
        note = "CheckLabelRange(on_error='ignore') turns these pixels into void."
        return replace(finding, severity=WARNING, notes=(*finding.notes, note))
    if any(source.mapping.unseen for source in sources):
        note = f'If {sources[0].kind.value} maps these values to classes, this is no fault.'
        return replace(finding, notes=(*finding.notes, note))
    return finding


def _out_of_range(group: Group) -> Finding:
    bad = group.fit().bad
    if finding := (
        encodings.as_brightness(group, bad)
        or encodings.cityscapes(group, bad)
        or too_few_names(group, bad)
    ):
        return finding
    readings = _readings(group, bad)
    exact = [reading for reading in readings if reading.fit.exact]
    if exact:
        return _with_readings(group, bad, exact)
    foreign = _foreign(group)
    if not foreign and (finding := encodings.grey_levels(group, bad, exactly=True)):
        return finding
    if finding := encodings.blended(group, bad):
        return finding
    fewest = min((len(reading.fit.empty) for reading in readings), default=0)
    if readings and not foreign and (2 * fewest < group.size or not group.complete):
        return _with_readings(group, bad, [r for r in readings if len(r.fit.empty) == fewest])
    return (not foreign and encodings.grey_levels(group, bad, exactly=False)) or _stray(group, bad)


def _foreign(group: Group) -> list[str]:
    """The other splits that have data, where these masks are not the training ones."""
    own = splits_of(group.sources)
    others = [s for s in group.setup.masks if s.split not in own and s.listing and s.listing.labels]
    return list(splits_of(others)) if 'train' not in own else []


def _readings(group: Group, bad: set[float]) -> list[Reading]:
    """The changes of the config that bring every value into range."""
    total, readings = sum(group.pixels.values()), []

    def offer(name: str, summary: str, patch: dict, fit: Fit, lost: str) -> None:
        if patch and not fit.bad and group.size - len(fit.empty) > 1:
            never = f'; never trains {listed(map(group.name, fit.empty), 3)}' if fit.empty else ''
            cost = f'ignores {share(fit.ignored, total)} of the pixels{lost}{never}'
            readings.append(Reading(Fix(summary, patch, name, cost), fit))

    widespread = not group.is_stray(bad)
    labels = {outcome.table[v] for outcome in group.outcomes for v in bad if v in outcome.table}
    if len(labels) == 1 and widespread:
        void = labels.pop()
        patch = void_patch(group.setup, void, group.size)
        kept = f'; 0 trains as {group.name(0)}' if 0 in group.levels and not group.reduces else ''
        offer('void', f'{void} is void: ignore it everywhere', patch, group.fit([void]), kept)
    if not group.reduces and not group.observed and (widespread or 0 not in group.levels):
        summary = 'the ids start at 1: set reduce_zero_label=True'
        if 0 in group.levels:
            summary = '0 is unlabelled and the classes start at 1: set reduce_zero_label=True'
        shift = f'; 1 trains as {group.name(0)} and {group.size} as {group.name(group.size - 1)}'
        offer('reduce-zero', summary, group.reduce_patch(True), group.fit(reduce_zero=True), shift)
    readings += _more_classes(group, bad)
    return readings


def _more_classes(group: Group, bad: set[float]) -> list[Reading]:
    """Where only a number declares the classes, it may be too low; but never fill gaps."""
    heads = group.setup.pixel_heads
    weighted = any(loss.weight_count for head in heads for loss in head.losses)
    if group.first.classes.names or _foreign(group) or (weighted and len(bad) == 1):
        return []
    labels = {label for o in group.outcomes for label in o.table.values()} - group.voids
    if labels != set(range(len(labels))) or len(labels) == 0:
        return []
    fix = Fix(
        f'there are {len(labels)} classes',
        resize_patch(heads, len(labels)),
        'more-classes',
        f'trains each of {label_range(len(labels))} as a class',
    )
    return [Reading(fix, Fit(set(), [], 0))] if fix.patch else []


def _with_readings(group: Group, bad: set[float], readings: list[Reading]) -> Finding:
    names = [reading.fix.name for reading in readings]
    where = group.in_masks(bad)
    config = group.count_settings
    notes = [f'The masks hold {spans(group.pixels)} ({group.coverage}). {group.allowed}']
    if 'void' in names:
        rule, message = VOID, f'{spans(bad)} is in {where}, but is neither a class nor ignored'
        config = [*(head.ignores[0] for head in group.setup.pixel_heads if head.ignores), *config]
    elif names == ['reduce-zero']:
        rule = ONE_BASED
        message = f'the masks count their classes from 1, so {spans(bad)} is out of range'
        config = [*filter(None, (source.mapping.reduce_zero for source in group.sources)), *config]
    else:
        rule, message = OUT_OF_RANGE, f'{where} hold {spans(bad)}, beyond the {group.size} classes'
    if len(readings) > 1:
        notes.append('More than one reading fits these values. Look at a mask to decide.')
        if group.first.classes.names and 0 in group.levels:
            notes.append('If 0 is a background that should be learned, add it to the class list.')
    return rule.found(
        ERROR,
        message,
        **group.fields(bad),
        config=config,
        table=group.table(),
        notes=notes,
        fixes=[reading.fix for reading in readings],
    )


def _stray(group: Group, bad: set[float]) -> Finding:
    offenders, holding = group.offenders(bad), group.holding(bad)
    few = group.is_stray(bad)
    config = [source.classes.setting for source in offenders if source.classes.names]
    config = config or group.count_settings
    options: list[str] = []
    if few:
        cause = 'The rest fits, so these are stray pixels.'
        options = encodings.stray_options(group)
    elif len(bad) == 1 and not group.fit().empty:
        cause = f'Every class is present, so {spans(bad)} is a second value for void.'
        options = encodings.stray_options(group)
    elif others := _foreign(group):
        cause = f'The masks of {listed(others)} fit, so this split may read other data.'
        config += places_of(offenders)
    else:
        cause = (
            f'They hold {len(group.levels - group.voids)} values ({spans(group.pixels)}): '
            'a class is missing from the config, or these are the labels of another dataset.'
        )
        config += [source.mapping.remap for source in offenders if source.mapping.remap]
    verb = 'holds' if holding == 1 else 'hold'
    return OUT_OF_RANGE.found(
        ERROR,
        f'{holding:,} of {plural(group.file_count, "mask")} {verb} {spans(bad, 6)}, '
        f'outside the classes {label_range(group.size)}',
        offenders,
        config=config,
        count=holding,
        samples=group.samples(bad),
        table=None if few else group.table(),
        notes=[group.allowed, cause],
        conversions=group.only(o for o in group.outcomes if o.source in offenders).conversions(
            *options
        )
        if options
        else (),
    )


def _what_is_left(group: Group) -> Iterator[Finding]:
    """For masks that are all in range."""
    splits = {
        split: group.only(o for o in group.outcomes if o.source.split == split)
        for split in splits_of(group.sources)
    }
    # Another dataset of the split may supply what these lack.
    alone = {
        split: part
        for split, part in splits.items()
        if len(part.sources) == sum(source.split == split for source in group.setup.masks)
    }
    void = [part for part in alone.values() if part.fit().ignored == sum(part.pixels.values())]
    if void:
        part = group.only(outcome for part in void for outcome in part.outcomes)
        flags = [
            f
            for s in part.sources
            for f in (s.mapping.remap, s.mapping.reduce_zero if part.reduces else None)
        ]
        yield ALL_IGNORED.found(
            proven(part.complete),
            f'every pixel of {listed(splits_of(part.sources))} is ignored',
            part.sources,
            config=[*flags, *places_of(part.sources)],
            count=part.file_count,
            samples=part.samples(part.pixels),
            table=part.table(),
            notes=[f'The masks hold only {spans(part.pixels)} ({part.coverage}).'],
        )
    train = alone.get('train') or alone.get('files')
    if not train or train in void:
        return
    totals: dict[int, int] = {}
    for outcome in train.distinct:
        for label, count in outcome.trained.items():
            if 0 <= label < group.size and label not in group.voids:
                totals[label] = totals.get(label, 0) + count
    if len(totals) == 1 and group.size > 1:
        yield SINGLE_CLASS.found(
            proven(train.complete),
            f'only {group.name(*totals)} is left to train, so the model will learn nothing else',
            train.sources,
            config=[*train.count_settings, *places_of(train.sources)],
            count=train.file_count,
            samples=train.samples(train.pixels),
            table=train.table(),
            notes=[
                f'The masks hold only {spans(train.pixels)} ({train.coverage}). {train.allowed}',
                'If 255 is a class, it has to be converted to its id.' * (255 in train.levels),
            ],
        )
        return
    empty = [label for label in train.fit().empty if label not in group.voids]
    if empty:
        message = f'no pixel of {listed(map(group.name, empty))} was seen ({train.coverage})'
        yield ABSENT.found(INFO, message, train.sources, count=len(empty))
    if rare := [label for label, count in totals.items() if count * 1000 < max(totals.values())]:
        message = (
            f"{listed(map(group.name, sorted(rare)))}: under 0.1% of the commonest class's pixels"
        )
        yield IMBALANCE.found(INFO, message, train.sources, count=len(rare))
