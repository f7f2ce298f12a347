"""The classes under JPEG noise and blended edges, and the recipe that restores them."""

from __future__ import annotations

from typing import Collection, NamedTuple

from mmlabelcheck.core.recipes import MaskRecipe
from mmlabelcheck.labels.encodings.grey_levels import assign_ids
from mmlabelcheck.labels.encodings.mask_group import MaskGroup

_MOST_IDS_IN_A_JPEG = 3  # with more, compression turns whole edges into other classes


class Restoration(NamedTuple):
    """How damaged masks come back."""

    recipe: MaskRecipe | None
    order_is_guessed: bool = False


def main_levels(group: MaskGroup) -> list[float]:
    """The values that the classes were meant to have."""
    if group.regions:
        return group.flat_levels
    # Counts alone are enough to name the fault, but never to repair it.
    return sorted(value for value, _ in group.pixels.most_common(group.stored_classes))


def lie_on_edges(group: MaskGroup, values: Collection[float]) -> bool:
    """Whether these values lie between others, and not on their own as stray pixels do."""
    if not group.regions:
        main = main_levels(group)
        inside = all(main[0] < value < main[-1] for value in values)
        return inside and max(group.pixels[v] for v in values) <= 0.02 * group.pixel_count
    if any(mask.is_noisy for mask in group.regions):
        return True
    extents = [e for mask in group.regions for v, e in mask.extents.items() if v in values]
    return sum(extent.extreme for extent in extents) * 2 < sum(e.pixels for e in extents)


def restoration(group: MaskGroup, lossy: bool) -> Restoration:
    levels, count = group.flat_levels, group.stored_classes
    classes = [level for level in levels if level not in group.voids or level < count]
    if classes and 1 <= classes[-1] <= count:
        return Restoration(_restore_ids(group, max(count, int(classes[-1]) + 1), lossy))
    # A class that shows no level would be erased, and compression can hide a thin one.
    found = assign_ids(levels, group.first, count, group.voids) if levels[1:] else None
    if found is None or (lossy and len(levels) < min(count, group.size)):
        return Restoration(None)
    return Restoration(found.make_recipe('nearest'), found.is_guess)


def _restore_ids(group: MaskGroup, count: int, lossy: bool) -> MaskRecipe | None:
    if count > 255 or (lossy and count > _MOST_IDS_IN_A_JPEG):
        return None
    voids = [int(level) for level in group.flat_levels if count <= level <= 255]
    return MaskRecipe({value: value for value in (*range(count), *voids)}, stray='nearest')
