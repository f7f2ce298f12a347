"""Numbers, lists and names as messages spell them."""

from __future__ import annotations

import re
from typing import Iterable

from mmlabelcheck.core.spelling import Language, spelled

# Control characters, marks that reorder text, and bytes that were not valid in a file name.
_UNPRINTABLE = re.compile('[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]')


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)


def plural(count: int, noun: str) -> str:
    if count == 1:
        return f'1 {noun}'
    if noun.endswith('ry'):
        return f'{count:,} {noun[:-1]}ies'
    return f'{count:,} {noun}{"es" if noun.endswith(("s", "x")) else "s"}'


def listed(items: Iterable[object], most: int = 8, joint: str = 'and') -> str:
    words = [str(item) for item in items]
    if len(words) > most:
        return f'{", ".join(words[:most])} {joint} {len(words) - most:,} more'
    return f'{", ".join(words[:-1])} {joint} {words[-1]}' if len(words) > 1 else ''.join(words)


def quoted(names: Iterable[object], most: int = 8) -> str:
    return listed(map(repr, names), most)


def alternatives(names: Iterable[object], most: int = 8) -> str:
    """For a sentence that denies them all, as in "has no 'a' or 'b'"."""
    return listed(map(repr, names), most, 'or')


def spans(values: Iterable[float], most: int = 10) -> str:
    """Sorted values, with runs written as 0..5."""
    runs: list[list[float]] = []
    for value in sorted(values):
        if runs and value == runs[-1][-1] + 1:
            runs[-1].append(value)
        else:
            runs.append([value])
    words: list[str] = []
    for run in runs:
        words += [f'{run[0]}..{run[-1]}'] if len(run) > 2 else [str(value) for value in run]
    return listed(words, most)


def label_range(classes: int) -> str:
    return f'0..{classes - 1}' if classes > 1 else '0'


def share(part: float, total: float) -> str:
    fraction = part / total if total else 0
    return '<0.1%' if 0 < fraction < 0.001 else f'{fraction:.1%}'


def brief(value: object, width: int = 70, language: Language = 'python') -> str:
    """A value as its file writes it, cut to fit a line."""
    text = spelled(value, language)
    if len(text) <= width:
        return text
    length = f' ({plural(len(value), "entry")})' if isinstance(value, (list, tuple)) else ''
    return f'{text[: width - 3]}...{length}'


def agreeing(count: int, one: str, many: str) -> str:
    """The form of a verb or a pronoun that suits this count."""
    return one if count == 1 else many
