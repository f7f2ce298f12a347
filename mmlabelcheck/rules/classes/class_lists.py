"""The class names that a config declares."""

from __future__ import annotations

import colorsys
from typing import Sequence

from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.report import ERROR, WARNING, Finding, Fix
from mmlabelcheck.model.setting import UNSET, Patch
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import BoxSource, MaskSource, Source
from mmlabelcheck.model.words import listed, plural, quoted, spans
from mmlabelcheck.rules.masks.group import Group
from mmlabelcheck.rules.masks.mapping import BACKGROUND_NAMES
from mmlabelcheck.rules.rule import Results, Rule, assign, check, splits_of, with_twins

FOLLOW_FROM_NAMES = ('head-too-small', 'head-too-large', 'classes-differ', 'palette-length')

MISSING = Rule(
    'classes-missing',
    """The dataset has no class names of its own.
    Without metainfo=dict(classes=...) a general dataset class has none, and one for a public
    dataset uses that dataset's names, which drops or misnames your classes.""",
    FOLLOW_FROM_NAMES,
    hides=True,
)
STRING = Rule(
    'classes-is-string',
    """The class list is a string.
    ('cat') without a comma is no tuple. It counts as three classes, one per letter.""",
    FOLLOW_FROM_NAMES,
    hides=True,
)
MISPLACED = Rule(
    'classes-misplaced',
    """The class names stand where they are not read.
    They belong in the innermost dataset, as metainfo=dict(classes=...) in lower case. Upper-case
    CLASSES is ignored; classes= on the dataset and metainfo on a wrapper are refused.""",
    FOLLOW_FROM_NAMES,
    hides=True,
)
NOT_SUBSET = Rule(
    'classes-not-subset',
    """The dataset class accepts only its own class names.
    In MMSegmentation, metainfo on a public dataset's class selects among that dataset's classes.
    Your own classes need BaseSegDataset.""",
    FOLLOW_FROM_NAMES,
    hides=True,
)
DIFFER = Rule(
    'classes-differ',
    """The class list differs between splits.
    The model's outputs follow the training list and the scores follow the evaluation list.
    Trackers and text-prompted models may differ on purpose, and are not reported.""",
    hides=True,
)
TOO_SHORT = Rule(
    'class-list-too-short',
    """The class list names fewer classes than masks and heads have.
    In segmentation the background is a class and needs a name. The metric counts only as many
    classes as are named, so it drops the last and misnames the rest.""",
    ('head-too-large', 'one-channel-without-sigmoid'),
    hides=True,
)
PALETTE = Rule(
    'palette-length',
    """The palette does not have one colour per class.
    MMSegmentation refuses to build the dataset. MMDetection accepts spare colours, and fails on
    too few only when it draws.""",
    hides=True,
)


def names_patch(setup: Setup, sources: Sequence[Source], names: Sequence[str]) -> Patch:
    twins = with_twins(setup, sources, lambda source: source.classes.names)
    return assign([source.classes.setting for source in twins], tuple(names))


@check
def unreadable_lists(evidence: Evidence) -> Results:
    setup = evidence.setup
    misplaced = [source for source in setup.sources if source.classes.misplaced]
    if misplaced:
        yield _misplaced(setup, misplaced)
    rest = [source for source in setup.sources if source not in misplaced]
    if strings := [source for source in rest if source.classes.bare_string]:
        text = (strings[0].classes.names or ('',))[0]
        names = tuple(name.strip() for name in text.split(',') if name.strip())
        a_file = text.endswith('.txt')
        yield STRING.found(
            ERROR,
            f'classes is the string {text!r}, which counts as {len(text)} classes, one per letter',
            strings,
            config=[source.classes.setting for source in strings],
            notes=[
                'A string is read as a file of names if that file exists, and this one does not.'
                if a_file
                else f'A tuple of one name needs a comma: classes={names!r}'
            ],
            fixes=[] if a_file else [Fix('make it a tuple', names_patch(setup, strings, names))],
        )
    if foreign := [s for s in rest if s.classes.foreign and not s.classes.bare_string]:
        yield _not_subset(setup, foreign)
    if unnamed := [s for s in rest if s.classes.required and not s.classes.names]:
        yield from _unnamed(evidence, unnamed)


