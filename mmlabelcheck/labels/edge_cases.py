"""The samples of the scan that are most likely to break a pipeline or a model."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Iterator, Sequence, Tuple

import numpy as np

from mmlabelcheck.core.annotations import Outline
from mmlabelcheck.core.observations import HIGHEST_LABEL, EdgeCase
from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.scan_results import entries
from mmlabelcheck.core.sources import Source, Split, is_semantic_map
from mmlabelcheck.labels.allowed_labels import ignore_values
from mmlabelcheck.labels.boxes import kept_images
from mmlabelcheck.labels.masks import masks_read, stored_outcome

_MOST = 12  # of one split
_Candidate = Tuple[float, int, str]  # how far it goes, its position, and why it is odd


def pick_edge_cases(evidence: Evidence) -> dict[Split, list[EdgeCase]]:
    """Over all datasets of a split, the sample that goes furthest in each way."""
    furthest: dict[Split, dict[str, tuple[float, EdgeCase]]] = defaultdict(dict)
    firsts: dict[Split, dict[str, EdgeCase]] = defaultdict(dict)
    for outcome in evidence.outcomes:
        source = outcome.source
        if is_semantic_map(source) or not source.listing or not outcome.total:
            continue
        for score, position, why in _candidates(outcome, evidence):
            if score > furthest[source.split].get(why, (-np.inf,))[0]:
                furthest[source.split][why] = (
                    score,
                    EdgeCase(source.key, source.listing.position(position), why),
                )
        pipeline = source.pipeline.setting
        # Each pipeline gets a sample, and a score needs a few.
        for position in (0,) if source.split == 'train' else (0, 1, 2):
            identity = repr((pipeline and pipeline.value, position))
            firsts[source.split].setdefault(identity, EdgeCase(source.key, position, ''))
    return {
        split: [*(edge_case for _, edge_case in furthest[split].values()), *own.values()][:_MOST]
        for split, own in firsts.items()
    }


def _candidates(outcome: MaskOutcome | BoxOutcome, evidence: Evidence) -> Iterator[_Candidate]:
    listing, headers = outcome.source.listing, evidence.scanned.images
    assert listing
    images = kept_images(outcome) if isinstance(outcome, BoxOutcome) else listing.images
    sizes = np.full((len(images), 2), np.nan)
    if isinstance(outcome, BoxOutcome):
        recorded = outcome.data.sizes[outcome.image_kept]
        sizes = np.where(np.isfinite(recorded), recorded, np.nan)
    for position, path in enumerate(images):
        file = headers.get(path)
        if file is None and isinstance(outcome, MaskOutcome) and listing.labels:
            file = outcome.files.get(listing.labels[position])  # type: ignore[assignment]
        if file and file.width and file.height:
            sizes[position] = file.width, file.height
    yield from _pick_by_size(sizes)
    yield from _pick_by_channels(outcome.source, images, evidence)
    yield from _pick_by_failure(outcome.source, images, evidence)
    if isinstance(outcome, BoxOutcome):
        yield from _pick_by_boxes(outcome)
    else:
        yield from _pick_by_pixels(outcome, evidence)
        yield from _pick_by_further_masks(outcome, evidence)


def _highest(scores: np.ndarray, why: str) -> Iterator[_Candidate]:
    if len(scores) and not np.isnan(scores).all():
        yield float(np.nanmax(scores)), int(np.nanargmax(scores)), why


def _pick_by_size(sizes: np.ndarray) -> Iterator[_Candidate]:
    with np.errstate(all='ignore'):
        areas, proportions = sizes.prod(1), sizes[:, 0] / sizes[:, 1]
    known = sizes[~np.isnan(areas)]
    if not len(known) or (known == known[0]).all():
        yield from _highest(-areas, '')  # it stands for the size of all
        return
    yield from _highest(-areas, 'the smallest image')
    yield from _highest(areas, 'the largest image')
    yield from _highest(proportions, 'the widest image')
    yield from _highest(-proportions, 'the tallest image')
    sides = np.nan_to_num(sizes, nan=1024).astype(np.int64)
    yield from _highest(-(sides & -sides).min(1).astype(float), 'an image with an odd size')


def _pick_by_channels(
    source: Source, images: Sequence[str], evidence: Evidence
) -> Iterator[_Candidate]:
    decoded = evidence.scanned.decoded(source)
    channels = {i: decoded[path].channels for i, path in enumerate(images) if path in decoded}
    counts = Counter(channels.values())
    if len(counts) > 1:
        rarest = min(counts, key=counts.__getitem__)
        position = next(i for i, count in channels.items() if count == rarest)
        yield 1, position, 'an image with other channels than most'


def _pick_by_failure(
    source: Source, images: Sequence[str], evidence: Evidence
) -> Iterator[_Candidate]:
    """One on which the user's own code has failed, when its labels were tried."""
    failed = {sample.path for sample in evidence.scanned.samples(source) if sample.has_failed}
    for paths in (images, source.listing.labels) if failed and source.listing else ():
        if (position := next((i for i, p in enumerate(paths) if p in failed), None)) is not None:
            yield 1, position, 'a sample that is unlike the others for your own code'
            return


