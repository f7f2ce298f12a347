"""Masks with more than one channel."""

from __future__ import annotations

from collections import Counter
from typing import Dict, Mapping

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.recipes import spelled
from mmlabelcheck.core.report import ERROR, Conversion, Fix, Sample
from mmlabelcheck.core.scan_results import MaskFile, rgba
from mmlabelcheck.core.sources import MaskSource
from mmlabelcheck.core.words import agreeing, listed, plural
from mmlabelcheck.labels.allowed_labels import class_count, ignore_values
from mmlabelcheck.labels.encodings.colours import (
    ColourEncoding,
    ColourKind,
    ColourMasks,
    colour_encoding,
)
from mmlabelcheck.labels.encodings.levels import palette_mapping
from mmlabelcheck.labels.masks import masks_read
from mmlabelcheck.labels.patches import assign
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.masks.photos import IMAGES_THEMSELVES
from mmlabelcheck.rules.masks.wording import mask_sample, offer_conversions, order_doubt
from mmlabelcheck.rules.rule import Affected, Rule, Stock, interleave

COLOUR_MASKS = Rule(
    'colour-masks',
    """Masks decode to several channels.
    A loss needs one class id per pixel. Colour, equal-channel and alpha masks have to be converted.
    A palette PNG is right with Pillow, but OpenCV expands it to colours.""",
    example='The masks are RGB files, with red for cats and green for dogs.',
    repair="Convert them with --map '#000000=0,#ff0000=1,#00ff00=2'.",
    blocks_checks=True,
    hides=['pipeline-fails'],
    assumes=Stock.PIPELINE,
)


Coloured = Dict[MaskSource, Dict[str, MaskFile]]  # by path


@check('the channels of the masks', emits=[COLOUR_MASKS], reads=['labels'])
def check_colour_masks(evidence: Evidence) -> Results:
    coloured: Coloured = {}
    for outcome in evidence.masks:
        if not outcome.observed and outcome.checked > len(outcome.files):
            read = masks_read(outcome.source, evidence.scanned)
            if own := {path: file for path, file in read.items() if file.channels > 1}:
                coloured[outcome.source] = own
    files = {path: file for own in coloured.values() for path, file in own.items()}
    if not files:
        return
    affected = Affected(list(coloured), len(files), _samples(coloured))
    if all(file.mode == 'P' for file in files.values()):
        decoders = [source.decoding.setting for source in coloured]
        yield COLOUR_MASKS.found(
            ERROR,
            f'the cv2 backend expands {plural(len(files), "palette mask")} to colours, '
            'where Pillow reads their ids',
            affected=affected,
            config=decoders,
            fixes=[Fix('decode masks with Pillow', assign(decoders, 'pillow'))],
        )
        return
    note, conversions = _repair(evidence, list(coloured), files)
    if any(sample.path == sample.image for sample in affected.samples):
        note, conversions = IMAGES_THEMSELVES, ()
    modes = sorted({file.mode or f'{file.channels}-channel' for file in files.values()})
    yield COLOUR_MASKS.found(
        ERROR,
        f'{plural(len(files), "mask")} {agreeing(len(files), "is", "are")} {listed(modes)}, '
        'with several channels, where the loss needs one class id per pixel',
        affected=affected,
        config=[source.masks.folder_setting for source in coloured],
        notes=[note],
        conversions=conversions,
    )


def _samples(coloured: Coloured) -> list[Sample]:
    return interleave(
        [
            mask_sample(source, path, f'{file.mode}, {file.channels} channels')
            for path, file in limit(files.items())
        ]
        for source, files in coloured.items()
    )


def _repair(
    evidence: Evidence, sources: list[MaskSource], files: Mapping[str, MaskFile]
) -> tuple[str, tuple[Conversion, ...]]:
    setup, source = evidence.setup, sources[0]
    outcomes = [outcome for outcome in evidence.masks if outcome.source in sources]
    numbers: Counter[float] = Counter()
    holders: Counter[float] = Counter()
    for counts in (file.counts for file in files.values()):
        numbers.update(counts)
        holders.update(counts.keys())
    count = class_count(source, setup)
    masks = ColourMasks(
        source=source,
        needed=count and count + source.mapping.values.reduce_zero,
        void=next((v for v in sorted(ignore_values(setup, source.split)) if 0 <= v <= 255), None),
        pixels={rgba(number): amount for number, amount in numbers.items()},
        files={rgba(number): amount for number, amount in holders.items()},
        file_count=len(files),
        regions=[one for o in outcomes for path, one in o.regions.items() if path in files],
        plain={value for outcome in outcomes for value in outcome.pixels},
    )
    found = colour_encoding(masks)
    if found.recipe is None:
        return _explain_no_repair(found, masks), ()
    doubt = order_doubt(found.order_is_guessed)
    return _note(found, source), offer_conversions(
        setup, sources, masks.pixels, found.recipe, doubt
    )


def _explain_no_repair(found: ColourEncoding, masks: ColourMasks) -> str:
    if masks.plain:
        return (
            'The other masks hold ids, and nothing says which id each of these colours has. Export '
            'these masks again, or give the colours in metainfo.palette.'
        )
    return (
        f'{plural(found.classes, "colour")} could be told apart, which does not suit the classes. '
        'Give their colours in metainfo.palette, or export the masks again.'
    )


def _note(found: ColourEncoding, source: MaskSource) -> str:
    if found.kind is ColourKind.ALPHA:
        return 'Only the alpha channel varies.'
    if found.kind is ColourKind.EQUAL_CHANNELS:
        return 'The colour channels are equal, so one of them is enough.'
    if found.kind is ColourKind.CONFIG_PALETTE:
        ids = found.recipe.known if found.recipe else {}
        void = [spelled(colour) for colour in ids if colour not in palette_mapping(source)]
        apart = f', apart from {listed(void)}, which is taken as void' if void else ''
        return f"The colours are those of the config's palette{apart}."
    if found.kind is ColourKind.REVERSED_PALETTE:
        return "The colours are those of the config's palette, with red and blue exchanged."
    if found.kind is ColourKind.ONE_CHANNEL:
        return 'Only one channel varies, and it holds the ids.'
    if found.kind is ColourKind.VOC_PALETTE:
        return 'The colours are those of Pascal VOC, which labelme and CVAT use too.'
    names = dict(enumerate(source.classes.names or (), source.mapping.values.reduce_zero))
    ids = found.recipe.known if found.recipe else {}
    guesses = (f'{spelled(colour)} as {names.get(label, label)!r}' for colour, label in ids.items())
    return (
        f'{plural(found.classes, "colour")} can be told apart. The command takes '
        f'{listed(guesses, 6)}; change its --map if the colours mean other classes.'
    )
