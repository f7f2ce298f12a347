"""The config's class names against the categories of COCO files."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Iterable, Sequence

import numpy as np

from mmlabelcheck.model.annotations import Annotations, Category
from mmlabelcheck.model.box_formats import COCO, COCO_PANOPTIC
from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.report import ERROR, WARNING, Finding, Table
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import BoxSource
from mmlabelcheck.model.words import listed, quoted
from mmlabelcheck.rules.boxes.hits import Hits, file_settings, with_data
from mmlabelcheck.rules.classes.class_lists import FOLLOW_FROM_NAMES, MISSING
from mmlabelcheck.rules.classes.name_matching import (
    NAME_MISMATCH,
    missing_comma,
    names_finding,
    of_names,
    plain_name,
    resembling,
)
from mmlabelcheck.rules.conversions import coco_conversions
from mmlabelcheck.rules.masks.mapping import BACKGROUND_NAMES
from mmlabelcheck.rules.rule import Results, Rule, check

ORDER = Rule(
    'class-order',
    """The config lists the classes in another order than the COCO file.
    Labels follow the file's list of categories, whatever their ids and the config's order. The
    config's names are then put on the wrong labels. Panoptic files need things before stuff.""",
    hides=True,
)
FILES_DIFFER = Rule(
    'categories-differ',
    """Annotation files disagree about their categories.
    Each file gives its labels in its own order, so the same label means another class in training
    and in evaluation. The score is then near zero, with no error.""",
)
DUPLICATES = Rule(
    'duplicate-categories',
    """A COCO file lists a category's name or id twice.
    Each entry takes a label, so later classes shift and the last is out of range.""",
    (*FOLLOW_FROM_NAMES, 'class-order', 'label-out-of-range'),
)


@dataclass(frozen=True)
class Naming:
    """A source with the file whose categories give meaning to its labels."""

    source: BoxSource
    file: str
    data: Annotations
    categories: Sequence[Category]

    @property
    def wanted(self) -> tuple[str, ...]:
        return self.source.classes.names or ()

    @property
    def names(self) -> list[str]:
        return [category.name for category in self.categories]

    def among(self, names: Iterable[str]) -> tuple[str, ...]:
        chosen = set(names)
        return tuple(dict.fromkeys(name for name in self.names if name in chosen))

    @property
    def used(self) -> list[str]:
        indices = np.unique(self.data.category[self.data.category >= 0])
        return [self.data.categories[index].name for index in indices]


def namings(evidence: Evidence) -> list[Naming]:
    found = []
    for outcome in with_data(evidence, (COCO, COCO_PANOPTIC)):
        source, data = outcome.source, outcome.data
        if source.classes.broken or not source.classes.names or outcome.relabelled:
            continue
        naming = Naming(source, source.annotations.file or '', data, data.categories)
        for evaluator in evidence.setup.evaluators:
            file = evaluator.file.value if evaluator.file else None
            own = evidence.census.coco_files.get(file or '')
            # CocoMetric takes the meaning of a label from its own file, not from the loader's.
            if evaluator.source_key == source.key and file and own and not own.error:
                listing = list(own.categories)
                if evaluator.sorts_categories:
                    listing.sort(key=lambda category: (str(type(category.id)), category.id))
                naming = Naming(source, file, own, listing)
        found.append(naming)
    return found


@check
def coco_names(evidence: Evidence) -> Results:
    every = namings(evidence)
    if finding := _duplicates(evidence.setup, every):
        yield finding
        return
    for wanted in dict.fromkeys(naming.wanted for naming in every):
        alike = [naming for naming in every if naming.wanted == wanted]
        if finding := _coco_names(evidence, alike):
            yield finding


