"""Follow one mask through a pipeline, to learn which label each stored value becomes."""

from __future__ import annotations

from typing import Any, Callable, Dict, Optional

import numpy as np

from mmlabelcheck.core.scan_results import COLOURS_FROM, whole
from mmlabelcheck.core.sources import MaskSource
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES
from mmlabelcheck.formats.common.storage import read_bytes
from mmlabelcheck.formats.masks.reader import decode, pack_channels
from mmlabelcheck.hosts.openmmlab.runtime.environment import keep_random_state
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import extract_labels
from mmlabelcheck.probe.made_up import run_on_made_up
from mmlabelcheck.probe.watched import Results, copy_of

Table = Dict[float, float]
Run = Callable[[Results], Optional[Results]]
_VOID = 255  # what a step may fill gaps with


def pairs(before: np.ndarray, after: np.ndarray) -> Table | None:
    """None unless each pixel of ``after`` follows from that of ``before``."""
    if before.shape != after.shape or not before.size:
        return None
    old, new = before.ravel(), after.ravel()
    # Masks are long runs, so one pixel of each run is enough.
    starts = np.flatnonzero(np.r_[True, (old[1:] != old[:-1]) | (new[1:] != new[:-1])])
    old, new = old[starts], new[starts]
    values, first, inverse = np.unique(old, return_index=True, return_inverse=True)
    if not np.array_equal(new[first][inverse], new):
        return None
    return {whole(float(a)): whole(float(b)) for a, b in zip(values, new[first])}


def noise_of(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Any crop of it holds every value, and no flip of it looks like a change of values."""
    return np.random.default_rng(0).choice(np.array(sorted(values)), shape)


def _plane(sample: object) -> np.ndarray | None:
    mask = extract_labels(sample).mask
    return mask if mask is not None and mask.ndim == 2 else None


class ValueTrace:
    """``moves_only`` is shared by the samples of one pipeline: the labels that each step kept."""

    def __init__(self, source: MaskSource, path: str, moves_only: dict[str, set[float]]) -> None:
        self.source, self.path, self.moves_only = source, path, moves_only
        self._table: Table | None = None
        self._last: np.ndarray | None = None

    def step(self, key: str, run: Run, results: Results, own_code: bool) -> Results | None:
        before = _plane(results)
        if before is not None and self._last is not None and not np.array_equal(self._last, before):
            self._then(pairs(self._last, before))  # the dataset has changed it between two steps
        if before is not None and own_code and self._table is not None:
            given = copy_of(results)
            output = run(results)
            self._then(self._effect(key, run, given, _plane(output)))
        else:
            output = run(results)
        after = _plane(output)
        if before is None and after is not None:
            self._table = self._map_stored_values(after)
        self._last = None if after is None else after.copy()
        return output

    def value_map(self, sample: object) -> dict[float, int] | None:
        """``sample`` is what the dataset gave, which may have changed it after its pipeline."""
        final = _plane(sample)
        if final is None:
            return None
        if self._last is None:
            self._table = self._map_stored_values(final)
        else:
            self._then(pairs(self._last, final))
        if self._table is None or any(type(label) is not int for label in self._table.values()):
            return None
        return {stored: int(label) for stored, label in self._table.items()}

    def _then(self, step: Table | None) -> None:
        if self._table is not None and step is not None:
            self._table = {stored: step.get(label, label) for stored, label in self._table.items()}
        else:
            self._table = None

    def _map_stored_values(self, loaded: np.ndarray) -> Table | None:
        try:
            data = read_bytes(self.path, self.source.storage, MOST_IMAGE_BYTES)
            stored = decode(data, self.source.decoding.decoder)
        except Exception:  # the user's loader may read a format that we do not
            return None
        table = pairs(pack_channels(stored), loaded)
        if table and stored.ndim > 2:
            return {colour + COLOURS_FROM: label for colour, label in table.items()}
        return table

    def _effect(self, key: str, run: Run, given: Results, after: np.ndarray | None) -> Table | None:
        """Empty for a step that only moves pixels."""
        before = _plane(given)
        if before is None or after is None:
            return None
        table = pairs(before, after)
        if table and all(old == new for old, new in table.items()):
            return {}
        if not isinstance(given, dict) or 'gt_seg_map' not in given:  # it is packed already
            return table
        labels = set((self._table or {}).values())
        nothing_new = set(np.unique(after).tolist()) <= {*labels, _VOID}
        if table is None and nothing_new and labels <= self.moves_only.get(key, set()):
            return {}
        noise = noise_of(labels, before.shape).astype(before.dtype)
        output = _run_on_another_mask(run, given, noise.copy())
        if output is None:
            return None
        if table and pairs(noise, output) == table:
            return table
        if nothing_new and labels <= set(np.unique(output).tolist()):
            self.moves_only.setdefault(key, set()).update(labels)
            return {}
        return None


def _run_on_another_mask(run: Run, given: Results, mask: np.ndarray) -> np.ndarray | None:
    try:
        with keep_random_state():
            return _plane(run_on_made_up(run, {**given, 'gt_seg_map': mask}))
    except Exception:  # it need not be able to take noise
        return None
