"""What becomes of a row that a reviewer has marked as wrong."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from mmlabelcheck.core.review import ReviewRow
from mmlabelcheck.core.words import alternatives, printable

HAS_CHANGED = 'its label has changed since the review'


class Refused(Exception):
    """The row cannot be trusted, or these labels cannot be written. The text says why."""


class Done(NamedTuple):
    """Either part may be empty."""

    change: str = ''  # It completes "corrected: ...", as in "box removed".
    task: str = ''  # Only a person can do this.


ALREADY_DONE = Done('label corrected before')  # The config reads the copies of an earlier round.


def find_label(name: str, names: Sequence[str]) -> int | None:
    """Return the label with this name. Letter case counts only where two names differ by it."""
    for spell in (str.strip, lambda text: text.strip().lower()):
        if found := [n for n, one in enumerate(names) if spell(printable(str(one))) == spell(name)]:
            return found[0]
    return None


def find_correct_label(row: ReviewRow, names: Sequence[str]) -> int | None:
    """Return the class that the reviewer has chosen, if there is one."""
    if not row.correct_class:
        return None
    if (label := find_label(row.correct_class, names)) is None:
        raise Refused(f'there is no class {row.correct_class!r}; write {alternatives(names, 20)}')
    return label