def _duplicates(setup: Setup, every: list[Naming]) -> Finding | None:
    hits = []
    for naming in every:
        wanted = set(naming.wanted)
        names = Counter(naming.names)
        ids = Counter(category.id for category in naming.categories)
        chosen = [category for category in naming.categories if category.name in wanted]
        repeats = [f'the name {c.name!r}' for c in chosen if names[c.name] > 1]
        repeats = repeats or [f'the id {c.id!r}' for c in chosen if ids[c.id] > 1]
        hits += [(naming, list(dict.fromkeys(repeats)))] if repeats else []
    if not hits:
        return None
    first, repeats = hits[0]
    mergeable = [n.file for n, found in hits if found[0].startswith('the name')]
    return DUPLICATES.found(
        ERROR,
        f'{first.file} has duplicate categories: {listed(repeats, 4)} occurs more than once',
        [naming.source for naming, _ in hits],
        config=file_settings(naming.source for naming, _ in hits),
        count=len(repeats),
        notes=['Each entry takes a label of its own, so the classes after it are shifted.'],
        conversions=coco_conversions(setup, mergeable, '--merge-categories'),
    )


def _coco_names(evidence: Evidence, alike: list[Naming]) -> Finding | None:
    setup, first = evidence.setup, alike[0]
    wanted, sources = first.wanted, [naming.source for naming in alike]
    reference = next((naming for naming in alike if naming.among(wanted) == wanted), None)
    matched = first.among(wanted)
    unlisted = [name for name in first.used if name not in set(wanted)]
    if first.source.classes.stock_default and not reference:
        if matched == wanted[: len(matched)] and matched and not unlisted:
            return None
        message = (
            f"no classes are given, so {first.source.kind.value}'s own {len(wanted)} names apply, "
            f'but {first.file} has {quoted(first.names, 5)}'
        )
        right = first.among(first.names)
        return names_finding(MISSING, ERROR, message, setup, sources, right, count=len(right))
    known = {name for naming in alike for name in naming.names}
    absent = [name for name in wanted if name not in known]
    if finding := missing_comma(setup, sources, absent, unlisted) or _misspelt(
        evidence, alike, absent
    ):
        return finding
    if absent:
        return _unmatched(setup, alike, absent, unlisted)
    if reference is None and len(matched) == len(wanted):
        wrong = [
            (str(n), repr(a), repr(b)) for n, (a, b) in enumerate(zip(matched, wanted)) if a != b
        ]
        message = (
            f'the classes are in another order than in {first.file}, so {len(wrong)} of '
            f'{len(wanted)} labels get the wrong name'
        )
        table = Table(('label', 'in the file', 'in the config'), wrong[:10])
        return names_finding(
            ORDER, ERROR, message, setup, sources, matched, count=len(wrong), table=table
        )
    return _files_differ(setup, reference or first, alike) or _panoptic(evidence, alike)


def _misspelt(evidence: Evidence, alike: list[Naming], absent: list[str]) -> Finding | None:
    """``absent`` are the names that no file has. Only these can be typos."""
    setup, wanted = evidence.setup, alike[0].wanted
    listed_names = set(wanted)
    pairs: dict[str, str] = {}
    sources = []
    for naming in alike:
        spare = [name for name in naming.names if name not in listed_names]
        found = {name: near for name in absent[:100] if (near := resembling(name, spare))}
        # 'Dog' beside 'dog' is one class under two names; 'car' beside 'cat' is not.
        plain = {plain_name(name): name for name in wanted}
        twins = [
            name for name in naming.used if name not in listed_names and plain_name(name) in plain
        ]
        found.update({plain[plain_name(name)]: name for name in twins})
        pairs = {**found, **pairs}
        sources += [naming.source] * bool(found)
    if not pairs:
        return None
    outcomes = [outcome for outcome in evidence.boxes if outcome.source in sources]
    hits = Hits.where(outcomes, lambda outcome: of_names(outcome, pairs.values()))
    both = any(name in alike[0].names for name in pairs)
    right = () if both else alike[0].among(pairs.get(name, name) for name in wanted)
    ours, theirs = next(iter(pairs.items()))
    return names_finding(
        NAME_MISMATCH,
        ERROR,
        f'the config says {ours!r}, but the files say {theirs!r}, so those boxes are dropped',
        setup,
        sources,
        right,
        [f'{name!r}: did you mean {near!r}?' for name, near in pairs.items()]
        + ['The files spell this class in more than one way, so rename it there.'] * both,
        **(hits.fields() if hits else {}),
    )


