"""Measure how the values of a mask lie: in flat regions, or along edges."""

from __future__ import annotations

import json
from typing import cast

import numpy as np

from mmlabelcheck.core.reading import Decoder
from mmlabelcheck.core.recipes import Stored
from mmlabelcheck.core.regions import Extent, Regions
from mmlabelcheck.core.scan_results import rgba, whole
from mmlabelcheck.formats.common.base import Job, Reader
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES, memory_for
from mmlabelcheck.formats.common.storage import read_bytes, read_failure
from mmlabelcheck.formats.masks.reader import MOST_VALUES, decode, histogram, pack_channels

_STRIP = 2**22  # pixels measured at once


def read_regions(job: Job) -> Regions:
    try:
        data = read_bytes(job.path, job.storage, MOST_IMAGE_BYTES)
        array = np.atleast_2d(decode(data, cast(Decoder, job.read_as.option)))
        with memory_for(array.shape[0] * array.shape[1]):
            return regions_of(array, lossy=data.startswith(b'\xff\xd8'))
    except Exception as error:  # decoders raise all kinds, and one file never ends a scan
        return Regions(read_failure(error, job.path))


def stored_value(number: float, array: np.ndarray) -> Stored:
    """What a number of ``as_values`` stands for."""
    if array.ndim == 2:
        return whole(float(number))
    return rgba(number) if array.shape[2] in (2, 4) else rgba(number)[:3]


def regions_of(array: np.ndarray, lossy: bool) -> Regions:
    numbers, pixels = histogram(array)
    flat, extreme = np.zeros((2, len(numbers)), np.int64)
    height, width = array.shape[:2]
    rows = max(1, _STRIP // width)
    for top in range(0, height, rows):
        start = max(0, top - 1)
        values = pack_channels(array[start : top + rows + 1])
        own = slice(top - start, top - start + rows)
        low, high = (around(values, choose)[own] for choose in (np.minimum, np.maximum))
        values = values[own]
        on_a_slope = (low < values) & (values < high)
        flat -= _counts(numbers, values[low != high])
        extreme -= _counts(numbers, values[on_a_slope])
    table = np.column_stack([pixels, pixels + flat, pixels + extreme]).astype(np.int64)
    if min(height, width) < 3:
        table[:, 1] = 0
    kept = np.lexsort((-table[:, 0], -table[:, 1]))[:MOST_VALUES]
    extents = {stored_value(numbers[i], array): Extent(*table[i].tolist()) for i in sorted(kept)}
    return Regions(area=height * width, lossy=lossy, extents=extents)


def _counts(numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
    present, counts = np.unique(values, return_counts=True)
    return np.bincount(np.searchsorted(numbers, present), counts, len(numbers)).astype(np.int64)


def around(plane: np.ndarray, choose: np.ufunc, radius: int = 1) -> np.ndarray:
    """The minimum or the maximum of each pixel's square neighbourhood."""
    reached = 0
    while reached < radius:
        step = min(reached + 1, radius - reached)  # each round may double the reach
        wide = plane.copy()
        choose(wide[:, step:], plane[:, :-step], out=wide[:, step:])
        choose(wide[:, :-step], plane[:, step:], out=wide[:, :-step])
        plane = wide.copy()
        choose(plane[step:], wide[:-step], out=plane[step:])
        choose(plane[:-step], wide[step:], out=plane[:-step])
        reached += step
    return plane


def _dump(regions: Regions) -> bytes:
    return json.dumps([regions.area, regions.lossy, list(regions.extents.items())]).encode()


def _load(data: bytes) -> Regions:
    area, lossy, rows = json.loads(data)
    extents = {tuple(v) if isinstance(v, list) else v: Extent(*extent) for v, extent in rows}
    return Regions(area=area, lossy=lossy, extents=extents)


REGIONS_READER = Reader('regions', version=1, read=read_regions, dump=_dump, load=_load)
