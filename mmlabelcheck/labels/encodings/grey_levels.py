"""Masks that give each class a grey level."""

from __future__ import annotations

from mmlabelcheck.core.recipes import MaskRecipe, Stored
from mmlabelcheck.labels.encodings.interpretations import list_changing_interpretations
from mmlabelcheck.labels.encodings.kinds import GreyLevels
from mmlabelcheck.labels.encodings.levels import grey_assignment
from mmlabelcheck.labels.encodings.mask_group import MaskGroup


def _begins_like_ids(group: MaskGroup, bad: set[float]) -> bool:
    return any(value in group.levels and value not in bad for value in (1, 2))


def _grey_levels(group: MaskGroup, bad: set[float]) -> GreyLevels | None:
    """Whatever their number."""
    begins_like_ids = _begins_like_ids(group, bad)
    rare = sum(group.pixels[value] for value in bad) * 1000 < group.pixel_count
    if group.other_splits() or ((rare or begins_like_ids) and group.is_stray(bad)):
        return None
    found = grey_assignment(sorted(group.pixels), group.first, group.stored_classes, group.voids)
    if found is None:
        return None
    levels = [v for v in sorted(group.pixels) if found.ids[v] <= group.stored_classes or v in bad]
    if begins_like_ids:  # then the odd value may as well be void
        return GreyLevels(
            group, bad, MaskRecipe(found.ids), levels, True, list_changing_interpretations(group)
        )
    return GreyLevels(group, bad, MaskRecipe(found.ids), levels, found.guessed)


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
    found = grey_assignment(sorted(holders.pixels), group.first, count, group.voids)
    ids: dict[Stored, int] = {v: int(v) for v in group.drop_files(holders.paths).pixels}
    if not found or not ids or any(ids.get(v, label) != label for v, label in found.ids.items()):
        return None
    return GreyLevels(group, bad, MaskRecipe({**ids, **found.ids}), levels, found.guessed)