def _unmatched(
    setup: Setup, alike: list[Naming], absent: list[str], unlisted: list[str]
) -> Finding:
    first = alike[0]
    matched = first.among(first.wanted)
    shifted = matched != first.wanted[: len(matched)]
    scored = any(e.file and e.source_key == n.source.key for e in setup.evaluators for n in alike)
    if not matched:
        effect = 'so no box trains'
    elif shifted:
        effect = 'so later labels close the gap and get the wrong names'
    else:
        effect = 'so CocoMetric fails if it is ever predicted' if scored else 'so it never trains'
    background = all(str(name).lower() in BACKGROUND_NAMES for name in absent)
    # With as many names left over in the file, the list was evidently meant to name them all.
    whole = not matched or (len(unlisted) == len(absent) and not background)
    # Dropping a name is no repair if it may stand for one of the file's other categories.
    spare = background or not unlisted
    return names_finding(
        NAME_MISMATCH,
        ERROR
        if shifted or whole or not spare or (scored and setup.predicts_any_label)
        else WARNING,
        f'{first.file} has no category {quoted(absent, 5)}, {effect}',
        setup,
        [naming.source for naming in alike],
        first.among([*matched, *unlisted]) if whole else matched if spare else (),
        [f'Its categories are {quoted(first.names)}.'],
        count=len(absent),
    )


def _files_differ(setup: Setup, reference: Naming, alike: list[Naming]) -> Finding | None:
    wanted = reference.wanted

    def harmless(naming: Naming) -> bool:
        own = naming.among(wanted)
        scored = any(e.file and e.source_key == naming.source.key for e in setup.evaluators)
        return own == wanted or (own == wanted[: len(own)] and not scored)

    others = [naming for naming in alike if not harmless(naming)]
    if not others:
        return None
    other = others[0]
    lacking = [name for name in wanted if name not in other.names]
    how = f'lacks {quoted(lacking, 5)}' if lacking else 'lists its categories in another order'
    scoring = [
        e.file for e in setup.evaluators if e.file and e.file.value in {n.file for n in others}
    ]
    usable = reference.among(wanted) == wanted
    files = [naming.file for naming in others if usable]
    return FILES_DIFFER.found(
        ERROR,
        f'{other.file} {how}, so its labels do not mean what they mean in '
        + (reference.file if usable else 'the config'),
        [naming.source for naming in others],
        config=[*file_settings(n.source for n in others), *scoring, other.source.classes.setting],
        count=len(others),
        notes=[f'{n.file}: {quoted(n.among(wanted))}' for n in (reference, *others)]
        + ["Labels follow each file's order of categories, and the scores are wrong in silence."],
        conversions=coco_conversions(setup, files, '--categories-like', reference.file),
    )


def _panoptic(evidence: Evidence, alike: list[Naming]) -> Finding | None:
    for naming in alike:
        things = [category.thing for category in naming.categories]
        unlisted = [name for name in naming.used if name not in set(naming.wanted)]
        if naming.source.format.has_stuff is False:
            continue
        if unlisted:
            message = f'a panoptic dataset fails on unlisted categories: {quoted(unlisted)}'
            right = naming.among(naming.names)
            return names_finding(
                NAME_MISMATCH, ERROR, message, evidence.setup, [naming.source], right
            )
        if things != sorted(things, reverse=True):
            message = (
                f'{naming.file} lists stuff before things, but heads need things first in order'
            )
            return ORDER.found(
                ERROR, message, [naming.source], config=[naming.source.annotations.setting]
            )
    return None
