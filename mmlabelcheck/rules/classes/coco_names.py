"""The config's class names against the categories of COCO files."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Callable, Iterable, Sequence, Union

from mmlabelcheck.core.annotations import Id
from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.pipeline import Role
from mmlabelcheck.core.recipes import CocoRecipe
from mmlabelcheck.core.report import ERROR, WARNING, Finding, Table
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.words import agreeing, alternatives, listed, plural, quoted
from mmlabelcheck.labels.coco_names import Naming, naming_of
from mmlabelcheck.labels.conversions import coco_conversions
from mmlabelcheck.labels.names import plain_name, resembling
from mmlabelcheck.rules.boxes.hits import file_settings, select_documents
from mmlabelcheck.rules.classes.name_matching import (
    CLASS_NAME_MISMATCH,
    CLASSES_MISSING,
    SYMPTOMS_OF_WRONG_NAMES,
    NameTable,
)
from mmlabelcheck.rules.judging import Cause, FirstCause, Results, check
from mmlabelcheck.rules.rule import Rule, Stock
from mmlabelcheck.rules.symptoms import has_no_other_cause

CLASS_ORDER = Rule(
    'class-order',
    """The config lists the classes in another order than the COCO file.
    Labels follow the file's list of categories, whatever their ids and the config's order. The
    config's names are then put on the wrong labels. Panoptic files need things before stuff.""",
    example="The file lists dog before cat, and classes=('cat', 'dog').",
    repair='Write the names in the order of the file.',
    blocks_checks=True,
    hides=['checkpoint-differs', 'export-names-differ'],
    assumes=Stock.PIPELINE,
)
CATEGORIES_DIFFER = Rule(
    'categories-differ',
    """Annotation files disagree about their categories.
    Each file gives its labels in its own order, so the same label means another class in training
    and in evaluation. The score is then near zero, with no error.""",
    example='train.json lists cat and dog, and val.json lists dog and cat.',
    repair='Convert val.json with --categories-like train.json.',
    hides=['dataset-empty', 'images-dropped'],
    hides_if={'best-score-low': has_no_other_cause},
)
DUPLICATE_CATEGORIES = Rule(
    'duplicate-categories',
    """A COCO file lists a category's name or id twice.
    Each entry takes a label, so later classes shift and the last is out of range.""",
    example="An export has 'cat' as the parent with id 0, and again with id 1.",
    repair='Convert the file with --merge-categories.',
    hides=[*SYMPTOMS_OF_WRONG_NAMES, 'class-order', 'label-out-of-range'],
)


@dataclass(frozen=True)
class _Datasets:
    """The datasets that have one class list."""

    evidence: Evidence
    namings: Sequence[Naming]

    @property
    def first(self) -> Naming:
        return self.namings[0]

    @cached_property
    def reference(self) -> Naming | None:
        """One whose file fits the list."""
        return next((naming for naming in self.namings if naming.matched == naming.wanted), None)

    @cached_property
    def table(self) -> NameTable:
        first, sources = self.first, [naming.source for naming in self.namings]
        outcomes = [outcome for outcome in self.evidence.boxes if outcome.source in sources]
        known = {name for naming in self.namings for name in naming.names}
        absent = [name for name in first.wanted if name not in known]
        return NameTable(self.evidence.setup, outcomes, first.wanted, absent, first.unlisted)


@check(
    'the class names against the COCO files',
    emits=[
        DUPLICATE_CATEGORIES,
        CLASSES_MISSING,
        CLASS_NAME_MISMATCH,
        CLASS_ORDER,
        CATEGORIES_DIFFER,
    ],
)
def check_coco_names(evidence: Evidence) -> Results:
    every = [
        naming_of(outcome, evidence)
        for outcome in select_documents(evidence)
        if outcome.source.classes.names
        and not outcome.source.classes.broken
        and not (outcome.relabelled and not outcome.source.pipeline.has(Role.LOADS_LABELS))
    ]
    yield FirstCause(
        [_duplicates(evidence.setup, every)], otherwise=partial(_each_list, evidence, every)
    )


def _each_list(evidence: Evidence, every: Sequence[Naming]) -> Results:
    for wanted in dict.fromkeys(naming.wanted for naming in every):
        datasets = _Datasets(evidence, [naming for naming in every if naming.wanted == wanted])
        yield FirstCause(cause(datasets) for cause in _CAUSES)


def _accepting(finding: Finding, datasets: _Datasets, names: Iterable[str]) -> Cause:
    """With the finding silenced, the files are still compared, as if the config had these names."""

    def rest() -> Results:
        if wanted := tuple(names):
            namings = [replace(naming, wanted=wanted) for naming in datasets.namings]
            accepted = _Datasets(datasets.evidence, namings)
            yield FirstCause(cause(accepted) for cause in _CAUSES_OF_ORDER)

    return Cause(finding, rest)


