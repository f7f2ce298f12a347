"""What a dataset's masks train."""

from __future__ import annotations

from collections import Counter
from typing import Mapping, Sequence

import numpy as np

from mmlabelcheck.effects.values import trained_value
from mmlabelcheck.model.census import Census, MaskFile, entries, whole
from mmlabelcheck.model.outcome import MaskOutcome
from mmlabelcheck.model.pipeline import PipelineSample
from mmlabelcheck.model.sources import Listing, MaskSource


def masks_read(source: MaskSource, census: Census) -> dict[str, MaskFile]:
    paths = source.listing.labels if source.listing else ()
    known = census.masks(source)
    return {path: known[path] for path in paths if path in known}


def mask_outcome(source: MaskSource, census: Census) -> MaskOutcome:
    read, samples = masks_read(source, census), census.samples(source)
    if source.pipeline.custom and not _leaves_labels_alone(source, read, samples):
        return _observed(source, samples)
    return stored_outcome(source, read)


def stored_outcome(source: MaskSource, read: Mapping[str, MaskFile]) -> MaskOutcome:
    listing = source.listing or Listing()
    total = len(set(listing.labels))
    files = {path: file for path, file in read.items() if not file.error and file.channels == 1}
    pixels = pixels_by_value(files)
    return MaskOutcome(
        source=source,
        files=files,
        pixels=pixels,
        table={value: trained_value(value, source.mapping.values) for value in pixels},
        checked=len(read),
        total=total,
        complete=0 < total == len(files) and not listing.partial,
    )


def pixels_by_value(files: Mapping[str, MaskFile]) -> dict[float, int]:
    sums: Counter[float] = Counter()
    for part in entries(files):
        values, inverse = np.unique(part.value, return_inverse=True)
        sums.update(dict(zip(values.tolist(), np.bincount(inverse, part.amount).tolist())))
    return {whole(value): int(sums[value]) for value in sorted(sums)}


def _leaves_labels_alone(
    source: MaskSource, read: Mapping[str, MaskFile], samples: Sequence[PipelineSample]
) -> bool:
    """Whether every sample left the user's own code with the labels that we predict."""
    compared = [sample for sample in samples if sample.path in read and not sample.error]
    for sample in compared:
        file = read[sample.path]
        expected: Counter[float] = Counter()
        for value, count in file.counts.items():
            expected[trained_value(value, source.mapping.values)] += count
        if file.error or sample.counts != (expected if file.channels == 1 else None):
            return False
    return bool(compared)


def _observed(source: MaskSource, samples: Sequence[PipelineSample]) -> MaskOutcome:
    files = {}
    for sample in samples:
        if sample.counts and sample.size:
            width, height = sample.size
            packed = np.array([*sample.counts.items()], float).tobytes()
            files[sample.path] = MaskFile(width=width, height=height, packed=packed)
    listing = source.listing or Listing()
    total = len(listing.images) or listing.unnamed
    pixels = pixels_by_value(files)
    return MaskOutcome(
        source=source,
        files=files,
        pixels=pixels,
        table={value: int(value) for value in pixels},
        checked=len(files),
        total=total,
        complete=0 < total == len(files) and not any(sample.augmented for sample in samples),
        observed=True,
    )


def files_with_each_value(outcome: MaskOutcome) -> list[str]:
    """A few files that hold every stored value between them."""
    holders: dict[float, str] = {}
    for part in entries(outcome.files):
        values, first = np.unique(part.value, return_index=True)
        for value, owner in zip(values.tolist(), part.owner[first]):
            holders.setdefault(value, part.paths[owner])
    return list(dict.fromkeys(holders.values()))[:256]
