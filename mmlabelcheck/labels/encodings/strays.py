"""Values that fit no encoding: accidents, a second void, or the labels of other data."""

from __future__ import annotations

from mmlabelcheck.core.recipes import MaskRecipe
from mmlabelcheck.labels.encodings.interpretations import list_changing_interpretations
from mmlabelcheck.labels.encodings.kinds import StrayKind, Strays
from mmlabelcheck.labels.encodings.mask_group import MaskGroup


def strays_to_void(group: MaskGroup) -> MaskRecipe | None:
    """Keep the valid values and make the others void, if a mask can store that."""
    void, mapping = group.void, group.first.mapping.values
    if void is None or not 0 <= void <= 255 or mapping.label_map or mapping.table:
        return None
    return MaskRecipe(num_classes=group.stored_classes, stray='ignore', ignore_index=void)


def strays(group: MaskGroup, bad: set[float]) -> Strays:
    if group.is_stray(bad):
        return _rare_strays(group, bad)
    if len(bad) == 1 and not group.fit().empty:
        return Strays(group, bad, strays_to_void(group), StrayKind.SECOND_VOID)
    return Strays(
        group, bad, None, StrayKind.OTHER_DATA if group.other_splits() else StrayKind.UNKNOWN
    )


def _rare_strays(group: MaskGroup, bad: set[float]) -> Strays:
    if group.are_specks(bad):
        return Strays(group, bad, strays_to_void(group), StrayKind.ACCIDENT)
    if bad != {group.stored_classes}:
        return Strays(group, bad, strays_to_void(group), StrayKind.RARE_REGIONS)
    # To make their highest value void would leave all their other classes shifted.
    if 0 not in group.select_files(bad).levels and group.holding([0]) * 2 > group.file_count:
        return Strays(group, bad, None, StrayKind.SHIFTED_FILES)
    rare_class = [one for one in list_changing_interpretations(group) if one.name != 'void']
    return Strays(group, bad, strays_to_void(group), StrayKind.RARE_REGIONS, rare_class)
