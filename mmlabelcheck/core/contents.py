"""What the pixels of images show about their labels, and about each other."""

from __future__ import annotations

from enum import Enum
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.sources import Split

THUMBNAIL_SIDE, LABELS_SIDE, DETAIL_SIDE = 32, 16, 128
WELL_FITTING = 8  # a score that chance does not reach; see Fit
FAR_BETTER = 1.8  # A mask belongs elsewhere only if its score there is so many times its own.


class Arrangement(Enum):
    """How a mask can lie against its image. The value completes "the mask is ..."."""

    MIRRORED = 'mirrored'
    UPSIDE_DOWN = 'upside down'
    TURNED_HALF = 'turned by 180 degrees'
    TURNED_LEFT = 'turned left by 90 degrees'
    TURNED_RIGHT = 'turned right by 90 degrees'
    TRANSPOSED = 'transposed'
    TRANSVERSE = 'transposed across the other diagonal'

    @property
    def steps(self) -> tuple[bool, bool, bool]:
        """What undoes it, in this order: a transposition, a mirroring, and a flip of the rows."""
        return _STEPS[self]

    def undone(self, array: np.ndarray) -> np.ndarray:
        transposes, mirrors, flips = self.steps
        array = array.swapaxes(0, 1) if transposes else array
        return array[:: -1 if flips else 1, :: -1 if mirrors else 1]


_STEPS = {
    Arrangement.MIRRORED: (False, True, False),
    Arrangement.UPSIDE_DOWN: (False, False, True),
    Arrangement.TURNED_HALF: (False, True, True),
    Arrangement.TURNED_LEFT: (True, True, False),
    Arrangement.TURNED_RIGHT: (True, False, True),
    Arrangement.TRANSPOSED: (True, False, False),
    Arrangement.TRANSVERSE: (True, True, True),
}


class Fit(NamedTuple):
    """How well a mask's boundaries follow an image's edges.

    A score is their correlation, in standard deviations of that at all offsets.
    """

    own: float  # as it lies, give or take a cell of the grid
    best: float  # at the best offset
    offset: Sequence[float]  # that one: how far to move the mask, in shares of the image's sides
    opposite: float = 0  # the best at offsets of about that length that point away from it
    arranged: Sequence[float] = ()  # for each Arrangement undone, unless none can fit far better


class Move(NamedTuple):
    """What brings a mask onto its image. One of the two is set."""

    arrangement: Arrangement | None = None
    offset: Sequence[float] = (0, 0)

    def applied(self, mask: np.ndarray, fill: float | None = None) -> np.ndarray:
        """Without ``fill``, a strip that it leaves empty repeats the mask's edge."""
        if self.arrangement:
            return self.arrangement.undone(mask)
        height, width = mask.shape[:2]
        columns = np.arange(width) - round(self.offset[0] * width)
        rows = np.arange(height) - round(self.offset[1] * height)
        moved = mask[rows.clip(0, height - 1)][:, columns.clip(0, width - 1)]
        if fill is not None:
            moved[(rows < 0) | (rows >= height)] = fill
            moved[:, (columns < 0) | (columns >= width)] = fill
        return moved


class Misfit(NamedTuple):
    """A mask that fits far better when it is moved, or on another image."""

    own: float
    better: float
    move: Move | None = None
    other_image: str | None = None
    assumed: bool = False  # it shows nothing itself, but the masks around it agree


class MaskFits(NamedTuple):
    """The masks of one dataset against their images."""

    source_key: str
    tried: int
    typical: float  # the median score
    misfits: Mapping[str, Misfit]  # by the mask's path
    fitting: frozenset[str] = frozenset()  # the masks that fit well as they lie

    @property
    def is_whole(self) -> bool:
        return len(self.misfits) >= 3 and 2 * len(self.misfits) >= self.tried

    @property
    def has_one_cause(self) -> bool:
        return self.is_whole and len({repr(one.move) for one in self.misfits.values()}) == 1


class BoxChange(NamedTuple):
    """What brings a dataset's boxes onto its images."""

    arrangement: Arrangement | None = None
    scale: float = 1
    frame: tuple[float, float] | None = None  # the size of the copies that they were drawn on

    def applied(self, corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Rows of x1, y1, x2, y2, with the width and height of each one's image."""
        points, sizes = corners.reshape(-1, 2, 2) * self.scale, sizes[:, None]
        if self.frame:
            points = points * sizes / self.frame
        if self.arrangement:
            transposes, *flips = self.arrangement.steps
            points = points[..., ::-1] if transposes else points
            points = np.where(flips, sizes - points, points)
        return np.hstack([points.min(1), points.max(1)])


class BoxMisfit(NamedTuple):
    """The boxes of one dataset, which fit far better after one change."""

    source_key: str
    change: BoxChange
    images: Sequence[str]  # those that were tried, the clearest first
    own: float
    better: float


class Leak(NamedTuple):
    """An image of val or test that is nearly one of train."""

    source_key: str
    split: Split
    image: str
    original: str
    similarity: float
    mirrored: bool = False


class LeakSearch(NamedTuple):
    """One evaluation split against train."""

    split: Split
    compared: int
    leaks: Sequence[Leak]
    undecided: int = 0  # images that look like many of train, as those of a fixed camera do
