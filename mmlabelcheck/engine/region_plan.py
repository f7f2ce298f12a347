"""Which faulty masks to read a second time, to see how their values lie."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from typing import Mapping, Sequence

import numpy as np

from mmlabelcheck.core.outcome import MaskOutcome
from mmlabelcheck.core.regions import MANY_VALUES, Regions
from mmlabelcheck.core.scan_results import MaskFile, ScanResults, entries
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskSource
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.labels.allowed_labels import AllowedLabels, class_count, ignore_values
from mmlabelcheck.labels.masks import masks_read
from mmlabelcheck.rules.rule import interleave

_PROBES_PER_FOLDER = 5
_MOST_PROBES = 200
_MOST_FILES = 200
_MOST_PIXELS = 2**27  # of one dataset's files together


def needs_regions(outcome: MaskOutcome, setup: Setup, scanned: ScanResults) -> bool:
    """Whether counts leave open which values are classes. They never do for valid PNG masks."""
    source = outcome.source
    if outcome.observed:
        return False
    allowed = AllowedLabels(
        class_count(source, setup) or 256, tuple(ignore_values(setup, source.split))
    )
    if any(label not in allowed for label in outcome.table.values()):
        return True
    if outcome.checked > len(outcome.files):
        return any(file.channels > 1 for file in masks_read(source, scanned).values())
    return any(file.lossy for file in outcome.files.values())


def probe_jobs(source: MaskSource, files: Mapping[str, MaskFile]) -> list[Job]:
    """A few files of each folder that may be photos."""
    by_folder: dict[str, list[str]] = defaultdict(list)
    for path, file in files.items():
        if file.value_count >= MANY_VALUES:
            by_folder[os.path.dirname(path)].append(path)
    spread = [own[:: math.ceil(len(own) / _PROBES_PER_FOLDER)] for own in by_folder.values()]
    return _jobs(source, files, interleave(spread)[:_MOST_PROBES])


def level_jobs(
    source: MaskSource, files: Mapping[str, MaskFile], probes: Mapping[str, Regions]
) -> list[Job]:
    """For each value, the file that has most of it. A rare class has its largest region there."""
    probed = [probes[path] for path in files if path in probes]
    if 2 * sum(one.is_photo for one in probed) > len(probed):
        return []
    best: dict[float, tuple[float, str]] = {}
    for part in entries({path: file for path, file in files.items() if not file.error}):
        order = np.argsort(-part.amount, kind='stable')
        values, first = np.unique(part.value[order], return_index=True)
        for value, row in zip(values.tolist(), order[first].tolist()):
            entry = part.amount[row], part.paths[part.owner[row]]
            best[value] = max(entry, best.get(value, entry))
    paths = dict.fromkeys(path for _, path in sorted(best.values(), reverse=True))
    return _jobs(source, files, list(paths)[:_MOST_FILES])


def _jobs(source: MaskSource, files: Mapping[str, MaskFile], paths: Sequence[str]) -> list[Job]:
    jobs, pixels = [], 0
    for path in paths:
        if pixels < _MOST_PIXELS:
            jobs.append(Job(source.read_as_regions, path, source.storage))
        pixels += files[path].width * files[path].height
    return jobs
