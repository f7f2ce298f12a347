"""What the colours of masks with several channels stand for."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from enum import Enum, auto
from typing import Collection, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.recipes import MaskRecipe, Stored, Stray, colour_key, make_rgb
from mmlabelcheck.core.regions import NOISE, Levels, Regions, distance
from mmlabelcheck.core.sources import MaskSource
from mmlabelcheck.labels.encodings.grey_levels import assign_ids
from mmlabelcheck.labels.encodings.judge import Weights, guess_colours
from mmlabelcheck.labels.encodings.levels import (
    map_by_palette,
    palette_mapping,
    voc_mapping,
)


class ColourKind(Enum):
    """Where a mask with several channels keeps its classes."""

    ALPHA = auto()
    EQUAL_CHANNELS = auto()
    CONFIG_PALETTE = auto()
    REVERSED_PALETTE = auto()  # as OpenCV writes the config's colours
    ONE_CHANNEL = auto()
    VOC_PALETTE = auto()
    GUESSED = auto()  # nothing says which colour is which class


class ColourEncoding(NamedTuple):
    """An explanation of some masks' colours."""

    kind: ColourKind
    recipe: MaskRecipe | None
    classes: int  # the colours that stand for one
    order_is_guessed: bool = False


class ColourMasks(NamedTuple):
    """Masks with several channels, and the plain ones in their folders."""

    source: MaskSource
    needed: int | None  # how many values the classes need
    void: int | None
    pixels: Mapping[Stored, int]  # by red, green, blue and alpha
    files: Mapping[Stored, int]  # the number of masks that hold each of those
    file_count: int
    regions: Sequence[Regions]
    plain: Collection[float]  # the values of the masks that have one channel


def colour_encoding(masks: ColourMasks) -> ColourEncoding:
    found = _recognise_colours(masks)
    if found.recipe and found.recipe.stray == 'ignore':
        found = found._replace(recipe=replace(found.recipe, ignore_index=masks.void or 0))
    if not masks.plain or not found.recipe or found.recipe.mapping is None:
        return found
    # A conversion reads whole folders, so the plain masks have to come through it unchanged.
    fits = all(value in range(256) for value in masks.plain)
    too_few_to_guess = found.order_is_guessed and found.classes != masks.needed
    if not fits or too_few_to_guess:
        return found._replace(recipe=None)
    return found._replace(recipe=replace(found.recipe, only_colours=True))


def _recognise_colours(masks: ColourMasks) -> ColourEncoding:
    colours = [colour for colour in masks.pixels if isinstance(colour, tuple)]
    count = masks.needed or len(colours)
    shapes = Levels(mask.keyed(_add_alpha) for mask in masks.regions)
    weights = Weights(masks.pixels, masks.files, masks.file_count, shapes)
    palette = palette_mapping(masks.source)
    named = {colour for colour in colours if colour_key(colour[:3]) in palette}
    strays = set(weights.find_strays()) - named
    levels: Sequence[Stored] = [colour for colour in colours if colour not in strays]
    is_noisy = any(mask.is_noisy for mask in masks.regions)
    has_blends = bool(masks.regions) and not set(levels) <= {*weights.find_levels(), *named}
    damaged = is_noisy or has_blends or len(levels) > count + 1
    if damaged:
        levels = weights.find_levels()
        damaged = len(levels) < len(colours)
    stray: Stray | None = 'nearest' if damaged else None
    if strays and not damaged:
        stray = 'nearest' if masks.void is None else 'ignore'
    slack = 2 * NOISE if damaged else 0
    points = [make_rgb(level) for level in levels]

    if len(levels) > 1 and len(set(points)) == 1:
        alphas = [level[3] for level in levels if isinstance(level, tuple)]
        return _recognise_grey_levels(
            ColourKind.ALPHA, alphas, masks, MaskRecipe(stray=stray, alpha=True)
        )
    keys = _keys(levels)
    shares_a_colour = any(isinstance(key, tuple) and len(key) == 4 for key in keys)
    all_listed = all(colour_key(colour[:3]) in palette for colour in colours)
    are_grey = all(len(set(colour[:3])) == 1 for colour in colours)
    if are_grey and not shares_a_colour and not (all_listed and len(colours) > 1):
        greys = [point[0] for point in points]
        return _recognise_grey_levels(
            ColourKind.EQUAL_CHANNELS, greys, masks, MaskRecipe(stray=stray)
        )
    if all_listed and not shares_a_colour:
        return ColourEncoding(ColourKind.CONFIG_PALETTE, MaskRecipe(palette), len(colours))
    if len(keys) < 2 and damaged:
        return ColourEncoding(ColourKind.GUESSED, None, len(colours))

    void = 0 if masks.source.mapping.values.reduce_zero else masks.void
    candidates = (
        (ColourKind.CONFIG_PALETTE, map_by_palette(keys, palette, slack, void)),
        (ColourKind.REVERSED_PALETTE, map_by_palette(keys, _reversed(palette), slack, void)),
        (ColourKind.ONE_CHANNEL, ids_in_one_channel(points, count, masks.void)),
        (
            ColourKind.VOC_PALETTE,
            map_by_palette(keys, voc_mapping(count + 1, masks.void or 255), slack),
        ),
    )
    for kind, ids in candidates:
        if ids and not shares_a_colour:
            if kind is ColourKind.VOC_PALETTE:
                ids = _keep_used_colours(ids, keys, count, slack)
            return ColourEncoding(kind, MaskRecipe(ids, stray=stray), len(keys))
    if len(keys) > 255 or (
        shapes.is_lossy and len(keys) < count
    ):  # a class without a level would be erased
        return ColourEncoding(ColourKind.GUESSED, None, len(keys))
    pixels = {key: masks.pixels.get(level, 0) for key, level in zip(keys, levels)}
    recipe = guess_colours(pixels, count, void).make_recipe(stray)
    on_black = len(keys) == count == 2 and distance(next(iter(recipe.known)), 0) <= slack
    return ColourEncoding(ColourKind.GUESSED, recipe, len(keys), not on_black)


