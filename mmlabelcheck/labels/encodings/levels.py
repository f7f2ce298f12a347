"""Which class does each grey level or colour stand for?"""

from __future__ import annotations

import functools
import math
from typing import Collection, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.recipes import Stored, colour_key, make_rgb
from mmlabelcheck.core.regions import NOISE, distance
from mmlabelcheck.core.sources import MaskSource

_MOST_IDS = 255
_VOC_VOID = (224, 224, 192)
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)


class Assignment(NamedTuple):
    """An id for each level."""

    ids: dict[Stored, int]
    guessed: bool  # nothing but their order speaks for it


def palette_mapping(source: MaskSource) -> dict[Stored, int]:
    """From the config's colours to the values that its masks should store."""
    first = int(source.mapping.values.reduce_zero)
    colours = [colour for colour in source.classes.colours if len(colour) == 3]
    ids: dict[Stored, int] = {0: 0} if first and colours else {}  # black stays unlabelled
    ids.update((colour_key(colour), label) for label, colour in enumerate(colours, first))
    return ids


def voc_mapping(count: int, void: int = 255) -> dict[Stored, int]:
    """Pascal VOC's colours, which labelme and CVAT use too. Each bit of an id lights one bit."""
    ids: dict[Stored, int] = {_VOC_VOID: void}
    for label in range(min(count, _MOST_IDS)):
        colour = [
            sum((label >> (3 * place + channel) & 1) << (7 - place) for place in range(3))
            for channel in range(3)
        ]
        ids[colour_key(colour)] = label
    return ids


def map_by_palette(
    levels: Collection[Stored], palette: Mapping[Stored, int], slack: float, void: int | None = None
) -> dict[Stored, int] | None:
    """The palette, if every level is one of its colours. Black or white beside them is void."""
    ids = dict(palette)
    foreign = [level for level in levels if all(distance(level, c) > slack for c in palette)]
    if len(foreign) == 1 and void is not None and len(levels) > max(2, len(palette) / 2):
        for colour in (_BLACK, _WHITE):
            if distance(foreign[0], colour) <= slack:
                return {**ids, colour_key(colour): void}
    return None if foreign or not palette else ids


def guessed_mapping(pixels: Mapping[Stored, int]) -> dict[Stored, int]:
    """Black, or else the commonest colour, as 0; then red, green and blue."""
    ranked = sorted(pixels, key=lambda key: -pixels[key])[:_MOST_IDS]
    first = next((key for key in ranked if distance(key, _BLACK) <= NOISE), ranked[0])
    others = sorted((key for key in ranked if key != first), key=make_rgb, reverse=True)
    return {key: label for label, key in enumerate([first, *others])}


def grey_assignment(
    levels: Sequence[float], source: MaskSource, count: int, voids: Collection[int]
) -> Assignment | None:
    """``levels`` are sorted, and ``count`` is the number of values that the classes need."""
    void: dict[Stored, int] = {}
    if len(levels) > count:
        void = {v: int(v) for v in levels if v in voids and count <= v <= 255}
    if void and len(levels) > 2 and _evenly_spaced(levels):
        return Assignment(_one_level_too_many(levels, source, void), guessed=True)
    classes = [level for level in levels if level not in void]
    if len(classes) > _MOST_IDS:
        return None
    # One level more than there are classes may be black or white, for void.
    spare = next((v for v in sorted(voids) if count <= v <= 255), None)
    if len(classes) <= count:
        spare = None
    for palette in (palette_mapping(source), voc_mapping(count)):
        if ids := map_by_brightness(classes, palette, spare):
            return Assignment({**ids, **void}, guessed=False)
    if ids := map_multiples(classes, count):
        return Assignment({**ids, **void}, guessed=True)
    is_plain = len(classes) >= count and (_evenly_spaced(classes) or not source.classes.names)
    return Assignment({**{v: i for i, v in enumerate(classes)}, **void}, guessed=not is_plain)


def _evenly_spaced(levels: Sequence[float]) -> bool:
    steps = [high - low for low, high in zip(levels, levels[1:])] or [0]
    return max(steps) - min(steps) <= min(3, min(steps) / 2)


def _one_level_too_many(
    levels: Sequence[float], source: MaskSource, void: Mapping[Stored, int]
) -> dict[Stored, int]:
    """White continues the steps of the other levels, so it is likely to be a class too."""
    names = source.classes.names
    if len(levels) == 3 and names and is_background(names[0]):  # the middle one means "unsure"
        return {levels[0]: 0, levels[1]: min(void.values()), levels[2]: 1}
    # This loses nothing, and the next check offers the meanings of the spare id.
    return {level: label for label, level in enumerate(levels)}


def map_by_brightness(
    levels: Sequence[float], palette: Mapping[Stored, int], void: int | None
) -> dict[Stored, int]:
    """For colour masks that were saved as greyscale. Empty unless each level has one colour."""
    ids: dict[Stored, int] = {}
    for level in levels:
        labels = [label for key, label in palette.items() if abs(_brightness(key) - level) <= 1]
        if not labels and level in (0, 255) and void is not None:
            labels = [void]
        if len(labels) != 1 or labels[0] in ids.values():
            return {}
        ids[level] = labels[0]
    return ids if len(ids) > 2 else {}


def _brightness(colour: Stored) -> float:
    red, green, blue = make_rgb(colour)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def map_multiples(levels: Sequence[float], count: int) -> dict[Stored, int]:
    """Ids that were multiplied, and of which some are absent. Empty for any other levels."""
    if len(levels) >= count or len(levels) < 3 or any(v != int(v) or v < 0 for v in levels):
        return {}
    step = functools.reduce(math.gcd, map(int, levels))
    return {v: int(v) // step for v in levels} if levels[-1] // step < min(count, 256) else {}
