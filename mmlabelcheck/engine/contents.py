"""Decode images, and compare them with their labels and with each other."""

from __future__ import annotations

import importlib.util
from collections import defaultdict
from functools import partial
from itertools import islice
from typing import Iterator, Mapping, Sequence

import numpy as np

from mmlabelcheck.core.contents import LABELS_SIDE, LeakSearch, MaskFits
from mmlabelcheck.core.observations import NotChecked, Observation, Stage
from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.reading import ReadAs
from mmlabelcheck.core.scan_results import DecodedImage
from mmlabelcheck.core.sources import MaskSource, Split
from mmlabelcheck.core.words import plural
from mmlabelcheck.engine.content_plan import decode_jobs, first_jobs, pair_job
from mmlabelcheck.labels.boxes import kept_images
from mmlabelcheck.labels.contents.box_fit import box_misfit
from mmlabelcheck.labels.contents.leaks import Image, TrainingImages
from mmlabelcheck.labels.contents.mask_fit import DecodedPairs, Pair, mask_fits, other_pairs
from mmlabelcheck.scan.scanner import Scanner


def can_decode() -> bool:
    return importlib.util.find_spec('cv2') is not None


class Contents:
    """It decodes each image once, through the scanner: all of them, or else a sample."""

    def __init__(self, scanner: Scanner, most: int | None = None) -> None:
        self.scanner, self.most = scanner, most
        self._sampled = False
        self._results: dict[str, list[Observation]] = {}  # Most fixes leave the files as they are.

    def observe(self, evidence: Evidence, decodes_all: bool) -> list[Observation]:
        """It decodes images, into the scan results."""
        files = [(one.places, one.read_pixels_as()) for one in evidence.setup.sources]
        key = repr((files, decodes_all))
        if key not in self._results:
            self._results[key] = self._compare(evidence, decodes_all)
        return self._results[key]

    def _compare(self, evidence: Evidence, decodes_all: bool) -> list[Observation]:
        if not any(source.read_pixels_as() for source in evidence.setup.sources):
            return []
        if not can_decode():
            return [NotChecked('the pixels of the images', 'OpenCV is not installed', is_gap=True)]
        self._decode(evidence, decodes_all)
        scanned = self.scanner.snapshot()
        decoded = {outcome: scanned.decoded(outcome.source) for outcome in evidence.outcomes}
        found: list[Observation] = []
        decoded_alike: dict[ReadAs | None, list[MaskSource]] = defaultdict(list)
        for outcome in _distinct(evidence):
            if isinstance(outcome, MaskOutcome):
                source = outcome.source
                decoded_alike[source.read_pixels_as(source.decoding.decoder)].append(source)
            elif not outcome.reshaped and (misfit := box_misfit(outcome, decoded[outcome])):
                found.append(misfit)
        for sources in decoded_alike.values():
            found += self._masks(sources, evidence.setup.masks)
        found += _leaks(decoded)
        unread = {
            path
            for outcome, images in decoded.items()
            if outcome.source.read_pixels_as()
            for path in _images_of(outcome)
            if path not in images
        }
        if unread:
            what = f'the pixels of {plural(len(unread), "image")}; --deep decodes all'
            found.append(NotChecked(what, stage=Stage.IMAGES))
        return found

    def _decode(self, evidence: Evidence, decodes_all: bool) -> None:
        scanned = self.scanner.snapshot()
        jobs = islice(decode_jobs(evidence.setup, scanned), self.most)
        if decodes_all:
            self.scanner.scan(jobs)
        elif not self._sampled:  # a fix is tried on the same sample
            self._sampled = True
            self.scanner.scan(first_jobs(jobs, scanned))

    def _masks(
        self, sources: Sequence[MaskSource], every: Sequence[MaskSource]
    ) -> Iterator[MaskFits]:
        """``sources`` are decoded alike. A mask may belong to an image of ``every`` source."""
        read = self.scanner.snapshot().pairs(sources[0])
        if not read:
            return
        listed = [pair for source in every for pair in _pairs(source)]
        decoded = DecodedPairs(listed, read)
        others = [
            pair_job(source, *pair)
            for source in sources
            for pair in other_pairs(_pairs(source), decoded)
        ]
        self.scanner.scan(others)
        decoded = DecodedPairs(listed, read)  # now with the others
        for source in sources:
            fits = mask_fits(source.key, _pairs(source), decoded)
            if fits.tried:
                yield fits


def _pairs(source: MaskSource) -> list[Pair]:
    return list(zip(source.listing.images, source.listing.labels)) if source.listing else []


def _distinct(evidence: Evidence) -> list[MaskOutcome | BoxOutcome]:
    """Test often reads the files of val."""
    firsts: dict[object, MaskOutcome | BoxOutcome] = {}
    for outcome in evidence.outcomes:
        listing = outcome.source.listing
        labels = tuple(listing.labels) if listing else ()
        firsts.setdefault((tuple(_images_of(outcome)), labels), outcome)
    return list(firsts.values())


def _images_of(outcome: MaskOutcome | BoxOutcome) -> Sequence[str]:
    if isinstance(outcome, BoxOutcome):
        return kept_images(outcome)
    return outcome.source.listing.images if outcome.source.listing else ()


def _leaks(
    decoded: Mapping[MaskOutcome | BoxOutcome, Mapping[str, DecodedImage]],
) -> Iterator[LeakSearch]:
    by_split: dict[Split, dict[str, Image]] = {'train': {}, 'val': {}, 'test': {}}
    for outcome, images in decoded.items():
        own = by_split.setdefault(outcome.source.split, {})
        places = (
            {path: at for at, path in enumerate(outcome.image_paths)}
            if isinstance(outcome, BoxOutcome)
            else {}
        )
        for path in _images_of(outcome):
            if path in images and images[path].thumbnail:
                labels = partial(_labels, outcome, images[path], places.get(path, 0))
                own.setdefault(
                    path, Image(outcome.source.key, path, images[path].thumbnail, labels)
                )
    if not by_split['train']:
        return
    train = TrainingImages(list(by_split['train'].values()))
    only_in_test = [
        image for path, image in by_split['test'].items() if path not in by_split['val']
    ]
    if by_split['val']:
        yield train.search('val', list(by_split['val'].values()))
    if only_in_test:
        yield train.search('test', only_in_test)


def _labels(outcome: MaskOutcome | BoxOutcome, image: DecodedImage, at: int) -> np.ndarray | None:
    """Of boxes, only where they lie counts: two splits may number their classes apart."""
    if isinstance(outcome, MaskOutcome):
        return np.frombuffer(image.labels, np.uint8) if image.labels else None
    frame = (1, 1) if outcome.source.format.relative else image.size
    corners = outcome.corners[outcome.data.image == at] * LABELS_SIDE / np.tile(frame, 2)
    covered = np.zeros((LABELS_SIDE, LABELS_SIDE), np.uint8)
    for left, top, right, bottom in np.nan_to_num(corners).clip(0, LABELS_SIDE).astype(int):
        covered[top : bottom + 1, left : right + 1] = 1
    return covered.ravel()
