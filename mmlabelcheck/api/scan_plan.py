"""Which files to read, and in what order, so that a scan cut short is still a fair sample."""

from __future__ import annotations

import os
import random
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Iterable, Iterator, Sequence

from mmlabelcheck.effects.boxes import COCO_FORMATS, box_outcome, kept_images
from mmlabelcheck.effects.masks import masks_read
from mmlabelcheck.model.census import MISSING, Census
from mmlabelcheck.model.setup import BoxSource, Listing, MaskSource, Setup, Source
from mmlabelcheck.scan.scanner import Job

_FIRST_IMAGES = 64  # enough to show a fault that all images share; then labels come first


def document_jobs(setup: Setup) -> list[Job]:
    """COCO files, which are read whole whatever the time."""
    sources = [s for s in setup.boxes if s.listing and s.format in COCO_FORMATS]
    jobs = [Job('coco', '', source.file or '', source.storage) for source in sources]
    keys = {source.key for source in setup.boxes if source.listing and source.format != 'loaded'}
    return jobs + [
        Job('coco', '', evaluator.file.value, evaluator.storage)
        for evaluator in setup.evaluators
        if evaluator.file and evaluator.file.value and evaluator.source_key in keys
    ]


def with_semantic_maps(setup: Setup, census: Census) -> Setup:
    """A detector's semantic maps are masks like any other, named after its images."""
    maps = []
    for source in setup.boxes:
        semantic = source.semantic
        if semantic and not semantic.listing and semantic.label_suffix and source.format == 'coco':
            outcome = box_outcome(source, census)
            names = [n for n, kept in zip(outcome.data.image_names, outcome.image_kept) if kept]
            folder, suffix = semantic.label_folder or '', semantic.label_suffix.value
            labels = [os.path.join(folder, name.rsplit('.', 1)[0] + suffix) for name in names]
            semantic = replace(semantic, listing=Listing(kept_images(outcome), labels))
        if semantic and semantic.listing and semantic.listing.labels and setup.pixel_heads:
            maps.append(semantic)
    return replace(setup, sources=(*setup.sources, *maps))


def _in_turns(queues: Iterable[Iterable[Job]]) -> Iterator[Job]:
    return (job for job in chain.from_iterable(zip_longest(*queues)) if job)


def file_jobs(setup: Setup, census: Census, most: int | None, timed: bool = False) -> Iterator[Job]:
    """The files of single samples: of ``most`` samples at most, spread over all datasets."""

    def queue(kind: str, variant: str, paths: Sequence[str], source: Source) -> Iterator[Job]:
        if most or timed:  # otherwise all are read, and storage is faster in order
            paths = list(paths)
            random.Random(0).shuffle(paths)  # lists of one length get one order: pairs stay pairs
        return (Job(kind, variant, path, source.storage) for path in paths)

    labels, images = [], []
    seen: set[int] = set()
    for source in setup.sources:
        listing = source.listing
        if not listing or id(listing) in seen and most is not None:
            continue
        seen.add(id(listing))
        pictures = listing.images
        if isinstance(source, MaskSource):
            labels.append(queue('mask', source.decoder, listing.labels, source))
            pictures = pictures if source.sizes_must_match else ()
        elif isinstance(source, BoxSource) and listing.labels:
            variant = source.format + f':{source.keypoint_fields}' * bool(source.keypoint_fields)
            labels.append(queue('box', variant, listing.labels, source))
        elif isinstance(source, BoxSource):
            pictures = kept_images(box_outcome(source, census))
        if source.image_reader:
            images.append(queue('image', '', pictures, source))
    label_jobs, image_jobs = (islice(_in_turns(queues), most) for queues in (labels, images))
    early = (islice(jobs, _FIRST_IMAGES) for jobs in (label_jobs, image_jobs))
    return chain(_in_turns(early), label_jobs, image_jobs)


def without_empty_test(setup: Setup, census: Census) -> Setup:
    """Configs often keep a test split that this machine has no data or labels for."""
    if all(source.split == 'test' for source in setup.sources):
        return setup
    empty = [s for s in setup.sources if s.split == 'test' and _lacks_data(s, census)]
    return replace(
        setup,
        sources=tuple(source for source in setup.sources if source not in empty),
        unused_sources=(*setup.unused_sources, *empty),
        not_checked=(*setup.not_checked, *['test: it has no data or no labels'] * bool(empty)),
    )


def _lacks_data(source: Source, census: Census) -> bool:
    listing = source.listing
    if not source.loads_labels or not listing:
        return not source.loads_labels
    if isinstance(source, MaskSource):
        files = masks_read(source, census).values()
        # Benchmarks ship blank masks in the place of their secret labels.
        blank = all(f.error.startswith(MISSING) or len(f.packed) == 16 for f in files)
        values = {value for file in files for value in file.counts} if blank else set()
        return not listing.labels or (bool(files) and blank and values <= {0, 255})
    assert isinstance(source, BoxSource)
    outcome = box_outcome(source, census)
    images = [census.images[path] for path in kept_images(outcome) if path in census.images]
    no_images = bool(images) and all(image.error.startswith(MISSING) for image in images)
    unreadable = outcome.data.error and not outcome.data.error.startswith(MISSING)
    return no_images or not (len(outcome.fate) or unreadable)
