"""What the findings about the names in annotation files have in common."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any, Collection, Iterable, Mapping, Sequence

import numpy as np

from mmlabelcheck.core.outcome import BoxOutcome
from mmlabelcheck.core.report import ERROR, Conversion, Finding, Fix, Severity
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import BoxSource
from mmlabelcheck.core.words import agreeing, plural, quoted
from mmlabelcheck.labels.conversions import rename_conversions
from mmlabelcheck.labels.names import run_together
from mmlabelcheck.labels.patches import names_patch
from mmlabelcheck.rules.boxes.hits import Hits, distinct
from mmlabelcheck.rules.rule import Rule
from mmlabelcheck.rules.symptoms import LOADING_FAILS

# With wrong names, the boxes are dropped, and whatever counts the classes seems wrong too.
SYMPTOMS_OF_WRONG_NAMES = [
    *LOADING_FAILS,
    'checkpoint-differs',
    'export-names-differ',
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
CLASSES_MISSING = Rule(
    'classes-missing',
    """The dataset has no class names of its own.
    Without metainfo=dict(classes=...) a general dataset class has none, and one for a public
    dataset uses that dataset's names, which drops or misnames your classes.""",
    example='A CocoDataset reads your file, and has no metainfo.',
    repair='Add metainfo=dict(classes=...) to every dataset.',
    blocks_checks=True,
    hides=SYMPTOMS_OF_WRONG_NAMES,
)
_LONGEST_LIST = 3000  # characters; nobody pastes a longer one from a terminal
_MOST_SUGGESTIONS = 8


@dataclass(frozen=True)
class NameTable:
    """One class list of the config, beside the names in the files of the datasets that have it."""

    setup: Setup
    outcomes: Sequence[BoxOutcome]
    wanted: tuple[str, ...]
    absent: Sequence[str]  # These are only in the config, so only they can be typos.
    spare: Sequence[str]  # These are only in the files, and have boxes there.

    @property
    def sources(self) -> list[BoxSource]:
        return [outcome.source for outcome in self.outcomes]

    @cached_property
    def stored(self) -> Counter[str]:
        """The boxes that have each name in the files."""
        return count_names(self.outcomes)

    def found(
        self,
        message: str,
        right: Sequence[str],
        severity: Severity = ERROR,
        rule: Rule = CLASS_NAME_MISMATCH,
        notes: Sequence[str] = (),
        **details: Any,
    ) -> Finding:
        """``right`` is the list that fits the files, and empty where no list does."""
        setup, sources, fixes = self.setup, self.sources, []
        if right:
            alike = [one for one in setup.boxes if one.classes.names == sources[0].classes.names]
            fixes.append(Fix("use the files' names", names_patch(setup, alike, right)))
            listing = sources[0].classes.setting.assignment(tuple(right))
            if len(listing) <= _LONGEST_LIST:
                notes = [*notes, f'The list that fits the files: {listing}']
        config = [source.classes.setting for source in sources]
        return rule.found(
            severity, message, sources, config=config, notes=notes, fixes=fixes, **details
        )

    def only(self, sources: Collection[BoxSource]) -> NameTable:
        return replace(self, outcomes=[one for one in self.outcomes if one.source in sources])

    def select_boxes(self, names: Iterable[str]) -> Hits:
        """Return the boxes that have one of these names in the files."""
        chosen = set(names)
        return Hits.where(self.outcomes, lambda outcome: have_names(outcome, chosen))

    def describe_loss(self, names: Iterable[str]) -> str:
        """As in "12 boxes are dropped", for the boxes that have one of these names in the files."""
        hits = self.select_boxes(names)
        if any(source.format.fails_on_unknown_names for source in hits.sources):
            return f'the dataset fails with a KeyError on {plural(hits.count, "box")}'
        return f'{plural(hits.count, "box")} {agreeing(hits.count, "is", "are")} dropped'

    def report_defaults(self, consequence: str, right: Sequence[str], **details: Any) -> Finding:
        """The config gives no classes, so those of a public dataset apply."""
        kind, count = self.sources[0].kind.value, len(self.wanted)
        message = f"no classes are given, so {kind}'s own {count} names apply, {consequence}"
        return self.found(message, right, rule=CLASSES_MISSING, **details)

    def find_missing_comma(self) -> Finding | None:
        joined = {n: parts for n in self.absent[:100] if (parts := run_together(n, self.spare))}
        if not joined:
            return None
        right = [part for name in self.wanted for part in joined.get(name, [name])]
        name, parts = next(iter(joined.items()))
        lost = self.describe_loss(chain(*joined.values()))
        message = f'{name!r} is {quoted(parts)} without a comma between them, so {lost}'
        return self.found(message, right, count=len(joined))

    def report_misspelt(
        self,
        pairs: Sequence[tuple[str, str]],
        files: str,
        right: Sequence[str],
        notes: Sequence[str],
        severity: Severity = ERROR,
    ) -> Finding:
        """Each pair is a name of the config, and the like name of the files."""
        (ours, theirs), lost = pairs[0], [theirs for _, theirs in pairs]
        message = (
            f'the config says {ours!r}, but {files} say {theirs!r}{and_others(len(pairs))}, '
            f'so {self.describe_loss(lost)}'
        )
        hits = self.select_boxes(lost)
        affected = hits.affected() if hits else None
        return self.found(message, right, severity, notes=notes, affected=affected)

    def suggest_spellings(self, spellings: Mapping[str, str]) -> list[str]:
        """``spellings`` leads from a name of the config to the like name of the files."""
        notes = []
        for ours, theirs in islice(spellings.items(), _MOST_SUGGESTIONS):
            counts = {name: self.select_boxes([name]).count for name in (ours, theirs)}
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

    def respell(self, pairs: Iterable[tuple[str, str]]) -> tuple[Conversion, ...]:
        """Of each pair of spellings that the files both have, the rarer becomes the commoner."""
        ordered = (sorted(reversed(pair), key=self.stored.__getitem__) for pair in pairs)
        renames = {rare: common for rare, common in ordered if self.stored[rare]}
        return rename_conversions(self.setup, self.outcomes, renames)


def and_others(count: int) -> str:
    """For a headline that names the first of so many misspelt names."""
    return f' (and {plural(count - 1, "more name")})' if count > 1 else ''


def have_names(outcome: BoxOutcome, names: Collection[str]) -> np.ndarray:
    indices = [i for i, category in enumerate(outcome.data.categories) if category.name in names]
    return np.isin(outcome.data.category, indices)


def count_names(outcomes: Iterable[BoxOutcome]) -> Counter[str]:
    """The boxes that have each name in the files."""
    counts: Counter[str] = Counter()
    for outcome in distinct(outcomes):
        amounts = np.bincount(outcome.data.category[outcome.data.category >= 0]).tolist()
        for category, amount in zip(outcome.data.categories, amounts):
            counts[category.name] += amount
    return +counts