def _misplaced(setup: Setup, sources: list[Source]) -> Finding:
    patch: Patch = {}
    for source in with_twins(setup, sources, lambda source: bool(source.classes.misplaced)):
        wrong = source.classes.misplaced.setting
        if wrong.editable:
            patch[wrong.key] = UNSET
        for other in source.classes.misplaced.neighbours:
            inner = f'{source.key}.{other.key.rpartition(".")[2]}'
            patch.update({other.key: UNSET, inner: other.value})
        if isinstance(wrong.value, dict):
            metainfo = source.classes.setting.key.rpartition('.')[0]
            patch.update({f'{metainfo}.{key}': value for key, value in wrong.value.items()})
        else:
            patch.update(source.classes.setting.to(wrong.value))
    classes = sources[0].classes
    assert classes.misplaced
    name = classes.misplaced.setting.key.rpartition('.')[2]
    if name == 'metainfo':
        message = 'metainfo is set on a dataset wrapper, but only the dataset inside it takes one'
    elif classes.misplaced.stops_the_build:
        message = 'classes= is no argument of the dataset; it belongs in metainfo'
    else:
        instead = (
            f'{plural(len(classes.names), "other name")} apply'
            if classes.names
            else 'there are no names'
        )
        message = (
            f'{name} is ignored, because only the lower-case metainfo key is read, so {instead}'
        )
    return MISPLACED.found(
        ERROR,
        message,
        sources,
        config=[
            each
            for s in sources
            if (m := s.classes.misplaced)
            for each in (m.setting, *m.neighbours)
        ],
        fixes=[Fix('move the names to metainfo.classes', patch)],
    )


def _not_subset(setup: Setup, sources: list[Source]) -> Finding:
    first = sources[0]
    known = {str(name).lower().strip(): name for name in first.classes.superset or ()}
    respelled = [known.get(str(name).lower().strip()) for name in first.classes.names or ()]
    twins = with_twins(setup, sources, lambda source: source.classes.names)
    fix = Fix(
        'use a dataset class without classes of its own',
        {key: value for source in twins for key, value in source.mapping.without_remap.items()},
    )
    if all(respelled):
        names = [str(name) for name in respelled]
        fix = Fix(f'spell them as {first.kind.value} does', names_patch(setup, sources, names))
    return NOT_SUBSET.found(
        ERROR,
        f'{first.kind.value} only accepts a subset of its own classes, and has no '
        f'{quoted(first.classes.foreign, 5)}',
        sources,
        config=[setting for s in sources for setting in (s.classes.setting, s.kind)],
        fixes=[fix],
    )


def _unnamed(evidence: Evidence, sources: list[Source]) -> Results:
    setup = evidence.setup
    named = next((s.classes.names for s in setup.sources if not s.classes.broken), None)
    stored = [e.name for o in evidence.boxes if o.source in sources for e in o.data.categories]
    names = named or tuple(sorted(set(stored)))
    # Segmentation trains without names; only its metric needs them.
    fatal = any(isinstance(source, BoxSource) or source.split != 'train' for source in sources)
    if fatal or named:
        yield MISSING.found(
            ERROR if fatal else WARNING,
            f'{listed(splits_of(sources))}: the dataset has no class names (metainfo.classes)',
            sources,
            config=[source.classes.setting for source in sources],
            notes=[
                f'classes={names!r}' if names else 'Add metainfo=dict(classes=(...)), in id order.'
            ],
            fixes=[Fix('name the classes', names_patch(setup, sources, names))] if names else [],
        )


@check
def lists_agree(evidence: Evidence) -> Results:
    setup = evidence.setup
    sources = [s for s in setup.sources if s.classes.names and not s.classes.broken]
    sources = [s for s in sources if not s.classes.may_differ or s.split == 'train']
    trained = [source for source in sources if source.split == 'train']
    if not trained or any(source.classes.may_differ for source in trained):
        return
    lists = {source.classes.names for source in trained}
    others = [s for s in sources if s.split != 'train' and s.classes.names not in lists]
    if not others or len(lists) > 1:  # a mix of datasets has no one list to compare with
        return
    right, wrong = (others, trained) if trained[0].classes.stock_default else (trained, others)
    ours, theirs = trained[0].classes.names or (), others[0].classes.names or ()
    moved = any(a != b and b in ours for a, b in zip(ours, theirs))
    if len(ours) != len(theirs):
        how = f'has {len(theirs)} classes, but train has {len(ours)}'
    elif moved:
        how = 'lists the classes in another order than train'
    else:
        how = 'names the classes differently than train'
    # A test split without data may be a leftover of the base config.
    in_use = any(source.split != 'test' or source.listing for source in others)
    harmful = in_use and (moved or len(ours) != len(theirs))
    reference = right[0].classes
    if reference.stock_default and wrong[0].classes.stock_default:
        fixes = []
    else:
        patch = names_patch(setup, wrong, reference.names or ())
        fixes = [Fix(f"use {right[0].split}'s classes everywhere", patch)]
    yield DIFFER.found(
        ERROR if harmful else WARNING,
        f'{listed(splits_of(others))} {how}',
        [*trained, *others],
        config=[source.classes.setting for source in (*trained, *others)],
        notes=[f'train: {quoted(ours)}', f'{others[0].split}: {quoted(theirs)}'],
        fixes=fixes,
    )


