"""An image with its labels, as plain data from which both can be loaded."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.auditing.outputs import resize_labels
from mmlabelcheck.auditing.predictions import UNLABELLED, Objects
from mmlabelcheck.core.report import Sample
from mmlabelcheck.core.scan_results import COLOURS_FROM
from mmlabelcheck.core.sources import Split
from mmlabelcheck.formats.common.limits import own_pixel_limit
from mmlabelcheck.formats.masks.reader import histogram, pack_channels
from mmlabelcheck.report.pictures import load_mask


class LabelledImage(NamedTuple):
    """It has either a mask, or objects."""

    files: Sample  # These are the image, and the mask if there is one.
    size: tuple[int, int]  # This is the width and the height.
    is_turned: bool  # The trainer turns the image as its EXIF data says.
    classes: frozenset[int]
    table: Mapping[float, int] = {}  # Each stored value of the mask has its label.
    objects: Objects | None = None
    ignored: np.ndarray = np.zeros((0, 4))  # These boxes are neither objects nor background.
    outlines: Sequence[Any] = ()  # Each object has its polygons, its RLE or None.
    fold: int = 0

    @property
    def path(self) -> str:
        return self.files.image or ''

    def load_labels(self, shape: Sequence[int]) -> np.ndarray:
        """Return the mask at this height and width, with a label or UNLABELLED for each pixel."""
        with own_pixel_limit():
            stored = load_mask(self.files)
        offset = COLOURS_FROM if stored.ndim == 3 else 0
        values = resize_labels(pack_channels(stored), shape)
        present = histogram(values)[0]
        labels = [self.table.get(value + offset, UNLABELLED) for value in present.tolist()]
        return np.array(labels)[np.searchsorted(present, values)]


class LabelledData(NamedTuple):
    """The images of all splits."""

    names: Sequence[str]
    splits: Mapping[Split, Sequence[LabelledImage]]
    unusable: Mapping[Split, Sequence[str]]  # These images, or their masks, cannot be read.
    not_checked: Sequence[str] = ()

    @property
    def teaching_splits(self) -> list[Split]:
        """The splits on which the heads are fitted: train, or all if there is no such split."""
        return ['train'] if self.splits.get('train') else list(self.splits)
