"""What can the stored values mean?

Every rule that offers a change of the mapping asks here. The flag that the config has now is no
evidence, so both of its values are tried.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, NamedTuple

from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.labels.encodings.mask_group import Fit, MaskGroup
from mmlabelcheck.labels.patches import (
    background_patch,
    reduce_zero_patch,
    resize_patch,
    void_patch,
)
from mmlabelcheck.labels.values import trained_value

InterpretationName = Literal['keep-zero', 'void', 'reduce-zero', 'background', 'more-classes']


class Interpretation(NamedTuple):
    """A meaning of the stored values, and the complete change of the config that gives it."""

    name: InterpretationName  # as `fix --choose` takes it
    patch: Patch
    fit: Fit
    classes: int
    void: float | None = None  # the stored value that it newly ignores, apart from 0


def list_interpretations(group: MaskGroup) -> list[Interpretation]:
    """Those that leave no class empty, or else all that bring every value into range."""
    interpretations = [
        interpretation
        for interpretation in (
            _zero_is_a_class(group),
            _zero_is_void(group),
            _one_more_class(group),
        )
        if interpretation
        and interpretation.classes - len(interpretation.fit.empty) >= min(2, group.size)
    ]
    return [
        interpretation for interpretation in interpretations if interpretation.fit.exact
    ] or interpretations


def list_changing_interpretations(group: MaskGroup) -> list[Interpretation]:
    return [
        interpretation for interpretation in list_interpretations(group) if interpretation.patch
    ]


def interpret_without_accidents(group: MaskGroup) -> list[Interpretation]:
    """A few stray pixels are a fault of their own, and say nothing about the rest."""
    bad = group.fit(reduce_zero=True).bad & group.fit(reduce_zero=False).bad
    return list_interpretations(group.without(group.accidents(bad)) if bad else group)


def _zero_is_a_class(group: MaskGroup) -> Interpretation | None:
    interpretation = _reading('keep-zero', group, reduce_zero=False)
    return (
        interpretation._replace(name='void')
        if interpretation and interpretation.void is not None
        else interpretation
    )


def _zero_is_void(group: MaskGroup) -> Interpretation | None:
    return None if group.observed else _reading('reduce-zero', group, reduce_zero=True)


def _reading(
    name: InterpretationName, group: MaskGroup, reduce_zero: bool
) -> Interpretation | None:
    """With this flag, and with a new ignore value if just one value is left over."""
    patch = {} if group.observed else _flag_patch(group, reduce_zero)
    if patch is None:
        return None
    fit = group.fit(reduce_zero=reduce_zero)
    if not fit.bad:
        return Interpretation(name, patch, fit, group.size)
    mapping = replace(group.first.mapping.values, reduce_zero=reduce_zero)
    labels = {int(v) if group.observed else trained_value(v, mapping) for v in fit.bad}
    if len(labels) > 1:
        return None
    (label,) = labels
    with_void = group.fit([label], reduce_zero=reduce_zero)
    everywhere = void_patch(group.setup, label, group.size)
    if with_void.bad or not everywhere:
        return None
    stored = 0 if reduce_zero and 0 in fit.bad else min(fit.bad)
    return Interpretation(name, {**patch, **everywhere}, with_void, group.size, stored or None)


def _flag_patch(group: MaskGroup, flag: bool) -> Patch | None:
    """None where the config cannot give the flag this value."""
    patch = reduce_zero_patch(group.setup, group.sources, flag)
    mappings = [source.mapping for source in group.sources]
    in_effect = all(mapping.values.reduce_zero == flag for mapping in mappings)
    return patch if patch or in_effect else None


def _one_more_class(group: MaskGroup) -> Interpretation | None:
    if group.set_aside:  # the other datasets share its classes, and fit them
        return None
    return _background(group) if group.first.classes.names else _more_classes(group)


def _background(group: MaskGroup) -> Interpretation | None:
    """The list names only the objects, and 0 is a class that it forgot."""
    classes, size = group.first.classes, group.size + 1
    names = classes.names or ()
    if classes.broken or classes.stock_default or classes.superset or group.observed:
        return None
    if any(map(is_background, names)) or len(names) != group.size:
        return None
    if not {0, group.size} <= group.levels or group.size in group.voids:
        return None
    interpretation = _reading('background', replace(group, size=size), reduce_zero=False)
    named = background_patch(group.setup, group.sources)
    if not interpretation or not named:
        return None
    resized = resize_patch(group.setup.pixel_heads, size)
    return interpretation._replace(patch={**named, **resized, **interpretation.patch})


def _more_classes(group: MaskGroup) -> Interpretation | None:
    """Where only a number declares the classes, it may be too low; but never fill gaps."""
    heads, bad = group.setup.pixel_heads, group.fit().bad
    weighted = any(loss.weight_count for head in heads for loss in head.losses)
    if not bad or group.other_splits() or (weighted and len(bad) == 1):
        return None
    count = len(group.labels)
    if group.labels != set(range(count)) or not (patch := resize_patch(heads, count)):
        return None
    return Interpretation('more-classes', patch, Fit(set(), [], group.fit().ignored), count)
