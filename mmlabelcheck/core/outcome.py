"""What trains, what is ignored or dropped, and why."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Collection, Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.annotations import Annotations
from mmlabelcheck.core.box_formats import Fate
from mmlabelcheck.core.regions import Regions
from mmlabelcheck.core.scan_results import MaskFile, ScanResults, entries, stored_text
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import BoxSource, MaskSource
from mmlabelcheck.core.words import listed


@dataclass(frozen=True, eq=False)
class MaskOutcome:
    """What the masks of one dataset train."""

    source: MaskSource
    files: Mapping[str, MaskFile]  # the readable masks with one channel
    pixels: Mapping[float, int]  # by stored value
    table: Mapping[float, int]  # stored value -> trained value
    checked: int
    total: int
    complete: bool  # every label is accounted for, so that absence proves something
    regions: Mapping[str, Regions] = field(default_factory=dict)  # of some masks, if any are faulty
    # The pixels by the values that a conversion reads, where the trainer sees others.
    as_converted: Mapping[float, int] = field(default_factory=dict)
    observed: bool = False  # the values are the real pipeline's output, not the files'
    learned: Mapping[float, int] = field(default_factory=dict)  # then: stored value -> that output
    stored: Collection[float] = ()  # the values in the files, where no such table was found
    assumes: tuple[str, ...] = ()  # own code that could not be run, and is taken to change nothing

    @property
    def changed_by(self) -> str:
        """What makes the observed values."""
        return listed(self.source.pipeline.custom) or 'the code that loads them'

    def stored_as(self, value: float) -> str:
        """What the files hold in the place of one of its values."""
        origins = [stored_text(key) for key, label in self.learned.items() if label == value]
        return listed(origins, 3) or str(value)

    def holders(self, values: Collection[float], at_least: int = 1) -> list[str]:
        """The files that hold so many of these stored values."""
        wanted = [value for value in values if value in self.pixels]
        if not wanted:
            return []
        paths = []
        for part in entries(self.files):
            values_held = np.bincount(part.owner[np.isin(part.value, wanted)])
            paths += [
                part.paths[index] for index in np.flatnonzero(values_held >= at_least).tolist()
            ]
        return paths

    @property
    def trained(self) -> dict[int, int]:
        """Pixels by trained value."""
        totals: dict[int, int] = {}
        for value, count in self.pixels.items():
            totals[self.table[value]] = totals.get(self.table[value], 0) + count
        return totals


class DroppedImages(NamedTuple):
    """The images that one setting removes from a dataset."""

    setting: Setting
    indices: np.ndarray


@dataclass(frozen=True, eq=False)
class BoxOutcome:
    """What becomes of each annotation and image of one dataset."""

    source: BoxSource
    data: Annotations
    label_names: tuple[str, ...]  # the file's name for each label
    label: np.ndarray  # per annotation; -1 where it gets none
    fate: np.ndarray
    corners: np.ndarray  # x1, y1, x2, y2
    image_kept: np.ndarray
    dropped_images: Sequence[DroppedImages]
    image_paths: Sequence[str]
    checked: int
    total: int
    relabelled: bool = False  # the user's own code was seen to change the labels
    reshaped: bool = False  # or the boxes
    assumes: tuple[str, ...] = ()  # own code that could not be run, and is taken to change nothing

    @property
    def trains(self) -> np.ndarray:
        return self.fate == Fate.TRAINS

    @cached_property
    def trained_labels(self) -> frozenset[int]:
        return frozenset(self.label[self.trains].tolist())

    @cached_property
    def image_size(self) -> np.ndarray:
        """The recorded width and height for each annotation; NaN where it has no image."""
        return self.data.list_image_sizes()


@dataclass(frozen=True)
class Evidence:
    """All that a rule may look at."""

    setup: Setup
    scanned: ScanResults
    masks: tuple[MaskOutcome, ...] = ()
    boxes: tuple[BoxOutcome, ...] = ()
    observed: tuple[object, ...] = ()  # `select_observations` gives those of one type.

    @property
    def outcomes(self) -> tuple[MaskOutcome | BoxOutcome, ...]:
        return (*self.masks, *self.boxes)
