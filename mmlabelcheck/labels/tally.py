"""Counts per class and split, and the class weights that follow from them."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Sequence

import numpy as np

from mmlabelcheck.core.box_formats import Fate
from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.report import Tally
from mmlabelcheck.core.scan_results import entries
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import Split
from mmlabelcheck.labels.allowed_labels import class_count, ignore_values

WEIGHT_METHODS = ('median-frequency', 'inverse-log', 'inverse-sqrt')
_MOST_CLASSES = 100_000  # an id beyond this is an error, not a class to make room for


def tallies(evidence: Evidence) -> dict[Split, Tally]:
    found = {}
    for split in dict.fromkeys(source.split for source in evidence.setup.sources):
        boxes = [o for o in evidence.boxes if o.source.split == split and o.checked]
        masks = [o for o in evidence.masks if o.source.split == split and o.files]
        if boxes:
            found[split] = _box_tally(boxes, evidence.setup)
        elif masks:
            found[split] = _pixel_tally(masks, evidence.setup)
    return found


def epoch_tally(evidence: Evidence, split: Split) -> Tally:
    """With each dataset counted as often as its wrappers repeat it."""
    whole = tallies(evidence)[split]
    repeats = {o.source.repeats for o in evidence.outcomes if o.source.split == split}
    if len(repeats) < 2:
        return whole
    sums = np.zeros((3, len(whole.counts)), np.int64)
    for times in repeats:
        masks = tuple(o for o in evidence.masks if o.source.repeats == times)
        boxes = tuple(o for o in evidence.boxes if o.source.repeats == times)
        part = tallies(replace(evidence, masks=masks, boxes=boxes)).get(split)
        if part and part.unit == whole.unit:
            for total, own in zip(sums, (part.counts, part.images, part.image_pixels)):
                total[: len(own)] += times * np.array(own[: len(total)], np.int64)
    counts, images, image_pixels = sums.tolist()
    return replace(
        whole, counts=counts, images=images, image_pixels=image_pixels if whole.image_pixels else ()
    )


def _padded(names: Sequence[str], count: int) -> list[str]:
    return [str(names[label]) if label < len(names) else str(label) for label in range(count)]


def _pixel_tally(outcomes: list[MaskOutcome], setup: Setup) -> Tally:
    source = outcomes[0].source
    count = class_count(source, setup) or 0
    voids = ignore_values(setup, source.split)
    pixels, images, image_pixels = np.zeros((3, count), np.int64)
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for outcome in outcomes:
        stored, labels = np.array(list(outcome.table), float), np.array([*outcome.table.values()])
        for part in entries(outcome.files if count else {}):
            label = labels[np.searchsorted(stored, part.value)]
            valid = (label >= 0) & (label < count) & ~np.isin(label, list(voids))
            np.add.at(pixels, label[valid], part.amount[valid].astype(np.int64))
            # With the counts NumPy sorts, which is faster here than its other way.
            pairs, _ = np.unique(part.owner[valid] * count + label[valid], return_counts=True)
            owner, occurring = np.divmod(pairs, count)
            np.add.at(images, occurring, 1)
            np.add.at(image_pixels, occurring, part.areas[owner])
        for raw, trained in outcome.table.items():
            if trained in voids or not 0 <= trained < count:
                reason = 'ignored' if trained in voids else 'out-of-range'
                reasons[reason][str(raw)] += outcome.pixels[raw]
    ignored, dropped = (
        sum(reasons.get(r, Counter()).values()) for r in ('ignored', 'out-of-range')
    )
    left_out = sum(o.source.listing.left_out for o in outcomes if o.source.listing)
    return Tally(
        unit='pixels',
        classes=_padded(source.classes.names or (), count),
        counts=pixels.tolist(),
        images=images.tolist(),
        stored=int(pixels.sum()) + ignored + dropped,
        ignored=ignored,
        dropped=dropped,
        reasons=dict(reasons),
        image_pixels=image_pixels.tolist(),
        images_stored=sum(len(outcome.files) for outcome in outcomes) + left_out,
        image_reasons={'indices': left_out} if left_out else {},
    )


def _box_tally(outcomes: list[BoxOutcome], setup: Setup) -> Tally:
    # What a label really is follows the file; the config's list may be in another order.
    names = max((outcome.label_names for outcome in outcomes), key=len)
    declared = [len(outcome.source.classes.names or ()) for outcome in outcomes]
    count = max(declared) or max(
        (h.capacity for h in setup.heads if h.target == 'boxes'), default=0
    )
    highest = max(int(o.label[o.trains].max(initial=-1)) for o in outcomes)
    count = max(count, min(highest + 1, _MOST_CLASSES), 1)
    boxes, images = np.zeros((2, count), np.int64)
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    image_reasons: Counter[str] = Counter()
    ignored = 0
    for outcome in outcomes:
        for setting, indices in outcome.dropped_images:
            image_reasons[setting.name] += len(indices)
        data = outcome.data
        stuff = outcome.fate == Fate.STUFF
        trains = (outcome.trains | stuff) & (outcome.label >= 0) & (outcome.label < count)
        label = outcome.label[trains]
        boxes += np.bincount(label, minlength=count)
        pairs = data.image[trains].astype(np.int64) * count + label
        occurs, _ = np.unique(pairs, return_counts=True)  # With counts it sorts, which is quicker.
        images += np.bincount(occurs % count, minlength=count)
        stored_names = [*(str(entry.name) for entry in data.categories), '(no such category)']
        for fate in map(Fate, np.unique(outcome.fate[~(outcome.trains | stuff)]).tolist()):
            indices, amounts = np.unique(data.category[outcome.fate == fate], return_counts=True)
            for index, amount in zip(indices.tolist(), amounts.tolist()):
                reasons[fate.reason][stored_names[index]] += amount
            if fate.ignored:
                ignored += int(amounts.sum())
    stored = sum(len(outcome.fate) for outcome in outcomes)
    return Tally(
        unit='boxes',
        classes=_padded(names, count),
        counts=boxes.tolist(),
        images=images.tolist(),
        stored=stored,
        ignored=ignored,
        dropped=stored - ignored - int(boxes.sum()),
        reasons=dict(reasons),
        images_stored=sum(len(outcome.image_kept) for outcome in outcomes),
        image_reasons=dict(image_reasons),
    )


def class_weights(tally: Tally, method: str, per_mask: bool = False) -> list[float]:
    """One weight per class. A class that never occurs gets 1, which no loss term uses.

    ``per_mask`` is for a loss that has one target for each class of an image.
    """
    counts = np.array(tally.images if per_mask else tally.counts, float)
    present = counts > 0
    weights = np.ones(len(counts))
    if not present.any():
        return weights.tolist()
    frequency = counts[present] / counts.sum()
    if method == 'median-frequency':
        if tally.image_pixels and not per_mask:
            frequency = counts[present] / np.array(tally.image_pixels)[present]
        weights[present] = np.median(frequency) / frequency
    elif method == 'inverse-log':
        weights[present] = 1 / np.log(1.02 + frequency)
    else:
        weights[present] = frequency**-0.5 / np.mean(frequency**-0.5)
    return [max(round(weight, 4), 0.0001) for weight in weights.tolist()]