def _pick_by_pixels(outcome: MaskOutcome, evidence: Evidence) -> Iterator[_Candidate]:
    if outcome.observed:
        outcome = stored_outcome(outcome.source, masks_read(outcome.source, evidence.scanned))
    voids = ignore_values(evidence.setup, outcome.source.split)
    ignored = [value for value, label in outcome.table.items() if label in voids]
    listing = outcome.source.listing
    if not listing or not listing.labels:
        return
    for part in entries(outcome.files):
        void = np.bincount(part.owner, part.amount * np.isin(part.value, ignored)) / part.areas
        values = np.bincount(part.owner)
        if void.any():
            yield (
                void.max(),
                listing.labels.index(part.paths[int(void.argmax())]),
                'the mask with most void',
            )
        if values.min() == 1:
            yield 1, listing.labels.index(part.paths[int(values.argmin())]), 'a mask with one value'


def _pick_by_further_masks(outcome: MaskOutcome, evidence: Evidence) -> Iterator[_Candidate]:
    """Only the real model can show whether it takes their values."""
    source, listing = outcome.source, outcome.source.listing
    read, voids = evidence.scanned.masks(source), ignore_values(evidence.setup, source.split)
    for field, paths in listing.further_labels.items() if listing else ():
        if listing and len(paths) == len(listing.images):
            values = [read[path].counts if path in read else () for path in paths]
            highest = [max((v for v in own if v not in voids), default=0) for own in values]
            yield from _highest(np.array(highest, float), f'its {field} has the highest value')


def _pick_by_boxes(outcome: BoxOutcome) -> Iterator[_Candidate]:
    data, kept = outcome.data, outcome.image_kept
    if not kept.any():
        return
    position = np.cumsum(kept) - 1
    counts = np.bincount(data.image[outcome.trains], minlength=len(kept))[kept]
    yield from _highest(counts.astype(float), 'the image with most boxes')
    if not counts.min():
        yield 1, int(counts.argmin()), 'an image without boxes'
    rows = np.flatnonzero(outcome.trains & np.append(kept, False)[data.image])
    corners, sizes = outcome.corners[rows], outcome.image_size[rows]
    with np.errstate(all='ignore'):
        ways = {
            'the image with the smallest box': -(corners[:, 2:] - corners[:, :2]).min(
                1, initial=np.inf
            ),
            'the image with the outermost box': (corners[:, :2] / sizes).max(1, initial=0),
        }
    ways[HIGHEST_LABEL] = outcome.label[rows].astype(float)
    for why, scores in ways.items():
        for score, row, _ in _highest(scores, why):
            yield score, int(position[data.image[rows[row]]]), why
    if len(data.outline):
        on_kept = np.append(kept, False)[data.image]
        odd = np.flatnonzero(
            on_kept & (data.outline > Outline.RLE) & (data.outline < Outline.WILD_POINT)
        )
        for row in odd[:1]:
            yield 1, int(position[data.image[row]]), 'an image with an unusable polygon'
