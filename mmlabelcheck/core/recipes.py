"""Conversions of labels, as data. Findings offer them, and `convert` carries them out."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any, Collection, Literal, Mapping, Sequence, Tuple, Union

from mmlabelcheck.core.cityscapes import train_ids
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.words import listed, quoted

Colour = Tuple[int, ...]  # red, green and blue, and then alpha where that tells classes apart
Stored = Union[float, Colour]  # what a mask holds for one class
Stray = Literal['nearest', 'ignore']  # what becomes of a value that has no id
Preset = Literal['binary', 'dense', 'cityscapes', 'palette']


def spelled(stored: Stored) -> str:
    """As --map takes it."""
    return '#' + bytes(stored).hex() if isinstance(stored, tuple) else str(stored)


def colour_key(colour: Sequence[int]) -> Stored:
    """A colour with equal channels counts as its grey level."""
    return colour[0] if len(colour) == 3 and len(set(colour)) == 1 else tuple(colour)


def indices_are_arbitrary(pairs: Collection[tuple[Stored, Stored]]) -> bool:
    """For the index and colour of palette files: whether neither one determines the other."""
    return all(len({pair[side] for pair in pairs}) < len(pairs) for side in (0, 1))


def make_rgb(stored: Stored) -> tuple[float, ...]:
    """Red, green and blue, so that grey levels and colours can be compared."""
    return stored[:3] if isinstance(stored, tuple) else (stored, stored, stored)


def spelled_mapping(mapping: Mapping[Stored, int]) -> str:
    return ','.join(f'{spelled(stored)}={label}' for stored, label in mapping.items())


@dataclass(frozen=True)
class MaskRecipe:
    """How stored values become ids."""

    mapping: Mapping[Stored, int] | None = None  # None keeps each value
    preset: Preset | None = None  # stands for a mapping
    num_classes: int | None = None  # without a mapping, what lies beyond these is a stray
    stray: Stray | None = None  # None makes a stray an error
    ignore_index: int = 255
    alpha: bool = False  # the label is in the alpha channel
    grey: bool = False  # write no palette
    suffix: str | None = None  # convert only the files that end in this
    only_colours: bool = False  # masks with one channel keep their values
    # The masks fit these mappings too, so the user has to choose.
    rivals: Sequence[Mapping[Stored, int]] = field(default=(), compare=False)

    @property
    def summary(self) -> str:
        """All that it changes."""
        changes = []
        if self.alpha:
            changes.append('take the labels from the alpha channel')
        if self.preset or any(stored != label for stored, label in (self.mapping or {}).items()):
            changes.append('turn the stored values into class ids')
        if self.stray == 'nearest':
            changes.append('guess the classes along the edges')
        elif self.stray == 'ignore':
            changes.append(f'turn the stray pixels into void ({self.ignore_index})')
        return listed(changes) or 'keep the values, in one channel of 8 bits'

    @cached_property
    def known(self) -> Mapping[Stored, int]:
        """The values that have an id of their own. All others are strays."""
        if self.mapping is not None:
            return {
                colour_key(stored) if isinstance(stored, tuple) else stored: label
                for stored, label in self.mapping.items()
            }
        if self.preset == 'cityscapes':
            void = self.ignore_index
            return dict([*train_ids(void).items(), (255, void), (-1, void)])
        return {value: value for value in [*range(self.num_classes or 256), self.ignore_index]}

    @cached_property
    def targets(self) -> list[Stored]:
        """What a stray can be nearest to. Void is no class, unless a mapping names it."""
        if self.mapping is not None:
            return list(self.known)
        return [value for value, label in self.known.items() if label != self.ignore_index]

    def key_of(self, stored: Stored) -> Stored:
        """What is looked up for a pixel. Alpha counts only where the recipe speaks of it."""
        if not isinstance(stored, tuple):
            return stored
        if self.alpha:
            return stored[3] if len(stored) == 4 else 255
        return stored if stored in self.known else colour_key(stored[:3])

    def id_of(self, key: Stored) -> int | None:
        """None for a stray that has no place. Along an edge, the neighbours have a say too."""
        if key in self.known or not self.stray:
            return self.known.get(key)
        if self.stray == 'ignore':
            return self.ignore_index
        return self.known[self.nearest(key)]

    def nearest(self, key: Stored) -> Stored:
        if key in self.known:
            return key
        return min(self.targets, key=lambda target: math.dist(make_rgb(target), make_rgb(key)))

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
        if self.only_colours:
            words.append('--only-colours')
        if self.grey:
            words.append('--grey')
        if self.suffix is not None:
            words += _option('--suffix', self.suffix)
        return words


_COCO_CHANGES = {
    'encoding': 'change the encoding from {} to UTF-8',
    'fix_types': 'correct the types of values',
    'shift_categories': 'add {} to each category_id',
    'rename': 'rename the classes {}',
    'merge_categories': 'join categories of one name',
    'categories_like': 'order the categories as in {}',
    'boxes_from': 'read the boxes as {}',
    'drop_repeats': 'keep one of each repeated box',
    'recompute_areas': 'compute the areas',
    'renumber': 'renumber the annotations',
}


@dataclass(frozen=True)
class CocoRecipe:
    """The repairs of a COCO file, in the order that they are made. Each is named after its flag."""

    encoding: str | None = None
    fix_types: bool = False
    shift_categories: int = 0
    rename: Sequence[str] = ()  # Each is OLD=NEW. This one also repairs a folder of VOC files.
    merge_categories: bool = False
    categories_like: str | None = None
    boxes_from: str | None = None
    drop_repeats: bool = False
    recompute_areas: bool = False
    renumber: bool = False

    def _repairs(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}

    @property
    def summary(self) -> str:
        """All that it changes."""
        repairs = {**self._repairs(), **({'rename': quoted(self.rename)} if self.rename else {})}
        changes = [_COCO_CHANGES[name].format(value) for name, value in repairs.items()]
        return listed(changes) or 'save it as UTF-8'

    @property
    def renames(self) -> dict[str, str]:
        pairs = [pair.partition('=') for pair in self.rename]
        if not all(old and new for old, _, new in pairs):
            raise CannotRun(f'--rename takes OLD=NEW, not {quoted(self.rename)}')
        return {old: new for old, _, new in pairs}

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
            elif name == 'rename':
                words += [word for pair in value for word in _option(flag, pair)]
            else:
                words += _option(flag, value)
        return words


class ContentRecipe(Enum):
    """A repair that is worked out anew from all images of a config. Its value is its flag."""

    REALIGN = '--realign'
    WITHOUT_LEAKS = '--without-leaks'
    WITHOUT_MISSING = '--without-missing'

    @property
    def summary(self) -> str:
        if self is ContentRecipe.REALIGN:
            return 'put each mask where it fits its image'
        if self is ContentRecipe.WITHOUT_MISSING:
            return 'leave out the images that have no mask'
        return 'leave out the images that are also in train'

    def options(self) -> list[str]:
        return [self.value]


def _option(flag: str, value: object) -> list[str]:
    """A value that starts with a dash has to be attached to its flag."""
    text = str(value)
    return [f'{flag}={text}'] if text.startswith('-') else [flag, text]
