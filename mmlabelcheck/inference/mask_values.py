"""Which encoding do these counts show?"""

from __future__ import annotations

from typing import Callable, Iterable, Iterator

from mmlabelcheck.effects.values import after_cast
from mmlabelcheck.inference.encodings import (
    BlendedEdges,
    Brightness,
    CityscapesIds,
    Encoding,
    FinalIds,
    GreyLevels,
    Lossy,
    OtherSettings,
    OutOfRange,
    PartlyWhiteForeground,
    StrayKind,
    Strays,
    UnnamedClasses,
    WhiteForeground,
    Wrapped,
    ZeroIsAClass,
)
from mmlabelcheck.inference.mask_group import MaskGroup
from mmlabelcheck.inference.readings import readings_of
from mmlabelcheck.model.classes import is_background
from mmlabelcheck.model.recipes import MaskRecipe, Stored

_LONGEST_MAPPING = 64  # a longer one is no command that anybody reads


def encodings_of(group: MaskGroup) -> Iterator[Encoding]:
    """The explanations that fit, the most specific first. Masks that suit the config have none."""
    for test in _OF_ANY_MASKS:
        if encoding := test(group):
            yield encoding
    if group.fit().bad:
        culprits = _culprits(group)
        bad = culprits.fit().bad
        for explain in _OF_BAD_VALUES:
            if encoding := explain(culprits, bad):
                yield encoding
    elif encoding := _zero_is_a_class(group):
        yield encoding


def _culprits(group: MaskGroup) -> MaskGroup:
    """Set aside the datasets that fit exactly, if the others are plainly stored in another way."""
    rest = group.only(o for o in group.outcomes if not group.only([o]).fit().exact)
    fit = rest.fit()
    return rest if len(fit.bad) > 1 or fit.empty or 0 not in rest.levels else group


def _in_order(levels: Iterable[float]) -> dict[Stored, int]:
    return {level: label for label, level in enumerate(levels)}


def _strays_to_void(group: MaskGroup) -> MaskRecipe | None:
    """Keep the valid values and make the others void, if a mask can store that."""
    void, mapping = group.void, group.first.mapping.values
    if void is None or not 0 <= void <= 255 or mapping.label_map or mapping.table:
        return None
    return MaskRecipe(num_classes=group.stored_classes, stray='ignore', ignore_index=void)


def _wrapped(group: MaskGroup) -> Wrapped | None:
    mapping = group.first.mapping.values
    if not mapping.uint8 or group.observed:
        return None
    harmless = (-1, 65535) if 255 in group.voids else ()
    levels = sorted(value for value in group.pixels if value not in harmless)
    lost = [value for value in levels if after_cast(value, mapping) != value]
    if not lost:
        return None
    if len(levels) <= min(group.stored_classes, _LONGEST_MAPPING):
        ids = _in_order(levels)
        ids.update((value, 255) for value in harmless if value in group.pixels)
        return Wrapped(group, lost, MaskRecipe(ids))
    return Wrapped(group, lost, _strays_to_void(group) if group.size <= 255 else None)


def _edge_repair(group: MaskGroup) -> tuple[list[float], MaskRecipe | None]:
    """The values that the classes were meant to have, and the conversion that restores them."""
    count, bad = group.stored_classes, group.fit().bad
    peaks: list[float] = []
    spread = 8 if max(group.pixels) > 127 else 0
    for value, _ in group.pixels.most_common():
        # JPEG spreads a level over its neighbours, which are no levels of their own.
        near_a_peak = any(abs(value - peak) < spread for peak in peaks)
        if len(peaks) < count and not (near_a_peak and (value in bad or count == 2)):
            peaks.append(value)
    peaks.sort()
    if bad & set(peaks) or (peaks == [0, 255] and count == 2):
        return peaks, MaskRecipe(_in_order(peaks), stray='nearest')
    return sorted(set(group.pixels) - bad), _strays_to_void(group)


