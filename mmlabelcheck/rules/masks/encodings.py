"""Masks that store their classes in a way that only a conversion repairs."""

from __future__ import annotations

from typing import Iterable

from mmlabelcheck.effects.values import after_cast
from mmlabelcheck.model.report import ERROR, WARNING, Finding, Severity
from mmlabelcheck.model.words import label_range, listed, plural, share, spans
from mmlabelcheck.rules.masks.group import Group, mask_sample
from mmlabelcheck.rules.rule import Rule, proven, splits_of

WRAPS = Rule(
    'uint8-wrap',
    """Mask values do not survive the loader's cast to 8 bits.
    256 becomes 0, 300 becomes 44, and fractions are cut off, all without a message. -1 and 65535
    become 255, which is harmless where 255 is ignored.""",
)
LOSSY = Rule(
    'lossy-masks',
    """Masks are JPEG files.
    Compression invents values along every edge. Export them again as PNG if you can; a conversion
    can only move each invented value to the nearest class.""",
)
BLENDED = Rule(
    'blended-edges',
    """Masks have in-between values along their edges.
    They were drawn with anti-aliasing, or resized with an interpolation other than nearest.""",
)
BINARY = Rule(
    'binary-0-255',
    """A two-class mask stores its foreground as 255.
    255 is the usual ignore value, so the loss only ever sees background and the model learns
    nothing else. The foreground has to be 1.""",
    explains=('ignore-mismatch', 'class-weight-meets-ignore'),
)
GREY_LEVELS = Rule(
    'grey-levels',
    """Classes are stored as grey levels, not as consecutive ids.
    A loss takes each value as a class index. Raising the number of classes to cover the highest
    level is no repair: convert the levels to 0, 1, 2 and so on.""",
)
AS_BRIGHTNESS = Rule(
    'palette-read-as-grey',
    """The trainer reads palette or colour masks as brightness.
    OpenCV's greyscale mode gives the luminance of each palette colour, not its index. Such
    trainers need plain greyscale PNG files that hold the ids.""",
)
CITYSCAPES = Rule(
    'cityscapes-label-ids',
    """Masks hold Cityscapes' label ids (0..33), not its train ids (0..18).
    The *_labelIds.png files of the download have to be converted before training.""",
)
_GREY_OPTION_LIMIT = 64  # a longer --map is no command that anybody reads


def map_option(pairs: Iterable[tuple[object, int]]) -> list[str]:
    return ['--map', ','.join(f'{old}={new}' for old, new in pairs)]


def _stored_classes(group: Group) -> int:
    """How many different values the files should hold, void aside."""
    return group.size + group.reduces


def wrapped(group: Group) -> Finding | None:
    mapping = group.first.mapping.values
    if not mapping.uint8 or group.observed:
        return None
    harmless = (-1, 65535) if 255 in group.voids else ()
    lost = [v for v in sorted(group.pixels) if after_cast(v, mapping) != v and v not in harmless]
    if not lost:
        return None
    levels = sorted(value for value in group.pixels if value not in harmless)
    options: list[str] = []
    if len(levels) <= min(_stored_classes(group), _GREY_OPTION_LIMIT):
        options = map_option(
            [*zip(levels, range(255)), *((v, 255) for v in harmless if v in group.pixels)]
        )
    elif group.size <= 255:
        options = stray_options(group)
    return WRAPS.found(
        ERROR,
        f"{group.in_masks(lost)} hold values that the loader's cast to uint8 changes: "
        + listed((f'{value} becomes {after_cast(value, mapping)}' for value in lost), 4),
        **group.fields(lost),
        config=group.count_settings,
        table=group.table(),
        notes=['More than 255 classes need a loader that keeps 16 bits.'] * (group.size > 255),
        conversions=group.conversions(*options) if options else (),
    )