@check
def lone_class(evidence: Evidence) -> Results:
    setup = evidence.setup
    sources = [s for s in setup.masks if len(s.classes.names or ()) == 1 and not s.classes.broken]
    scored = any(e.ignore and e.split in splits_of(sources) for e in setup.evaluators)
    if sources and scored:
        name = (sources[0].classes.names or ('',))[0]
        yield TOO_SHORT.found(
            ERROR,
            f'only {name!r} is named, but the background is a class too',
            sources,
            config=[source.classes.setting for source in sources],
            notes=['With one class, IoUMetric gives meaningless scores.'],
            fixes=[Fix('name the background', names_patch(setup, sources, ('background', name)))],
        )


def too_few_names(group: Group, bad: set[float]) -> Finding | None:
    """Heads and masks agree on a number of classes, and only the list is shorter."""
    names, sizes = group.first.classes.names, {head.capacity for head in group.setup.pixel_heads}
    labels = {label for o in group.outcomes for label in o.table.values()} - group.voids
    if not names or sizes != {max(labels) + 1} or min(labels) != 0 or group.first.mapping.remap:
        return None
    lacks_background = not any(str(name).lower() in BACKGROUND_NAMES for name in names)
    fixes = []
    if max(labels) == len(names) and lacks_background and group.pixels.most_common(1)[0][0] == 0:
        patch = names_patch(group.setup, group.sources, ('background', *names))
        fixes = [Fix('name 0, the commonest value, as the background', patch)]
    return TOO_SHORT.found(
        ERROR,
        f'masks and heads have {max(labels) + 1} classes, but the list names only {len(names)}',
        group.sources,
        config=[*group.count_settings, *(head.size for head in group.setup.pixel_heads)],
        count=group.holding(bad),
        samples=group.samples(bad),
        table=group.table(),
        notes=[f'The masks hold {spans(group.pixels)}. The metric would drop {spans(bad)}.'],
        fixes=fixes,
    )


@check
def palettes(evidence: Evidence) -> Results:
    setup = evidence.setup
    sources = [
        s
        for s in setup.sources
        if s.classes.palette and not s.classes.palette.accepted and not s.classes.broken
    ]
    # A public dataset's colours that fall short are not the user's doing.
    sources = [s for s in sources if isinstance(s, MaskSource) or not _inherits_palette(s)]
    if not sources:
        return
    patch: Patch = {}
    for source in with_twins(
        setup, sources, lambda s: not s.classes.palette or s.classes.palette.accepted
    ):
        palette, count = source.classes.palette.setting, len(source.classes.names)
        patch.update(palette.to([*palette.value, *_colours(count)][:count]))
    classes = sources[0].classes
    assert classes.palette and classes.names
    yield PALETTE.found(
        ERROR if isinstance(sources[0], MaskSource) else WARNING,
        f'the palette has {plural(len(classes.palette.setting.value), "colour")} for '
        f'{plural(len(classes.names), "class")}',
        sources,
        config=[
            setting
            for s in sources
            if s.classes.palette
            for setting in (s.classes.palette.setting, s.classes.setting)
        ],
        fixes=[Fix('give each class one colour', patch)],
    )


def _inherits_palette(source: Source) -> bool:
    return source.classes.palette is None or source.classes.palette.setting.default


def _colours(count: int) -> list[tuple[int, ...]]:
    hues = (colorsys.hsv_to_rgb(index * 0.618 % 1, 0.7, 230) for index in range(count))
    return [tuple(round(part) for part in colour) for colour in hues]
