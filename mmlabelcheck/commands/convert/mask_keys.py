"""What a recipe takes each pixel to hold, and the id that it gives it."""

from __future__ import annotations

from typing import Collection, Mapping

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.recipes import MaskRecipe, Stored, colour_key
from mmlabelcheck.core.scan_results import whole
from mmlabelcheck.formats.masks.stored import StoredMask


def parse_mapping(text: str) -> dict[Stored, int]:
    """From OLD=NEW,OLD=NEW, where OLD is a number, #rrggbb or #rrggbbaa."""
    mapping: dict[Stored, int] = {}
    for pair in text.replace(',', ' ').split():
        old, _, new = pair.partition('=')
        try:
            if old.startswith('#') and len(old) in (7, 9):
                key = colour_key(tuple(bytes.fromhex(old[1:])))
            else:
                key = whole(float(old))
            label = int(new)
        except ValueError:
            raise CannotRun(
                f"--map takes pairs such as 255=1 or '#ff0000=2', not {pair!r}"
            ) from None
        if not 0 <= label <= 255 or mapping.setdefault(key, label) != label:
            raise CannotRun(f'--map {pair}: each value needs one id, within 0..255')
    return mapping


def keys_of(
    mask: StoredMask, values: Collection[Stored], recipe: MaskRecipe
) -> dict[Stored, Stored]:
    """For each value of one file, what the recipe looks up."""
    if mask.palette and recipe.mapping is not None:
        colours = {value: colour_key(mask.palette[value]) for value in values}
        if _means_colours(colours, recipe):
            return colours
    keys = {value: recipe.key_of(value) for value in values}
    if recipe.preset == 'binary' and set(keys.values()) <= {0, 1} and not mask.lossy:
        return {value: 255 if key else 0 for value, key in keys.items()}  # it is binary already
    return keys


def _means_colours(colours: Mapping[Stored, Stored], recipe: MaskRecipe) -> bool:
    """A palette file has both an index and a colour. The mapping shows which one it speaks of."""
    known = recipe.known
    by_index = sum(index in known for index in colours)
    by_colour = sum(colour in known for colour in colours.values())
    if recipe.preset == 'palette' or any(isinstance(key, tuple) for key in known):
        return by_colour == len(colours) or by_index < len(colours)
    return by_colour > by_index