def stray_options(group: Group) -> list[str]:
    """Keep the valid values and make the others void, if a mask can store that."""
    void, mapping = group.void, group.first.mapping.values
    if void is None or not 0 <= void <= 255 or mapping.label_map or mapping.table:
        return []
    ignore = [] if void == 255 else ['--ignore-index', str(void)]
    return ['--num-classes', str(_stored_classes(group)), '--stray', 'ignore', *ignore]


def _edge_repair(group: Group) -> tuple[list[float], list[str]]:
    """The values that the classes were meant to have, and the conversion that restores them."""
    count, bad = _stored_classes(group), group.fit().bad
    peaks: list[float] = []
    spread = 8 if max(group.pixels) > 127 else 0
    for value, _ in group.pixels.most_common():
        # JPEG spreads a level over its neighbours, which are no levels of their own.
        near = [peak for peak in peaks if abs(value - peak) < spread]
        if len(peaks) < count and not (near and (value in bad or count == 2)):
            peaks.append(value)
    peaks.sort()
    if bad & set(peaks) or (peaks == [0, 255] and count == 2):
        return peaks, [*map_option(zip(peaks, range(count))), '--stray', 'nearest']
    return sorted(set(group.pixels) - bad), stray_options(group)


def lossy(group: Group) -> Finding | None:
    files = [(o.source, path) for o in group.distinct for path, f in o.files.items() if f.lossy]
    if not files:
        return None
    bad = group.fit().bad
    options = _edge_repair(group)[1] if bad else []
    effect = (
        f'invented {plural(len(bad), "value")} that are no class' if bad else 'blurs their edges'
    )
    return LOSSY.found(
        ERROR if bad else WARNING,
        f'{len(files):,} of {plural(group.file_count, "mask")} are JPEG files, whose lossy '
        f'compression {effect}',
        [source for source, _ in files],
        config=[source.masks.suffix for source, _ in files],
        count=len(files),
        samples=group.samples(bad) or [mask_sample(s, path, 'JPEG') for s, path in files[:5]],
        notes=[f'They hold {spans(group.pixels)}. {group.allowed}'],
        conversions=group.conversions(*options) if options else (),
    )


def blended(group: Group, bad: set[float]) -> Finding | None:
    main, options = _edge_repair(group)
    strays, total = bad - set(main), sum(group.pixels.values())
    if len(strays) < 2 or len(main) < 2 or not all(main[0] < v < main[-1] for v in strays):
        return None
    amounts = [group.pixels[value] for value in strays]
    together = any(outcome.holders(strays, at_least=2) for outcome in group.distinct)
    if not together or max(amounts) > 0.02 * total or sum(amounts) > 0.3 * total:
        return None
    return BLENDED.found(
        ERROR,
        f'{group.in_masks(strays)} have blended edges: {len(strays)} in-between values, '
        'from anti-aliasing or from resizing with interpolation',
        **group.fields(strays),
        config=group.count_settings,
        notes=[
            f'{share(total - sum(amounts), total)} of the pixels are {spans(main)}; the rest are '
            f'{spans(strays)}. {group.allowed}',
            'Resize masks with nearest-neighbour interpolation only.',
        ],
        conversions=group.conversions(*options) if options else (),
    )


def binary(group: Group) -> Finding | None:
    if group.size != 2 or 255 not in group.levels or not group.levels <= {0, 1, 255}:
        return None
    white = [
        value for value in group.pixels if after_cast(value, group.first.mapping.values) == 255
    ]
    if any(0 <= outcome.table.get(v, -1) < 2 for outcome in group.outcomes for v in white):
        return None  # the dataset maps it to a class
    fate = 'which is ignored' if 255 in group.voids else 'which is no class'
    if 1 in group.levels:
        # Void borders lie next to the foreground; two encodings never meet in one file.
        mixed = group.holding([1, *white]) < group.holding([1]) + group.holding(white)
        two_tone = group.holding([0]) + group.holding(white) - group.holding([0, *white])
        if mixed or two_tone < max(2, group.file_count / 4) or group.reduces:
            return None
        whole = [o.source for o in group.outcomes if o.complete and set(o.pixels) == {0, *white}]
        severity: Severity = ERROR if whole else WARNING
        subject = f'all masks of {listed(splits_of(whole))}' if whole else group.in_masks(white)
        message = f'{subject} seem to store {group.name(1)} as 255, {fate}, '
        message += 'while the others store it as 1'
    elif 0 in group.levels:
        severity = proven(group.complete or 255 not in group.voids)
        message = f'the masks store {group.name(1)} as 255, {fate}, so it is never learned'
    else:
        return None
    pairs = [(v, int(v > 0 or v in white)) for v in sorted(group.pixels)]
    return BINARY.found(
        severity,
        message,
        **group.fields(white),
        config=group.count_settings,
        table=group.table(),
        notes=[
            f'They hold only {spans(group.pixels)} ({group.coverage}); two classes are 0 and 1.'
        ],
        conversions=group.conversions(*map_option(pairs)),
    )


