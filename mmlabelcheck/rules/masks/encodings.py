"""Masks that store their classes in a way that only a conversion repairs."""

from __future__ import annotations

import os

from mmlabelcheck.core.paths import find_common_folder
from mmlabelcheck.core.report import ERROR, WARNING, Finding, Severity
from mmlabelcheck.core.shell import shell
from mmlabelcheck.core.sources import splits_of
from mmlabelcheck.core.words import agreeing, label_range, listed, plural, share, spans
from mmlabelcheck.labels.encodings.kinds import (
    BlendedEdges,
    Brightness,
    CityscapesIds,
    Encoding,
    GreyLevels,
    Lossy,
    PartlyWhiteForeground,
    WhiteForeground,
    Wrapped,
)
from mmlabelcheck.labels.encodings.mask_group import MaskGroup
from mmlabelcheck.labels.values import cast_value, trained_value
from mmlabelcheck.rules.masks.interpretations import offer_interpretations
from mmlabelcheck.rules.masks.wording import (
    class_name,
    conversions_of,
    count_masks,
    count_settings,
    describe_allowed,
    describe_coverage,
    mask_sample,
    masks_that,
    masks_with,
    order_doubt,
    report_encoding,
    samples_with,
    value_table,
)
from mmlabelcheck.rules.rule import Rule, Stock, proven

