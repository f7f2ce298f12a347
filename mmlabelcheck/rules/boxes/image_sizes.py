"""Recorded image sizes against the real ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.report import ERROR, WARNING, Sample
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.sources import BoxSource
from mmlabelcheck.core.words import plural
from mmlabelcheck.rules.boxes.hits import distinct, file_settings, select_annotated
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.rule import Rule, Stock, interleave

IMAGE_SIZE_DIFFERS = Rule(
    'image-size-differs',
    """The recorded size of an image is not the size that it loads with.
    The boxes were then drawn on another version of it, or before its EXIF rotation, and land on the
    wrong pixels.""",
    example='The file records 4000 x 3000, and the image was reduced to 1000 x 750.',
    repair='Use the images that were labelled, or scale the boxes and sizes.',
    hides=['pipeline-fails', 'boxes-invalid'],
    assumes=Stock.PIPELINE,
)


class _WrongSizes(NamedTuple):
    """The images of one dataset whose recorded size is wrong."""

    source: BoxSource
    amount: int
    samples: list[Sample]
    grave: bool
    turned: bool  # an EXIF rotation is among the causes


@check('the recorded sizes of the images', emits=[IMAGE_SIZE_DIFFERS], reads=['labels', 'images'])
def check_image_sizes(evidence: Evidence) -> Results:
    outcomes = [
        o
        for o in distinct(select_annotated(evidence))
        if not o.source.format.relative and not o.reshaped
    ]
    found = [wrong for outcome in outcomes if (wrong := _wrong_sizes(outcome, evidence.scanned))]
    if not found:
        return
    count, sources = sum(wrong.amount for wrong in found), [wrong.source for wrong in found]
    notes = []
    if any(wrong.turned for wrong in found):
        notes.append(
            'The loader turns an image by its EXIF orientation, and never its boxes. If they were '
            "drawn on the image as stored, load it with color_type='color_ignore_orientation'."
        )
    yield IMAGE_SIZE_DIFFERS.found(
        ERROR if any(wrong.grave for wrong in found) else WARNING,
        f'the annotations record a wrong width or height for {plural(count, "image")}',
        sources,
        config=file_settings(sources),
        count=count,
        samples=interleave(wrong.samples for wrong in found),
        notes=notes,
    )


def _wrong_sizes(outcome: BoxOutcome, scanned: ScanResults) -> _WrongSizes | None:
    source, recorded, images = outcome.source, outcome.data.sizes, scanned.images
    read = {
        index: images[path]
        for index, path in enumerate(outcome.image_paths)
        if path in images and not images[path].error
    }
    real = recorded.copy()
    real[list(read)] = np.reshape(
        [image.size(source.image_reader) for image in read.values()], (-1, 2)
    )
    with np.errstate(invalid='ignore'):
        differs = (np.abs(recorded - real) > 1) | (recorded <= 0)
    # Where a file records no size, it is not finite.
    wrong = np.flatnonzero(np.isfinite(recorded).all(1) & differs.any(1)).tolist()
    if not wrong:
        return None
    turned = {index for index in wrong if index in read and read[index].turned}
    by_exif = turned if source.image_reader == 'exif' else set()

    def sample(index: int) -> Sample:
        detail = 'recorded as {:g} x {:g}'.format(*recorded[index])
        if index in read:
            detail += ', but loads as {:g} x {:g}'.format(*real[index])
        if index in by_exif:
            detail += ' after its EXIF rotation'
        return Sample(outcome.image_paths[index], detail)

    size = np.vstack([real, [np.inf, np.inf]])[outcome.data.image]
    centres = (outcome.corners[:, :2] + outcome.corners[:, 2:]) / 2
    off_the_image = outcome.trains & np.isin(outcome.data.image, wrong) & (centres > size).any(1)
    misplaces_boxes = bool(turned) or not source.format.size_only_filters
    widespread = misplaces_boxes and 2 * len(wrong) >= len(read)
    return _WrongSizes(
        source=source,
        amount=len(wrong),
        samples=[sample(index) for index in limit(wrong)],
        grave=widespread or (source.split == 'train' and bool(off_the_image.any())),
        turned=bool(by_exif),
    )
