"""The conventions of each annotation format, so that no rule has to know a format by name."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto

import numpy as np


class BoxLayout(Enum):
    """What the numbers of a box mean."""

    XYWH = 'xywh'  # the top left corner, width and height
    XYXY = 'xyxy'  # two corners
    CXCYWH = 'cxcywh'  # the centre, width and height
    QUADRILATERAL = 'quadrilateral'  # x and y of four corners

    @property
    def length(self) -> int:
        return 8 if self is BoxLayout.QUADRILATERAL else 4

    def corners(self, numbers: np.ndarray) -> np.ndarray:
        """Rows of its numbers as x1, y1, x2, y2. A rotated box gives its upright bounds."""
        if self is BoxLayout.QUADRILATERAL:
            points = numbers.reshape(-1, 4, 2)
            return np.hstack([points.min(1), points.max(1)])
        first, second = numbers[:, :2], numbers[:, 2:]
        if self is BoxLayout.XYWH:
            return np.hstack([first, first + second])
        if self is BoxLayout.CXCYWH:
            return np.hstack([first - second / 2, first + second / 2])
        return numbers


class KeptIn(Enum):
    """Where a dataset's annotations lie."""

    DOCUMENT = auto()  # one file for all images
    FILE_PER_IMAGE = auto()
    MEMORY = auto()  # we see only what the dataset class made of its files
    EXPORT = auto()  # A labelling tool wrote them, and they have been read as it means them.


class LabelledBy(Enum):
    """How a box gets its label."""

    FILE_ORDER = auto()  # its category's place among those of the file that the config lists
    NAME = auto()  # its name's place in the config's list
    STORED_ID = auto()


class Fate(IntEnum):
    """What a loader does with an annotation. Up to STUFF, it hands it to the pipeline."""

    TRAINS = 0
    CROWD = 1
    BELOW_MIN_BOX_SIZE = 2
    NO_USABLE_MASK = 3
    STUFF = 4
    NO_SUCH_IMAGE = 5
    MARKED_IGNORE = 6
    NO_OVERLAP = 7
    NO_AREA = 8
    UNDER_ONE_PIXEL = 9
    NO_SUCH_CATEGORY = 10
    CLASS_NOT_LISTED = 11
    BELOW_MIN_IMAGE_SIZE = 12
    IMAGE_LEFT_OUT = 13

    @property
    def reason(self) -> str:
        return self.name.lower().replace('_', '-')

    @property
    def ignored(self) -> bool:
        """Whether the box reaches the model, flagged as neither object nor background."""
        return Fate.CROWD <= self <= Fate.NO_USABLE_MASK


@dataclass(frozen=True)
class BoxFormat:
    """An annotation format, as its trainer's loader treats it."""

    reader: str  # the name of a Reader in formats/
    kept_in: KeptIn
    layout: BoxLayout
    labelled_by: LabelledBy
    drops: tuple[Fate, ...] = ()  # the loader's tests, in its own order
    relative: bool = False  # the numbers are fractions of the image's size
    counts_from_one: bool = False  # the loader cuts off fractions and subtracts one
    optional_files: bool = False  # an image without a label file is background
    may_skip_bad_boxes: bool = False  # the trainer does so unseen, or drops their image
    size_only_filters: bool = False  # a recorded image size does not move the boxes
    convertible: bool = False  # `mmlabelcheck convert` can repair its files
    fails_on_unknown_names: bool = False  # where other loaders drop the box
    least_image_side: int = 0  # the trainer drops a smaller image

    @property
    def is_rotated(self) -> bool:
        return self.layout is BoxLayout.QUADRILATERAL

    @property
    def in_document(self) -> bool:
        return self.kept_in is KeptIn.DOCUMENT

    @property
    def in_memory(self) -> bool:
        return self.kept_in is KeptIn.MEMORY

    @property
    def has_stuff(self) -> bool:
        return Fate.STUFF in self.drops

    def corners(self, numbers: np.ndarray) -> np.ndarray:
        """The boxes as the loader hands them on."""
        if self.counts_from_one:
            numbers = np.trunc(numbers) - 1
        return self.layout.corners(numbers)


ALREADY_LOADED = BoxFormat(
    reader='', kept_in=KeptIn.MEMORY, layout=BoxLayout.XYXY, labelled_by=LabelledBy.STORED_ID
)
LOADED_ROTATED = replace(ALREADY_LOADED, layout=BoxLayout.QUADRILATERAL)
