"""A thumbnail with marks on it."""

from __future__ import annotations

from typing import NamedTuple, Sequence


class Mark(NamedTuple):
    """Positions are in the thumbnail's pixels. Text is left to the page, which has the fonts."""

    shape: str  # 'box', 'ring' or 'text'
    left: float
    top: float
    right: float
    bottom: float
    text: str = ''


class Picture(NamedTuple):
    uri: str
    width: int
    height: int
    marks: Sequence[Mark]
