"""Class ids that mean something else in one part of the data, as a frozen backbone sees it.

No head is needed for this. The mean features of each class in one group of images are matched with
those in the other images. A group is a split, a folder, the files with one prefix, or a run of
files in the order of their names.
"""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.auditing.results import ClassMeans
from mmlabelcheck.auditing.rules.exchanged import IDS_EXCHANGED, find_circles
from mmlabelcheck.auditing.rules.splits import FEWEST_IMAGES
from mmlabelcheck.core.observations import select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import WARNING, Finding, Sample, Table
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import plural, quoted
from mmlabelcheck.rules.judging import Results, check

_Images = Mapping[str, Mapping[int, np.ndarray]]
_LEAST_GAIN = 0.1  # Each class has to be so much more like another, by the cosine.
_LEAST_CONTRAST = 0.2
_SMALLEST_GROUP, _WINDOW, _MOST_WINDOWS = 8, 20, 200
_MOST_DELIVERIES = 5


class _Sums(NamedTuple):
    """The sum of each class's vectors in some images, and how many of them have that class."""

    vectors: np.ndarray
    images: np.ndarray

    @classmethod
    def of(cls, images: _Images, paths: Sequence[str], shape: tuple[int, int]) -> _Sums:
        sums = cls(np.zeros(shape), np.zeros(shape[0], int))
        for path in paths:
            for label, vector in images[path].items():
                sums.vectors[label] += vector
                sums.images[label] += 1
        return sums

    def without(self, part: _Sums) -> _Sums:
        return _Sums(self.vectors - part.vectors, self.images - part.images)

    def average(self, labels: list[int]) -> np.ndarray:
        return np.asarray(self.vectors[labels] / self.images[labels, None])

    @property
    def directions(self) -> np.ndarray:
        return self.vectors / (np.linalg.norm(self.vectors, axis=1, keepdims=True) + 1e-9)


class _Exchange(NamedTuple):
    """Each label of ``pairs`` looks in these images as another label does elsewhere."""

    place: str
    paths: Sequence[str]
    pairs: Mapping[int, int]


def _match(group: _Sums, rest: _Sums) -> dict[int, int]:
    likeness = group.directions @ rest.directions.T
    gains = likeness - likeness.diagonal()[:, None]
    is_common = np.minimum(group.images, rest.images) >= FEWEST_IMAGES
    pairs = find_circles(gains, (gains >= _LEAST_GAIN) & is_common[:, None])
    return pairs if pairs and _measure_contrast(group, rest, pairs) >= _LEAST_CONTRAST else {}


def _measure_contrast(group: _Sums, rest: _Sums, pairs: Mapping[int, int]) -> float:
    """Return the share of the differences between these classes that the exchange restores.

    It is 1 for a clean exchange, and near 0 where the labels lie beside their objects.
    """
    own, other = group.average(list(pairs)), rest.average(list(pairs.values()))
    other -= other.mean(0)
    return float((own * other).sum() / (other**2).sum())


def _list_named_groups(paths: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Return the files under each folder, and those with each prefix. The smallest come first."""
    groups: dict[str, list[str]] = {}
    for path in paths:
        folder, name = os.path.split(path)
        prefix = os.path.join(folder, re.sub(r'\d*\D*$', '', name) + '*')
        above = [path[: mark.start()] for mark in re.finditer(r'(?<=.)[/\\]', path)]
        for key in (*above, prefix):
            groups.setdefault(key, []).append(path)
    fitting = [one for one in groups.items() if _SMALLEST_GROUP <= len(one[1]) <= len(paths) / 2]
    return sorted(fitting, key=lambda one: len(one[1]))


def _find_run(images: _Images, pairs: Mapping[int, int], rest: _Sums) -> list[str]:
    """Return the run of files that looks most as if these labels were exchanged."""
    paths, directions = sorted(images), rest.directions
    changes = {label: directions[other] - directions[label] for label, other in pairs.items()}
    votes = [
        np.sign(sum(images[path][n] @ changes[n] for n in pairs if n in images[path]))
        for path in paths
    ]
    totals = np.cumsum([0, *votes])
    end = int((totals - np.minimum.accumulate(totals)).argmax())
    return paths[end - int(totals[end::-1].argmin()) : end]


def _find_delivery(images: _Images, shape: tuple[int, int]) -> _Exchange | None:
    paths = sorted(images)
    whole = _Sums.of(images, paths, shape)
    for place, own in _list_named_groups(paths):
        group = _Sums.of(images, own, shape)
        if pairs := _match(group, whole.without(group)):
            return _Exchange(place, own, pairs)
    width = min(max(_WINDOW, len(paths) // _MOST_WINDOWS), len(paths) // 3)
    for start in range(0, len(paths) - width // 2, width // 2) if width >= _SMALLEST_GROUP else ():
        group = _Sums.of(images, paths[start:][:width], shape)
        if pairs := _match(group, whole.without(group)):
            run = _find_run(images, pairs, whole.without(group))
            group = _Sums.of(images, run, shape)
            if len(run) >= _SMALLEST_GROUP and (pairs := _match(group, whole.without(group))):
                return _Exchange(f'the files from about {run[0]} to {run[-1]}', run, pairs)
    return None


def _find_exchanges(every: Sequence[ClassMeans]) -> Iterator[tuple[Split, str, _Exchange]]:
    """Yield the split of each exchange, what it was compared with, and the exchange."""
    vector = next(iter(next(iter(every[0].images.values())).values()))
    shape, sound = (len(every[0].names), len(vector)), {}
    for split, _, images in every:
        for _ in range(_MOST_DELIVERIES):
            if not (exchange := _find_delivery(images, shape)):
                break
            yield (
                split,
                'the other images' if split == 'files' else f'the rest of {split}',
                exchange,
            )
            images = {path: images[path] for path in images.keys() - set(exchange.paths)}
        sound[split] = sorted(images), _Sums.of(images, sorted(images), shape)
    for split, (paths, sums) in sound.items() if 'train' in sound else ():
        if pairs := _match(sums, sound['train'][1]):
            yield split, 'train', _Exchange(split, paths, pairs)


def _report(names: Sequence[str], rest: str, exchange: _Exchange) -> Finding:
    place, paths, pairs = exchange
    rows = [(repr(names[label]), repr(names[other])) for label, other in pairs.items()]
    return IDS_EXCHANGED.found(
        WARNING,
        f'the ids of {quoted(names[label] for label in pairs)} seem to be exchanged between '
        f'{place} and {rest}',
        count=len(pairs),
        samples=[Sample(path, 'is one of them') for path in paths],
        table=Table(('labelled there', f'looks like this in {rest}'), rows),
        notes=[
            f'This rests on {plural(len(paths), "image")}. It does not show which side is right, '
            'so look at some of those images.',
            'Export the wrong side again with the ids of the other. For masks, '
            '`mmlabelcheck convert --map` exchanges the stored values.',
        ],
    )


@check('whether all images use the same ids', emits=[IDS_EXCHANGED], observes=True)
def check_deliveries(evidence: Evidence) -> Results:
    if every := select_observations(evidence.observed, ClassMeans):
        for split, rest, exchange in _find_exchanges(every):
            yield replace(_report(every[0].names, rest, exchange), splits=(split,))
