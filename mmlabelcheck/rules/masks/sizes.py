"""Masks of the wrong size."""

from __future__ import annotations

from collections import Counter
from typing import Iterator, NamedTuple, Tuple

from mmlabelcheck.core.outcome import Evidence, MaskOutcome
from mmlabelcheck.core.report import ERROR, WARNING, Sample
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.sources import MaskSource
from mmlabelcheck.core.words import agreeing, plural
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.observed.crashes import BATCH_FAILS
from mmlabelcheck.rules.rule import Rule, Stock, interleave

MASK_SIZE_DIFFERS = Rule(
    'mask-size-differs',
    """A mask's size is not its image's.
    Batching or the metric fails, or labels land on the wrong pixels. Images are turned by their
    EXIF orientation and masks are not. It is a warning where the proportions agree and the training
    pipeline resizes both first.""",
    example='The images were reduced, and the masks were not.',
    repair='Resize the masks to their images, with nearest-neighbour interpolation.',
    hides=['pipeline-fails'],
    assumes=Stock.PIPELINE,
)
MASK_TOO_LARGE_FOR_PILLOW = Rule(
    'mask-too-large-for-pillow',
    """Pillow refuses a mask as a decompression bomb.
    Its limit is about 179 million pixels. Cut such images into tiles, or raise
    PIL.Image.MAX_IMAGE_PIXELS in a module that custom_imports lists.""",
    example='An aerial mask has 20,000 x 20,000 pixels.',
    repair='Cut the images and masks into tiles.',
    hides=['pipeline-fails'],
    assumes=Stock.PIPELINE,
)
Size = Tuple[int, int]


class _Mismatch(NamedTuple):
    """A mask whose size is not its image's."""

    path: str
    size: Size
    image: str
    image_size: Size
    turned: bool  # the image's EXIF rotation is the cause
    resized: bool  # the pipeline makes the two fit


def _mismatches(outcome: MaskOutcome, scanned: ScanResults) -> Iterator[_Mismatch]:
    source, steps = outcome.source, outcome.source.pipeline.steps
    if not source.listing or outcome.observed or source.is_semantic_map:
        return
    if any(step.kind == 'mask-only' for step in steps):
        return
    resizes = source.split == 'train' and bool(steps) and steps[0].sets_the_size
    images = scanned.images
    fitted = list(_fitted_by_own_code(outcome, scanned))
    resizes_both = source.resizes_both or any(after == before for before, after in fitted)
    for image_path, path in zip(source.listing.images, source.listing.labels):
        mask, image = outcome.files.get(path), images.get(image_path)
        if not mask or not image or image.error:
            continue
        width, height = image.size(source.image_reader)
        in_proportion = abs(width * mask.height - height * mask.width) <= max(width, height)
        if (width, height) != (mask.width, mask.height) and not (resizes_both and in_proportion):
            yield _Mismatch(
                path=path,
                size=(mask.width, mask.height),
                image=image_path,
                image_size=(width, height),
                turned=image.turned and (height, width) == (mask.width, mask.height),
                resized=(resizes or bool(fitted)) and width * mask.height == height * mask.width,
            )


def _fitted_by_own_code(outcome: MaskOutcome, scanned: ScanResults) -> Iterator[tuple[Size, Size]]:
    """The image's size before and after, for each sample whose mask was seen to get that size."""
    source = outcome.source
    if not source.listing or not source.pipeline.custom:
        return
    images = dict(zip(source.listing.labels, source.listing.images))
    for sample in (one for one in scanned.samples(source) if not one.augmented):
        mask, image = (
            outcome.files.get(sample.path),
            scanned.images.get(images.get(sample.path, '')),
        )
        if mask and image and sample.size and sample.size == sample.image_size:
            size = image.size(source.image_reader)
            if size != (mask.width, mask.height):
                yield size, sample.size


def _sample(source: MaskSource, wrong: _Mismatch) -> Sample:
    detail = '{} x {}, but {} is {} x {}'.format(*wrong.size, wrong.image, *wrong.image_size)
    if wrong.turned:
        detail += ' after its EXIF rotation'
    return Sample(wrong.path, detail, image=wrong.image, decoder=source.decoding.decoder)


@check('the sizes of the masks', emits=[MASK_SIZE_DIFFERS], reads=['labels', 'images'])
def check_mask_sizes(evidence: Evidence) -> Results:
    by_source = {
        outcome.source: own
        for outcome in evidence.masks
        if (own := list(_mismatches(outcome, evidence.scanned)))
    }
    every = [wrong for own in by_source.values() for wrong in own]
    if not every:
        return
    notes = []
    if any(wrong.turned for wrong in every):
        notes.append(
            'The loader turns an image by its EXIF orientation, and never its mask. If the masks '
            "match the images as stored, load these with color_type='color_ignore_orientation'."
        )
    harmless = all(wrong.resized for wrong in every)
    if harmless:
        notes.append('The proportions agree and the pipeline resizes both, so training runs.')
    count = len({wrong.path for wrong in every})
    has = agreeing(count, 'differs in size from its image', 'differ in size from their images')
    yield MASK_SIZE_DIFFERS.found(
        WARNING if harmless else ERROR,
        f'{plural(count, "mask")} {has}',
        by_source,
        count=count,
        samples=interleave(
            [_sample(source, wrong) for wrong in limit(own)] for source, own in by_source.items()
        ),
        notes=notes,
    )


@check('whether all images have one size', emits=[BATCH_FAILS], reads=['images'])
def check_one_image_size(evidence: Evidence) -> Results:
    headers = evidence.scanned.images
    for source in (source for source in evidence.setup.masks if source.needs_one_size):
        images = source.listing.images if source.listing else ()
        paths = [path for path in images if path in headers and not headers[path].error]
        sizes = {path: headers[path].size(source.image_reader) for path in paths}
        if len(counts := Counter(sizes.values())) > 1:
            (usual, _), *_ = counts.most_common(1)
            odd = [path for path, size in sizes.items() if size != usual]
            yield BATCH_FAILS.found(
                ERROR,
                f'{len(odd):,} of {plural(len(sizes), "image")} {agreeing(len(odd), "is", "are")} '
                f'not {usual[0]} x {usual[1]}, and the trainer fails on images of different sizes',
                [source],
                config=[source.needs_one_size],
                count=len(odd),
                samples=[Sample(p, '{} x {}'.format(*sizes[p])) for p in limit(odd)],
                notes=['Give the data layer a new height and width, to which it resizes all.'],
            )


@check("the masks against Pillow's size limit", emits=[MASK_TOO_LARGE_FOR_PILLOW], reads=['labels'])
def check_pillow_limit(evidence: Evidence) -> Results:
    sources, samples = [], {}  # Val and test often share their masks, so each path counts once.
    for outcome in evidence.masks:
        decoding = outcome.source.decoding
        if decoding.decoder != 'pillow' or not decoding.pixel_limit or outcome.observed:
            continue
        for path, file in outcome.files.items():
            if file.width * file.height > decoding.pixel_limit:
                sources.append(outcome.source)
                samples[path] = Sample(path, f'{file.width} x {file.height}')
    if samples:
        yield MASK_TOO_LARGE_FOR_PILLOW.found(
            ERROR,
            f'Pillow will refuse {plural(len(samples), "mask")} of more than '
            f'{sources[0].decoding.pixel_limit:,} pixels as a decompression bomb',
            sources,
            config=[source.decoding.setting for source in sources],
            samples=samples.values(),
            notes=[MASK_TOO_LARGE_FOR_PILLOW.details],
        )
