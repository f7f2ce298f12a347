"""Which files to read, and in what order, so that a scan cut short is still a fair sample."""

from __future__ import annotations

import os
import random
from dataclasses import replace
from itertools import chain, islice
from typing import Iterator, Sequence

from mmlabelcheck.core.observations import NotChecked, Stage
from mmlabelcheck.core.reading import (
    AS_CHECKPOINT,
    AS_COCO,
    AS_IMAGE,
    AS_PRESENT,
    ReadAs,
    Storage,
    is_missing,
)
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.setup import Setup, Unread
from mmlabelcheck.core.sources import BoxSource, Listing, MaskSource, Source, repeats_val
from mmlabelcheck.core.spread import take_turns
from mmlabelcheck.formats.coco import COCO_BOXES
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.formats.common.storage import is_local
from mmlabelcheck.labels.boxes import box_outcome, kept_images
from mmlabelcheck.labels.masks import masks_read
from mmlabelcheck.rules.files.file_sets import select_unopened

_LARGE_DOCUMENT_BYTES = 2**24  # about a second of parsing
_FIRST_IMAGES = 64  # enough to show a fault that all images share; then labels come first


def document_jobs(setup: Setup) -> list[Job]:
    """The files that describe a whole dataset. They are read whatever the time."""
    sources = [source for source in setup.boxes if source.listing]
    jobs = [
        Job(s.read_as, s.annotations.file or '', s.storage) for s in sources if s.format.in_document
    ]
    own = [source for source in setup.boxes if source.annotations.matched_labels is not None]
    jobs += [Job(AS_COCO, source.annotations.file or '', source.storage) for source in own]
    comparable = {source.key for source in sources if not source.format.in_memory}
    for evaluator in setup.evaluators:
        if evaluator.file and evaluator.file.value and evaluator.source_key in comparable:
            jobs.append(Job(AS_COCO, evaluator.file.value, evaluator.storage))
    if setup.checkpoint and '://' not in setup.checkpoint.path:
        jobs.append(Job(AS_CHECKPOINT, setup.checkpoint.path))
    return jobs


def leave_out_large_documents(setup: Setup) -> Setup | None:
    """The datasets that need not wait for a large annotation file, if only some have one."""
    large = [source for source in setup.boxes if _is_large(source.annotations.file)]
    quick = tuple(source for source in setup.sources if all(source is not one for one in large))
    if not large or not quick:
        return None
    unread = (*setup.unread, *(Unread(source.key, source.split) for source in large))
    return replace(setup, sources=quick, unread=unread, checkpoint=None)


def _is_large(path: str | None) -> bool:
    return bool(path and os.path.isfile(path) and os.path.getsize(path) > _LARGE_DOCUMENT_BYTES)


def add_semantic_maps(setup: Setup, scanned: ScanResults) -> Setup:
    """A detector's semantic maps are masks like any other, named after its images."""
    maps = []
    for source in setup.boxes:
        semantic = source.semantic
        if (
            semantic
            and not semantic.listing
            and semantic.masks.suffix
            and source.format == COCO_BOXES
        ):
            outcome = box_outcome(source, scanned)
            names = [n for n, kept in zip(outcome.data.image_names, outcome.image_kept) if kept]
            folder, suffix = semantic.masks.folder or '', semantic.masks.suffix.value
            labels = [os.path.join(folder, name.rsplit('.', 1)[0] + suffix) for name in names]
            semantic = replace(semantic, listing=Listing(kept_images(outcome), labels))
        if semantic and semantic.listing and semantic.listing.labels and setup.pixel_heads:
            maps.append(semantic)
    return replace(setup, sources=(*setup.sources, *maps))


