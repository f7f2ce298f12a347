"""The config's class names against the object names in VOC and DOTA files."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Callable, Sequence

from mmlabelcheck.core.box_formats import LabelledBy
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.report import ERROR, WARNING, Finding
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import BoxSource
from mmlabelcheck.core.words import quoted
from mmlabelcheck.labels.names import plain_name, resembling
from mmlabelcheck.rules.boxes.hits import Hits, select_annotated
from mmlabelcheck.rules.classes.class_lists import CLASSES_MISSING
from mmlabelcheck.rules.classes.name_matching import (
    CLASS_NAME_MISMATCH,
    and_others,
    count_names,
    dropped_boxes,
    have_names,
    missing_comma,
    names_finding,
    respell,
    suggest_spellings,
)
from mmlabelcheck.rules.judging import Cause, FirstCause, Results, check


@dataclass(frozen=True)
class _Names:
    """One class list, beside the names in the files of the datasets that have it."""

    setup: Setup
    outcomes: Sequence[BoxOutcome]
    wanted: tuple[str, ...]
    stored: Counter[str]  # boxes by name

    @property
    def sources(self) -> list[BoxSource]:
        return [outcome.source for outcome in self.outcomes]

    @property
    def must_all_be_listed(self) -> bool:
        return self.sources[0].format.fails_on_unknown_names

    @property
    def spare(self) -> list[str]:
        """Only in the files."""
        return sorted(set(self.stored) - set(self.wanted))

    @property
    def absent(self) -> list[str]:
        """Only in the config."""
        return [name for name in self.wanted if name not in self.stored]


@check(
    'the class names against those in the label files',
    emits=[CLASSES_MISSING, CLASS_NAME_MISMATCH],
    reads=['labels'],
)
def check_voc_names(evidence: Evidence) -> Results:
    by_list: dict[tuple[str, ...], list[BoxOutcome]] = defaultdict(list)
    for outcome in select_annotated(evidence):
        source = outcome.source
        if (
            source.format.labelled_by is LabelledBy.NAME
            and source.classes.names
            and not source.classes.broken
        ):
            by_list[source.classes.names].append(outcome)
    for wanted, outcomes in by_list.items():
        names = _Names(evidence.setup, outcomes, wanted, count_names(outcomes))
        if names.spare:
            yield FirstCause(cause(names) for cause in _CAUSES)


def _default_names(names: _Names) -> Cause | None:
    first = names.sources[0]
    if not first.classes.stock_default or 2 * len(names.absent) <= len(names.wanted):
        return None
    message = (
        f"no classes are given, so {first.kind.value}'s own {len(names.wanted)} names apply, "
        f'and {dropped_boxes(names.outcomes, names.spare)}: those of {quoted(names.spare, 5)}'
    )
    finding = names_finding(
        CLASSES_MISSING, ERROR, message, names.setup, names.sources, right=sorted(names.stored)
    )
    return Cause(finding, rest=lambda: iter(()))  # it accounts for every name


def _missing_comma(names: _Names) -> Finding | None:
    return missing_comma(names.setup, names.outcomes, names.absent, names.spare)


def _find_near_misses(names: _Names) -> dict[str, str]:
    """From the files' spelling to the config's."""
    spare = names.spare
    meant = {near: name for name, near in resembling(names.absent, spare).items()}
    for name, near in resembling(spare, names.wanted).items():
        # Beside a class that occurs, only another case or a rare slip is a misspelling.
        slip = len(name) > 4 or sorted(name) == sorted(near)  # 'car' is no slip of 'cat'
        rare = names.stored[name] * 10 <= names.stored[near]
        if plain_name(name) == plain_name(near) or (slip and rare):
            meant.setdefault(name, near)
    return meant


def _misspelt(names: _Names) -> Finding | None:
    meant = _find_near_misses(names)
    if not meant:
        return None
    hits = Hits.where(names.outcomes, lambda outcome: have_names(outcome, meant))
    renames = {ours: theirs for theirs, ours in meant.items() if ours not in names.stored}
    if renames:
        right = [renames.get(name, name) for name in names.wanted]
        notes = suggest_spellings(renames, names.outcomes)
    else:
        right, notes = [], ['Other files spell it as the config does, so rename it in these.']
    much = any(names.stored[theirs] >= names.stored[ours] for theirs, ours in meant.items())
    theirs, ours = next(iter(meant.items()))
    finding = names_finding(
        CLASS_NAME_MISMATCH,
        ERROR if much or names.must_all_be_listed else WARNING,
        f'the config says {ours!r}, but label files say {theirs!r}{and_others(len(meant))}, '
        f'so {dropped_boxes(names.outcomes, meant)}',
        names.setup,
        names.sources,
        right=right,
        notes=notes,
        affected=hits.affected(),
    )
    return replace(finding, conversions=respell(names.setup, names.outcomes, meant.items()))


def _unmatched(names: _Names) -> Finding | None:
    absent, spare = names.absent, names.spare
    complete = all(outcome.data.complete for outcome in names.outcomes)
    none_matches = len(absent) == len(names.wanted)
    if names.must_all_be_listed or (not none_matches and not (absent and complete)):
        return None
    return names_finding(
        CLASS_NAME_MISMATCH,
        ERROR if none_matches and complete else WARNING,
        f'no file has {quoted(absent, 5)}, while {dropped_boxes(names.outcomes, spare)}: '
        f'those of {quoted(spare, 5)}',
        names.setup,
        names.sources,
        right=[*(name for name in names.wanted if name in names.stored), *spare],
        count=len(absent),
    )


def _unlisted(names: _Names) -> Finding | None:
    if not names.must_all_be_listed:
        return None
    spare, complete = names.spare, all(outcome.data.complete for outcome in names.outcomes)
    # With as many names left over in the config, the list was meant to name those of the files.
    replaces = complete and len(names.absent) == len(spare)
    kept = [name for name in names.wanted if name in names.stored or not replaces]
    return names_finding(
        CLASS_NAME_MISMATCH,
        ERROR,
        f'the config does not list {quoted(spare, 5)}, so {dropped_boxes(names.outcomes, spare)}',
        names.setup,
        names.sources,
        right=[*kept, *spare],
        affected=Hits.where(names.outcomes, lambda outcome: have_names(outcome, spare)).affected(),
    )


# The most specific cause first.
_CAUSES: tuple[Callable[[_Names], Finding | Cause | None], ...] = (
    _default_names,
    _missing_comma,
    _misspelt,
    _unmatched,
    _unlisted,
)
