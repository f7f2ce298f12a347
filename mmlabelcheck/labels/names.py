"""Near misses between class names."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect
from difflib import SequenceMatcher
from functools import partial
from typing import Iterable, Mapping, Sequence

_ALIKE = 0.8
_MOST_COMPARISONS = 10_000


def plain_name(name: object) -> str:
    """Return a name without its case, its gaps, and the form in which its letters are encoded."""
    return re.sub(r'[\s_\-\u200b\ufeff]+', '', unicodedata.normalize('NFKC', str(name))).casefold()


def find_moved(names: Sequence[str] | None, other: Mapping[int, str]) -> list[int]:
    """Return the labels whose name stands at another label in ``other``."""
    known = set(map(plain_name, other.values()))
    return [
        label
        for label, name in enumerate(map(plain_name, names or ()))
        if name in known and name != plain_name(other.get(label, ''))
    ]


def resembling(names: Iterable[str], candidates: Iterable[str]) -> dict[str, str]:
    """The candidate that each name seems to mean, for those that have one."""
    by_plain_name: dict[str, str] = {}
    for candidate in candidates:
        by_plain_name.setdefault(plain_name(candidate), candidate)
    forwards, backwards = sorted(by_plain_name), sorted(name[::-1] for name in by_plain_name)
    names = list(names)
    is_quick = len(names) * len(forwards) <= _MOST_COMPARISONS
    found = {}
    for name in names:
        ours = plain_name(name)
        if ours in by_plain_name:
            found[name] = by_plain_name[ours]
            continue
        others: Iterable[str] = by_plain_name
        if not is_quick:  # a slip leaves the beginning or the end as it was
            others = _neighbours(ours, forwards)
            others += [other[::-1] for other in _neighbours(ours[::-1], backwards)]
        best = max(others, key=partial(_likeness, ours), default=None)
        if best is not None and _likeness(ours, best) >= _ALIKE:
            found[name] = by_plain_name[best]
    return found


def _neighbours(name: str, in_order: list[str]) -> list[str]:
    """Those beside its place that have nearly the same letters."""
    place, letters = bisect(in_order, name), set(name)
    beside = in_order[max(0, place - 2) : place + 2]
    return [other for other in beside if len(letters.symmetric_difference(other)) <= 3]


def _likeness(ours: str, theirs: str) -> float:
    if re.sub(r'\d', '', ours) == re.sub(r'\d', '', theirs):
        return 0  # class1 and class2 are two classes
    one_slip = len(ours) == len(theirs) > 2 and (
        sorted(ours) == sorted(theirs) or sum(a != b for a, b in zip(ours, theirs)) == 1
    )
    ratio = SequenceMatcher(None, ours, theirs).ratio()
    return max(ratio, _ALIKE) if one_slip else ratio


def run_together(name: str, candidates: Iterable[str]) -> list[str]:
    """The names that Python joined into this one, because a comma between them is missing."""
    known = sorted(filter(None, map(str, candidates)), key=len, reverse=True)
    rest = str(name)
    parts: list[str] = []
    while part := next((other for other in known if rest.startswith(other)), None):
        parts, rest = [*parts, part], rest[len(part) :]
    return parts if not rest and len(parts) > 1 else []
