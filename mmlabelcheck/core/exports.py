"""What a labelling tool has written, in terms that all tools share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.recipes import Stored
from mmlabelcheck.core.sources import Split

Task = Literal['masks', 'boxes', 'instances']  # the labels that a model needs
VOID_NAME = '__ignore__'  # labelme's name for what is not to be learned


class Omission(str):
    """A note about images or label files that are not used."""

    files = 0


class Shape(NamedTuple):
    """One labelled object."""

    name: str
    box: Sequence[float]  # x, y, width and height
    outline: Any = None  # polygons or RLE, as in COCO; None for a mere box
    crowd: bool = False
    area: float | None = None  # where the export records one


class Item(NamedTuple):
    """One image with its labels."""

    image: str
    split: Split | None = None
    mask: str = ''
    shapes: Sequence[Shape] = ()
    size: tuple[int, int] = (0, 0)  # width and height, for shapes


class NamedClasses(NamedTuple):
    """Class names in the order of their ids."""

    names: Sequence[str]
    values: Sequence[Stored] = ()  # what masks store for each, where that is said
    origin: str = '--classes'


class Document(NamedTuple):
    """A COCO file that the host can read as it is."""

    file: str
    image_folder: str


@dataclass(frozen=True)
class Export:
    """All images and labels of one format under a folder."""

    format: str  # its name
    items: Sequence[Item]
    classes: NamedClasses | None = None
    documents: Mapping[Split, Document] = field(default_factory=dict)
    notes: Sequence[str] = ()  # what was left out, or taken for granted
    stores_ids: bool = False  # Its shapes are named by ids that count from 0.
    crowds_are_difficult: bool = False  # The format marks difficult objects, and not crowds.
    is_semantic: bool = False  # Each shape is all of its class in an image, and not one object.

    @property
    def has_masks(self) -> bool:
        return self.format == 'masks'

    @property
    def labels(self) -> str:
        return 'masks' if self.has_masks else f'{self.format} labels'

    @property
    def has_outlines(self) -> bool:
        shapes = [shape for item in self.items for shape in item.shapes]
        return bool(shapes) and all(shape.outline for shape in shapes)

    @property
    def has_only_rectangles(self) -> bool:
        """Some tools give each box an outline."""
        outlines = [shape.outline for item in self.items for shape in item.shapes]
        return all(
            isinstance(one, list)
            and len(one) == 1
            and len({*one[0][::2]}) == len({*one[0][1::2]}) == 2
            for one in outlines
        )


class NewDataset(NamedTuple):
    """Where the host finds one split. Paths start at the working folder."""

    images: str
    labels: str  # the folder of masks, or the COCO file
    image_suffix: str = ''
    mask_suffix: str = ''
    sample_list: str = ''


@dataclass(frozen=True)
class NewData:
    """All that a new config has to say about its data."""

    datasets: Mapping[Split, NewDataset]
    names: Sequence[str]
    palette: Sequence[Sequence[int]]
    void: int = 255
    reduce_zero: bool = False
    values: Mapping[str, str] = field(default_factory=dict)  # Each stored value has its class.
