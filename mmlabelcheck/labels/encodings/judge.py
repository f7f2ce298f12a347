"""The one judge of what the values of masks mean, for `check`, `fix`, `convert` and `init`.

It first tells classes from accidents, by the pixels, the files and the shape of each value. It then
lists what the classes may mean. A value never gets a class only because of its rank among all.
"""

from __future__ import annotations

import math
from itertools import combinations
from typing import Collection, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.recipes import MaskRecipe, Stored, Stray, make_rgb
from mmlabelcheck.core.regions import NOISE, Levels, distance
from mmlabelcheck.labels.encodings.levels import map_by_brightness, voc_mapping

SPECK = 36  # So few pixels of one mask are no object.
_RARE = 500  # An accident has at most one pixel in so many.
_WHITE = 255
_MOST_IDS = 255
_MOST_MEANINGS = 8
_MOST_WAYS = 2000  # to leave out some of the classes
_OFF_THE_GRID = 2  # Rounding moves a level by less.

Ids = Mapping[Stored, int]


class Weights(NamedTuple):
    """How much of some masks each value is."""

    pixels: Mapping[Stored, int]
    files: Mapping[Stored, int]  # the number of masks that hold it
    file_count: int
    shapes: Levels  # It may know only some of the masks, or none.

    def find_strays(self) -> list[Stored]:
        """Return the accidents. They are rare, form no region, and lie in few masks or in specks.

        So 217 pixels along an edge of one mask are stray, and a thin crack in most masks is not.
        """
        most = sum(self.pixels.values()) / _RARE
        return [
            value for value, count in self.pixels.items() if count < most and self._is_loose(value)
        ]

    def _is_loose(self, value: Stored) -> bool:
        is_solid, files = self.shapes.is_solid(value), self.files[value]
        if is_solid:
            return False
        are_specks = self.pixels[value] <= SPECK * files
        return are_specks or (is_solid is not None and 2 * files <= self.file_count)

    def find_levels(self) -> list[Stored]:
        """Return the values that stand for classes, without damaged edges and without accidents."""
        strays = set(self.find_strays())
        # Compression scatters a thin class over many values, each of which is rare.
        return [one for one in self.shapes.found() if one not in strays or self.shapes.is_lossy]


class Meanings(NamedTuple):
    """The ways to give each level an id, the likeliest first."""

    mappings: Sequence[Ids]
    is_guess: bool  # Nothing but the order of the levels speaks for the first.

    def make_recipe(self, stray: Stray | None = None) -> MaskRecipe:
        return MaskRecipe(self.mappings[0], stray=stray, rivals=self.mappings[1:])


def judge_grey_levels(
    levels: Sequence[float], count: int, palette: Ids, void: int | None
) -> Meanings | None:
    """Return what sorted levels may mean for so many classes. None if they are too many.

    ``void`` is the id that is ignored, if a mask can store that.
    """
    voids = [level for level in levels if level in (void, _WHITE)][-1:] if void is not None else []
    others = [level for level in levels if level not in voids]
    ignored: Ids = dict.fromkeys(voids, void or 0)
    if len(others) > _MOST_IDS:
        return None
    classes, spare = (others, ignored) if len(levels) > count else (levels, {})
    for colours in (palette, voc_mapping(count)):
        if ids := map_by_brightness(classes, colours, void if len(classes) > count else None):
            return Meanings([{**ids, **spare}], is_guess=False)
    if len(others) > count:
        return None
    as_classes = list(_list_spreads(levels, count))
    if len(levels) == count and are_evenly_spaced(levels):
        return Meanings(as_classes, is_guess=False)
    with_void = [{**ids, **ignored} for ids in _list_spreads(others, count)]
    with_void = with_void if voids and len(others) > 1 else []
    mappings = sorted([*as_classes, *with_void], key=lambda ids: _rate(ids, count))
    is_plain = len(mappings) == 1 and len(others) == count and are_evenly_spaced(others)
    return Meanings(mappings[:_MOST_MEANINGS], not is_plain) if mappings else None


def are_evenly_spaced(levels: Sequence[float]) -> bool:
    steps = [high - low for low, high in zip(levels, levels[1:])] or [0]
    return max(steps) - min(steps) <= min(3, min(steps) / 2)


def _list_spreads(levels: Sequence[float], count: int) -> Iterator[Ids]:
    """Yield rising ids for these levels. With too few levels, some classes are absent."""
    if not levels or len(levels) > count:
        return
    if math.comb(count, len(levels)) <= _MOST_WAYS:
        ways = list(combinations(range(count), len(levels)))
    else:  # Only the ids on a grid, and the first ones.
        step = min(np.diff(levels), default=1)
        on_a_grid = tuple(round(level / step) for level in levels)
        fits = len(set(on_a_grid)) == len(levels) and 0 <= on_a_grid[0] <= on_a_grid[-1] < count
        ways = list(dict.fromkeys([on_a_grid] * fits + [tuple(range(len(levels)))]))
    for ids in ways:
        if levels[0] != 0 or ids[0] == 0:  # Black is the first class.
            yield dict(zip(levels, ids))


def _rate(ids: Ids, count: int) -> tuple[bool, int, bool]:
    """Return a key by which likelier meanings come first.

    Levels are likeliest in proportion to their ids. Then the fewest absent classes count, and then
    that the last class would be white: 0 and 85 are the ids 0 and 1 of four classes.
    """
    pairs = [(make_rgb(level)[0], label) for level, label in ids.items() if label < count]
    (low, first), (high, last) = pairs[0], pairs[-1]
    step = (high - low) / max(1, last - first)
    is_on_a_grid = all(abs(low + (n - first) * step - v) <= _OFF_THE_GRID for v, n in pairs)
    ends_in_white = abs(low + (count - 1 - first) * step - _WHITE) <= _OFF_THE_GRID
    return not (is_on_a_grid and len(pairs) > 2), count - len(pairs), not ends_in_white


def guess_colours(pixels: Mapping[Stored, int], count: int | None, void: int | None) -> Meanings:
    """Return ids for colours that nothing names: black or the commonest, then red, green, blue.

    White may be void. It is the likelier meaning where it is one colour too many.
    """

    def rank(colours: Collection[Stored]) -> Ids:
        ranked = sorted(colours, key=lambda key: -pixels[key])[:_MOST_IDS]
        first = next((key for key in ranked if distance(key, 0) <= NOISE), ranked[0])
        others = sorted((key for key in ranked if key != first), key=make_rgb, reverse=True)
        return {key: label for label, key in enumerate([first, *others])}

    mappings = [rank(pixels)]
    white = next((key for key in pixels if distance(key, _WHITE) <= NOISE), None)
    if white is not None and void is not None and count and len(pixels) > 2 and mappings[0][white]:
        with_void = {**rank(pixels.keys() - {white}), white: void}
        mappings.insert(0 if len(pixels) > count else 1, with_void)
    return Meanings(mappings, is_guess=True)
