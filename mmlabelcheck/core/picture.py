"""A thumbnail with marks on it."""

from __future__ import annotations

from typing import Literal, NamedTuple, Sequence


class Mark(NamedTuple):
    """Positions are in the thumbnail's pixels. Text is left to the page, which has the fonts."""

    shape: Literal['box', 'ring', 'text']
    left: float
    top: float
    right: float
    bottom: float
    text: str = ''
    outline: Sequence[float] = ()  # of a rotated box: x and y of each corner


class Picture(NamedTuple):
    """A small image as a data URI, and what to draw on it."""

    uri: str
    width: int
    height: int
    marks: Sequence[Mark]


class Example(NamedTuple):
    """A picture of valid labels."""

    picture: Picture
    path: str
    caption: str = ''


class ClassExamples(NamedTuple):
    """The pictures of one class. Each caption is a split."""

    name: str
    examples: Sequence[Example]


class Gallery(NamedTuple):
    """What shows whether the data is what the user thinks."""

    classes: Sequence[ClassExamples] = ()
    augmented: Sequence[Example] = ()
    notes: Sequence[str] = ()