UINT8_WRAP = Rule(
    'uint8-wrap',
    """Mask values do not survive the loader's cast to 8 bits.
    256 becomes 0, 300 becomes 44, and fractions are cut off, all without a message. -1 and 65535
    become 255, which is harmless where 255 is ignored.""",
    example='16-bit masks store two classes as 256 and 512.',
    repair='Convert them with --map 0=0,256=1,512=2.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
LOSSY_MASKS = Rule(
    'lossy-masks',
    """Masks are JPEG files.
    Compression invents values along every edge. Export them again as PNG if you can. A conversion
    can only guess the class of each such pixel, from the regions that meet there.""",
    example="seg_map_suffix is '.jpg'.",
    repair='Export the masks as PNG, or convert them with --stray nearest.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
BLENDED_EDGES = Rule(
    'blended-edges',
    """Masks have in-between values along their edges.
    They were drawn with anti-aliasing, or resized with an interpolation other than nearest.""",
    example='A mask of 0 and 255 was resized, and now holds 64, 128 and 191 too.',
    repair='Export the masks again, or convert them with --stray nearest.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
BINARY_0_255 = Rule(
    'binary-0-255',
    """A two-class mask stores its foreground as 255.
    255 is the usual ignore value, so the loss only ever sees background and the model learns
    nothing else. The foreground has to be 1.""",
    example='Cracks are white in the masks, and the rest is black.',
    repair='Convert the masks with --binary.',
    hides=['ignore-mismatch', 'class-weight-meets-ignore'],
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
GREY_LEVELS = Rule(
    'grey-levels',
    """Classes are stored as grey levels, not as consecutive ids.
    A loss takes each value as a class index. Raising the number of classes to cover the highest
    level does not repair it: convert the levels to 0, 1, 2 and so on.""",
    example='Three classes are stored as 0, 128 and 255.',
    repair='Convert the masks with --map 0=0,128=1,255=2.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
PALETTE_READ_AS_GREY = Rule(
    'palette-read-as-grey',
    """The trainer reads palette or colour masks as brightness.
    OpenCV's greyscale mode gives the luminance of each palette colour, not its index. Such
    trainers need plain greyscale PNG files that hold the ids.""",
    example='SegNet reads a palette mask, and gets 38 for the index 1.',
    repair='Convert the masks with --grey.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)
CITYSCAPES_LABEL_IDS = Rule(
    'cityscapes-label-ids',
    """Masks hold Cityscapes' label ids (0..33), not its train ids (0..18).
    The *_labelIds.png files of the download have to be converted before training.""",
    example="seg_map_suffix is '_gtFine_labelIds.png'.",
    repair='Convert the masks with --cityscapes.',
    assumes=Stock.PIPELINE | Stock.LOSS_AND_METRIC,
)


@report_encoding.register
def uint8_wrap(found: Wrapped) -> Finding:
    group = found.group
    changes = (f'{v} becomes {cast_value(v, group.first.mapping.values)}' for v in found.values)
    return UINT8_WRAP.found(
        ERROR,
        f'{masks_that(group, found.values, "holds", "hold")} values that the '
        f"loader's cast to uint8 changes: {listed(changes, 4)}",
        affected=masks_with(group, found.values),
        config=count_settings(group),
        table=value_table(group),
        notes=[
            'More than 255 classes need a loader that keeps 16 bits.' if group.size > 255 else None
        ],
        conversions=conversions_of(group, found.recipe, order_doubt(found.order_is_guessed)),
    )


@report_encoding.register
def lossy_masks(found: Lossy) -> Finding:
    group, files = found.group, found.files
    if found.values:
        effect = f'invented {plural(len(found.values), "value")} outside the classes'
        samples = samples_with(group, found.values)
    else:
        effect = 'blurs their edges'
        samples = [mask_sample(source, path, 'JPEG') for source, path in files[:5]]
    return LOSSY_MASKS.found(
        ERROR if found.values else WARNING,
        f'{len(files):,} of {plural(group.file_count, "mask")} '
        f'{agreeing(len(files), "is a JPEG file", "are JPEG files")}, whose lossy '
        f'compression {effect}',
        [source for source, _ in files],
        config=[source.masks.suffix for source, _ in files],
        count=len(files),
        samples=samples,
        notes=[
            f'The masks hold {spans(group.pixels)}. {describe_allowed(group)}',
            _explain_no_repair(found),
        ],
        conversions=conversions_of(group, found.recipe, order_doubt(found.order_is_guessed)),
    )


@report_encoding.register
def blended_edges(found: BlendedEdges) -> Finding:
    group, between = found.group, found.between
    sound = group.pixel_count - sum(group.pixels[value] for value in between)
    return BLENDED_EDGES.found(
        ERROR,
        f'{masks_that(group, between, "has", "have")} blended edges: {len(between)} in-between '
        'values, from anti-aliasing or from resizing with interpolation',
        affected=masks_with(group, between),
        config=count_settings(group),
        notes=[
            f'{share(sound, group.pixel_count)} of the pixels are {spans(found.main)}; the rest '
            f'are {spans(between)}. {describe_allowed(group)}',
            'Resize masks with nearest-neighbour interpolation only.',
            _explain_no_repair(found),
        ],
        conversions=conversions_of(group, found.recipe, order_doubt(found.order_is_guessed)),
    )


def _explain_no_repair(found: Lossy | BlendedEdges) -> str | None:
    if found.recipe or not found.values or found.group.observed:
        return None
    if not found.group.regions:
        return '`mmlabelcheck check` looks for the classes under the damage.'
    return 'A conversion could not bring back every class, so export the masks again.'


@report_encoding.register
def white_foreground(found: WhiteForeground) -> Finding:
    subject = masks_that(found.group, found.values, 'stores', 'store')
    message = f'{subject} {_describe_255(found.group)}, so it is never learned'
    return _binary(proven(found.proven), message, found)


@report_encoding.register
def partly_white_foreground(found: PartlyWhiteForeground) -> Finding:
    subject = count_masks(found.group, found.values)
    if found.whole_datasets:
        subject = f'all {found.group.of(found.whole_datasets).file_count:,} masks of '
        subject += listed(splits_of(found.whole_datasets))
    message = (
        f'{subject} seem to store {_describe_255(found.group)}, while the others store it as 1'
    )
    return _binary(proven(bool(found.whole_datasets)), message, found)


def _describe_255(group: MaskGroup) -> str:
    fate = 'ignored' if 255 in group.voids else 'not a class id'
    return f'{class_name(group, 1)} as 255, which is {fate}'


def _binary(severity: Severity, message: str, found: Encoding) -> Finding:
    group = found.group
    doubt = '' if severity == ERROR else '255 may be void'
    held = f'The masks hold only {spans(group.pixels)} ({describe_coverage(group)})'
    return BINARY_0_255.found(
        severity,
        message,
        affected=masks_with(group, found.values),
        config=count_settings(group),
        table=value_table(group),
        notes=[f'{held}; two classes are 0 and 1.'],
        conversions=conversions_of(group, found.recipe, doubt),
    )


@report_encoding.register
def palette_read_as_grey(found: Brightness) -> Finding:
    group, kind = found.group, 'palette' if found.from_palette else 'colour'
    return PALETTE_READ_AS_GREY.found(
        ERROR,
        f'{plural(group.holding(found.values), f"{kind} mask")} '
        f'{agreeing(group.holding(found.values), "is", "are")} read as grey levels, so the trainer '
        f'sees {spans(found.values, 5)}, not ids',
        affected=masks_with(group, found.values),
        config=count_settings(group),
        table=value_table(group),
        notes=[
            "It opens masks in OpenCV's greyscale mode, which gives each colour's luminance.",
            None if found.recipe else _scan_of_the_colours(group),
        ],
        conversions=conversions_of(group, found.recipe),
    )


def _scan_of_the_colours(group: MaskGroup) -> str:
    folders = [os.path.dirname(os.path.abspath(path)) for path in group.paths]
    folder = find_common_folder(folders) or folders[0]
    command = shell(['mmlabelcheck', 'scan', folder, '--num-classes', str(group.size)])
    return f'`{command}` lists the colours, and shows the conversion.'


@report_encoding.register
def cityscapes_label_ids(found: CityscapesIds) -> Finding:
    group = found.group
    return CITYSCAPES_LABEL_IDS.found(
        ERROR,
        f'{masks_that(group, found.values, "holds", "hold")} '
        "Cityscapes' raw label ids (0..33), where train ids (0..18) are needed",
        affected=masks_with(group, found.values),
        config=[*count_settings(group), *(source.masks.suffix for source in group.sources)],
        notes=[
            f'The masks hold {spans(group.pixels)}. {describe_allowed(group)}',
            'Road is 7 there, and 0 in training.',
        ],
        conversions=conversions_of(group, found.recipe),
    )


@report_encoding.register
def grey_levels(found: GreyLevels) -> Finding:
    group = found.group
    ids = found.recipe.known if found.recipe else {}
    labels = {
        level: trained_value(ids[level], group.first.mapping.values) for level in found.levels
    }
    meanings = (
        f'{level} is {class_name(group, label)}'
        for level, label in labels.items()
        if label < group.size
    )
    return GREY_LEVELS.found(
        ERROR,
        f'{masks_that(group, found.values, "stores its", "store their")} classes as the grey '
        f'levels {spans(found.levels)}, not as the ids {label_range(group.stored_classes)}',
        affected=masks_with(group, found.values),
        config=count_settings(group),
        table=value_table(group),
        notes=[f'Check that the conversion is right: {listed(meanings, 6)}.'],
        fixes=offer_interpretations(
            group, found.interpretations, f'{spans(found.values, 3)} may be a class'
        ),
        conversions=conversions_of(group, found.recipe, order_doubt(found.order_is_guessed)),
    )
