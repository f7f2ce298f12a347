"""Which known word a mistyped one was meant to be."""

from __future__ import annotations

from difflib import SequenceMatcher
from typing import Iterable

_SHORTEST = 4  # In a shorter word, one other letter makes another word.
_LETTERS_FOR_TWO_SLIPS = 9


def list_alike(word: str, known: Iterable[str]) -> list[str]:
    """Return the known words that differ only by case or by a slip, the nearest first.

    A slip is one letter that is added, left out or replaced, or two that are exchanged.
    """
    slips = {one: _count_slips(word.lower(), one.lower()) for one in known if one != word}
    alike = [one for one, count in slips.items() if count <= _allow_slips(word, one)]
    return sorted(
        alike, key=lambda one: (slips[one], -SequenceMatcher(None, word, one).ratio(), one)
    )


def _allow_slips(word: str, other: str) -> int:
    if max(len(word), len(other)) < _SHORTEST:
        return 0
    return 2 if min(len(word), len(other)) >= _LETTERS_FOR_TWO_SLIPS else 1


def _count_slips(word: str, other: str) -> int:
    if abs(len(word) - len(other)) > 2:
        return max(len(word), len(other))
    places = [place for place, (a, b) in enumerate(zip(word, other)) if a != b]
    if len(word) == len(other) and len(places) == 1:
        return 1
    if len(places) == 2 and places[1] - places[0] == 1 and sorted(word) == sorted(other):
        return 1
    changes = [one for one in SequenceMatcher(None, word, other).get_opcodes() if one[0] != 'equal']
    return sum(max(end - start, to - begin) for _, start, end, begin, to in changes)


def list_alike_classes(name: str, known: Iterable[str]) -> list[str]:
    """Return the class names that differ by one slip.

    A name that adds to a known one is that of a subclass, but not a plural or a doubled letter.
    """
    near = [one for one in list_alike(name, known) if _count_slips(name.lower(), one.lower()) < 2]
    return [one for one in near if one not in name or name in (f'{one}s', one + one[-1])]
