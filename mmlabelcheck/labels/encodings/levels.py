"""The ids that a palette gives to colours, and to the grey levels that were made of them."""

from __future__ import annotations

from typing import Collection, Mapping, Sequence

from mmlabelcheck.core.recipes import Stored, colour_key, make_rgb
from mmlabelcheck.core.regions import distance
from mmlabelcheck.core.sources import MaskSource

_MOST_IDS = 255
_VOC_VOID = (224, 224, 192)
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)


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
