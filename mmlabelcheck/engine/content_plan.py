"""Which images to decode, and in what order."""

from __future__ import annotations

import random
from typing import Iterable, Iterator, Sequence

from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import BoxSource, MaskSource, Source
from mmlabelcheck.core.spread import take_turns
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.labels.boxes import box_outcome, kept_images

_RUN = 16  # files in a row, since a mispaired mask mostly belongs to a neighbour
_WITH_DETAIL = 128  # images of a detection dataset
_MOST_IMAGES, _MOST_PIXELS, _FEWEST_IMAGES = 256, 2**26, 32


def pair_job(source: MaskSource, image: str, mask: str) -> Job:
    read_as = source.read_pixels_as(source.decoding.decoder)
    assert read_as
    return Job(read_as, image, source.image_loading.storage, (mask,), source.storage)


def _shuffle_in_runs(count: int) -> Iterator[int]:
    starts = list(range(0, count, _RUN))
    random.Random(0).shuffle(starts)
    return (at for start in starts for at in range(start, min(start + _RUN, count)))


def _jobs_of(source: Source, scanned: ScanResults) -> Iterator[Job]:
    listing, plain, detailed = (
        source.listing,
        source.read_pixels_as(),
        source.read_pixels_as('detail'),
    )
    if not listing or not plain or not detailed:
        return
    images: Sequence[str] = listing.images
    if isinstance(source, BoxSource) and not images:
        images = kept_images(box_outcome(source, scanned))
    for turn, at in enumerate(_shuffle_in_runs(len(images))):
        if isinstance(source, MaskSource) and listing.labels:
            yield pair_job(source, images[at], listing.labels[at])
        else:
            wants_detail = isinstance(source, BoxSource) and turn < _WITH_DETAIL
            yield Job(detailed if wants_detail else plain, images[at], source.image_loading.storage)


def decode_jobs(setup: Setup, scanned: ScanResults) -> Iterator[Job]:
    """Every image. Any first part of them is a fair sample of all datasets."""
    queues = [_jobs_of(source, scanned) for source in setup.sources]
    return take_turns(queues)


def first_jobs(jobs: Iterable[Job], scanned: ScanResults) -> list[Job]:
    """As many of those that are still unread as take a moment."""
    chosen: dict[object, Job] = {}
    pixels = 0
    for job in jobs:
        if len(chosen) >= _MOST_IMAGES or (
            pixels >= _MOST_PIXELS and len(chosen) >= _FEWEST_IMAGES
        ):
            break
        header = scanned.images.get(job.path)
        if job.key not in scanned.of(job.read_as) and (job.read_as, job.key) not in chosen:
            chosen[job.read_as, job.key] = job
            pixels += header.width * header.height if header else 0
    return list(chosen.values())