def _reversed(palette: Mapping[Stored, int]) -> dict[Stored, int]:
    return {key[::-1] if isinstance(key, tuple) else key: label for key, label in palette.items()}


def ids_in_one_channel(
    points: Sequence[Sequence[float]], count: int, void: int | None
) -> dict[Stored, int] | None:
    used = [channel for channel in range(3) if any(point[channel] for point in points)]
    ids = {colour_key([int(part) for part in point]): int(max(point)) for point in points}
    are_ids = all(label <= count or label == void for label in ids.values())
    return ids if len(used) == 1 and are_ids and 1 in ids.values() else None


def _add_alpha(colour: Stored) -> Stored:
    return (*colour, 255)[:4] if isinstance(colour, tuple) else colour


def _keys(levels: Sequence[Stored]) -> list[Stored]:
    """As --map names them: with their alpha only where two have the same colour."""
    sharing = Counter(make_rgb(level) for level in levels)
    return [
        level if sharing[make_rgb(level)] > 1 else colour_key([int(v) for v in make_rgb(level)])
        for level in levels
    ]


def _keep_used_colours(
    ids: Mapping[Stored, int], keys: Sequence[Stored], count: int, slack: float
) -> dict[Stored, int]:
    """The colours of the classes, and the others only where a mask has them."""
    return {
        colour: label
        for colour, label in ids.items()
        if label < count or any(distance(colour, key) <= slack for key in keys)
    }


def _recognise_grey_levels(
    kind: ColourKind, values: Sequence[float], masks: ColourMasks, recipe: MaskRecipe
) -> ColourEncoding:
    levels = sorted(set(values))
    count, voids = masks.needed or len(levels), [255 if masks.void is None else masks.void]
    is_binary = levels == [0, 255] and count == 2
    are_ids = all(level <= count or level in voids for level in levels) and not is_binary
    # Values that stay as they are get their own finding once they are in one channel.
    if are_ids or masks.plain or len(levels) > count + 1 or len(levels) < 2:
        return ColourEncoding(kind, replace(recipe, stray=None), len(levels))
    found = assign_ids(levels, masks.source, count, voids)
    if not found or (recipe.stray == 'nearest' and len(levels) < count):
        return ColourEncoding(kind, replace(recipe, stray=None), len(levels))
    recipe = replace(found.make_recipe(recipe.stray), alpha=recipe.alpha)
    return ColourEncoding(kind, recipe, len(levels), found.is_guess)
