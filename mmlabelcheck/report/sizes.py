"""Measure the images and the objects of each split, for the plots of the page."""

from __future__ import annotations

from collections import Counter, defaultdict
from contextlib import suppress
from typing import Iterator, Sequence

import numpy as np

from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.picture import SplitSizes
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.sources import Split, repeats_val
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES, own_pixel_limit
from mmlabelcheck.formats.common.storage import read_bytes
from mmlabelcheck.formats.masks.reader import decode
from mmlabelcheck.labels.allowed_labels import ignore_values

_MOST_MASKS = 50  # in a split
_MOST_PIXELS = 2**26  # After so many in a split, no further mask is decoded.
_MOST_VALUES = 64  # in a mask; one with more is damaged


def measure_sizes(evidence: Evidence, decodes_masks: bool) -> dict[Split, SplitSizes]:
    by_split: dict[Split, list[MaskOutcome | BoxOutcome]] = defaultdict(list)
    for outcome in evidence.boxes or evidence.masks:
        if not repeats_val(outcome.source, evidence.setup.sources):
            by_split[outcome.source.split].append(outcome)
    sizes = {}
    for split, outcomes in by_split.items():
        images = Counter(size for one in outcomes for size in _list_sizes(one, evidence.scanned))
        masks = [one for one in outcomes if isinstance(one, MaskOutcome)]
        sides = [_measure_boxes(o, evidence.scanned) for o in outcomes if isinstance(o, BoxOutcome)]
        if masks and decodes_masks:
            sides = list(_measure_regions(masks, evidence))
        objects = np.concatenate([np.zeros(0), *sides])
        objects = objects[np.isfinite(objects) & (objects > 0)]
        if images:
            sizes[split] = SplitSizes(images, objects, len(sides) if masks else None)
    return sizes


def _find_size(
    outcome: MaskOutcome | BoxOutcome, scanned: ScanResults, path: str
) -> tuple[int, int]:
    """It is 0 by 0 where the image's header was not read."""
    image = scanned.images.get(path)
    return image.size(outcome.source.image_reader) if image and not image.error else (0, 0)


def _list_sizes(outcome: MaskOutcome | BoxOutcome, scanned: ScanResults) -> list[tuple[int, int]]:
    if isinstance(outcome, BoxOutcome):
        paths = outcome.image_paths
    else:
        paths = outcome.source.listing.images if outcome.source.listing else ()
    sizes = [size for path in paths if all(size := _find_size(outcome, scanned, path))]
    if not sizes and isinstance(outcome, MaskOutcome):
        return [(file.width, file.height) for file in outcome.files.values()]
    return sizes


def _measure_boxes(outcome: BoxOutcome, scanned: ScanResults) -> np.ndarray:
    corners = outcome.corners[outcome.trains]
    sides = corners[:, 2:] - corners[:, :2]
    if outcome.source.format.relative and len(sides):
        frames = np.array([_find_size(outcome, scanned, path) for path in outcome.image_paths])
        sides = sides * frames[outcome.data.image[outcome.trains]]
    with np.errstate(all='ignore'):
        return np.asarray(np.sqrt(sides.clip(0).prod(1)))


def _measure_regions(outcomes: Sequence[MaskOutcome], evidence: Evidence) -> Iterator[np.ndarray]:
    """One array for each mask of a sample."""
    files = [(one, path) for one in outcomes if not one.observed for path in one.files]
    pixels = 0
    for index in np.random.default_rng(0).permutation(len(files))[:_MOST_MASKS].tolist():
        outcome, path = files[index]
        file = outcome.files[path]
        if pixels < _MOST_PIXELS and len(file.counts) <= _MOST_VALUES:
            pixels += file.width * file.height
            # The report has a file's fault already, and a plot is only a courtesy.
            with suppress(Exception):
                yield _measure_mask(outcome, path, evidence)


def _measure_mask(outcome: MaskOutcome, path: str, evidence: Evidence) -> np.ndarray:
    """An object is a connected region of one class other than the background."""
    import cv2

    source = outcome.source
    with own_pixel_limit():
        stored = decode(read_bytes(path, source.storage, MOST_IMAGE_BYTES), source.decoding.decoder)
    names = enumerate(source.classes.names or ())
    left_out = {label for label, name in names if is_background(name)}
    left_out.update(ignore_values(evidence.setup, source.split))
    areas = [np.zeros(0)]
    for value in outcome.files[path].counts:
        if outcome.table[value] not in left_out:
            statistics = cv2.connectedComponentsWithStats((stored == value).view(np.uint8))[2]
            areas.append(statistics[1:, cv2.CC_STAT_AREA])
    return np.asarray(np.sqrt(np.concatenate(areas)))
