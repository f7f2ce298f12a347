"""Lay out the plots of image sizes and object sizes. All splits share their axes.

Every position is a share of its axis, from 0 to 1.
"""

from __future__ import annotations

import math
from collections import Counter
from operator import itemgetter
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.picture import SplitSizes
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import plural, share

_MOST_DOTS = 400
_BARS_PER_DOUBLING = 3
_MOST_DOUBLINGS = 16


class Tick(NamedTuple):
    """A number on an axis."""

    position: float
    text: str


class Item(NamedTuple):
    """A dot, whose size is its radius; or a bar, whose size is its width."""

    x: float
    y: float
    size: float
    title: str


class Plot(NamedTuple):
    """One plot of one split."""

    items: Sequence[Item]
    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]
    caption: str


def plot_sizes(sizes: Mapping[Split, SplitSizes]) -> dict[Split, tuple[Plot, Plot | None]]:
    """For each split, the plot of its images and that of its objects."""
    longest = max((max(size) for one in sizes.values() for size in one.images), default=1)
    largest = max((one.objects.max(initial=2) for one in sizes.values()), default=2)
    doublings = min(_MOST_DOUBLINGS, int(math.log2(largest)) + 1)
    counts = {split: _count_objects(one.objects, doublings) for split, one in sizes.items()}
    highest = max((one.max() / max(1, one.sum()) for one in counts.values()), default=1)
    return {
        split: (
            _plot_images(one.images, longest),
            _plot_objects(one, counts[split], highest) if len(one.objects) else None,
        )
        for split, one in sizes.items()
    }


def _make_axis(highest: float, unit: str = '') -> tuple[float, list[Tick]]:
    """Its end, which lies beyond the highest value, and at most six round numbers on it."""
    power = 10 ** math.floor(math.log10(highest / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 > highest)
    steps = int(highest / step) + 1
    return step * steps, [Tick(n / steps, f'{n * step:,g}{unit}') for n in range(steps + 1)]


def _plot_images(images: Mapping[tuple[int, int], int], longest: int) -> Plot:
    end, ticks = _make_axis(longest)
    commonest, total = Counter(images).most_common(), sum(images.values())
    # The smallest and the largest images are what a reader looks for, however rare they are.
    edges = [pick(images, key=itemgetter(axis)) for pick in (min, max) for axis in (0, 1)]
    dots = []
    for width, height in dict.fromkeys([*(size for size, _ in commonest[:_MOST_DOTS]), *edges]):
        count = images[width, height]
        title = f'{width} x {height}: {plural(count, "image")}'
        dots.append(Item(width / end, height / end, 3 + 9 * math.sqrt(count / total), title))
    (width, height), count = commonest[0]
    caption = f'{plural(total, "image")} of {width} x {height}'
    if len(images) > 1:
        caption = (
            f'{plural(total, "image")} in {len(images):,} sizes; '
            f'the commonest is {width} x {height} ({share(count, total)})'
        )
    return Plot(dots, ticks, ticks, caption)


def _count_objects(objects: np.ndarray, doublings: int) -> np.ndarray:
    bars = doublings * _BARS_PER_DOUBLING
    places = (np.log2(objects) * _BARS_PER_DOUBLING).clip(0, bars - 1).astype(int)
    return np.bincount(places, minlength=bars)


def _plot_objects(sizes: SplitSizes, counts: np.ndarray, highest: float) -> Plot:
    end, y_ticks = _make_axis(min(100 * highest, 99), '%')
    total, noun = len(sizes.objects), 'box' if sizes.sampled_masks is None else 'region'
    bars = []
    for place in np.flatnonzero(counts).tolist():
        low, high = (2 ** (edge / _BARS_PER_DOUBLING) for edge in (place, place + 1))
        title = f'{low:,.1f} to {high:,.1f} pixels: {plural(int(counts[place]), noun)}'
        height = 100 * counts[place] / total / end
        bars.append(Item(place / len(counts), height, 1 / len(counts), title))
    doublings = len(counts) // _BARS_PER_DOUBLING
    powers = range(0, doublings + 1, 1 + doublings // 10)
    x_ticks = [Tick(power / doublings, f'{2**power:,}') for power in powers]
    caption = plural(total, noun)
    if sizes.sampled_masks is not None:
        caption += f' in the {plural(sizes.sampled_masks, "mask")} measured'
    median = plural(round(float(np.median(sizes.objects))), 'pixel')
    return Plot(bars, x_ticks, y_ticks, f'{caption}; the median is {median}')
