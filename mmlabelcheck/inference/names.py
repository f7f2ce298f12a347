"""Near misses between class names."""

from __future__ import annotations

import re
from difflib import SequenceMatcher
from typing import Iterable


def plain_name(name: object) -> str:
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
        ratio = SequenceMatcher(None, ours, theirs).ratio()
        return max(ratio, 0.8) if one_slip else ratio

    best = max(candidates, key=likeness, default=None)
    return best if best is not None and likeness(best) >= 0.8 else None


def run_together(name: str, candidates: Iterable[str]) -> list[str]:
    """The names that Python joined into this one, because a comma between them is missing."""
    known = sorted(filter(None, map(str, candidates)), key=len, reverse=True)
    rest = str(name)
    parts: list[str] = []
    while part := next((other for other in known if rest.startswith(other)), None):
        parts, rest = [*parts, part], rest[len(part) :]
    return parts if not rest and len(parts) > 1 else []