def _explain_names(finding: Finding, datasets: _Datasets, names: Iterable[str]) -> Cause:
    left_out = set(names)
    return _accepting(finding, datasets, (n for n in datasets.first.wanted if n not in left_out))


def _repeats(naming: Naming) -> tuple[list[str], list[Id]]:
    """The names and the ids that the file lists twice, among the categories in use."""
    wanted = set(naming.wanted)
    chosen = [category for category in naming.categories if category.name in wanted]
    names, ids = Counter(naming.names), Counter(category.id for category in naming.categories)
    return (
        list(dict.fromkeys(category.name for category in chosen if names[category.name] > 1)),
        list(dict.fromkeys(category.id for category in chosen if ids[category.id] > 1)),
    )


def _duplicates(setup: Setup, every: Sequence[Naming]) -> Finding | None:
    faulty = [naming for naming in every if any(_repeats(naming))]
    if not faulty:
        return None
    names, ids = _repeats(faulty[0])
    repeats = [f'the name {name!r}' for name in names] or [f'the id {one!r}' for one in ids]
    mergeable = [naming.file for naming in faulty if _repeats(naming)[0]]
    sources = [naming.source for naming in faulty]
    return DUPLICATE_CATEGORIES.found(
        ERROR,
        f'{faulty[0].file} has duplicate categories: {listed(repeats, 4)} '
        f'{agreeing(len(repeats), "occurs", "occur")} more than once',
        sources,
        config=file_settings(sources),
        count=len(repeats),
        notes=['Each entry takes a label of its own, so the classes after it are shifted.'],
        conversions=coco_conversions(setup, mergeable, CocoRecipe(merge_categories=True)),
    )


def _default_names(datasets: _Datasets) -> Cause | None:
    first = datasets.first
    if not first.source.classes.stock_default or datasets.reference:
        return None
    matched = first.matched
    if matched and matched == first.wanted[: len(matched)] and not first.unlisted:
        return Cause(None)  # the first few of the public dataset's classes
    right = first.among(first.names)
    consequence = f'but {first.file} has {quoted(first.names, 5)}'
    finding = datasets.table.report_defaults(consequence, right, count=len(right))
    return _accepting(finding, datasets, right)


def _missing_comma(datasets: _Datasets) -> Cause | None:
    finding = datasets.table.find_missing_comma()
    return _explain_names(finding, datasets, datasets.table.absent) if finding else None


def _find_near_misses(naming: Naming, absent: Sequence[str]) -> dict[str, str]:
    """From the config's spelling to the file's."""
    wanted = set(naming.wanted)
    spare = [name for name in naming.names if name not in wanted]
    found = resembling(absent, spare)
    # 'Dog' beside 'dog' is one class under two names; 'car' beside 'cat' is not.
    by_plain_name = {plain_name(name): name for name in naming.wanted}
    for name in naming.unlisted:
        if plain_name(name) in by_plain_name:
            found[by_plain_name[plain_name(name)]] = name
    return found


def _respelt(datasets: _Datasets, spellings: dict[str, str]) -> tuple[str, ...]:
    """Dropping a name is no repair if it may stand for one of the other categories."""
    first = datasets.first
    meant = {spellings.get(name, name) for name in first.wanted}
    merged = len(set(first.wanted)) - len(meant)
    unexplained = sum(name in meant and not is_background(name) for name in datasets.table.absent)
    left_over = [name for name in first.unlisted if name not in meant]
    if not left_over or not merged + unexplained:
        return first.among(meant)
    return first.among([*meant, *left_over]) if len(left_over) == merged + unexplained else ()


def _misspelt(datasets: _Datasets) -> Cause | None:
    spellings: dict[str, str] = {}
    sources = []
    for naming in datasets.namings:
        if found := _find_near_misses(naming, datasets.table.absent):
            spellings = {**found, **spellings}
            sources.append(naming.source)
    unexplained = [name for name in datasets.table.absent if name not in spellings]
    if not spellings or len(unexplained) > 10 * len(spellings):  # they are alike by chance
        return None
    notes, right = datasets.table.suggest_spellings(spellings), _respelt(datasets, spellings)
    if unexplained:
        notes.append(f'No file has {quoted(unexplained, 5)} either.')
    if not spellings.keys().isdisjoint(datasets.first.names):
        notes.append('The files spell this class in more than one way, so rename it there.')
        right = ()
    pairs = list(spellings.items())
    finding = datasets.table.only(sources).report_misspelt(pairs, 'the files', right, notes)
    finding = replace(finding, conversions=datasets.table.respell(pairs))
    return _explain_names(finding, datasets, [*datasets.table.absent, *spellings])


