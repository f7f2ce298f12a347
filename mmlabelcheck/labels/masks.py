"""What a dataset's masks train."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from mmlabelcheck.core.outcome import MaskOutcome
from mmlabelcheck.core.pipeline import PipelineSample
from mmlabelcheck.core.scan_results import COLOURS_FROM, MaskFile, ScanResults, entries, whole
from mmlabelcheck.core.sources import Listing, MaskSource
from mmlabelcheck.labels.values import trained_value


def masks_read(source: MaskSource, scanned: ScanResults) -> dict[str, MaskFile]:
    paths = source.listing.labels if source.listing else ()
    known = scanned.masks(source)
    return {path: known[path] for path in paths if path in known}


def mask_outcome(source: MaskSource, scanned: ScanResults) -> MaskOutcome:
    outcome = _apply_pipeline(source, scanned)
    return replace(outcome, assumes=(*outcome.assumes, *source.pipeline.on_batches))


def _apply_pipeline(source: MaskSource, scanned: ScanResults) -> MaskOutcome:
    """Where the real loader and our model of it differ, the real one wins."""
    read = masks_read(source, scanned)
    samples = [sample for sample in scanned.samples(source) if not sample.has_failed]
    table = _value_map(samples)
    if table and any(_predicted(key, source) != label for key, label in table.items()):
        return _learned(source, read, table)
    if table or not source.pipeline.custom or _leaves_labels_alone(source, read, samples):
        return stored_outcome(source, read)
    if any(sample.counts for sample in samples) or not (source.listing or Listing()).labels:
        return replace(_observed(source, samples), stored=set(stored_outcome(source, read).pixels))
    return replace(stored_outcome(source, read), assumes=source.pipeline.custom)


def _value_map(samples: Sequence[PipelineSample]) -> dict[float, int]:
    """Empty unless every stored value becomes one label, in whichever file it is."""
    table: dict[float, int] = {}
    for sample in (sample for sample in samples if sample.counts):
        if sample.value_map is None:
            return {}
        if any(table.setdefault(key, label) != label for key, label in sample.value_map.items()):
            return {}
    return dict(sorted(table.items()))


def _predicted(key: float, source: MaskSource) -> int | None:
    return trained_value(key, source.mapping.values) if key < COLOURS_FROM else None


def _learned(
    source: MaskSource, read: Mapping[str, MaskFile], table: Mapping[float, int]
) -> MaskOutcome:
    """The table applied to every file. One with a value that was never tried is left out."""
    files = {}
    for path, file in read.items():
        offset, stored = COLOURS_FROM if file.channels > 1 else 0, file.counts
        if not file.error and all(value + offset in table for value in stored):
            labels: Counter[int] = Counter()
            for value, count in stored.items():
                labels[table[value + offset]] += count
            files[path] = _mask_file(file.width, file.height, labels)
    outcome = _sum_up(source, files, int, checked=len(files))
    return replace(outcome, observed=True, learned=table)


def _sum_up(
    source: MaskSource,
    files: Mapping[str, MaskFile],
    label_of: Callable[[float], int],
    checked: int,
) -> MaskOutcome:
    """The outcome of the listed masks, of which ``files`` could be used."""
    listing = source.listing or Listing()
    total = len(set(listing.labels)) + listing.unlisted
    pixels = pixels_by_value(files)
    return MaskOutcome(
        source=source,
        files=files,
        pixels=pixels,
        table={value: label_of(value) for value in pixels},
        checked=checked,
        total=total,
        complete=0 < total == len(files) and not listing.partial,
    )


def map_again(outcome: MaskOutcome, table: Mapping[int, int]) -> MaskOutcome:
    """After one more table, which the user's loss code applies to the labels."""
    labels = {value: table.get(label, label) for value, label in outcome.table.items()}
    if labels == outcome.table or (outcome.observed and not outcome.learned):
        return outcome
    learned = {key: table.get(label, label) for key, label in outcome.learned.items()}
    return replace(_learned(outcome.source, outcome.files, labels), learned=learned or labels)


def _mask_file(width: int, height: int, counts: Mapping[Any, int]) -> MaskFile:
    packed = np.array(sorted(counts.items()), float).tobytes()
    return MaskFile(width=width, height=height, packed=packed)


def stored_outcome(source: MaskSource, read: Mapping[str, MaskFile]) -> MaskOutcome:
    files = {path: file for path, file in read.items() if not file.error and file.channels == 1}
    values = source.mapping.values
    return _sum_up(source, files, lambda value: trained_value(value, values), checked=len(read))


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
    compared = [sample for sample in samples if sample.path in read]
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
            files[sample.path] = _mask_file(*sample.size, sample.counts)
    listing = source.listing or Listing()
    total = len(listing.images) + listing.unlisted or listing.unnamed
    complete = 0 < total == len(files) and not any(sample.augmented for sample in samples)
    outcome = _sum_up(source, files, int, checked=len(files))
    return replace(outcome, total=total, complete=complete, observed=True)


def files_with_each_value(files: Mapping[str, MaskFile]) -> list[str]:
    """A few files that hold every stored value between them, the highest values first."""
    holders: dict[float, str] = {}
    for part in entries(files):
        values, first = np.unique(part.value, return_index=True)
        for value, owner in zip(values.tolist(), part.owner[first]):
            holders.setdefault(value, part.paths[owner])
    return list(dict.fromkeys(holders[value] for value in sorted(holders, reverse=True)))[:256]
