"""What the findings about the names in annotation files have in common."""

from __future__ import annotations

from collections import Counter
from itertools import chain, islice
from typing import Iterable, Mapping, Sequence

import numpy as np

from mmlabelcheck.core.outcome import BoxOutcome
from mmlabelcheck.core.report import ERROR, Conversion, Finding, Fix, Severity, Table
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import BoxSource
from mmlabelcheck.core.words import agreeing, plural, quoted
from mmlabelcheck.labels.conversions import rename_conversions
from mmlabelcheck.labels.names import run_together
from mmlabelcheck.labels.patches import names_patch
from mmlabelcheck.rules.boxes.hits import Hits, distinct
from mmlabelcheck.rules.rule import Affected, Rule

# With wrong names, the boxes are dropped, and whatever counts the classes seems wrong too.
SYMPTOMS_OF_WRONG_NAMES = [
    'checkpoint-differs',
    'export-names-differ',
    'pipeline-fails',
    'dataset-empty',
    'dataset-build-failed',
    'images-dropped',
    'head-too-small',
    'head-too-large',
    'classes-differ',
    'palette-length',
]
CLASS_NAME_MISMATCH = Rule(
    'class-name-mismatch',
    """A class name of the config is not in the annotation files.
    Names match exactly, case and spaces included. Boxes of an unmatched name are dropped without a
    message, and in a COCO file the later labels close the gap, so they get the wrong names. A DOTA
    dataset fails on such a name.""",
    example="The config says 'Dog', and the file says 'dog'.",
    repair='Spell the names as the file does.',
    blocks_checks=True,
    hides=[*SYMPTOMS_OF_WRONG_NAMES, 'class-lost'],
)
_LONGEST_LIST = 3000  # characters; nobody pastes a longer one from a terminal
_MOST_SUGGESTIONS = 8


def names_finding(
    rule: Rule,
    severity: Severity,
    message: str,
    setup: Setup,
    sources: Sequence[BoxSource],
    *,
    right: Sequence[str],
    notes: Sequence[str] = (),
    affected: Affected | None = None,
    count: int | None = None,
    table: Table | None = None,
) -> Finding:
    """``right`` is the list that fits the files, and empty where no list does."""
    fixes = []
    if right:
        alike = [
            source for source in setup.boxes if source.classes.names == sources[0].classes.names
        ]
        fixes.append(Fix("use the files' names", names_patch(setup, alike, right)))
        listing = sources[0].classes.setting.assignment(tuple(right))
        if len(listing) <= _LONGEST_LIST:
            notes = [*notes, f'The list that fits the files: {listing}']
    return rule.found(
        severity,
        message,
        sources,
        affected=affected,
        count=count,
        config=[source.classes.setting for source in sources],
        table=table,
        notes=notes,
        fixes=fixes,
    )


def and_others(count: int) -> str:
    """For a headline that names the first of so many misspelt names."""
    return f' (and {plural(count - 1, "more name")})' if count > 1 else ''


def suggest_spellings(spellings: Mapping[str, str], outcomes: Sequence[BoxOutcome]) -> list[str]:
    """``spellings`` leads from a name of the config to the like name of the files."""

    def count(name: str) -> int:
        return Hits.where(outcomes, lambda outcome: have_names(outcome, [name])).count

    notes = []
    for ours, theirs in islice(spellings.items(), _MOST_SUGGESTIONS):
        counts = {ours: count(ours), theirs: count(theirs)}
        rare, common = sorted((theirs, ours), key=counts.__getitem__)
        if counts[rare]:
            notes.append(
                f'{rare!r} ({plural(counts[rare], "box")}) looks like a misspelling of '
                f'{common!r} ({plural(counts[common], "box")}).'
            )
        else:
            boxes = plural(counts[theirs], 'box')
            notes.append(f'No box has the name {ours!r}. Did you mean {theirs!r} ({boxes})?')
    return notes


def have_names(outcome: BoxOutcome, names: Iterable[str]) -> np.ndarray:
    chosen = set(names)
    indices = [i for i, category in enumerate(outcome.data.categories) if category.name in chosen]
    return np.isin(outcome.data.category, indices)


def dropped_boxes(outcomes: Iterable[BoxOutcome], names: Iterable[str]) -> str:
    """As in "12 boxes are dropped", for the boxes that have one of these names in the files."""
    chosen = list(names)
    hits = Hits.where(outcomes, lambda outcome: have_names(outcome, chosen))
    count = hits.count
    if any(source.format.fails_on_unknown_names for source in hits.sources):
        return f'the dataset fails with a KeyError on {plural(count, "box")}'
    return f'{plural(count, "box")} {agreeing(count, "is", "are")} dropped'


def missing_comma(
    setup: Setup, outcomes: Sequence[BoxOutcome], absent: Sequence[str], spare: Sequence[str]
) -> Finding | None:
    joined = {name: parts for name in absent[:100] if (parts := run_together(name, spare))}
    if not joined:
        return None
    sources = [outcome.source for outcome in outcomes]
    right = [part for name in sources[0].classes.names or () for part in joined.get(name, [name])]
    name, parts = next(iter(joined.items()))
    lost = dropped_boxes(outcomes, chain(*joined.values()))
    message = f'{name!r} is {quoted(parts)} without a comma between them, so {lost}'
    return names_finding(
        CLASS_NAME_MISMATCH, ERROR, message, setup, sources, right=right, count=len(joined)
    )


def count_names(outcomes: Iterable[BoxOutcome]) -> Counter[str]:
    """The boxes that have each name in the files."""
    counts: Counter[str] = Counter()
    for outcome in distinct(outcomes):
        amounts = np.bincount(outcome.data.category[outcome.data.category >= 0]).tolist()
        for category, amount in zip(outcome.data.categories, amounts):
            counts[category.name] += amount
    return +counts


def respell(
    setup: Setup, outcomes: Sequence[BoxOutcome], pairs: Iterable[tuple[str, str]]
) -> tuple[Conversion, ...]:
    """Of each pair of spellings that the files both have, the rarer becomes the commoner."""
    counts = count_names(outcomes)
    ordered = (sorted(pair, key=counts.__getitem__) for pair in pairs)
    renames = {rare: common for rare, common in ordered if counts[rare]}
    return rename_conversions(setup, outcomes, renames)
