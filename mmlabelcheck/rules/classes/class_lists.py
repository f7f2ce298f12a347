"""Class lists that the trainer cannot use as the user meant them."""

from __future__ import annotations

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, WARNING, Finding, Fix
from mmlabelcheck.core.setting import UNSET, Patch
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import BoxSource, MaskSource, Source, splits_of
from mmlabelcheck.core.words import listed, plural, quoted
from mmlabelcheck.labels.patches import add_twins, background_patch, merge_patches, names_patch
from mmlabelcheck.rules.classes.name_matching import CLASSES_MISSING, SYMPTOMS_OF_WRONG_NAMES
from mmlabelcheck.rules.doubts import is_sampled
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule, Stock

CLASSES_IS_STRING = Rule(
    'classes-is-string',
    """The class list is a string.
    ('cat') without a comma is not a tuple. It counts as three classes, one per letter.""",
    example="classes=('cat')",
    repair="Write classes=('cat',), with a comma.",
    blocks_checks=True,
    hides=SYMPTOMS_OF_WRONG_NAMES,
)
CLASSES_MISPLACED = Rule(
    'classes-misplaced',
    """The class names stand where they are not read.
    They belong in the innermost dataset, as metainfo=dict(classes=...) in lower case. Upper-case
    CLASSES is ignored; classes= on the dataset and metainfo on a wrapper are refused.""",
    example="metainfo=dict(CLASSES=('cat', 'dog'))",
    repair="Write metainfo=dict(classes=('cat', 'dog')), on the innermost dataset.",
    blocks_checks=True,
    hides=SYMPTOMS_OF_WRONG_NAMES,
)
CLASSES_NOT_SUBSET = Rule(
    'classes-not-subset',
    """The dataset class accepts only its own class names.
    In MMSegmentation, metainfo on a public dataset's class selects among that dataset's classes.
    Your own classes need BaseSegDataset.""",
    example="A CityscapesDataset has classes=('background', 'weed').",
    repair="Set type='BaseSegDataset', with your suffixes.",
    blocks_checks=True,
    hides=SYMPTOMS_OF_WRONG_NAMES,
)
CLASS_LIST_TOO_SHORT = Rule(
    'class-list-too-short',
    """The class list names fewer classes than masks and heads have.
    In segmentation the background is a class and needs a name. The metric counts only as many
    classes as are named, so it drops the last and misnames the rest.""",
    example="The masks hold 0 and 1, and classes=('crack',).",
    repair="Write classes=('background', 'crack').",
    blocks_checks=True,
    hides=['head-too-large', 'one-channel-without-sigmoid'],
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)


@check(
    'the class lists',
    emits=[CLASSES_MISPLACED, CLASSES_IS_STRING, CLASSES_NOT_SUBSET, CLASSES_MISSING],
)
def check_usable_class_lists(evidence: Evidence) -> Results:
    setup = evidence.setup
    if misplaced := [source for source in setup.sources if source.classes.misplaced]:
        yield _misplaced(setup, misplaced)
    rest = [source for source in setup.sources if not source.classes.misplaced]
    if strings := [source for source in rest if source.classes.bare_string]:
        yield _bare_string(setup, strings)
    if foreign := [s for s in rest if s.classes.foreign and not s.classes.bare_string]:
        yield _report_foreign_classes(setup, foreign)
    if unnamed := [s for s in rest if s.classes.required and not s.classes.names]:
        yield from _unnamed(evidence, unnamed)


def _bare_string(setup: Setup, sources: list[Source]) -> Finding:
    text = (sources[0].classes.names or ('',))[0]
    if text.endswith('.txt'):
        note = 'A string is read as a file of names if that file exists, and this one does not.'
        fixes = []
    else:
        names = tuple(name.strip() for name in text.split(',') if name.strip())
        setting = sources[0].classes.setting
        kind, needs = ('tuple', 'a comma') if setting.language == 'python' else ('list', 'brackets')
        note = f'A {kind} of one name needs {needs}: {setting.assignment(names)}'
        fixes = [Fix(f'make it a {kind}', names_patch(setup, sources, names))]
    effect = f'counts as {plural(len(text), "class")}, one per letter'
    if sources[0].classes.string_is_a_path:
        effect = 'is opened as a file of names, and there is no such file'
    return CLASSES_IS_STRING.found(
        ERROR,
        f'{sources[0].classes.setting.name} is the string {text!r}, which {effect}',
        sources,
        config=[source.classes.setting for source in sources],
        notes=[note],
        fixes=fixes,
    )


