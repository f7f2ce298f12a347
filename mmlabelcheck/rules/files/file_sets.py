"""The files that each dataset opens, beside what reading them gave."""

from __future__ import annotations

from typing import Iterator, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.reading import AS_PRESENT, FileResult, is_missing
from mmlabelcheck.core.scan_results import DecodedImage, ScanResults
from mmlabelcheck.core.sources import Source, is_semantic_map
from mmlabelcheck.labels.boxes import kept_images
from mmlabelcheck.labels.masks import masks_read


class OpenedFiles(NamedTuple):
    """The files of one kind that one dataset opens."""

    source: Source
    noun: str
    paths: Sequence[str]
    results: Mapping[str, FileResult]  # as far as they were read
    optional: bool = False  # a missing one means background


def image_files(evidence: Evidence) -> Iterator[OpenedFiles]:
    images = evidence.scanned.images
    for source in evidence.setup.masks:
        if source.listing and not source.is_semantic_map:
            yield OpenedFiles(source, 'image', source.listing.images, images)
    for outcome in evidence.boxes:
        yield OpenedFiles(outcome.source, 'image', kept_images(outcome), images)


def decoded_images(evidence: Evidence) -> dict[str, tuple[Source, DecodedImage]]:
    """By path, each once, with a dataset that opens it."""
    found = {}
    for files in image_files(evidence):
        known = evidence.scanned.decoded(files.source)
        found.update({path: (files.source, known[path]) for path in files.paths if path in known})
    return found


def other_image_files(evidence: Evidence) -> Iterator[OpenedFiles]:
    """Those that are only looked for. If none is there, the user's loader may not read files."""
    found = evidence.scanned.of(AS_PRESENT)
    for files in image_files(evidence):
        paths = select_unopened(files.source, files.paths)
        errors = (found[path].error for path in paths if path in found)
        if any(error is None or error.near_miss for error in errors):
            yield OpenedFiles(files.source, 'image', paths, found)


def select_unopened(source: Source, images: Sequence[str]) -> list[str]:
    """The images whose loader we do not know, so that we cannot say what it can decode."""
    seconds = source.listing.second_images if source.listing else ()
    return [*(() if source.image_reader or is_semantic_map(source) else images), *seconds]


def _is_missing(results: Mapping[str, FileResult], path: str) -> bool:
    return path in results and is_missing(results[path])


def _loader_may_cope(outcome: MaskOutcome, scanned: ScanResults) -> bool:
    """With files that we cannot read. One whose output follows from our reading does not."""
    if not outcome.source.pipeline.own_loader:
        return False
    read = scanned.masks(outcome.source)
    loaded = [sample for sample in scanned.samples(outcome.source) if not sample.has_failed]
    copes = any(sample.path in read and read[sample.path].error for sample in loaded)
    return copes or not any(sample.value_map for sample in loaded)


def label_files(evidence: Evidence) -> Iterator[OpenedFiles]:
    scanned = evidence.scanned
    for outcome in evidence.masks:
        if listing := outcome.source.listing:
            paths = listing.labels
            if _loader_may_cope(outcome, scanned):  # then only its failures count
                tried = scanned.samples(outcome.source)
                works = any(not sample.has_failed for sample in tried)
                read = scanned.masks(outcome.source)
                paths = [
                    s.path for s in tried if s.has_failed and (works or _is_missing(read, s.path))
                ]
            noun = 'semantic map' if outcome.source.is_semantic_map else 'mask'
            yield OpenedFiles(outcome.source, noun, paths, scanned.masks(outcome.source))
    for source in evidence.setup.boxes:
        results = scanned.of(source.read_as)
        if source.listing and source.format.in_document:
            yield OpenedFiles(source, 'annotation file', [source.annotations.file or ''], results)
        elif source.listing:
            yield OpenedFiles(
                source, 'label file', source.listing.labels, results, source.format.optional_files
            )


def count_labels_read(outcome: MaskOutcome | BoxOutcome, scanned: ScanResults) -> int:
    """Count the samples whose labels we have seen. An unreadable file is not among them."""
    if isinstance(outcome, BoxOutcome):
        data, files = outcome.data, scanned.box_files(outcome.source)
        # A missing file can mean background, but not if all are missing.
        if data.label_files and all(is_missing(files[path]) for path in data.label_files):
            return 0
        return len(data.image_names)
    if outcome.checked == len(outcome.files):
        return outcome.checked
    return sum(not file.error for file in masks_read(outcome.source, scanned).values())
