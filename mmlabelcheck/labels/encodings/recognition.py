"""Which encoding do these counts show?"""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Iterator

from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.recipes import MaskRecipe, Stored
from mmlabelcheck.labels.encodings.damage import Restoration, lie_on_edges, main_levels, restoration
from mmlabelcheck.labels.encodings.grey_levels import (
    assign_ids,
    levels_in_some_files,
    one_level_per_class,
    other_number_of_levels,
)
from mmlabelcheck.labels.encodings.interpretations import (
    Interpretation,
    list_changing_interpretations,
    list_interpretations,
)
from mmlabelcheck.labels.encodings.kinds import (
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
    ZeroIsAbsent,
    ZeroIsAClass,
    ZeroUndecided,
)
from mmlabelcheck.labels.encodings.levels import palette_mapping
from mmlabelcheck.labels.encodings.mask_group import MaskGroup
from mmlabelcheck.labels.encodings.strays import strays, strays_to_void
from mmlabelcheck.labels.patches import confirmed_zero_patch
from mmlabelcheck.labels.values import cast_value

_BEYOND_CHANCE = 6
_MOST_SPECK_VALUES = 3  # more are rather the edges of damaged masks


def encodings_of(group: MaskGroup) -> Iterator[Encoding]:
    """The explanations that fit, the most specific first. Masks that suit the config have none."""
    for test in _OF_ANY_MASKS:
        if encoding := test(group):
            yield encoding
    bad = group.fit().bad
    # A few stray pixels must not hide what 0 means.
    if not bad or group.is_stray(bad):
        sound = group.without(bad)
        for explain_zero in (_zero_is_a_class, _zero_undecided, _zero_is_absent):
            if sound.pixels and (encoding := explain_zero(sound)):
                yield encoding
                break
    if bad:
        culprits = _culprits(group)
        bad = culprits.fit().bad
        for explain in _OF_BAD_VALUES:
            if encoding := explain(culprits, bad):
                yield encoding


def fault_beside_specks(group: MaskGroup) -> list[Encoding]:
    """Two causes: a few stray pixels, and what the other values show. Otherwise empty."""
    bad = group.fit().bad
    specks = [value for value in group.strays if value in bad]
    is_binary = group.size == 2 and group.levels - set(specks) == {0, 255}
    if not specks or (len(specks) == len(bad) and not is_binary):
        return []
    if len(specks) > _MOST_SPECK_VALUES and lie_on_edges(group, specks):
        return []
    if any(test(group) for test in _OF_ANY_MASKS):
        return []
    fault = next(encodings_of(group.without(specks)), None)
    if not isinstance(fault, (OtherSettings, UnnamedClasses, GreyLevels, WhiteForeground)):
        return []
    void = group.void if strays_to_void(group) else None
    recipe = None
    if fault.recipe and void is not None:  # one conversion repairs both
        fault = replace(fault, recipe=replace(fault.recipe, stray='ignore', ignore_index=void))
    elif void is not None and all(value in range(256) for value in group.pixels):
        kept: dict[Stored, int] = {v: int(v) for v in sorted(group.pixels) if v not in specks}
        recipe = MaskRecipe(kept, stray='ignore', ignore_index=void)
    return [fault, Strays(group, specks, recipe, StrayKind.BESIDE_A_FAULT)]


def _culprits(group: MaskGroup) -> MaskGroup:
    """Set aside the datasets that fit exactly, if the others are plainly stored in another way."""
    rest = group.only(o for o in group.outcomes if not group.only([o]).fit().exact)
    fit = rest.fit()
    # Were all stored alike, this many of the sound masks would hold a bad value too.
    expected = (
        rest.holding(fit.bad) * (group.file_count - rest.file_count) / max(1, rest.file_count)
    )
    differ = expected >= _BEYOND_CHANCE and not rest.is_stray(fit.bad)
    if differ or len(fit.bad) > 1 or fit.empty or 0 not in rest.levels:
        return replace(rest, set_aside=tuple(o for o in group.outcomes if o not in rest.outcomes))
    return group


def _wrapped(group: MaskGroup) -> Wrapped | None:
    mapping = group.first.mapping.values
    if not mapping.uint8 or group.observed:
        return None
    harmless = (-1, 65535) if 255 in group.voids else ()
    levels = sorted(value for value in group.pixels if value not in harmless)
    lost = [value for value in levels if cast_value(value, mapping) != value]
    if not lost:
        return None
    if group.is_stray(lost) and group.size <= 255:
        return Wrapped(group, lost, strays_to_void(group), order_is_guessed=False)
    found = assign_ids(levels, group.first, group.stored_classes, group.voids)
    if not found or len(levels) > group.stored_classes + 1:
        return Wrapped(group, lost, None, order_is_guessed=False)
    voids = {value: 255 for value in harmless if value in group.pixels}
    mappings = [dict([*ids.items(), *voids.items()]) for ids in found.mappings]
    return Wrapped(group, lost, found._replace(mappings=mappings).make_recipe(), found.is_guess)


def _lossy(group: MaskGroup) -> Lossy | None:
    files = [(o.source, path) for o in group.distinct for path, f in o.files.items() if f.lossy]
    if not files:
        return None
    bad = group.fit().bad
    recipe, guessed = restoration(group, lossy=True) if bad else Restoration(None)
    return Lossy(group, bad, recipe, files, guessed)