def _misplaced(setup: Setup, sources: list[Source]) -> Finding:
    every = [source.classes.misplaced for source in sources if source.classes.misplaced]
    first, names = every[0], sources[0].classes.names
    if first.why:
        message = first.why
    elif first.setting.name == 'metainfo':
        message = 'metainfo is set on a dataset wrapper, but only the dataset inside it takes one'
    elif first.stops_the_build:
        message = 'classes= is not an argument of the dataset; it belongs in metainfo'
    else:
        instead = f'{plural(len(names), "other name")} apply' if names else 'there are no names'
        message = (
            f'{first.setting.name} is ignored, because only the lower-case metainfo key is read, '
            f'so {instead}'
        )
    twins = add_twins(setup, sources, lambda source: bool(source.classes.misplaced))
    return CLASSES_MISPLACED.found(
        ERROR,
        message,
        sources,
        config=[setting for one in every for setting in (one.setting, *one.neighbours)],
        fixes=[
            Fix(f'move the names to {_place(sources[0])}', merge_patches(map(_moved_names, twins)))
        ],
    )


def _place(source: Source) -> str:
    """Of the names, within the dataset."""
    return 'metainfo.classes' if '.metainfo.' in source.classes.setting.key else 'classes'


def _moved_names(source: Source) -> Patch:
    misplaced = source.classes.misplaced
    assert misplaced
    patch: Patch = {}
    wrong = misplaced.setting
    if wrong.editable:
        patch[wrong.key] = UNSET
    for other in misplaced.neighbours:
        patch.update({other.key: UNSET, f'{source.key}.{other.name}': other.value})
    if isinstance(wrong.value, dict) and _place(source) == 'classes':  # in an old config
        patch.update(source.classes.setting.to(wrong.value.get('classes')))
    elif isinstance(wrong.value, dict):  # a whole metainfo
        metainfo = source.classes.setting.key.rpartition('.')[0]
        patch.update({f'{metainfo}.{key}': value for key, value in wrong.value.items()})
    else:
        patch.update(source.classes.setting.to(wrong.value))
    return patch


def _report_foreign_classes(setup: Setup, sources: list[Source]) -> Finding:
    first = sources[0]
    known = {str(name).lower().strip(): name for name in first.classes.superset or ()}
    respelled = [known.get(str(name).lower().strip(), '') for name in first.classes.names or ()]
    if all(respelled):
        fix = Fix(f'spell them as {first.kind.value} does', names_patch(setup, sources, respelled))
    else:
        twins = add_twins(setup, sources, lambda source: source.classes.names)
        patch = merge_patches(s.mapping.without_remap for s in twins if isinstance(s, MaskSource))
        fix = Fix('use a dataset class without classes of its own', patch)
    return CLASSES_NOT_SUBSET.found(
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
        patch = names_patch(setup, sources, names) if names else {}
        template = 'classes=(...)'
        if _place(sources[0]) != 'classes':
            template = f'metainfo=dict({template})'
        from_sample = not named and is_sampled(o for o in evidence.boxes if o.source in sources)
        yield CLASSES_MISSING.found(
            ERROR if fatal else WARNING,
            f'{listed(splits_of(sources))}: the dataset has no class names ({_place(sources[0])})',
            sources,
            config=[source.classes.setting for source in sources],
            notes=[f'classes={names!r}' if names else f'Add {template}, in id order.'],
            fixes=[Fix('name the classes', patch, from_sample=from_sample)],
        )


@check('whether the background is named', emits=[CLASS_LIST_TOO_SHORT])
def check_background_is_named(evidence: Evidence) -> Results:
    setup = evidence.setup
    sources = [s for s in setup.masks if len(s.classes.names or ()) == 1 and not s.classes.broken]
    scored = any(e.ignore and e.split in splits_of(sources) for e in setup.evaluators)
    if sources and scored:
        name = (sources[0].classes.names or ('',))[0]
        yield CLASS_LIST_TOO_SHORT.found(
            ERROR,
            f'only {name!r} is named, but the background is a class too',
            sources,
            config=[source.classes.setting for source in sources],
            notes=['With one class, the scores mean nothing.'],
            fixes=[Fix('name the background', background_patch(setup, sources))],
        )
