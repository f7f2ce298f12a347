"""The files that each dataset opens, beside what reading them gave."""

from __future__ import annotations

from typing import Iterator, Mapping, NamedTuple, Sequence

from mmlabelcheck.effects.boxes import kept_images
from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.reading import FileResult
from mmlabelcheck.model.sources import Source


class OpenedFiles(NamedTuple):
    """The files of one kind that one dataset opens."""

    source: Source
    noun: str
    paths: Sequence[str]
    results: Mapping[str, FileResult]  # as far as they were read
    optional: bool = False  # a missing one means background


def image_files(evidence: Evidence) -> Iterator[OpenedFiles]:
    images = evidence.census.images
    for source in evidence.setup.masks:
        if source.listing and not source.is_semantic_map:
            yield OpenedFiles(source, 'image', source.listing.images, images)
    for outcome in evidence.boxes:
        yield OpenedFiles(outcome.source, 'image', kept_images(outcome), images)


def label_files(evidence: Evidence) -> Iterator[OpenedFiles]:
    census = evidence.census
    for outcome in evidence.masks:
        if listing := outcome.source.listing:
            paths = listing.labels
            if outcome.observed:  # the user's loader may cope, so only its failures count
                paths = [sample.path for sample in census.samples(outcome.source) if sample.error]
            noun = 'semantic map' if outcome.source.is_semantic_map else 'mask'
            yield OpenedFiles(outcome.source, noun, paths, census.masks(outcome.source))
    for source in evidence.setup.boxes:
        results = census.of(source.read_as)
        if source.listing and source.format.in_document:
            yield OpenedFiles(source, 'annotation file', [source.annotations.file or ''], results)
        elif source.listing:
            yield OpenedFiles(
                source, 'label file', source.listing.labels, results, source.format.optional_files
            )