def _lossy(group: MaskGroup) -> Lossy | None:
    files = [(o.source, path) for o in group.distinct for path, f in o.files.items() if f.lossy]
    if not files:
        return None
    bad = group.fit().bad
    return Lossy(group, bad, _edge_repair(group)[1] if bad else None, files)


def _white_foreground(group: MaskGroup) -> Encoding | None:
    if group.size != 2 or 255 not in group.levels or not group.levels <= {0, 1, 255}:
        return None
    white = [
        value for value in group.pixels if after_cast(value, group.first.mapping.values) == 255
    ]
    if any(0 <= outcome.table.get(v, -1) < 2 for outcome in group.outcomes for v in white):
        return None  # the dataset maps it to a class
    recipe = MaskRecipe({value: int(value > 0 or value in white) for value in sorted(group.pixels)})
    if 1 not in group.levels:
        if 0 not in group.levels:
            return None
        return WhiteForeground(
            group, white, recipe, proven=group.complete or 255 not in group.voids
        )

    def holding_white_and(value: int) -> int:
        return group.holding([value]) + group.holding(white) - group.holding([value, *white])

    # Void borders lie next to the foreground; two encodings never meet in one file.
    if holding_white_and(1) or holding_white_and(0) < max(2, group.file_count / 4) or group.reduces:
        return None
    whole = [o.source for o in group.outcomes if o.complete and set(o.pixels) == {0, *white}]
    return PartlyWhiteForeground(group, white, recipe, whole)


def _final_ids(group: MaskGroup) -> FinalIds | None:
    mapping = group.first.mapping
    if not mapping.remap or group.observed:
        return None
    now = group.fit()
    if mapping.reduce_zero:
        without = group.fit(table=None, label_map=None)
    else:  # a hard-wired reduction belongs to the map
        without = group.fit(table=None, label_map=None, reduce_zero=False)
    if without.bad or len(without.empty) >= len(now.empty):
        return None
    nothing_trains = len(now.empty) == group.size
    proven = group.complete and (without.exact or nothing_trains)
    return FinalIds(group, set(group.pixels), None, proven)


def _zero_is_a_class(group: MaskGroup) -> ZeroIsAClass | None:
    if not group.reduces or 0 not in group.levels or group.size < 2:
        return None
    now, without = group.fit(), group.fit(reduce_zero=False)
    if without.bad or len(without.empty) >= len(now.empty):
        return None
    names = group.first.classes.names
    if without.empty and not (names and is_background(names[0])):
        return None
    return ZeroIsAClass(group, [0], None, one_value_per_class=without.exact)


def _brightness(group: MaskGroup, bad: set[float]) -> Brightness | None:
    if group.first.decoding.decoder != 'cv2-grey':
        return None
    modes = {o.files[path].mode for o in group.distinct for path in o.holders(bad)}
    if not modes <= {'P', 'RGB', 'RGBA'}:
        return None
    return Brightness(group, bad, MaskRecipe(), from_palette='P' in modes)


def _cityscapes_ids(group: MaskGroup, bad: set[float]) -> CityscapesIds | None:
    names = {str(name).lower() for name in group.first.classes.names or ()}
    by_file_name = any('labelIds' in next(iter(o.files), '') for o in group.distinct)
    by_classes = {'road', 'sidewalk', 'building'} <= names and len(bad) > 1
    by_values = group.size == 19 and {7, 26} <= group.levels and len(bad) > 1
    if not (by_file_name or by_classes or by_values) or group.first.mapping.values.table:
        return None
    if not group.levels <= {*range(34), 255} or max(bad) < 20:
        return None
    if group.holding(bad) * 4 < group.file_count:
        return None
    return CityscapesIds(group, bad, MaskRecipe(preset='cityscapes'))


