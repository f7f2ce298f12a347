"""What a dataset's masks train."""

from __future__ import annotations

from collections import Counter
from typing import Mapping, Sequence

import numpy as np

from mmlabelcheck.effects.values import trained_value
from mmlabelcheck.model.census import Census, MaskFile, PipelineSample, entries, whole
from mmlabelcheck.model.outcome import MaskOutcome
from mmlabelcheck.model.setup import MaskSource, Setup, ValueMap


def masks_read(source: MaskSource, census: Census) -> dict[str, MaskFile]:
    paths = source.listing.labels if source.listing else ()
    known = census.masks.get(source.decoder, {})
    return {path: known[path] for path in paths if path in known}


def mask_outcome(source: MaskSource, census: Census) -> MaskOutcome:
    read = masks_read(source, census)
    trials = census.pipeline_samples.get(source.key, ())
    if source.custom and not _transparent(source, read, trials):
        return _observed(source, trials)
    return stored_outcome(source, read)


def stored_outcome(source: MaskSource, read: Mapping[str, MaskFile]) -> MaskOutcome:
    total = len(set(source.listing.labels)) if source.listing else 0
    files = {path: file for path, file in read.items() if not file.error and file.channels == 1}
    complete = 0 < total == len(files) and not (source.listing and source.listing.partial)
    return _outcome(source, files, source.values, len(read), total, complete)


def _outcome(
    source: MaskSource,
    files: Mapping[str, MaskFile],
    mapping: ValueMap,
    checked: int,
    total: int,
    complete: bool,
) -> MaskOutcome:
    sums: Counter[float] = Counter()
    for part in entries(files):
        values, inverse = np.unique(part.value, return_inverse=True)
        sums.update(dict(zip(values.tolist(), np.bincount(inverse, part.amount).tolist())))
    pixels = {whole(value): int(sums[value]) for value in sorted(sums)}
    table = {value: trained_value(value, mapping) for value in pixels}
    observed = mapping is not source.values
    return MaskOutcome(source, files, pixels, table, checked, total, complete, observed)


def _transparent(
    source: MaskSource, read: Mapping[str, MaskFile], trials: Sequence[PipelineSample]
) -> bool:
    """Whether the user's own code left the labels of every tried sample as we predict them."""
    compared = [(read[t.path], t) for t in trials if t.path in read and not t.error]
    for file, trial in compared:
        expected: dict[float, int] = {}
        for value, count in file.counts.items():
            label = trained_value(value, source.values)
            expected[label] = expected.get(label, 0) + count
        if file.error or trial.counts != (expected if file.channels == 1 else None):
            return False
    return bool(compared)


def _observed(source: MaskSource, trials: Sequence[PipelineSample]) -> MaskOutcome:
    files = {
        trial.path: MaskFile(
            '', *trial.size, packed=np.array([*trial.counts.items()], float).tobytes()
        )
        for trial in trials
        if trial.counts and trial.size
    }
    total = len(source.listing.images) if source.listing else 0
    complete = 0 < total == len(files) and not any(trial.augmented for trial in trials)
    return _outcome(source, files, ValueMap(), len(files), total, complete)


def files_with_each_value(outcome: MaskOutcome) -> list[str]:
    """A few files that hold every stored value between them."""
    holder: dict[float, str] = {}
    for part in entries(outcome.files):
        values, first = np.unique(part.value, return_index=True)
        holder = {
            **dict(zip(values.tolist(), (part.paths[i] for i in part.owner[first]))),
            **holder,
        }
    return list(dict.fromkeys(holder.values()))[:256]


def class_count(source: MaskSource, setup: Setup) -> int | None:
    """How many classes the user means to train."""
    heads, classes = setup.pixel_heads, source.classes
    largest = max((head.capacity for head in heads), default=None)
    if classes.bare_string or classes.foreign or not classes.names:
        return largest
    if largest and (classes.stock_default or len(classes.names) == 1):
        return min(largest, max(2, len(classes.names)))
    return len(classes.names)


def ignore_values(setup: Setup, split: str) -> set[int]:
    """The labels that a split's loss or metric passes over."""
    scored = [e.ignore for e in setup.evaluators if e.split == split and e.ignore]
    settings = scored or [head.ignores[0] for head in setup.pixel_heads if head.ignores]
    return (
        {setting.value for setting in settings if setting.value is not None} if settings else {255}
    )