def _white_foreground(group: MaskGroup) -> Encoding | None:
    if group.size != 2 or 255 not in group.levels or not group.levels <= {0, 1, 255}:
        return None
    white = [
        value for value in group.pixels if cast_value(value, group.first.mapping.values) == 255
    ]
    if any(0 <= outcome.table.get(v, -1) < 2 for outcome in group.outcomes for v in white):
        return None  # the dataset maps it to a class
    recipe = MaskRecipe({value: int(value > 0 or value in white) for value in sorted(group.pixels)})
    if palette_mapping(group.first) == {255: 0, 0: 1} and set(group.pixels) == {0, 255}:
        recipe = MaskRecipe({0: 1, 255: 0})  # black on white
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
    return ZeroIsAClass(group, [0], None, without.exact, _flag_is_inherited(group))


def _zero_undecided(group: MaskGroup) -> ZeroUndecided | None:
    if not group.reduces or 0 not in group.levels or not _flag_is_inherited(group):
        return None
    confirmation = confirmed_zero_patch(group.setup, group.sources)
    interpretations = [
        interpretation._replace(patch=confirmation)
        if interpretation.name == 'reduce-zero'
        else interpretation
        for interpretation in list_interpretations(group)
    ]
    return ZeroUndecided(group, [0], None, interpretations) if len(interpretations) > 1 else None


def _zero_is_absent(group: MaskGroup) -> ZeroIsAbsent | None:
    """A background that no mask has is less likely than ids from 1, with the last class absent."""
    names = group.first.classes.names
    if not names or not is_background(names[0]) or 0 in group.labels or 1 not in group.labels:
        return None
    shifts = [one for one in list_changing_interpretations(group) if one.name == 'reduce-zero']
    is_plain = group.complete and not group.reduces and not group.other_splits()
    return ZeroIsAbsent(group, [], None, shifts) if shifts and is_plain else None


def _flag_is_inherited(group: MaskGroup) -> bool:
    mapping, classes = group.first.mapping, group.first.classes
    # A small head under a public dataset's names means classes of the user's own.
    borrowed_class = classes.stock_default and group.size < len(classes.names or ())
    by_default = bool(mapping.reduce_zero and mapping.reduce_zero.default)
    return mapping.reduce_zero_inherited or (borrowed_class and by_default)


def _brightness(group: MaskGroup, bad: set[float]) -> Brightness | None:
    if group.first.decoding.decoder != 'cv2-grey':
        return None
    modes = {o.files[path].mode for o in group.distinct for path in o.holders(bad)}
    if not modes <= {'P', 'RGB', 'RGBA'}:
        return None
    recipe = MaskRecipe() if modes == {'P'} else None  # colours need a map
    return Brightness(group, bad, recipe, from_palette='P' in modes)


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
    mostly_zero = group.pixels[0] * 2 >= group.pixel_count and not group.reduces
    background = classes == len(names) + 1 and mostly_zero and not any(map(is_background, names))
    return UnnamedClasses(group, bad, None, classes, background, list_interpretations(group))


def _common_readings(group: MaskGroup, bad: set[float]) -> list[Interpretation]:
    """No accident decides what all the other values mean."""
    if not group.is_stray(bad):
        return list_changing_interpretations(group)
    # Where no mask holds 0, the highest class may simply be rare.
    one_based = [
        r
        for r in list_changing_interpretations(group)
        if r.name == 'reduce-zero' and r.void is None
    ]
    return [] if 0 in group.levels else one_based


def _exact_readings(group: MaskGroup, bad: set[float]) -> OtherSettings | None:
    exact = [
        interpretation
        for interpretation in _common_readings(group, bad)
        if interpretation.fit.exact
    ]
    if not exact:
        return None
    # A config takes one ignore value, so a second one beside it can only be converted.
    void_is_taken = any(group.void in o.pixels for o in (*group.outcomes, *group.set_aside))
    if void_is_taken and len(bad) == 1 and not group.fit().empty:
        shifts = [interpretation for interpretation in exact if interpretation.name != 'void']
        return OtherSettings(group, bad, strays_to_void(group), shifts) if shifts else None
    return OtherSettings(group, bad, None, exact)


def _likely_readings(group: MaskGroup, bad: set[float]) -> OtherSettings | None:
    """Those that leave the fewest classes empty."""
    interpretations = _common_readings(group, bad)
    if not interpretations or group.other_splits():
        return None
    fewest = min(len(interpretation.fit.empty) for interpretation in interpretations)
    if group.complete and 2 * fewest >= group.size:
        return None
    return OtherSettings(
        group, bad, None, [r for r in interpretations if len(r.fit.empty) == fewest]
    )


def _blended_edges(group: MaskGroup, bad: set[float]) -> BlendedEdges | None:
    main = main_levels(group)
    between = bad - set(main)
    if len(between) < 2 or len(main) < 2 or not lie_on_edges(group, between):
        return None
    together = any(outcome.holders(between, at_least=2) for outcome in group.distinct)
    if not together or sum(group.pixels[value] for value in between) > 0.3 * group.pixel_count:
        return None
    recipe, guessed = restoration(group, lossy=False)
    return BlendedEdges(group, bad, recipe, main, between, guessed)


# These do harm even where every value is in range, so they come first.
_OF_ANY_MASKS: tuple[Callable[[MaskGroup], Encoding | None], ...] = (
    _wrapped,
    _lossy,
    _white_foreground,
    _final_ids,
)
# Blended edges hold every value, so they would fit many encodings, and come early.
# What leaves no class empty comes before what does, and a change of the config before a conversion.
_OF_BAD_VALUES: tuple[Callable[[MaskGroup, set[float]], OutOfRange | None], ...] = (
    _brightness,
    _blended_edges,
    _cityscapes_ids,
    _unnamed_classes,
    _exact_readings,
    one_level_per_class,
    levels_in_some_files,
    _likely_readings,
    other_number_of_levels,
    strays,
)
