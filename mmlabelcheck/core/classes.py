"""The class names of a dataset."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

from mmlabelcheck.core.setting import Setting


@dataclass(frozen=True)
class MisplacedNames:
    """Class names that stand where the trainer does not read them."""

    setting: Setting
    stops_the_build: bool
    neighbours: tuple[Setting, ...] = ()  # the dataset's other arguments on the same wrapper
    why: str = ''  # where it is none of MMEngine's reasons


@dataclass(frozen=True)
class Palette:
    """The colours of the classes."""

    setting: Setting
    accepted: bool  # the trainer can use it with these classes


@dataclass(frozen=True)
class ClassList:
    """A dataset's class names, and how it came by them."""

    setting: Setting
    names: tuple[str, ...] | None
    stock_default: bool = False  # nobody chose these names: they came with the dataset class
    bare_string: bool = False
    string_is_a_path: bool = False  # the trainer opens such a string, and never counts its letters
    required: bool = False  # the dataset or its evaluator fails without names
    may_differ: bool = False  # evaluation may use other classes than training, as in tracking
    misplaced: MisplacedNames | None = None
    superset: tuple[str, ...] | None = None  # the dataset class accepts no other names
    palette: Palette | None = None
    things: tuple[str, ...] | None = None
    stuff: tuple[str, ...] | None = None

    @property
    def foreign(self) -> tuple[str, ...]:
        """The names that the dataset class refuses."""
        if self.superset is None or self.names is None:
            return ()
        return tuple(name for name in self.names if name not in self.superset)

    @property
    def broken(self) -> bool:
        """Whether the names in effect are not the ones that the user meant."""
        missing = self.required and not self.names
        return bool(self.bare_string or self.misplaced or self.foreign or missing)

    @property
    def colours(self) -> Sequence[Sequence[int]]:
        """The palette, unless the dataset made up a random one."""
        if not self.palette or (self.palette.setting.default and not self.superset):
            return ()
        return self.palette.setting.value or ()


NO_NAMES = ClassList(Setting('', None), None)  # only a number declares the classes
MANY_CLASSES = 2000  # with more, MMDetection's datasets and metrics take many seconds
_BACKGROUND_NAMES = ('background', '_background_', '__background__', 'bg', '背景')


def is_background(name: object) -> bool:
    return str(name).lower() in _BACKGROUND_NAMES
