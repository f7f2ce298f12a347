"""The parts of a model that count classes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from mmlabelcheck.model.setting import Patch, Setting

Target = Literal['pixels', 'boxes', 'things', 'stuff']
# 'overlap' takes a softmax without failing on any label, and 'own' is the user's code.
LossFamily = Literal['softmax', 'sigmoid', 'focal', 'overlap', 'dice', 'other', 'own']
WeightDefect = Literal['on-ignored', 'always']  # the pixels on which a weighted loss fails


@dataclass(frozen=True)
class Tied:
    """A value that must be ``classes * factor + offset``."""

    setting: Setting
    factor: int = 1
    offset: int = 0
    binding: bool = True  # False where the trainer never reads it

    def expected(self, classes: int) -> int:
        return classes * self.factor + self.offset


@dataclass(frozen=True)
class Loss:
    """One loss of a head, as far as class weights go."""

    kind: Setting
    family: LossFamily
    weights: Setting | None = None
    weight_count: int | None = None
    extra_weights: int = 0  # entries after the classes, for background or no-object
    spare_weights_ok: bool = False
    per_mask: bool = False  # it has one target for each class of an image, not for each pixel
    sigmoid: Setting | None = None
    weight_defect: WeightDefect | None = None
    replacement: Patch = field(default_factory=dict)  # a loss without that defect


@dataclass(frozen=True)
class Head:
    """Anything in the model that has one output per class."""

    size: Setting
    target: Target
    ignores: tuple[Setting, ...] = ()  # the head's own first, then those of its losses
    channels: Setting | None = None  # may be 1 for two classes
    tied: tuple[Tied, ...] = ()
    losses: tuple[Loss, ...] = ()
    refines: bool = False  # it takes the previous head's outputs, so their counts must agree
    exact: bool = False  # the trainer accepts no spare output
    needs_instance_masks: bool = False
    own_class: str = ''  # its name, if it is the user's own subclass

    @property
    def one_channel(self) -> bool:
        return self.channels is not None and (self.channels.value or self.size.value) == 1

    @property
    def capacity(self) -> int:
        """How many different labels it can be trained on."""
        return 2 if self.one_channel else int(self.size.value)
