"""What the colours of masks with several channels stand for."""

from __future__ import annotations

from collections import Counter
from enum import Enum, auto
from typing import Mapping, NamedTuple, Sequence

from mmlabelcheck.effects.allowed_labels import class_count
from mmlabelcheck.model.census import rgba
from mmlabelcheck.model.recipes import Colour, MaskRecipe, Stored
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import MaskSource

_MOST_COLOURS = 64


class ColourKind(Enum):
    """Where a mask with several channels keeps its classes."""

    ALPHA = auto()
    EQUAL_CHANNELS = auto()
    CONFIG_PALETTE = auto()
    GUESSED = auto()  # nothing says which colour is which class


class ColourEncoding(NamedTuple):
    """An explanation of some masks' colours."""

    kind: ColourKind
    recipe: MaskRecipe
    colours: int


def colour_encoding(
    setup: Setup, source: MaskSource, pixels: Mapping[float, int]
) -> ColourEncoding:
    """``pixels`` are counted by colour, as in a MaskFile."""
    first = int(source.mapping.values.reduce_zero)
    size = (class_count(source, setup) or len(pixels)) + first
    colours: Counter[Colour] = Counter()
    for value, count in pixels.items():
        colours[rgba(value)[:3]] += count
    alphas = {rgba(value)[3] for value in pixels}
    if len(colours) == 1 and len(alphas) > 1:
        recipe = MaskRecipe(_level_ids(sorted(alphas), size), alpha=True)
        return ColourEncoding(ColourKind.ALPHA, recipe, len(colours))
    if all(red == green == blue for red, green, blue in colours):
        recipe = MaskRecipe(_level_ids(sorted(red for red, _, _ in colours), size))
        return ColourEncoding(ColourKind.EQUAL_CHANNELS, recipe, len(colours))
    valid = [colour for colour in source.classes.colours if len(colour) == 3]
    ids: dict[Stored, int] = {(r, g, b): label for label, (r, g, b) in enumerate(valid, first)}
    if all(colour in ids for colour in colours):
        return ColourEncoding(ColourKind.CONFIG_PALETTE, MaskRecipe(ids), len(colours))
    main = [colour for colour, _ in colours.most_common(min(size, _MOST_COLOURS))]
    if not all(colour in ids for colour in main):
        main[1:] = sorted(main[1:], reverse=True)  # the background, then red, green and blue
        ids = {colour: label for label, colour in enumerate(main)}
    recipe = MaskRecipe(ids, stray='nearest' if len(colours) > size else None)
    return ColourEncoding(ColourKind.GUESSED, recipe, len(colours))


def _level_ids(levels: Sequence[int], size: int) -> dict[Stored, int] | None:
    """None where the levels stay as they are."""
    if list(levels) == [0, 255] and size == 2:
        return {0: 0, 255: 1}
    if all(level < size or level == 255 for level in levels) or len(levels) > size:
        return None
    return {level: label for label, level in enumerate(levels)}