def as_brightness(group: Group, bad: set[float]) -> Finding | None:
    if group.first.decoding.decoder != 'cv2-grey':
        return None
    modes = {o.files[path].mode for o in group.distinct for path in o.holders(bad)}
    if not modes <= {'P', 'RGB', 'RGBA'}:
        return None
    kind = 'palette' if 'P' in modes else 'colour'
    return AS_BRIGHTNESS.found(
        ERROR,
        f'{kind} masks are read as grey levels, so the trainer sees {spans(bad, 5)}, not ids',
        **group.fields(bad),
        config=group.count_settings,
        table=group.table(),
        notes=["It opens masks in OpenCV's greyscale mode, which gives each colour's luminance."],
        conversions=group.conversions(),
    )


def cityscapes(group: Group, bad: set[float]) -> Finding | None:
    names = {str(name).lower() for name in group.first.classes.names or ()}
    by_name = any('labelIds' in next(iter(o.files), '') for o in group.distinct)
    by_classes = {'road', 'sidewalk', 'building'} <= names and len(bad) > 1
    by_values = group.size == 19 and {7, 26} <= group.levels and len(bad) > 1
    if not (by_name or by_classes or by_values) or group.first.mapping.values.table:
        return None
    if (
        not group.levels <= {*range(34), 255}
        or max(bad) < 20
        or group.holding(bad) * 4 < group.file_count
    ):
        return None
    return CITYSCAPES.found(
        ERROR,
        "the masks hold Cityscapes' raw label ids (0..33), where train ids (0..18) are needed",
        **group.fields(bad),
        config=[*group.count_settings, *(source.masks.suffix for source in group.sources)],
        notes=[
            f'They hold {spans(group.pixels)}. {group.allowed}',
            'Road is 7 there, and 0 in training.',
        ],
        conversions=group.conversions('--cityscapes'),
    )


def grey_levels(group: Group, bad: set[float], exactly: bool) -> Finding | None:
    """``exactly``: only if there is one level for each class."""
    count, levels = _stored_classes(group), sorted(group.pixels)
    kept_void = [v for v in levels if v in group.voids and len(levels) > count and v >= count]
    levels = [value for value in levels if value not in kept_void]
    fits = len(levels) == count if exactly else len(levels) < count and min(bad) > count + 8
    rare = sum(group.pixels[value] for value in bad) * 1000 < sum(group.pixels.values())
    if not fits or (rare and group.is_stray(bad)):
        return None
    pairs = [*zip(levels, range(count)), *((value, int(value)) for value in kept_void)]
    named = zip(levels[group.reduces :], map(group.name, range(group.size)))
    options = map_option(pairs) if len(pairs) <= _GREY_OPTION_LIMIT else ['--dense']
    return GREY_LEVELS.found(
        ERROR,
        f'the masks store their classes as the grey levels {spans(levels)}, '
        f'not as the ids {label_range(count)}',
        **group.fields(bad),
        config=group.count_settings,
        table=group.table(),
        notes=[
            'The conversion keeps their order, so check that it is right: '
            + listed((f'{level} is {name}' for level, name in named), 6)
            + '.'
        ],
        conversions=group.conversions(*options),
    )
