"""Images that a detection dataset leaves out."""

from __future__ import annotations

from typing import Dict

import numpy as np

from mmlabelcheck.core.outcome import BoxOutcome, DroppedImages, Evidence
from mmlabelcheck.core.report import INFO, WARNING, Finding, Sample, Severity
from mmlabelcheck.core.sources import Listing
from mmlabelcheck.core.words import agreeing, plural
from mmlabelcheck.rules.boxes.hits import distinct, select_annotated
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.rule import Rule, interleave

IMAGES_DROPPED = Rule(
    'images-dropped',
    """A filter of the dataset removes images.
    filter_empty_gt removes each image that has no box of a listed class, and min_size each small
    one. A few are usual. It is a warning where a quarter of a dataset's images have no annotation
    at all: either their labels are lost, or they were added to show the model the background.
    Ultralytics leaves out images of under 10 pixels, and formats such as PPM and GIF.""",
    example='Half of the images show only background, and filter_empty_gt=True.',
    repair='Set filter_empty_gt=False, if the model is to see them.',
)
_FEWEST_FOR_A_WARNING = 4
Dropped = Dict[BoxOutcome, DroppedImages]


@check('which images are dropped', emits=[IMAGES_DROPPED], reads=['labels'])
def check_dropped_images(evidence: Evidence) -> Results:
    empty: Dropped = {}
    small: Dropped = {}
    for outcome in distinct(select_annotated(evidence)):
        filters = outcome.source.filters
        for dropped in outcome.dropped_images:
            if dropped.setting is filters.drop_empty_images and not outcome.source.classes.broken:
                empty[outcome] = dropped
            elif dropped.setting is filters.min_image_size:
                small[outcome] = dropped
    if any(_many_lack_annotations(outcome, dropped) for outcome, dropped in empty.items()):
        note = (
            'If these images are there to show the background, set filter_empty_gt=False. '
            'If they have objects, their annotations are missing from the files.'
        )
        yield _finding(WARNING, empty, 'no box of a listed class', note)
    elif empty:
        yield _finding(INFO, empty, 'no box of a listed class')
    if small:
        yield _finding(INFO, small, 'a side that is too short')


def _many_lack_annotations(outcome: BoxOutcome, dropped: DroppedImages) -> bool:
    """An image with boxes of other classes does not count: training on a subset drops those."""
    count = np.count_nonzero(~np.isin(dropped.indices, outcome.data.image))
    return bool(count >= max(_FEWEST_FOR_A_WARNING, len(outcome.image_kept) / 4))


def _finding(severity: Severity, hits: Dropped, reason: str, note: str | None = None) -> Finding:
    settings = [dropped.setting for dropped in hits.values()]
    count = sum(len(dropped.indices) for dropped in hits.values())
    total = sum(len(outcome.image_kept) for outcome in hits)
    return IMAGES_DROPPED.found(
        severity,
        f'{settings[0].name}={settings[0].value} drops {count:,} of {plural(total, "image")}, '
        f'which {agreeing(count, "has", "have")} {reason}',
        [outcome.source for outcome in hits],
        config=settings,
        count=count,
        samples=interleave(
            [Sample(outcome.image_paths[i], f'has {reason}') for i in limit(dropped.indices)]
            for outcome, dropped in hits.items()
        ),
        notes=[note],
    )


@check('which images the trainer passes over', emits=[IMAGES_DROPPED], reads=['images'])
def check_images_the_trainer_skips(evidence: Evidence) -> Results:
    headers, sources, samples = evidence.scanned.images, [], []
    for source in evidence.setup.boxes:
        listing, least = source.listing or Listing(), source.format.least_image_side
        own = [Sample(path, 'is in a format that is not listed') for path in listing.other_images]
        for path in listing.images if least else ():
            image = headers.get(path)
            if image and not image.error and min(image.width, image.height) < least:
                own.append(Sample(path, f'has a side of under {least} pixels'))
        if own:
            sources.append(source)
            samples += own
    if count := len({sample.path for sample in samples}):
        message = f'{sources[0].kind.value} leaves out {plural(count, "image")} without an error'
        yield IMAGES_DROPPED.found(WARNING, message, sources, samples=samples)