def file_jobs(
    setup: Setup, scanned: ScanResults, most: int | None, timed: bool = False
) -> Iterator[Job]:
    """The files of single samples: of ``most`` samples at most, spread over all datasets."""

    def queue(read_as: ReadAs, paths: Sequence[str], storage: Storage) -> Iterator[Job]:
        if most or timed:  # otherwise all are read, and storage is faster in order
            paths = list(paths)
            random.Random(0).shuffle(paths)  # lists of one length get one order: pairs stay pairs
        return (Job(read_as, path, storage) for path in paths)

    labels, images = [], []
    seen: set[int] = set()
    for source in setup.sources:
        listing = source.listing
        # Test often has the listing of val, and a sample would count those files twice.
        if not listing or (id(listing) in seen and most is not None):
            continue
        seen.add(id(listing))
        pictures = listing.images
        if isinstance(source, (MaskSource, BoxSource)) and listing.labels:
            for paths in (listing.labels, *listing.further_labels.values()):
                labels.append(queue(source.read_as, paths, source.storage))
        elif isinstance(source, BoxSource) and source.annotations.has_config:
            pictures = kept_images(box_outcome(source, scanned))
        if source.image_reader:
            images.append(queue(AS_IMAGE, pictures, source.image_loading.storage))
        if not source.image_loading.storage:
            images.append(queue(AS_PRESENT, select_unopened(source, pictures), None))
    label_jobs, image_jobs = (islice(take_turns(queues), most) for queues in (labels, images))
    early = (islice(jobs, _FIRST_IMAGES) for jobs in (label_jobs, image_jobs))
    return chain(take_turns(early), label_jobs, image_jobs)


def drop_abandoned(setup: Setup, why: str) -> Setup:
    """Leave out the datasets that need the user's own storage backend, if that cannot run here."""
    if not why:
        return setup
    lost = [source for source in setup.sources if not reads_local_files(source)]
    notes = [NotChecked(one.key, why, one.split, Stage.LABELS, is_gap=True) for one in lost]
    return replace(
        setup,
        sources=tuple(source for source in setup.sources if source not in lost),
        not_checked=(*setup.not_checked, *notes),
        unread=(*setup.unread, *(Unread(source.key, source.split) for source in lost)),
    )


def reads_local_files(source: Source) -> bool:
    places = ' '.join(str(place.value) for place in source.places)
    return all(is_local(places, one) for one in (source.storage, source.image_loading.storage))


def drop_empty_test(setup: Setup, scanned: ScanResults) -> Setup:
    """Configs often keep a test split that this machine has no data or labels for."""
    if all(source.split == 'test' for source in setup.sources):
        return setup
    empty = [s for s in setup.sources if s.split == 'test' and _lacks_data(s, scanned)]
    if not empty:
        return setup
    passed_over = [Unread(source.key, 'test') for source in empty if _passes_over_files(source)]
    notes = ['test, since no labels were found for it']
    if passed_over:
        notes = ['test: its folders hold images and masks, but its suffixes match none of them']
    elif all(repeats_val(source, setup.sources) for source in empty):
        notes = []  # The report on val says all that there is to say.
    misfits = [one for one in setup.misfits if not one.setting.key.startswith('test_')]
    return replace(
        setup,
        sources=tuple(source for source in setup.sources if source not in empty),
        unused_sources=(*setup.unused_sources, *empty),
        not_checked=(*setup.not_checked, *map(NotChecked, notes)),
        unread=(*setup.unread, *passed_over),
        misfits=tuple(misfits),
    )


def _passes_over_files(source: Source) -> bool:
    listing = source.listing or Listing()
    has_files = bool(listing.other_labels and (listing.images or listing.other_images))
    return (
        has_files and source.pipeline.loads_labels and not listing.partial and not listing.list_file
    )


def _lacks_data(source: Source, scanned: ScanResults) -> bool:
    listing = source.listing
    if source.failure and source.failure.of_arguments and not source.failure.unless:
        return False
    if (source.failure and not listing) or not source.pipeline.loads_labels:
        return True
    if not listing:
        return False
    if isinstance(source, MaskSource):
        files = masks_read(source, scanned).values()
        # Benchmarks ship blank masks in the place of their secret labels.
        blank = all(is_missing(file) or file.has_one_value for file in files)
        values = {value for file in files for value in file.counts} if blank else set()
        return not (listing.labels or listing.unnamed) or (
            bool(files) and blank and values <= {0, 255}
        )
    assert isinstance(source, BoxSource)
    outcome = box_outcome(source, scanned)
    images = [scanned.images[path] for path in kept_images(outcome) if path in scanned.images]
    no_images = bool(images) and all(map(is_missing, images))
    unreadable = outcome.data.error and not is_missing(outcome.data)
    return no_images or not (len(outcome.fate) or unreadable)
