"""Which labels are allowed. The rules, the transform and the batch check all ask here."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Collection, Iterable, Sequence

import numpy as np

from mmlabelcheck.core.heads import Head
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import SPLITS, MaskSource, Split


@dataclass(frozen=True)
class AllowedLabels:
    """The labels that a loss or a metric can take: the classes, and what it passes over."""

    classes: int
    ignores: tuple[int, ...] = ()
    origin: str = ''  # of the number of classes

    def __contains__(self, label: float) -> bool:
        return 0 <= label < self.classes or label in self.ignores

    def faulty(self, labels: np.ndarray) -> np.ndarray:
        valid = (labels >= 0) & (labels < self.classes)
        return ~(valid | np.isin(labels, self.ignores))


def allowed_labels(
    named: int | None, heads: Sequence[Head], ignores: Iterable[int] = (), *, in_loss: bool
) -> AllowedLabels | None:
    """``named`` is the length of the class list, if there is one to go by.

    A label that reaches the loss has to fit that list and every head. Elsewhere the list decides,
    and a head that is too small is a fault of its own.
    """
    capacities = [head.capacity for head in heads]
    if named == 1 and any(head.target == 'pixels' for head in heads):
        named = min(2, max(capacities))  # only the foreground is named
    if in_loss and capacities and (not named or min(capacities) < named):
        return AllowedLabels(min(capacities), tuple(ignores), "from the model's head")
    if named:
        return AllowedLabels(named, tuple(ignores), "from the dataset's metainfo")
    if capacities:
        return AllowedLabels(max(capacities), tuple(ignores), "from the model's head")
    return None


def class_count(source: MaskSource, setup: Setup) -> int | None:
    """How many classes the user means these masks to have."""
    classes, heads = source.classes, setup.pixel_heads
    named = len(classes.names or ())
    if classes.bare_string or classes.foreign:
        named = 0
    elif classes.stock_default and heads:  # a smaller head means classes of the user's own
        named = min(named, max(head.capacity for head in heads))
    allowed = allowed_labels(named, heads, in_loss=False)
    return allowed.classes if allowed else None


def ignore_values(setup: Setup, split: Split) -> set[int]:
    """The labels that a split's metrics pass over, or else any head."""
    settings = _metric_ignores(setup, [split]) or _head_ignores(setup)
    return set(_values(settings)) if settings else {255}


def sample_ignores(setup: Setup, evaluates: bool) -> tuple[int, ...]:
    """The labels that a sample may hold beside its classes. The first stands for void."""
    settings = _head_ignores(setup)[:1]
    if evaluates:
        settings += _metric_ignores(setup, SPLITS)
    return _values(settings) if settings else (255,)


def void_settings(setup: Setup) -> list[Setting]:
    """Every ignore value that a loss or a metric really uses."""
    in_model = [setting for head in setup.pixel_heads for setting in head.ignores]
    return in_model + _metric_ignores(setup, {source.split for source in setup.masks})


def _head_ignores(setup: Setup) -> list[Setting]:
    return [head.ignores[0] for head in setup.pixel_heads if head.ignores]


def _metric_ignores(setup: Setup, splits: Collection[Split]) -> list[Setting]:
    return [each.ignore for each in setup.evaluators if each.ignore and each.split in splits]


def _values(settings: Iterable[Setting]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(setting.value for setting in settings if setting.value is not None))
