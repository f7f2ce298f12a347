"""Palette files whose colours say something else than their indices."""

from __future__ import annotations

from collections import Counter
from typing import Mapping, NamedTuple, Tuple

import numpy as np

from mmlabelcheck.core.recipes import (
    MaskRecipe,
    Stored,
    colour_key,
    indices_are_arbitrary,
    make_rgb,
)
from mmlabelcheck.core.scan_results import MaskFile
from mmlabelcheck.labels.encodings.judge import guess_colours
from mmlabelcheck.labels.encodings.levels import map_by_palette, palette_mapping
from mmlabelcheck.labels.encodings.mask_group import MaskGroup

Entry = Tuple[Stored, Stored]  # an index, and its colour


class PaletteConflict(NamedTuple):
    """Masks whose classes seem to be in their colours."""

    between_files: bool  # otherwise the files agree, and the config's palette has another order
    at_odds: Mapping[str, Entry]  # by file: an index that is not its colour's class
    pixels: Mapping[Stored, int]  # by colour
    recipe: MaskRecipe
    order_is_guessed: bool


def entries_of(file: MaskFile) -> list[Entry]:
    colours = np.frombuffer(file.colours, np.uint8).reshape(-1, 3).tolist()
    return list(zip(file.counts, map(colour_key, colours)))


def palette_conflict(group: MaskGroup) -> PaletteConflict | None:
    files = {path: f for o in group.distinct for path, f in o.files.items() if f.colours}
    if not files or group.first.mapping.values.label_map or group.first.mapping.values.table:
        return None
    # Most files repeat the entries of another.
    distinct = {(f.colours, np.frombuffer(f.packed)[::2].tobytes()): p for p, f in files.items()}
    holders = {entry: path for path in distinct.values() for entry in entries_of(files[path])}
    voids = {c: int(make_rgb(index)[0]) for index, c in holders if _is_void(index, group)}
    holders = {entry: path for entry, path in holders.items() if not _is_void(entry[0], group)}
    colours = {colour for _, colour in holders}
    void = 0 if group.reduces else group.void
    ids = map_by_palette(colours, palette_mapping(group.first), 0, void)
    between_files = indices_are_arbitrary(holders)
    if between_files:
        if len(colours) > group.stored_classes + 1:  # two tools, each with colours of its own
            return None
    elif not ids or not _is_reordered(holders, ids, group):
        return None
    pixels: Counter[Stored] = Counter()
    for file in files.values():
        for (_, colour), count in zip(entries_of(file), file.counts.values()):
            pixels[colour] += count
    mapping = ids or guess_colours({one: pixels[one] for one in colours}, None, None).mappings[0]
    recipe = MaskRecipe({**voids, **mapping}, only_colours=len(files) < group.file_count)
    wrong = {(index, colour) for index, colour in holders if mapping[colour] != index}
    at_odds = {
        path: entry
        for path, file in files.items()
        for entry in reversed(entries_of(file))
        if entry in wrong
    }
    return PaletteConflict(between_files, at_odds, pixels, recipe, order_is_guessed=not ids)


def _is_void(index: Stored, group: MaskGroup) -> bool:
    return index in group.voids and index not in range(group.stored_classes)


def _is_reordered(
    holders: Mapping[Entry, str], ids: Mapping[Stored, int], group: MaskGroup
) -> bool:
    """Ids that are all off by one have a simpler explanation."""
    shifts = {
        ids[colour] - index
        for index, colour in holders
        if not isinstance(index, tuple) and ids[colour] != group.void
    }
    return len(shifts) > 1
