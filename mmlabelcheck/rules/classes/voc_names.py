"""The config's class names against the object names in VOC and DOTA files."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Callable

from mmlabelcheck.core.box_formats import LabelledBy
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.report import ERROR, WARNING, Finding, Severity
from mmlabelcheck.core.words import quoted
from mmlabelcheck.labels.names import plain_name, resembling
from mmlabelcheck.rules.boxes.hits import select_annotated
from mmlabelcheck.rules.classes.name_matching import (
    CLASS_NAME_MISMATCH,
    CLASSES_MISSING,
    NameTable,
    count_names,
)
from mmlabelcheck.rules.judging import Cause, FirstCause, Results, check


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
        stored = count_names(outcomes)
        absent = [name for name in wanted if name not in stored]
        if spare := sorted(set(stored) - set(wanted)):
            names = NameTable(evidence.setup, outcomes, wanted, absent, spare)
            yield FirstCause(cause(names) for cause in _CAUSES)


def _must_all_be_listed(names: NameTable) -> bool:
    return names.sources[0].format.fails_on_unknown_names


def _default_names(names: NameTable) -> Cause | None:
    if not names.sources[0].classes.stock_default or 2 * len(names.absent) <= len(names.wanted):
        return None
    loss = f'and {names.describe_loss(names.spare)}: those of {quoted(names.spare, 5)}'
    finding = names.report_defaults(loss, right=sorted(names.stored))
    return Cause(finding, rest=lambda: iter(()))  # it accounts for every name


def _find_near_misses(names: NameTable) -> dict[str, str]:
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


def _misspelt(names: NameTable) -> Finding | None:
    pairs = [(ours, theirs) for theirs, ours in _find_near_misses(names).items()]
    if not pairs:
        return None
    right, notes = [], ['Other files spell it as the config does, so rename it in these.']
    if renames := {ours: theirs for ours, theirs in pairs if ours not in names.stored}:
        right = [renames.get(name, name) for name in names.wanted]
        notes = names.suggest_spellings(renames)
    much = any(names.stored[theirs] >= names.stored[ours] for ours, theirs in pairs)
    severity: Severity = ERROR if much or _must_all_be_listed(names) else WARNING
    finding = names.report_misspelt(pairs, 'label files', right, notes, severity)
    return replace(finding, conversions=names.respell(pairs))


def _unmatched(names: NameTable) -> Finding | None:
    absent, spare = names.absent, names.spare
    complete = all(outcome.data.complete for outcome in names.outcomes)
    none_matches = len(absent) == len(names.wanted)
    if _must_all_be_listed(names) or (not none_matches and not (absent and complete)):
        return None
    return names.found(
        f'no file has {quoted(absent, 5)}, while {names.describe_loss(spare)}: '
        f'those of {quoted(spare, 5)}',
        [*(name for name in names.wanted if name in names.stored), *spare],
        ERROR if none_matches and complete else WARNING,
        count=len(absent),
    )


def _unlisted(names: NameTable) -> Finding | None:
    if not _must_all_be_listed(names):
        return None
    spare, complete = names.spare, all(outcome.data.complete for outcome in names.outcomes)
    # With as many names left over in the config, the list was meant to name those of the files.
    replaces = complete and len(names.absent) == len(spare)
    kept = [name for name in names.wanted if name in names.stored or not replaces]
    message = f'the config does not list {quoted(spare, 5)}, so {names.describe_loss(spare)}'
    return names.found(message, [*kept, *spare], affected=names.select_boxes(spare).affected())


# The most specific cause first.
_CAUSES: tuple[Callable[[NameTable], Finding | Cause | None], ...] = (
    _default_names,
    NameTable.find_missing_comma,
    _misspelt,
    _unmatched,
    _unlisted,
)
