"""Place the names on a picture so that none covers another."""

from __future__ import annotations

import unicodedata
from typing import Iterator, NamedTuple

from mmlabelcheck.core.picture import Mark, Picture

# These are in the picture's pixels. The page squeezes each text into the width of its tag.
TAG_HEIGHT = 16
_LETTER_WIDTH = 7
_MOST_LETTERS = 22


class NameTag(NamedTuple):
    """A name on a coloured ground."""

    left: float
    top: float
    width: float
    text: str
    name: str  # The text may be a shortened form of this.

    def overlaps(self, other: NameTag) -> bool:
        beside = self.left >= other.left + other.width or other.left >= self.left + self.width
        return not beside and abs(self.top - other.top) < TAG_HEIGHT


def place_tags(picture: Picture) -> list[NameTag]:
    """A mark with no free place near it gets no tag. Its colour and the legend still name it."""
    tags: list[NameTag] = []
    for mark in (mark for mark in picture.marks if mark.text):
        places = _list_places(mark, picture)
        if tag := next((one for one in places if not any(map(one.overlaps, tags))), None):
            tags.append(tag)
    return tags


def _list_places(mark: Mark, picture: Picture) -> Iterator[NameTag]:
    """The best one comes first."""
    text = mark.text if len(mark.text) <= _MOST_LETTERS else mark.text[: _MOST_LETTERS - 1] + '…'
    letters = sum(2 if unicodedata.east_asian_width(letter) in 'WF' else 1 for letter in text)
    width = letters * _LETTER_WIDTH + 6
    centred, middle = (mark.left + mark.right - width) / 2, (mark.top + mark.bottom) / 2
    if mark.shape == 'box':
        tops = [mark.top - TAG_HEIGHT, mark.bottom, mark.top, mark.bottom - TAG_HEIGHT]
        corners = [(left, top) for top in tops for left in (mark.left, mark.right - width)]
    else:
        steps = (-2, 1) if mark.shape == 'ring' else (-0.5, -1.5, 0.5)
        corners = [(centred, middle + step * TAG_HEIGHT) for step in steps]
    for left, top in corners:
        left = max(0, min(left, picture.width - width))
        top = max(0, min(top, picture.height - TAG_HEIGHT))
        yield NameTag(round(left), round(top), width, text, mark.text)
