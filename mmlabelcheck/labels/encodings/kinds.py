"""The ways in which masks can store their classes, other than the one that the config expects."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Collection, Sequence

from mmlabelcheck.core.recipes import MaskRecipe
from mmlabelcheck.core.sources import MaskSource
from mmlabelcheck.labels.encodings.interpretations import Interpretation
from mmlabelcheck.labels.encodings.mask_group import MaskGroup


@dataclass(frozen=True)
class Encoding:
    """An explanation of some masks' counts."""

    group: MaskGroup  # the datasets that it is about
    values: Collection[float]  # the stored values that it accounts for
    recipe: MaskRecipe | None  # the conversion that repairs them, if there is one


@dataclass(frozen=True)
class Wrapped(Encoding):
    """The values do not survive the loader's cast to 8 bits."""

    order_is_guessed: bool


@dataclass(frozen=True)
class Lossy(Encoding):
    """Some masks are JPEG files. The values are those that are out of range, if any."""

    files: Sequence[tuple[MaskSource, str]]
    order_is_guessed: bool


@dataclass(frozen=True)
class WhiteForeground(Encoding):
    """Of two classes, the second is stored as 255."""

    proven: bool


@dataclass(frozen=True)
class PartlyWhiteForeground(Encoding):
    """Some masks store the second of two classes as 255, and the others as 1."""

    whole_datasets: Sequence[MaskSource]  # those in which every mask does


@dataclass(frozen=True)
class FinalIds(Encoding):
    """The masks hold the ids to train, and the dataset class remaps them all the same."""

    proven: bool


@dataclass(frozen=True)
class ZeroIsAClass(Encoding):
    """0 stands for a class, and reduce_zero_label discards it."""

    one_value_per_class: bool
    flag_is_inherited: bool


@dataclass(frozen=True)
class ZeroUndecided(Encoding):
    """reduce_zero_label came with another dataset's config, and other meanings fit as well."""

    interpretations: Sequence[Interpretation]


@dataclass(frozen=True)
class ZeroIsAbsent(Encoding):
    """No mask has the background, so the ids may count from 1 although all are in range."""

    interpretations: Sequence[Interpretation]


class OutOfRange(Encoding):
    """An explanation of the values that are neither a class nor ignored."""


@dataclass(frozen=True)
class Brightness(OutOfRange):
    """The trainer reads the luminance of each colour."""

    from_palette: bool


class CityscapesIds(OutOfRange):
    """The masks hold Cityscapes' label ids."""


@dataclass(frozen=True)
class UnnamedClasses(OutOfRange):
    """Heads and masks agree on a number of classes, and only the list of names is shorter."""

    classes: int
    background_is_unnamed: bool  # 0 is most of the pixels, and no name is like it
    interpretations: Sequence[Interpretation]


@dataclass(frozen=True)
class OtherSettings(OutOfRange):
    """The masks are sound under other settings. Where several fit, only the user can choose.

    A recipe is one more interpretation: the values are void.
    """

    interpretations: Sequence[Interpretation]


@dataclass(frozen=True)
class GreyLevels(OutOfRange):
    """Each class has a grey level."""

    levels: Sequence[float]
    order_is_guessed: bool
    interpretations: Sequence[Interpretation] = ()  # where a level may be void instead


@dataclass(frozen=True)
class BlendedEdges(OutOfRange):
    """Anti-aliasing or interpolation made values between those of the classes."""

    main: Sequence[float]
    between: Collection[float]
    order_is_guessed: bool


class StrayKind(Enum):
    """What values that fit no encoding are likely to be."""

    ACCIDENT = auto()  # next to no pixels
    BESIDE_A_FAULT = auto()  # an accident, where the other values have a fault of their own
    RARE_REGIONS = auto()  # in few files, but as large as objects
    SHIFTED_FILES = auto()  # a few files count from 1
    SECOND_VOID = auto()
    OTHER_DATA = auto()  # the other splits fit
    UNKNOWN = auto()


@dataclass(frozen=True)
class Strays(OutOfRange):
    """No more specific explanation fits."""

    kind: StrayKind
    interpretations: Sequence[Interpretation] = ()  # where they may be a rare class instead
