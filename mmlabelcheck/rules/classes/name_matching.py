"""Near misses between class names, and the finding that offers the right list."""

from __future__ import annotations

import re
from difflib import SequenceMatcher
from typing import Any, Iterable, Sequence

import numpy as np

from mmlabelcheck.model.outcome import BoxOutcome
from mmlabelcheck.model.report import ERROR, Finding, Fix, Severity
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import BoxSource
from mmlabelcheck.model.words import quoted
from mmlabelcheck.rules.classes.class_lists import FOLLOW_FROM_NAMES, names_patch
from mmlabelcheck.rules.rule import Rule

NAME_MISMATCH = Rule(
    'class-name-mismatch',
    """A class name of the config is not in the annotation files.
    Names match exactly, case and spaces included. Boxes of an unmatched name are dropped without a
    message, and in a COCO file the later labels close the gap, so they get the wrong names.""",
    (*FOLLOW_FROM_NAMES, 'class-lost'),
    hides=True,
)


def plain_name(name: Any) -> str:
    return re.sub(r'[\s_\-\u200b\ufeff]+', '', str(name)).casefold()


def resembling(name: str, candidates: Iterable[str]) -> str | None:
    def likeness(other: str) -> float:
        ours, theirs = plain_name(name), plain_name(other)
        if ours == theirs:
            return 2
        if re.sub(r'\d', '', ours) == re.sub(r'\d', '', theirs):
            return 0  # class1 and class2 are two classes
        one_slip = len(ours) == len(theirs) > 2 and (
            sorted(ours) == sorted(theirs) or sum(a != b for a, b in zip(ours, theirs)) == 1
        )
        return max(SequenceMatcher(None, ours, theirs).ratio(), 0.8 * one_slip)

    best = max(candidates, key=likeness, default=None)
    return best if best is not None and likeness(best) >= 0.8 else None


def _paste(names: Sequence[str]) -> str:
    return f'classes={tuple(names)!r}'


def names_finding(
    rule: Rule,
    severity: Severity,
    message: str,
    setup: Setup,
    named: Sequence[BoxSource],
    right: Sequence[str],
    notes: Sequence[str] = (),
    **more: Any,
) -> Finding:
    alike = [s for s in setup.boxes if s.classes.names == named[0].classes.names]
    more.setdefault('sources', named)
    return rule.found(
        severity,
        message,
        config=[source.classes.setting for source in named],
        notes=[*notes, f'The list that fits the files: {_paste(right)}' if right else None],
        fixes=[Fix("use the files' names", names_patch(setup, alike, right))] if right else [],
        **more,
    )


def of_names(outcome: BoxOutcome, names: Iterable[str]) -> np.ndarray:
    chosen = set(names)
    indices = [i for i, category in enumerate(outcome.data.categories) if category.name in chosen]
    return np.isin(outcome.data.category, indices)


def run_together(name: str, candidates: Iterable[str]) -> list[str]:
    """The names that Python joined into this one, because a comma between them is missing."""
    known = sorted(filter(None, map(str, candidates)), key=len, reverse=True)
    rest = str(name)
    parts: list[str] = []
    while part := next((other for other in known if rest.startswith(other)), None):
        parts, rest = [*parts, part], rest[len(part) :]
    return parts if not rest and len(parts) > 1 else []


def missing_comma(
    setup: Setup, sources: Sequence[BoxSource], absent: Sequence[str], spare: Sequence[str]
) -> Finding | None:
    joined = {name: parts for name in absent[:100] if (parts := run_together(name, spare))}
    if not joined:
        return None
    name, parts = next(iter(joined.items()))
    right = [part for name in sources[0].classes.names or () for part in joined.get(name, [name])]
    message = (
        f'{name!r} is {quoted(parts)} without a comma between them, so their boxes are dropped'
    )
    return names_finding(NAME_MISMATCH, ERROR, message, setup, sources, right, count=len(joined))
