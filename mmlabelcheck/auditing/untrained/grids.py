"""Choose how finely the backbone looks at the images."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import numpy as np

from mmlabelcheck.auditing.labels.counts import MaskCounts
from mmlabelcheck.auditing.predictions import MaskPrediction, measure_areas
from mmlabelcheck.auditing.untrained.images import LabelledImage
from mmlabelcheck.core.errors import CannotRun

CELL = 14  # The backbone gives one vector for each square of so many pixels.
_CELLS = 432  # A tile has about so many: 24 x 18 for a photo of 4 to 3.
_MOST_TILES = 6  # An image has at most so many along each side.
_GOOD_WIDTH = 1.5  # With objects of so many cells, the image needs no more tiles.
_MEASURED_MASKS, _MEASURED_SIDE = 16, 2048


class Grid(NamedTuple):
    """The cells of one image."""

    rows: int
    columns: int
    tiles: int  # So many lie along each side.

    @classmethod
    def fit(cls, size: tuple[int, int], tiles: int) -> Grid:
        """Return the grid of an image. It has fewer tiles if the image lacks the pixels."""
        tiles = min(tiles, _count_possible_tiles(size))
        columns = min(max(2, round(math.sqrt(_CELLS * size[0] / size[1]))), _CELLS // 2)
        return cls(tiles * round(_CELLS / columns), tiles * columns, tiles)

    def scale_image(self, size: tuple[int, int], per_cell: float) -> tuple[int, int]:
        """Return the height and the width of the image, with about so many pixels for a cell."""
        scale = per_cell * math.sqrt(self.rows * self.columns / (size[0] * size[1]))
        return max(1, round(size[1] * scale)), max(1, round(size[0] * scale))


def _count_possible_tiles(size: tuple[int, int]) -> int:
    return max(1, int(math.sqrt(size[0] * size[1] / _CELLS) / CELL))


def choose_tiles(images: Sequence[LabelledImage], classes: int) -> int:
    """Return the tiles along a side with which the objects of most classes cover enough cells."""
    widths = np.sort(_measure_widths(images, classes))
    if not len(widths):
        return 1
    possible = int(np.median([_count_possible_tiles(image.size) for image in images]))
    if possible > _MOST_TILES and widths[-1] * _MOST_TILES < 1:
        width, height = images[0].size
        raise CannotRun(
            f'the objects are too small for images of {width} x {height}: even in '
            f'{_MOST_TILES**2} tiles, they are smaller than a cell of the backbone. Cut the images '
            'into pieces, as you would for training, or give a checkpoint.'
        )
    return min(math.ceil(_GOOD_WIDTH / widths[(len(widths) - 1) // 2]), possible, _MOST_TILES)


def _measure_widths(images: Sequence[LabelledImage], classes: int) -> np.ndarray:
    """Return the usual width of each class that has labels, in the cells of a single tile."""
    if images[0].objects is None:
        counts = MaskCounts(classes)
        for image in images[:_MEASURED_MASKS]:
            shrinking = min(1, _MEASURED_SIDE / max(image.size))
            mask = image.load_labels([math.ceil(side * shrinking) for side in image.size[::-1]])
            scale = math.sqrt(_CELLS / math.prod(image.size))
            counts.add_sizes(MaskPrediction(mask, mask, image.size, scale))
        widths = counts.summarise('train', ()).widths
        return widths[widths > 0]
    objects = [(image.objects, math.prod(image.size)) for image in images if image.objects]
    labels = np.concatenate([one.labels for one, _ in objects])
    cells = np.concatenate([measure_areas(one.boxes) * _CELLS / area for one, area in objects])
    return np.sqrt([np.median(cells[labels == label]) for label in np.unique(labels)])
