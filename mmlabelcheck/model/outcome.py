"""What trains, what is ignored or dropped, and why."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Collection, Mapping, Sequence

import numpy as np

from mmlabelcheck.model.census import Annotations, Census, MaskFile, entries
from mmlabelcheck.model.setup import BoxSource, MaskSource, Setup


@dataclass(frozen=True, eq=False)
class MaskOutcome:
    source: MaskSource
    files: Mapping[str, MaskFile]  # the readable masks with one channel
    pixels: Mapping[float, int]  # by stored value
    table: Mapping[float, int]  # stored value -> trained value
    checked: int
    total: int
    complete: bool  # every label is accounted for, so that absence proves something
    observed: bool = False  # the values are the real pipeline's output, not the files'

    def holders(self, values: Collection[float], at_least: int = 1) -> list[str]:
        """The files that hold so many of these stored values."""
        wanted = [value for value in values if value in self.pixels]
        return [
            part.paths[index]
            for part in entries(self.files if wanted else {})
            for index in np.flatnonzero(
                np.bincount(part.owner[np.isin(part.value, wanted)]) >= at_least
            ).tolist()
        ]

    @property
    def trained(self) -> dict[int, int]:
        """Pixels by trained value."""
        totals: dict[int, int] = {}
        for value, count in self.pixels.items():
            totals[self.table[value]] = totals.get(self.table[value], 0) + count
        return totals


class Fate(IntEnum):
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


@dataclass(frozen=True, eq=False)
class BoxOutcome:
    source: BoxSource
    data: Annotations
    label_names: tuple[str, ...]  # the file's name for each label
    label: np.ndarray  # per annotation; -1 where it gets none
    fate: np.ndarray
    corners: np.ndarray  # x1, y1, x2, y2
    image_kept: np.ndarray
    image_paths: Sequence[str]
    checked: int
    total: int
    relabelled: bool = False  # the user's own code changes the boxes or their labels

    @property
    def trains(self) -> np.ndarray:
        return self.fate == Fate.TRAINS

    @property
    def image_size(self) -> np.ndarray:
        """The recorded width and height for each annotation; NaN where it has no image."""
        return np.vstack([self.data.sizes, [np.nan, np.nan]])[self.data.image]


@dataclass(frozen=True)
class Evidence:
    """All that a rule may look at."""

    setup: Setup
    census: Census
    masks: tuple[MaskOutcome, ...] = ()
    boxes: tuple[BoxOutcome, ...] = ()

    @property
    def outcomes(self) -> tuple[MaskOutcome | BoxOutcome, ...]:
        return (*self.masks, *self.boxes)
