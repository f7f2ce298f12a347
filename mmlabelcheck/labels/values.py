"""From a stored mask value to the label that is trained."""

from __future__ import annotations

from typing import Collection

from mmlabelcheck.core.sources import ValueMap
from mmlabelcheck.core.words import listed


def cast_value(stored: float, mapping: ValueMap) -> int:
    return int(stored) % 256 if mapping.uint8 else int(stored)


def trained_value(stored: float, mapping: ValueMap) -> int:
    value = cast_value(stored, mapping)
    if mapping.table:
        value = mapping.table.get(value, value)
    if mapping.reduce_zero:
        void = value == 0 or (mapping.keeps_void and value == mapping.void)
        value = mapping.void if void else value - 1
    return mapping.label_map.get(value, value) if mapping.label_map else value


def likely_cause(
    labels: Collection[float], classes: int, ignores: Collection[int], reduced: bool = False
) -> str:
    """A guess from one sample or batch. ``labels`` are its distinct values as trained."""
    bad = sorted(v for v in labels if not 0 <= v < classes and v not in ignores)
    ignored = f'the ignore value is {listed(ignores)}' if ignores else 'no value is ignored'
    if bad == [255] and classes <= 2 and 1 not in labels:
        return 'a binary mask stored as 0 and 255, where the foreground has to be 1'
    if bad in ([255], [-1], [-100]) or bad[0] < 0:
        return f'{bad[0]} marks void or padding, but {ignored}'
    if bad == [classes] and not reduced:
        if 0 in labels:
            return (
                f'{classes} is void but {ignored}; or the ids start at 1; or a class is uncounted'
            )
        return 'the ids start at 1, where training counts from 0'
    if len(bad) >= 8 and bad[-1] > 100:
        return 'blended edges, from JPEG compression or from resizing with interpolation'
    if classes == 19 and len(bad) > 1 and bad[-1] <= 33:
        return 'Cityscapes label ids (0..33), where train ids (0..18) are needed'
    if len(labels) <= classes and bad[0] > 2 * classes + 16:
        return 'classes are stored as grey levels, not as ids'
    return 'stray values, labels of another dataset, or more classes than are declared'
