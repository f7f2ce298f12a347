"""Images, as the trainer's loader decodes them."""

from __future__ import annotations

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.reading import ReadError
from mmlabelcheck.core.report import ERROR, INFO, WARNING, Fix, Sample
from mmlabelcheck.core.scan_results import DecodedImage
from mmlabelcheck.core.sources import Source
from mmlabelcheck.core.words import agreeing, plural
from mmlabelcheck.labels.patches import assign
from mmlabelcheck.rules.files.file_sets import decoded_images
from mmlabelcheck.rules.files.unreadable import UNREADABLE_FILES, backend_note
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.rule import Rule

BIT_DEPTH_LOST = Rule(
    'bit-depth-lost',
    """The loader keeps only 8 bits of images that are stored with more.
    Cameras of 10 or 12 bits use the lower part of 16 bits, so such images become nearly black. It
    is a warning if they use less than a quarter of the range that is left.""",
    example='12-bit PNG files are loaded with the default color_type.',
    repair="Set color_type='unchanged' and to_float32=True, and scale mean and std.",
)
_DARK = 64


def _loses_bits(source: Source, image: DecodedImage) -> bool:
    """Only a loader that we know is sure to."""
    return image.lost_bits and source.image_loading.colour_type is not None


@check('the pixels of the images', emits=[UNREADABLE_FILES, BIT_DEPTH_LOST], observes=True)
def check_image_pixels(evidence: Evidence) -> Results:
    images = decoded_images(evidence)
    among = f'of {plural(len(images), "image")} that {agreeing(len(images), "was", "were")} decoded'
    failed = {
        path: (source, image.error)
        for path, (source, image) in images.items()
        if image.error and image.error.kind is ReadError.UNREADABLE
    }
    if failed:
        sources = list(dict.fromkeys(source for source, _ in failed.values()))
        backends = [source.image_loading.backend for source in sources]
        others = {error.instead for _, error in failed.values()}
        other = others.pop() if len(others) == 1 else None
        note = f"They are sound, and imdecode_backend='{other}' reads them." if other else None
        note = note or backend_note(failed)
        every = [source.image_loading.backend for source in evidence.setup.every_source]
        yield UNREADABLE_FILES.found(
            ERROR,
            f'the loader fails on {len(failed):,} {among}',
            sources,
            config=backends if note else (),
            count=len(failed),
            samples=[Sample(path, failed[path][1].text) for path in limit(sorted(failed))],
            notes=[note],
            fixes=[Fix(f'decode images with {other}', assign(every, other))] if other else [],
        )
    if short := {path: source for path, (source, image) in images.items() if image.cut_short}:
        yield UNREADABLE_FILES.found(
            WARNING,
            f'{len(short):,} {among} {agreeing(len(short), "is", "are")} cut short, and the loader '
            'fills the rest with grey',
            short.values(),
            count=len(short),
            samples=[Sample(path, 'is cut short') for path in limit(sorted(short))],
        )
    if warned := {
        path: one for path, one in images.items() if one[1].warning and path not in short
    }:
        yield UNREADABLE_FILES.found(
            WARNING,
            f'the decoder warns of damage in {len(warned):,} {among}, and still gives pixels',
            [source for source, _ in warned.values()],
            count=len(warned),
            samples=[Sample(path, warned[path][1].warning) for path in limit(sorted(warned))],
            notes=['Look at the images. A part of each may be grey or shifted.'],
        )
    if deep := {path: entry for path, entry in images.items() if _loses_bits(*entry)}:
        brightest = max(image.brightest for _, image in deep.values())
        sources = list(dict.fromkeys(source for source, _ in deep.values()))
        yield BIT_DEPTH_LOST.found(
            WARNING if brightest < _DARK else INFO,
            f'{len(deep):,} {among} {agreeing(len(deep), "has", "have")} 16-bit values, and the '
            f'loader keeps the upper 8 bits: the brightest pixel is then {brightest:g} of 255',
            sources,
            config=[source.image_loading.colour_type for source in sources],
            count=len(deep),
            samples=[
                Sample(path, f'is at most {deep[path][1].brightest:g}')
                for path in limit(sorted(deep))
            ],
            notes=[
                "Load them with color_type='unchanged' and to_float32=True, and scale mean and std."
            ],
        )
