"""Which values form regions in masks, and are therefore classes.

Counts alone cannot tell: in a JPEG mask, the noise beside an edge is commoner than a rare class.
"""

from __future__ import annotations

import math
from collections import Counter
from itertools import combinations_with_replacement
from typing import Callable, Iterable, Mapping, NamedTuple

import numpy as np

from mmlabelcheck.core.reading import ReadFailure
from mmlabelcheck.core.recipes import Stored, make_rgb

NOISE = 12  # how far compression moves the value of a flat region, at most
MANY_VALUES = 64  # a file with fewer is no photo
_NOISY_FROM = 8  # values without a flat pixel
_FEWEST_PIXELS = 8
_FEWEST_THIN_PIXELS = 64
_BEYOND_RINGING = 100
_MOST_VALUES_KEPT = 100_000
_MOST_LEVELS = 1024
_MOST_LEVELS_BESIDE_THIN_ONES = 24  # among more, some blend gives nearly any value


class Extent(NamedTuple):
    """How one value lies in a mask."""

    pixels: int
    flat: int  # pixels whose 3 x 3 neighbours all have this value
    extreme: int  # pixels that do not lie between a lower and a higher neighbour, as a blend does

    @property
    def is_a_line(self) -> bool:
        """A class such as a crack can be too thin for a flat pixel."""
        return self.pixels >= _FEWEST_PIXELS and self.extreme * 2 > self.pixels

    def plus(self, other: Extent) -> Extent:
        return Extent(*(ours + theirs for ours, theirs in zip(self, other)))


NOWHERE = Extent(0, 0, 0)


class Regions(NamedTuple):
    """How the values of one mask lie. Of very many values, only the main ones are kept."""

    error: ReadFailure | None = None
    area: int = 0
    lossy: bool = False
    extents: Mapping[Stored, Extent] = {}

    @property
    def is_noisy(self) -> bool:
        """Whether compression or blending has made values of its own."""
        scattered = sum(not extent.flat for extent in self.extents.values())
        return self.lossy or scattered >= _NOISY_FROM

    @property
    def is_photo(self) -> bool:
        """Most of a mask lies in flat regions, however damaged its edges are."""
        if len(self.extents) < MANY_VALUES:
            return False
        solid = [e.pixels for e in self.extents.values() if e.flat * 2 >= e.pixels]
        if sum(extent.flat for extent in self.extents.values()) >= self.area * 0.75:
            return False  # hundreds of classes or instances
        return sum(sorted(solid)[-MANY_VALUES:]) < self.area * 0.4

    def keyed(self, key: Callable[[Stored], Stored]) -> Regions:
        """With the values that have one key taken together."""
        extents: dict[Stored, Extent] = {}
        for value, extent in self.extents.items():
            extents[key(value)] = extents.get(key(value), NOWHERE).plus(extent)
        return self._replace(extents=extents)


class Levels:
    """Gathers masks, and tells which of their values stand for classes."""

    def __init__(self, masks: Iterable[Regions] = ()) -> None:
        self._flat: set[Stored] = set()  # in masks without noise
        self._lines: set[Stored] = set()  # likewise
        self._flat_amid_noise: dict[Stored, Extent] = {}
        self._amid_noise: Counter[Stored] = Counter()  # pixels
        self._masks = self._noisy_masks = 0
        self._extents: dict[Stored, Extent] = {}
        self.is_lossy = False
        for mask in masks:
            self.add(mask)

    def add(self, mask: Regions) -> None:
        self._masks += 1
        for value, extent in mask.extents.items():
            if value in self._extents or len(self._extents) < _MOST_VALUES_KEPT:
                self._extents[value] = extent.plus(self._extents.get(value, NOWHERE))
        if not mask.is_noisy:
            self._flat.update(value for value, extent in mask.extents.items() if extent.flat)
            self._lines.update(value for value, extent in mask.extents.items() if extent.is_a_line)
            return
        self._noisy_masks += 1
        self.is_lossy |= mask.lossy
        for value, extent in mask.extents.items():
            if extent.flat:
                self._flat_amid_noise[value] = extent.plus(
                    self._flat_amid_noise.get(value, NOWHERE)
                )
            if len(self._amid_noise) < _MOST_VALUES_KEPT:
                self._amid_noise[value] += extent.pixels

    def is_solid(self, value: Stored) -> bool | None:
        """Return True if a value forms regions, as objects do. None if it was not seen."""
        extent = self._extents.get(value)
        return extent and extent.flat >= max(_FEWEST_PIXELS, extent.pixels / 4)

    def found(self) -> list[Stored]:
        # Among damaged masks, a lone line is more likely a thin object that lost its value.
        mostly_sound = self._noisy_masks * 2 < self._masks
        levels = list(self._flat | self._lines if mostly_sound else self._flat)
        flat = [one for one in self._flat_amid_noise.items() if one[1].flat >= _FEWEST_PIXELS]
        for value, extent in sorted(flat, key=lambda entry: -entry[1].flat)[:_MOST_LEVELS]:
            nearest = min((distance(value, level) for level in levels), default=math.inf)
            if self._is_a_level(value, extent, nearest):
                levels.append(value)
        if levels and self._amid_noise:
            levels += self._thin_levels(levels)
        return sorted(set(levels), key=lambda level: (make_rgb(level), str(level)))

    def _is_a_level(self, value: Stored, extent: Extent, nearest: float) -> bool:
        """``nearest`` is the distance to the levels that have larger regions."""
        if nearest > NOISE:
            return extent.flat * 8 >= extent.pixels
        # Compression shifts whole blocks by a little, so only ids may lie this close together.
        may_be_an_id = not isinstance(value, tuple) and (value <= 2 * NOISE or not self.is_lossy)
        solid = extent.flat >= 4 * _FEWEST_PIXELS and extent.flat >= 0.6 * extent.pixels
        return solid and (nearest > 3 or may_be_an_id)

    def _thin_levels(self, levels: list[Stored]) -> list[Stored]:
        """Noise leaves a thin class no flat pixel. It shows as values that no blend can give."""
        values = list(self._amid_noise)
        points = np.array([make_rgb(value) for value in values], float)
        pixels = np.array(list(self._amid_noise.values()))
        thin: list[Stored] = []
        while len(levels) + len(thin) < _MOST_LEVELS_BESIDE_THIN_ONES:
            known = np.array([make_rgb(level) for level in (*levels, *thin)], float)
            pairs = combinations_with_replacement(known, 2)
            off = np.min([off_the_blend(points, *pair) for pair in pairs], axis=0)
            beyond = off > _BEYOND_RINGING
            if pixels[beyond].sum() < _FEWEST_THIN_PIXELS:
                break
            # Blending draws a thin class towards its neighbours, so its own value is far out.
            far = off >= 0.8 * np.quantile(np.repeat(off[beyond], pixels[beyond].clip(max=99)), 0.9)
            thin.append(values[np.argmax(pixels * (far & beyond))])
        return thin


def distance(one: Stored, other: Stored) -> float:
    """In the channel that differs most."""
    if isinstance(one, tuple) and isinstance(other, tuple) and len(one) == len(other):
        return max(abs(a - b) for a, b in zip(one, other))
    return max(abs(a - b) for a, b in zip(make_rgb(one), make_rgb(other)))


def off_the_blend(points: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How far each row of ``points`` lies from any mixture of two colours."""
    offset, step = points - one, other - one
    mixture = np.clip(offset @ step / (step @ step or 1), 0, 1)
    return np.linalg.norm(offset - mixture[:, None] * step, axis=1)
