"""What annotation files hold, as stored."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, Sequence, Union

import numpy as np

from mmlabelcheck.core.reading import ReadFailure


class StoredBox(NamedTuple):
    """One object of a BoxFile."""

    category: str | int  # its name, or its id
    numbers: Sequence[float]  # in the format's own layout
    difficult: bool
    line: int


class LineFault(NamedTuple):
    """A line of a BoxFile that its loader cannot read."""

    line: int
    cause: str
    name: str | None = None  # of the object that it belongs to


class BoxFile(NamedTuple):
    """The labels of one image, in a format with one file per image."""

    error: ReadFailure | None = None
    width: float = math.inf  # as the file records it; without that, the image is measured
    height: float = math.inf
    boxes: Sequence[StoredBox] = ()
    faults: Sequence[LineFault] = ()


UNKNOWN_ENCODING = 'an encoding other than UTF-8'
Id = Union[int, float, str, None]  # files hold all of these


class Category(NamedTuple):
    """A class, as an annotation file declares it."""

    id: Id
    name: str
    thing: bool = True


class FlawKind(IntEnum):
    """The ways in which an entry of an annotation file is malformed."""

    BAD_LINE = 0
    MISSING_KEY = 1
    WRONG_TYPE = 2
    ISCROWD_IS_TEXT = 3
    NO_ISCROWD = 4
    REPEATED_ANNOTATION_ID = 5
    REPEATED_IMAGE_ID = 6
    NUMBER_IS_TEXT = 7  # Unlike WRONG_TYPE, a conversion can repair this.


MOST_FLAWS = 10_000  # So many examples of one kind are kept.


class Flaw(NamedTuple):
    """All the entries of a dataset that are malformed in one way."""

    kind: FlawKind
    total: int
    examples: Sequence[Sequence[str]]  # path and detail
    key: str = ''  # the one that is missing or of the wrong type, such as 'annotations.area'


class Outline(IntEnum):
    """The state of an annotation's instance mask."""

    POLYGON = 0
    RLE = 1
    ABSENT = 2
    TOO_SHORT = 3
    MALFORMED = 4
    NO_COUNTS = 5
    WILD_POINT = 6


def _column(dtype: type, *shape: int) -> Any:
    return field(default_factory=lambda: np.zeros((0, *shape), dtype))


@dataclass(frozen=True, eq=False)
class Annotations:
    """A detection dataset in columns: first one entry per image, then one per annotation."""

    error: ReadFailure | None = None
    encoding: str = ''  # It is named only where the trainer cannot decode the file.
    categories: Sequence[Category] = ()
    flaws: Sequence[Flaw] = ()
    complete: bool = True
    has_info: bool = True

    image_ids: Sequence[Id] = ()
    image_names: Sequence[str] = ()
    label_files: Sequence[str] = ()  # for formats with one file per image
    sizes: np.ndarray = _column(float, 2)

    ids: Sequence[Id] = ()  # line numbers, for formats with one file per image
    image: np.ndarray = _column(int)  # index into the images; -1 where the id points nowhere
    category: np.ndarray = _column(int)  # index into the categories, likewise
    numbers: np.ndarray = _column(float, 4)  # in the format's own convention
    area: np.ndarray = _column(float)
    crowd: np.ndarray = _column(bool)  # iscrowd, or difficult
    skipped: np.ndarray = _column(bool)  # COCO's 'ignore'
    outline: np.ndarray = _column(int)
    outlines: Sequence[Any] = ()  # Only an export keeps the polygons and run lengths themselves.
    outline_bounds: np.ndarray = _column(float, 5)  # for some polygons: index, x1, y1, x2, y2
    unknown_categories: Sequence[Id] = ()
    unknown_images: Sequence[Id] = ()

    def list_image_sizes(self) -> np.ndarray:
        """Return the width and the height for each annotation, or NaN where it has no image."""
        sides = np.vstack([self.sizes, [np.nan, np.nan]]).T
        return sides.take(self.image, axis=1).T  # Tests on each row are quicker in this order.

    def flaw(self, kind: FlawKind) -> Flaw | None:
        return next((flaw for flaw in self.flaws if flaw.kind is kind), None)
