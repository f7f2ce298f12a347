"""Choose and draw the examples of each class in each split."""

from __future__ import annotations

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.picture import ClassExamples, Example, Gallery
from mmlabelcheck.core.report import Sample, Tally
from mmlabelcheck.core.scan_results import entries
from mmlabelcheck.core.sources import Split, repeats_val
from mmlabelcheck.formats.common.limits import own_pixel_limit
from mmlabelcheck.formats.common.storage import uses_own_backend
from mmlabelcheck.report.class_pictures import draw_class_example
from mmlabelcheck.rules.boxes.hits import box_sample
from mmlabelcheck.rules.masks.wording import mask_sample

MOST_EXAMPLES = 600
_MOST_BYTES = 2_600_000  # of all of them, before base64
_FEW = 120  # up to so many in all, a class gets several examples in a split
_MOST_OF_A_CLASS = 3


class _Choice(NamedTuple):
    """One example that is still to be drawn."""

    label: int
    split: Split
    sample: Sample


def draw_class_gallery(
    evidence: Evidence, tallies: Mapping[Split, Tally], workers: int, most: int = MOST_EXAMPLES
) -> Gallery:
    outcomes = _one_for_each_split(evidence)
    if not outcomes or not tallies:
        return Gallery()
    # The config's names, which the model will report. A tally has those of the files.
    given = next(iter(outcomes.values()))[0].source.classes.names or ()
    names = [*given, *next(iter(tallies.values())).classes[len(given) :]]
    shown = min(len(names), max(1, most // len(outcomes)))
    each = int(np.clip(min(most, _FEW) // max(1, shown * len(outcomes)), 1, _MOST_OF_A_CLASS))
    choices = [choice for own in outcomes.values() for choice in _choices(own, range(shown), each)]
    room = _MOST_BYTES // max(1, len(choices))
    with own_pixel_limit(), ThreadPoolExecutor(workers) as pool:
        apply = map if any(_uses_own_backend(choice.sample) for choice in choices) else pool.map
        pictures = list(apply(lambda choice: draw_class_example(choice.sample, room), choices))
    by_label = defaultdict(list)
    for (label, split, sample), picture in zip(choices, pictures):
        if picture:
            by_label[label].append(Example(picture, sample.image or sample.path, split))
    notes = [f'Only the first {shown:,} classes are shown.'] if shown < len(names) else []
    classes = [ClassExamples(str(names[label]), by_label[label]) for label in range(shown)]
    return Gallery(classes if any(pictures) else (), notes=notes)


def _uses_own_backend(sample: Sample) -> bool:
    files = (sample.path, sample.storage), (sample.image or '', sample.image_storage)
    return any(uses_own_backend(*file) for file in files)


def _one_for_each_split(evidence: Evidence) -> dict[Split, list[MaskOutcome | BoxOutcome]]:
    """Without a test split that repeats val, and without labels that own code has changed."""
    found: dict[Split, list[MaskOutcome | BoxOutcome]] = defaultdict(list)
    for outcome in evidence.boxes or evidence.masks:
        source = outcome.source
        is_changed = outcome.relabelled if isinstance(outcome, BoxOutcome) else outcome.observed
        if not is_changed and not repeats_val(source, evidence.setup.sources):
            found[source.split].append(outcome)
    return found


def _choices(
    outcomes: Sequence[MaskOutcome | BoxOutcome], labels: range, each: int
) -> Iterator[_Choice]:
    taken: dict[int, int] = defaultdict(int)
    for outcome in outcomes:
        wanted = {label: each - taken[label] for label in labels if taken[label] < each}
        found = (
            _choose_boxes(outcome, wanted)
            if isinstance(outcome, BoxOutcome)
            else _choose_masks(outcome, wanted)
        )
        for label, sample in found:
            taken[label] += 1
            yield _Choice(label, outcome.source.split, sample)


def _spread(sizes: np.ndarray, count: int) -> list[int]:
    """A large one first, and then smaller ones. Neighbouring frames would all look alike."""
    order = np.argsort(-sizes, kind='stable')
    places = (np.array([0.1, 0.4, 0.7][:count]) * len(order)).astype(int)
    return list(dict.fromkeys(order[places].tolist())) if len(order) else []


def _choose_masks(outcome: MaskOutcome, wanted: Mapping[int, int]) -> Iterator[tuple[int, Sample]]:
    parts = list(entries(outcome.files))
    for label, count in wanted.items() if parts else ():
        values = tuple(value for value, own in outcome.table.items() if own == label)
        paths, shares = [], []
        for part in parts:
            rows = np.isin(part.value, values)
            paths += [part.paths[owner] for owner in part.owner[rows].tolist()]
            shares += (part.amount[rows] / part.areas[part.owner[rows]]).tolist()
        for at in _spread(np.array(shares), count):
            yield label, mask_sample(outcome.source, paths[at], '', values)


def _choose_boxes(outcome: BoxOutcome, wanted: Mapping[int, int]) -> Iterator[tuple[int, Sample]]:
    trains = outcome.trains
    areas = np.prod(outcome.corners[:, 2:] - outcome.corners[:, :2], 1)
    for label, count in wanted.items():
        rows = np.flatnonzero(trains & (outcome.label == label))
        for row in rows[_spread(areas[rows], count)].tolist():
            yield label, box_sample(outcome, row)
