"""Masks that give each class a grey level."""

from __future__ import annotations

from typing import Collection, Sequence

from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.recipes import MaskRecipe, Stored
from mmlabelcheck.core.sources import MaskSource
from mmlabelcheck.labels.encodings.interpretations import list_changing_interpretations
from mmlabelcheck.labels.encodings.judge import Ids, Meanings, are_evenly_spaced, judge_grey_levels
from mmlabelcheck.labels.encodings.kinds import GreyLevels
from mmlabelcheck.labels.encodings.levels import palette_mapping
from mmlabelcheck.labels.encodings.mask_group import MaskGroup


def assign_ids(
    levels: Sequence[float], source: MaskSource, count: int, voids: Collection[int]
) -> Meanings | None:
    """Return the meanings of sorted levels. ``count`` is the number of values that classes need."""
    void = next((value for value in sorted(voids) if count <= value <= 255), None)
    found = judge_grey_levels(levels, count, palette_mapping(source), void)
    names = source.classes.names
    # This loses nothing, and the next check offers the meanings of the spare id.
    by_rank: Ids = {level: label for label, level in enumerate(levels)}
    if found is None:
        if len(levels) > 255:
            return None
        # White stays void beside further levels.
        kept: Ids = {level: int(level) for level in levels if level == void}
        is_plain = are_evenly_spaced([one for one in levels if one not in kept]) or not names
        return Meanings([{**by_rank, **kept}], not is_plain)
    if len(levels) > max(2, count) and are_evenly_spaced(levels):  # White continues the steps.
        if len(levels) == 3 and names and is_background(names[0]):  # The middle means "unsure".
            by_rank = {levels[0]: 0, levels[1]: void or 0, levels[2]: 1}
        return Meanings([by_rank, *found.mappings], is_guess=True)
    is_open = bool(names) or len(found.mappings) > 1 or len(levels) < count
    return found._replace(is_guess=found.is_guess and is_open)


def _begins_like_ids(group: MaskGroup, bad: set[float]) -> bool:
    return any(value in group.levels and value not in bad for value in (1, 2))


def _grey_levels(group: MaskGroup, bad: set[float]) -> GreyLevels | None:
    """Whatever their number."""
    begins_like_ids = _begins_like_ids(group, bad)
    rare = sum(group.pixels[value] for value in bad) * 1000 < group.pixel_count
    if group.other_splits() or ((rare or begins_like_ids) and group.is_stray(bad)):
        return None
    found = assign_ids(sorted(group.pixels), group.first, group.stored_classes, group.voids)
    if found is None:
        return None
    recipe = found.make_recipe()
    levels = [
        v for v in sorted(group.pixels) if recipe.known[v] <= group.stored_classes or v in bad
    ]
    if begins_like_ids:  # then the odd value may as well be void
        return GreyLevels(group, bad, recipe, levels, True, list_changing_interpretations(group))
    return GreyLevels(group, bad, recipe, levels, found.is_guess)


def one_level_per_class(group: MaskGroup, bad: set[float]) -> GreyLevels | None:
    found = _grey_levels(group, bad)
    if not found or len(found.levels) != group.stored_classes:
        return None
    # With 0 discarded, the ids of a sound mask and one more value have this number too.
    return None if group.reduces and _begins_like_ids(group, bad) else found


def other_number_of_levels(group: MaskGroup, bad: set[float]) -> GreyLevels | None:
    """Some classes are absent, or one more level is void or a background."""
    found, count = _grey_levels(group, bad), group.stored_classes
    if not found or min(bad) <= count + 8:
        return None
    most = count - 1 if _begins_like_ids(group, bad) else group.size + 1
    return found if len(found.levels) <= most else None


def levels_in_some_files(group: MaskGroup, bad: set[float]) -> GreyLevels | None:
    """The other masks hold ids."""
    count = group.stored_classes
    if len(bad) >= count or min(bad) <= count + 8:
        return None
    holders = group.select_files(bad)
    levels = sorted(set(holders.pixels) - (group.voids if len(holders.pixels) > count else set()))
    if len(levels) != count or set(levels) - bad - {0, 255}:
        return None
    found = assign_ids(sorted(holders.pixels), group.first, count, group.voids)
    ids: dict[Stored, int] = {v: int(v) for v in group.drop_files(holders.paths).pixels}
    mapping = found.mappings[0] if found else {}
    if not found or not ids or any(ids.get(v, label) != label for v, label in mapping.items()):
        return None
    return GreyLevels(group, bad, MaskRecipe({**ids, **mapping}), levels, found.is_guess)