def _unmatched(datasets: _Datasets) -> Cause | None:
    first, absent = datasets.first, datasets.table.absent
    if not absent:
        return None
    matched, unlisted = first.matched, first.unlisted
    shifted = matched != first.wanted[: len(matched)]
    scored = any(naming.scored for naming in datasets.namings)
    if not matched:
        effect = f'so {datasets.table.describe_loss(unlisted)}, and no box trains'
    elif shifted:
        effect = 'so later labels close the gap and get the wrong names'
    else:
        effect = 'so CocoMetric fails if it is ever predicted' if scored else 'so it never trains'
    background = all(map(is_background, absent))
    fails = True
    if not matched or (len(unlisted) == len(absent) and not background):
        # With as many names left over in the file, the list was evidently meant to name them all.
        right = first.among([*matched, *unlisted])
    elif background or not unlisted:
        right = matched
        fails = shifted or (scored and datasets.evidence.setup.predicts_any_label)
    else:
        right = ()  # dropping a name is no repair if it may stand for one of the other categories
    finding = datasets.table.found(
        f'{first.file} has no category {alternatives(absent, 5)}, {effect}',
        right,
        ERROR if fails else WARNING,
        notes=[f'Its categories are {quoted(first.names)}.'],
        count=len(absent),
    )
    return _explain_names(finding, datasets, absent)


def _other_order(datasets: _Datasets) -> Cause | None:
    first = datasets.first
    if datasets.reference or len(first.matched) != len(first.wanted):
        return None
    if any(outcome.relabelled for outcome in datasets.table.outcomes):
        return Cause(None)  # the user's own code may put them into the config's order
    pairs = enumerate(zip(first.matched, first.wanted))
    wrong = [(str(label), repr(real), repr(name)) for label, (real, name) in pairs if real != name]
    finding = datasets.table.found(
        f'the classes are in another order than in {first.file}, so {len(wrong)} of '
        f'{len(first.wanted)} labels get the wrong name',
        first.matched,
        rule=CLASS_ORDER,
        count=len(wrong),
        table=Table(('label', 'in the file', 'in the config'), wrong[:10]),
    )
    return _accepting(finding, datasets, first.matched)


def _files_differ(datasets: _Datasets) -> Finding | None:
    def harmless(naming: Naming) -> bool:
        matched = naming.matched
        lacks_only_the_last = matched == naming.wanted[: len(matched)]
        return matched == naming.wanted or (lacks_only_the_last and not naming.scored)

    others = [naming for naming in datasets.namings if not harmless(naming)]
    if not others:
        return None
    other, reference, setup = others[0], datasets.reference, datasets.evidence.setup
    its_names = set(other.names)
    lacking = [name for name in other.wanted if name not in its_names]
    how = f'lacks {quoted(lacking, 5)}' if lacking else 'lists its categories in another order'
    sources, files = [naming.source for naming in others], [naming.file for naming in others]
    of_metrics = [e.file for e in setup.evaluators if e.file and e.file.value in files]
    notes = [f'{n.file}: {quoted(n.matched)}' for n in (reference or datasets.first, *others)]
    notes.append(
        "Labels follow each file's order of categories, and the scores are wrong with no error."
    )
    return CATEGORIES_DIFFER.found(
        ERROR,
        f'{other.file} {how}, so the labels of its {plural(len(other.data.ids), "box")} '
        'do not mean what they mean in '
        f'{reference.file if reference else "the config"}',
        sources,
        config=[*file_settings(sources), *of_metrics, other.source.classes.setting],
        count=len(others),
        notes=notes,
        conversions=coco_conversions(setup, files, CocoRecipe(categories_like=reference.file))
        if reference
        else (),
    )


def _unlisted_in_panoptic(datasets: _Datasets) -> Finding | None:
    for naming in datasets.namings:
        if naming.source.format.has_stuff and naming.unlisted:
            message = f'a panoptic dataset fails on unlisted categories: {quoted(naming.unlisted)}'
            return datasets.table.only([naming.source]).found(message, naming.among(naming.names))
    return None


def _stuff_before_things(datasets: _Datasets) -> Finding | None:
    for naming in datasets.namings:
        things = [category.thing for category in naming.categories]
        if naming.source.format.has_stuff and things != sorted(things, reverse=True):
            message = (
                f'{naming.file} lists stuff before things, but heads need things first in order'
            )
            return CLASS_ORDER.found(
                ERROR, message, [naming.source], config=file_settings([naming.source])
            )
    return None


_Cause = Callable[[_Datasets], Union[Finding, Cause, None]]
# The config has to fit one file before the files are compared with each other.
_CAUSES_OF_ORDER: Sequence[_Cause] = (
    _other_order,
    _files_differ,
    _unlisted_in_panoptic,
    _stuff_before_things,
)
# A name has to exist before its place matters.
_CAUSES: Sequence[_Cause] = (
    _default_names,
    _missing_comma,
    _misspelt,
    _unmatched,
    *_CAUSES_OF_ORDER,
)
