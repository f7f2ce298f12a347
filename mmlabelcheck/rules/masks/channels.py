"""Masks with the wrong channels or the wrong size."""

from __future__ import annotations

from collections import Counter
from typing import Sequence

from mmlabelcheck.effects.allowed_labels import class_count
from mmlabelcheck.effects.masks import masks_read
from mmlabelcheck.model.census import MaskFile, rgba
from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.report import ERROR, MOST_SAMPLES, WARNING, Finding, Fix, Sample, Severity
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import MaskSource
from mmlabelcheck.model.words import listed, plural
from mmlabelcheck.rules.conversions import mask_conversions
from mmlabelcheck.rules.masks.encodings import map_option
from mmlabelcheck.rules.masks.group import mask_sample
from mmlabelcheck.rules.rule import Results, Rule, assign, check, interleaved

COLOUR = Rule(
    'colour-masks',
    """Masks decode to several channels.
    A loss needs one class id per pixel. Colour, equal-channel and alpha masks have to be converted.
    A palette PNG is right with Pillow, but OpenCV expands it to colours.""",
    hides=True,
)
SIZE = Rule(
    'mask-size-differs',
    """A mask's size is not its image's.
    Batching or the metric fails, or labels land on the wrong pixels. Images are turned by their
    EXIF orientation and masks are not. It is a warning where the proportions agree and the training
    pipeline resizes both first.""",
)
TOO_LARGE = Rule(
    'mask-too-large-for-pillow',
    """Pillow refuses a mask as a decompression bomb.
    Its limit is about 179 million pixels. Cut such images into tiles, or raise
    PIL.Image.MAX_IMAGE_PIXELS in a module that custom_imports lists.""",
)
_MOST_COLOURS = 64
_RESIZES = ('fit', 'resize', 'short-edge')


def hex_colour(value: float) -> str:
    return '#{:02x}{:02x}{:02x}'.format(*rgba(value)[:3])


def _readable(evidence: Evidence) -> list[tuple[MaskSource, dict[str, MaskFile]]]:
    found = []
    for outcome in evidence.masks:
        source = outcome.source
        if source.listing and not outcome.observed and outcome.checked > len(outcome.files):
            files = masks_read(source, evidence.census)
            found.append((source, {path: file for path, file in files.items() if not file.error}))
    return found


@check
def colour_masks(evidence: Evidence) -> Results:
    hits = [
        (source, coloured)
        for source, files in _readable(evidence)
        if (coloured := {path: file for path, file in files.items() if file.channels > 1})
    ]
    if not hits:
        return
    files = {path: file for _, coloured in hits for path, file in coloured.items()}
    sources = [source for source, _ in hits]
    modes = sorted({file.mode or f'{file.channels}-channel' for file in files.values()})
    samples = interleaved(
        [
            mask_sample(source, path, f'{file.mode}, {file.channels} channels')
            for path, file in list(coloured.items())[:MOST_SAMPLES]
        ]
        for source, coloured in hits
    )
    if modes == ['P']:
        decoders = [source.decoding.setting for source in sources]
        yield COLOUR.found(
            ERROR,
            f'the cv2 backend expands {plural(len(files), "palette mask")} to colours, '
            'where Pillow reads their ids',
            sources,
            config=decoders,
            count=len(files),
            samples=samples,
            fixes=[Fix('decode masks with Pillow', assign(decoders, 'pillow'))],
        )
        return
    colours: Counter[float] = Counter()
    for file in files.values():
        colours.update(file.counts)
    note, options = _repair(evidence.setup, sources[0], colours)
    photos = any(sample.path == sample.image for sample in samples)
    if photos:
        note = 'These are the images themselves: the mask path leads to the image folder.'
    yield COLOUR.found(
        ERROR,
        f'{plural(len(files), "mask")} {"is" if len(files) == 1 else "are"} {listed(modes)}, '
        'with several channels, where the loss needs one class id per pixel',
        sources,
        config=[source.masks.folder_setting for source in sources],
        count=len(files),
        samples=samples,
        notes=[note],
        conversions=() if photos else mask_conversions(evidence.setup, sources, options),
    )


