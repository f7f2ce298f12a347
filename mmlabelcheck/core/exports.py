"""What a labelling tool has written, in terms that all tools share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.recipes import Stored
from mmlabelcheck.core.sources import SPLITS, Split

Task = Literal['masks', 'boxes', 'instances']  # the labels that a model needs
NO_CLASS_KEY = 'none'  # With this --class-key, all objects have one class.
ONLY_CLASS = 'object'  # This is its name.
VOID_NAME = '__ignore__'  # labelme's name for what is not to be learned


class Omission(str):
    """A note about a part of an export that is not used."""

    files = 0  # how many images or label files that is
    needs_consent = False  # It may be a label that should train, so the user is asked.


class Answers(NamedTuple):
    """What the user has said about files that can be read in more than one way."""

    labels: str = ''  # This text is in the path of every label file that is to be used.
    run_lengths: str | None = None  # 'rows' or 'columns'
    class_key: str | None = None  # the column or attribute with the class, or NO_CLASS_KEY
    other_size: str | None = None  # 'scale', 'keep' or 'skip'


class Shape(NamedTuple):
    """One labelled object, or one part of it."""

    name: str
    box: Sequence[float]  # x, y, width and height
    outline: Any = None  # polygons or RLE, as in COCO; None for a mere box
    crowd: bool = False
    area: float | None = None  # where the export records one
    group: str | None = None  # Shapes with one name and one group are the parts of one object.


class Item(NamedTuple):
    """One image with its labels."""

    image: str
    split: Split | None = None
    mask: str = ''
    shapes: Sequence[Shape] = ()
    size: tuple[int, int] = (0, 0)  # width and height, for shapes
    label_file: str = ''  # of its shapes

    def list_objects(self) -> list[list[Shape]]:
        """Return the parts of each object."""
        objects: dict[object, list[Shape]] = {}
        for place, shape in enumerate(self.shapes):
            key = place if shape.group is None else (shape.name, shape.group)
            objects.setdefault(key, []).append(shape)
        return list(objects.values())


class Painting(NamedTuple):
    """How a tool turns its shapes into a mask."""

    is_in_order: bool = False  # A later shape lies on top. Otherwise the smaller one does.
    has_borders: bool = False  # The pixels on a polygon's line belong to it.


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
    painting: Painting = Painting()

    @property
    def has_masks(self) -> bool:
        return self.format == 'masks'

    @property
    def labels(self) -> str:
        return 'masks' if self.has_masks else f'{self.format} labels'

    def by_split(self) -> dict[Split, list[Item]]:
        """Return the items of each split. Those of none go by 'files'."""
        splits: dict[Split, list[Item]] = {}
        for item in sorted(self.items, key=lambda item: [*SPLITS, None].index(item.split)):
            splits.setdefault(item.split or 'files', []).append(item)
        return splits

    def count_bare_boxes(self) -> int:
        """Return the number of objects that have no outline."""
        objects = (parts for item in self.items for parts in item.list_objects())
        return sum(not any(part.outline for part in parts) for parts in objects)

    @property
    def has_outlines(self) -> bool:
        return any(item.shapes for item in self.items) and not self.count_bare_boxes()

    @property
    def has_only_rectangles(self) -> bool:
        """Some tools give each box an outline."""
        outlines = [shape.outline for item in self.items for shape in item.shapes if shape.outline]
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
    has_painted_objects: bool = False  # Some outlines are run lengths, and not polygons.
    values: Mapping[str, str] = field(default_factory=dict)  # Each stored value has its class.
