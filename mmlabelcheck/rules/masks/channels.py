"""Masks with more than one channel."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from typing import Dict, Iterable

from mmlabelcheck.effects.masks import masks_read
from mmlabelcheck.inference.colours import ColourEncoding, ColourKind, colour_encoding
from mmlabelcheck.inference.conversions import mask_conversions
from mmlabelcheck.inference.patches import assign
from mmlabelcheck.model.census import MaskFile
from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.recipes import spelled
from mmlabelcheck.model.report import ERROR, MOST_SAMPLES, Conversion, Fix, Sample
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import MaskSource
from mmlabelcheck.model.words import agreeing, listed, plural
from mmlabelcheck.rules.engine import Results, check
from mmlabelcheck.rules.masks.wording import mask_sample
from mmlabelcheck.rules.rule import Affected, Rule, interleaved

COLOUR_MASKS = Rule(
    'colour-masks',
    """Masks decode to several channels.
    A loss needs one class id per pixel. Colour, equal-channel and alpha masks have to be converted.
    A palette PNG is right with Pillow, but OpenCV expands it to colours.""",
    hides=True,
)


Coloured = Dict[MaskSource, Dict[str, MaskFile]]  # by path


@check('the channels of the masks', emits=[COLOUR_MASKS], reads=['labels'])
def colour_masks(evidence: Evidence) -> Results:
    coloured: Coloured = {}
    for outcome in evidence.masks:
        if not outcome.observed and outcome.checked > len(outcome.files):
            read = masks_read(outcome.source, evidence.census)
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
    note, conversions = _repair(evidence.setup, list(coloured), files.values())
    if any(sample.path == sample.image for sample in affected.samples):
        note = 'These are the images themselves: the mask path leads to the image folder.'
        conversions = ()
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
    return interleaved(
        [
            mask_sample(source, path, f'{file.mode}, {file.channels} channels')
            for path, file in islice(files.items(), MOST_SAMPLES)
        ]
        for source, files in coloured.items()
    )


def _repair(
    setup: Setup, sources: list[MaskSource], files: Iterable[MaskFile]
) -> tuple[str, tuple[Conversion, ...]]:
    pixels: Counter[float] = Counter()
    for file in files:
        pixels.update(file.counts)
    found = colour_encoding(setup, sources[0], pixels)
    return _note(found, sources[0]), mask_conversions(setup, sources, found.recipe)


def _note(found: ColourEncoding, source: MaskSource) -> str:
    if found.kind is ColourKind.ALPHA:
        return 'Only their alpha channel varies.'
    if found.kind is ColourKind.EQUAL_CHANNELS:
        return 'Their colour channels are equal, so one of them is all that is needed.'
    if found.kind is ColourKind.CONFIG_PALETTE:
        return "Their colours are those of the config's palette."
    names = dict(enumerate(source.classes.names or (), source.mapping.values.reduce_zero))
    ids = found.recipe.mapping or {}
    guesses = (f'{spelled(colour)} as {names.get(label, label)!r}' for colour, label in ids.items())
    return (
        f'There are {plural(found.colours, "colour")}. The command takes {listed(guesses, 6)}; '
        'change its --map if the colours mean other classes.'
    )
