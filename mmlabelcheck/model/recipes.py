"""Conversions of labels, as data. Findings offer them, and `convert` carries them out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, Mapping, Tuple, Union

Colour = Tuple[int, int, int]
Stored = Union[float, Colour]  # what a mask holds for one class
Preset = Literal['binary', 'dense', 'cityscapes', 'palette']


def spelled(stored: Stored) -> str:
    """As --map takes it."""
    return '#{:02x}{:02x}{:02x}'.format(*stored) if isinstance(stored, tuple) else str(stored)


def spelled_mapping(mapping: Mapping[Stored, int]) -> str:
    return ','.join(f'{spelled(stored)}={label}' for stored, label in mapping.items())


@dataclass(frozen=True)
class MaskRecipe:
    """How stored values become ids."""

    mapping: Mapping[Stored, int] | None = None  # None keeps each value
    preset: Preset | None = None  # stands for a mapping
    num_classes: int | None = None  # without a mapping, what lies beyond these is a stray
    stray: Literal['nearest', 'ignore'] | None = None  # None makes a stray an error
    ignore_index: int = 255
    alpha: bool = False  # the label is in the alpha channel
    grey: bool = False  # write no palette
    suffix: str | None = None  # convert only the files that end in this

    def options(self) -> list[str]:
        """The recipe as words of the command line."""
        words = []
        if self.alpha:
            words.append('--alpha')
        if self.mapping is not None:
            words += _option('--map', spelled_mapping(self.mapping))
        if self.preset:
            words.append(f'--{self.preset}')
        if self.num_classes:
            words += _option('--num-classes', self.num_classes)
        if self.stray:
            words += _option('--stray', self.stray)
        if self.ignore_index != 255:
            words += _option('--ignore-index', self.ignore_index)
        if self.grey:
            words.append('--grey')
        if self.suffix is not None:
            words += _option('--suffix', self.suffix)
        return words


@dataclass(frozen=True)
class CocoRecipe:
    """The repairs of a COCO file, in the order that they are made. Each is named after its flag."""

    encoding: str | None = None
    fix_types: bool = False
    shift_categories: int = 0
    merge_categories: bool = False
    categories_like: str | None = None
    boxes_from: str | None = None
    recompute_areas: bool = False
    renumber: bool = False

    def _repairs(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}

    def joined(self, other: CocoRecipe) -> CocoRecipe:
        return replace(self, **other._repairs())

    def options(self) -> list[str]:
        """The recipe as words of the command line."""
        words = []
        for name, value in self._repairs().items():
            flag = '--' + name.replace('_', '-')
            if value is True:
                words.append(flag)
            elif isinstance(value, int):
                words.append(f'{flag}={value}')
            else:
                words += _option(flag, value)
        return words


def _option(flag: str, value: object) -> list[str]:
    """A value that starts with a dash has to be attached to its flag."""
    text = str(value)
    return [f'{flag}={text}'] if text.startswith('-') else [flag, text]
