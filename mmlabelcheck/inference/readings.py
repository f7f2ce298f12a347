"""The changes of a config that bring every mask value into range."""

from __future__ import annotations

from mmlabelcheck.inference.encodings import Reading
from mmlabelcheck.inference.mask_group import Fit, MaskGroup
from mmlabelcheck.inference.patches import reduce_zero_patch, resize_patch, void_patch


def readings_of(group: MaskGroup, bad: set[float]) -> list[Reading]:
    readings = [
        reading
        for reading in (_void(group, bad), _reduce_zero(group, bad))
        if reading and not reading.fit.bad and group.size - len(reading.fit.empty) > 1
    ]
    if more := _more_classes(group, bad):
        readings.append(more)
    return [reading for reading in readings if reading.patch]


def _void(group: MaskGroup, bad: set[float]) -> Reading | None:
    labels = {o.table[value] for o in group.outcomes for value in bad if value in o.table}
    if len(labels) != 1 or group.is_stray(bad):
        return None
    (void,) = labels
    return Reading('void', void_patch(group.setup, void, group.size), group.fit([void]), void)


def _reduce_zero(group: MaskGroup, bad: set[float]) -> Reading | None:
    if group.reduces or group.observed or (0 in group.levels and group.is_stray(bad)):
        return None
    patch = reduce_zero_patch(group.setup, group.sources, True)
    return Reading('reduce-zero', patch, group.fit(reduce_zero=True))


def _more_classes(group: MaskGroup, bad: set[float]) -> Reading | None:
    """Where only a number declares the classes, it may be too low; but never fill gaps."""
    heads = group.setup.pixel_heads
    weighted = any(loss.weight_count for head in heads for loss in head.losses)
    if group.first.classes.names or group.other_splits() or (weighted and len(bad) == 1):
        return None
    count = len(group.labels)
    if group.labels != set(range(count)):
        return None
    return Reading('more-classes', resize_patch(heads, count), Fit(set(), [], 0), count)