def _unnamed_classes(group: MaskGroup, bad: set[float]) -> UnnamedClasses | None:
    names, classes = group.first.classes.names, max(group.labels) + 1
    sizes = {head.capacity for head in group.setup.pixel_heads}
    if not names or sizes != {classes} or min(group.labels) != 0 or group.first.mapping.remap:
        return None
    commonest = group.pixels.most_common(1)[0][0]
    background = classes == len(names) + 1 and commonest == 0 and not any(map(is_background, names))
    return UnnamedClasses(group, bad, None, classes, background_is_unnamed=background)


def _exact_readings(group: MaskGroup, bad: set[float]) -> OtherSettings | None:
    exact = [reading for reading in readings_of(group, bad) if reading.fit.exact]
    return OtherSettings(group, bad, None, exact) if exact else None


def _likely_readings(group: MaskGroup, bad: set[float]) -> OtherSettings | None:
    """Those that leave the fewest classes empty."""
    readings = readings_of(group, bad)
    if not readings or group.other_splits():
        return None
    fewest = min(len(reading.fit.empty) for reading in readings)
    if group.complete and 2 * fewest >= group.size:
        return None
    return OtherSettings(group, bad, None, [r for r in readings if len(r.fit.empty) == fewest])


def _grey_levels(group: MaskGroup, bad: set[float]) -> GreyLevels | None:
    """Whatever their number."""
    rare = sum(group.pixels[value] for value in bad) * 1000 < group.pixel_count
    if group.other_splits() or (rare and group.is_stray(bad)):
        return None
    count, stored = group.stored_classes, sorted(group.pixels)
    voids = [v for v in stored if v in group.voids and v >= count and len(stored) > count]
    levels = [value for value in stored if value not in voids]
    ids = _in_order(levels)
    ids.update((value, int(value)) for value in voids)
    recipe = MaskRecipe(ids) if len(ids) <= _LONGEST_MAPPING else MaskRecipe(preset='dense')
    return GreyLevels(group, bad, recipe, levels)


def _one_level_per_class(group: MaskGroup, bad: set[float]) -> GreyLevels | None:
    found = _grey_levels(group, bad)
    return found if found and len(found.levels) == group.stored_classes else None


def _fewer_levels_than_classes(group: MaskGroup, bad: set[float]) -> GreyLevels | None:
    found, count = _grey_levels(group, bad), group.stored_classes
    return found if found and len(found.levels) < count and min(bad) > count + 8 else None


def _blended_edges(group: MaskGroup, bad: set[float]) -> BlendedEdges | None:
    main, recipe = _edge_repair(group)
    between = bad - set(main)
    if len(between) < 2 or len(main) < 2 or not all(main[0] < v < main[-1] for v in between):
        return None
    shares = [group.pixels[value] / group.pixel_count for value in between]
    together = any(outcome.holders(between, at_least=2) for outcome in group.distinct)
    if not together or max(shares) > 0.02 or sum(shares) > 0.3:
        return None
    return BlendedEdges(group, bad, recipe, main, between)


def strays(group: MaskGroup, bad: set[float]) -> Strays:
    if group.is_stray(bad):
        return Strays(group, bad, _strays_to_void(group), StrayKind.ACCIDENT)
    if len(bad) == 1 and not group.fit().empty:
        return Strays(group, bad, _strays_to_void(group), StrayKind.SECOND_VOID)
    return Strays(
        group, bad, None, StrayKind.OTHER_DATA if group.other_splits() else StrayKind.UNKNOWN
    )


# These do harm even where every value is in range, so they come first.
_OF_ANY_MASKS: tuple[Callable[[MaskGroup], Encoding | None], ...] = (
    _wrapped,
    _lossy,
    _white_foreground,
    _final_ids,
)
# What leaves no class empty comes before what does, and a change of the config before a conversion.
_OF_BAD_VALUES: tuple[Callable[[MaskGroup, set[float]], OutOfRange | None], ...] = (
    _brightness,
    _cityscapes_ids,
    _unnamed_classes,
    _exact_readings,
    _one_level_per_class,
    _blended_edges,
    _likely_readings,
    _fewer_levels_than_classes,
    strays,
)
