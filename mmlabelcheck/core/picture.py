"""A thumbnail with marks on it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.sources import Split


class Mark(NamedTuple):
    """Positions are in the thumbnail's pixels. Text is left to the page, which has the fonts."""

    shape: Literal['box', 'ring', 'text']
    left: float
    top: float
    right: float
    bottom: float
    text: str = ''
    outline: Sequence[float] = ()  # of a rotated box: x and y of each corner
    colour: str = '#ff5c85'  # It is the red of a fault, unless the mark shows a class.


class Picture(NamedTuple):
    """A small image as a data URI, and what to draw on it."""

    uri: str
    width: int
    height: int
    marks: Sequence[Mark]
    legend: Sequence[
        tuple[str, str]
    ] = ()  # Each painted class has its name, and its colour as seen.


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
    sizes: Mapping[Split, SplitSizes] = {}


@dataclass(frozen=True, eq=False)
class AugmentedSample:
    """A training sample as it leaves the pipeline, to be drawn."""

    path: str
    pixels: np.ndarray  # The shape is height x width x 3, in red, green and blue of 8 bits.
    mask: np.ndarray | None
    boxes: Sequence[tuple[int, np.ndarray]]  # Each is a label, and x1, y1, x2, y2.
    names: Mapping[int, str]  # A label that has no name here is an ignored one.


class SplitSizes(NamedTuple):
    """How large the images and the objects of one split are, in the files' pixels."""

    images: Mapping[tuple[int, int], int]  # It counts the images of each width and height.
    objects: np.ndarray  # Each is the square root of a box's or a region's area.
    sampled_masks: int | None = None  # The objects are the regions of so many masks.
