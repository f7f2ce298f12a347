"""The parts of a model that count classes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from mmlabelcheck.core.setting import Patch, Setting

# 'prompts' are slots for texts, whose number need not be that of the dataset's classes.
Target = Literal['pixels', 'boxes', 'things', 'stuff', 'prompts']
# 'overlap' takes a softmax without failing on any label, and 'own' is the user's code.
LossFamily = Literal['softmax', 'sigmoid', 'focal', 'overlap', 'dice', 'other', 'own']
# What the trainer demands of a head's count. It never reads one that is 'anything'.
Count = Literal['enough', 'no more', 'equal', 'anything']
# The layers that have an output for each class, and how many more each may have.
CLASS_LAYERS = {
    'conv_seg': (0,),
    'fc_seg': (0,),
    'cls_embed': (1,),
    'fc_cls': (0, 1, 2),
    'gfl_cls': (0,),
}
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
    switch: Setting | None = None  # the weights count only while it is on
    weight_defect: WeightDefect | None = None
    replacement: Patch = field(default_factory=dict)  # a loss without that defect


@dataclass(frozen=True)
class Head:
    """Anything in the model that has one output per class."""

    size: Setting
    target: Target
    ignores: tuple[Setting, ...] = ()  # the head's own first, then those of its losses
    counters: tuple[Setting, ...] = ()  # those of them that belong to a layer which counts pixels
    channels: Setting | None = None  # may be 1 for two classes
    tied: tuple[Tied, ...] = ()
    losses: tuple[Loss, ...] = ()
    refines: bool = False  # it takes the previous head's outputs, so their counts must agree
    must_be: Count = 'enough'
    needs_instance_masks: bool = False
    own_class: str = ''  # its name, if it is the user's own subclass
    own_code: tuple[str, ...] = ()  # the user's classes through which its labels pass
    observed: bool = False  # a real step has shown what that code does with them

    @property
    def key(self) -> str:
        return self.size.key.rpartition('.')[0]

    @property
    def is_assumed(self) -> bool:
        """Whether we only assume that it takes its labels as a stock head does."""
        return bool(self.own_code) and not self.observed

    @property
    def one_channel(self) -> bool:
        return self.channels is not None and (self.channels.value or self.size.value) == 1

    @property
    def capacity(self) -> int:
        """How many different labels it can be trained on."""
        return 2 if self.one_channel else int(self.size.value)