def _repair(setup: Setup, source: MaskSource, colours: Counter[float]) -> tuple[str, list[str]]:
    size = (class_count(source, setup) or len(colours)) + source.mapping.values.reduce_zero
    solid: Counter[float] = Counter()
    for value, count in colours.items():
        solid[int(value) | 0xFF] += count
    alphas = {rgba(value)[3] for value in colours}
    if len(solid) == 1 and len(alphas) > 1:
        return 'Only their alpha channel varies.', [
            '--alpha',
            *_level_options(sorted(alphas), size),
        ]
    if all(len(set(rgba(value)[:3])) == 1 for value in solid):
        levels = sorted(rgba(value)[0] for value in solid)
        note = 'Their colour channels are equal, so one of them is all that is needed.'
        return note, _level_options(levels, size)
    palette = _palette(source)
    if palette and {hex_colour(value) for value in solid} <= set(palette):
        return "Their colours are those of the config's palette.", map_option(palette.items())
    main = [value for value, _ in solid.most_common(min(size, _MOST_COLOURS))]
    main[1:] = sorted(main[1:], reverse=True)  # the background, then red before green before blue
    pairs = palette.items() if set(map(hex_colour, main)) <= set(palette) else None
    pairs = pairs or {hex_colour(value): label for label, value in enumerate(main)}.items()
    names = dict(enumerate(source.classes.names or (), source.mapping.values.reduce_zero))
    guess = listed((f'{colour} as {names.get(label, label)!r}' for colour, label in pairs), 6)
    note = (
        f'They hold {plural(len(solid), "colour")}. The command takes {guess}; '
        'change its --map if the colours mean other classes.'
    )
    return note, [*map_option(pairs), *(['--stray', 'nearest'] if len(solid) > size else [])]


def _palette(source: MaskSource) -> dict[str, int]:
    colours = [colour for colour in source.classes.colours if len(colour) == 3]
    first = int(source.mapping.values.reduce_zero)
    return {'#{:02x}{:02x}{:02x}'.format(*c): label for label, c in enumerate(colours, first)}


def _level_options(levels: Sequence[int], size: int) -> list[str]:
    if list(levels) == [0, 255] and size == 2:
        return map_option([(0, 0), (255, 1)])
    if all(level < size or level == 255 for level in levels) or len(levels) > size:
        return []
    return map_option(zip(levels, range(size)))


@check
def mask_sizes(evidence: Evidence) -> Results:
    groups: list[list[Sample]] = []
    sources, turned = [], False
    severity: Severity = WARNING
    paths: set[str] = set()
    for outcome in evidence.masks:
        source = outcome.source
        if not source.listing or outcome.observed or source.is_semantic_map:
            continue
        if any(step.kind == 'mask-only' for step in source.pipeline.steps):
            continue
        resized = (
            source.split == 'train'
            and bool(source.pipeline.steps)
            and source.pipeline.steps[0].kind in _RESIZES
        )
        samples: list[Sample] = []
        for image_path, path in zip(source.listing.images, source.listing.labels):
            mask, image = outcome.files.get(path), evidence.census.images.get(image_path)
            if not mask or not image or image.error:
                continue
            width, height = image.size(source.image_reader)
            if (width, height) == (mask.width, mask.height):
                continue
            exif = image.turned and (height, width) == (mask.width, mask.height)
            turned |= exif
            if not (resized and width * mask.height == height * mask.width):
                severity = ERROR
            paths.add(path)
            detail = f'{mask.width} x {mask.height}, but {image_path} is {width} x {height}'
            detail += ' after its EXIF rotation' * exif
            if len(samples) < MOST_SAMPLES:
                samples.append(Sample(path, detail, image_path, source.decoding.decoder))
        groups.append(samples)
        sources += [source] * bool(samples)
    if paths:
        yield _size_finding(severity, sources, interleaved(groups), len(paths), turned)


def _size_finding(
    severity: Severity, sources: list[MaskSource], samples: list[Sample], count: int, turned: bool
) -> Finding:
    notes = []
    if turned:
        notes.append(
            'The loader turns an image by its EXIF orientation, and never its mask. If the masks '
            "match the images as stored, load these with color_type='color_ignore_orientation'."
        )
    if severity == WARNING:
        notes.append('The proportions agree and the pipeline resizes both, so training runs.')
    has = 'has another size than its image' if count == 1 else 'have another size than their images'
    message = f'{plural(count, "mask")} {has}'
    return SIZE.found(severity, message, sources, count=count, samples=samples, notes=notes)


@check
def pillow_limit(evidence: Evidence) -> Results:
    hits = [
        (outcome.source, Sample(path, f'{file.width} x {file.height}'))
        for outcome in evidence.masks
        if (limit := outcome.source.decoding.pixel_limit)
        and outcome.source.decoding.decoder == 'pillow'
        for path, file in outcome.files.items()
        if file.width * file.height > limit and not outcome.observed
    ]
    if hits:
        yield TOO_LARGE.found(
            ERROR,
            f'Pillow will refuse {plural(len(hits), "mask")} of more than '
            f'{hits[0][0].decoding.pixel_limit:,} pixels as a decompression bomb',
            [source for source, _ in hits],
            config=[source.decoding.setting for source, _ in hits],
            samples=[sample for _, sample in hits],
            notes=[TOO_LARGE.details],
        )
