"""What happens to a sample between its files and the model."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, Mapping, NamedTuple

import numpy as np

from mmlabelcheck.core.setting import Setting

StepKind = Literal[
    'fit',  # inside long x short, with the proportions kept
    'short-edge',
    'resize',
    'scale',
    'mask-only',  # a scale that leaves the image alone
    'crop',
    'pad',
    'pad-to-multiple',
    'paint',  # fills corners or gaps that are meant to be void
    'cut-out',  # fills holes, with void or with a class
    'custom',
    'unknown',
]


@dataclass(frozen=True)
class Step:
    """A pipeline step that changes a mask's size or paints a value into it."""

    kind: StepKind
    sizes: tuple[tuple[float, float], ...] = ()  # the extremes, as width and height
    fill: Setting | None = None

    @property
    def sets_the_size(self) -> bool:
        """Whether an image and a mask of equal proportions leave it with one size."""
        return self.kind in ('fit', 'short-edge', 'resize')


class Role(Enum):
    """What a transform does with labels."""

    LOADS_LABELS = auto()
    CHECKS_LABELS = auto()
    VOIDS_BAD_LABELS = auto()  # it checks them, and ignores those that are out of range
    FILTERS_BOXES = auto()  # it removes the empty ones


class LabelTransform(NamedTuple):
    """A transform that deals with labels, and its place in the config."""

    role: Role
    setting: Setting


@dataclass(frozen=True)
class Pipeline:
    """A dataset's transforms, followed by those of its wrappers."""

    setting: Setting | None = None
    transforms: tuple[LabelTransform, ...] = ()
    steps: tuple[Step, ...] = ()
    custom: tuple[str, ...] = ()  # the user's own code that sees the labels
    on_batches: tuple[str, ...] = ()  # more of it, which comes later and is never run
    own_loader: bool = False  # that code may read the label files in a way of its own
    loads_labels: bool = True  # by a stock loader, or perhaps by that code
    ignores: tuple[Setting, ...] = ()  # of transforms that only look at the void value

    def has(self, role: Role) -> bool:
        return any(transform.role is role for transform in self.transforms)


@dataclass(frozen=True)
class PipelineSample:
    """One sample, as it left a copy of the real pipeline."""

    path: str
    has_failed: bool = False
    counts: Mapping[float, int] | None = None  # pixels by label
    value_map: Mapping[float, int] | None = None  # where each label follows from the stored value
    size: tuple[int, int] | None = None
    image_size: tuple[int, int] | None = None
    labels: tuple[int, ...] = ()  # of its boxes
    boxes: np.ndarray | None = None  # x1, y1, x2, y2
    boxes_changed: bool = False
    labels_changed: bool = False
    augmented: bool = True  # False where only the loaders and the user's own steps ran
