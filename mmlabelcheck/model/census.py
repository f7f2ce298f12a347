"""What the label files hold, as stored."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from itertools import islice
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

MISSING = 'missing'
OVER_LIMIT = 'over the limit'


class MaskFile(NamedTuple):
    """One mask. A colour counts as the value 0xRRGGBBAA."""

    error: str = ''
    width: int = 0
    height: int = 0
    channels: int = 1
    mode: str = ''  # Pillow's name for the way that the file stores pixels
    lossy: bool = False
    packed: bytes = b''  # float64 pairs of value and count: a quarter of the size of a dict

    @property
    def counts(self) -> dict[float, int]:
        pairs = np.frombuffer(self.packed).reshape(-1, 2).tolist()
        return {whole(value): int(count) for value, count in pairs}


class Entries(NamedTuple):
    """Some masks in columns, with a row for each value of each file."""

    paths: Sequence[str]
    areas: np.ndarray
    owner: np.ndarray  # index into paths and areas
    value: np.ndarray
    amount: np.ndarray


def entries(files: Mapping[str, MaskFile]) -> Iterator[Entries]:
    """A few thousand files at a time, so that memory does not grow with the dataset."""
    items = iter(files.items())
    while chunk := list(islice(items, 2048)):
        pairs = np.frombuffer(b''.join(file.packed for _, file in chunk)).reshape(-1, 2)
        owner = np.repeat(np.arange(len(chunk)), [len(file.packed) // 16 for _, file in chunk])
        areas = np.array([file.width * file.height for _, file in chunk], np.int64)
        yield Entries([path for path, _ in chunk], areas, owner, pairs[:, 0], pairs[:, 1])


def whole(value: float) -> float:
    """The value as an int, where that loses nothing."""
    return int(value) if value.is_integer() else value


def rgba(value: float) -> tuple[int, int, int, int]:
    red, green, blue, alpha = int(value).to_bytes(4, 'big')
    return red, green, blue, alpha


class ImageFile(NamedTuple):
    error: str = ''
    width: int = 0
    height: int = 0
    turned: bool = False  # EXIF swaps width and height
    fingerprint: str = ''

    def size(self, reader: str | None) -> tuple[int, int]:
        """Width and height as the trainer's reader sees them."""
        swapped = self.turned and reader == 'exif'
        return (self.height, self.width) if swapped else (self.width, self.height)


class BoxFile(NamedTuple):
    """The labels of one image, from a VOC or YOLO file."""

    error: str = ''
    width: float = 0
    height: float = 0
    boxes: Sequence[Sequence[Any]] = ()  # name or id, four numbers, difficult, line
    faults: Sequence[Sequence[Any]] = ()  # line, cause, and the name of its object or None


class Category(NamedTuple):
    id: Any
    name: str
    thing: bool = True


class Flaw(NamedTuple):
    """One kind of malformed entry in annotation files."""

    kind: str
    total: int
    examples: Sequence[Sequence[str]]  # path and detail


class Outline(IntEnum):
    """The state of an annotation's instance mask."""

    POLYGON = 0
    RLE = 1
    ABSENT = 2
    TOO_SHORT = 3
    MALFORMED = 4
    NO_COUNTS = 5
    WILD_POINT = 6


def _column(dtype: type, *shape: int) -> Any:
    return field(default_factory=lambda: np.zeros((0, *shape), dtype))


@dataclass(frozen=True, eq=False)
class Annotations:
    """A detection dataset in columns: first one entry per image, then one per annotation."""

    error: str = ''
    encoding: str = ''  # set where the trainer cannot decode the file, though we could
    categories: Sequence[Category] = ()
    flaws: Sequence[Flaw] = ()
    complete: bool = True
    has_info: bool = True

    image_ids: Sequence[Any] = ()
    image_names: Sequence[str] = ()
    label_files: Sequence[str] = ()  # for formats with one file per image
    sizes: np.ndarray = _column(float, 2)

    ids: Sequence[Any] = ()  # line numbers, for formats with one file per image
    image: np.ndarray = _column(int)  # index into the images; -1 where the id points nowhere
    category: np.ndarray = _column(int)  # index into the categories, likewise
    numbers: np.ndarray = _column(float, 4)  # in the format's own convention
    area: np.ndarray = _column(float)
    crowd: np.ndarray = _column(bool)  # iscrowd, or difficult
    skipped: np.ndarray = _column(bool)  # COCO's 'ignore'
    outline: np.ndarray = _column(int)
    outline_bounds: np.ndarray = _column(float, 5)  # for some polygons: index, x1, y1, x2, y2
    unknown_categories: Sequence[Any] = ()
    unknown_images: Sequence[Any] = ()

    def flaw(self, kind: str) -> Flaw | None:
        return next((flaw for flaw in self.flaws if flaw.kind == kind), None)


@dataclass(frozen=True)
class PipelineSample:
    """One sample, as it left a copy of the real pipeline."""

    path: str
    error: str = ''
    error_is_proof: bool = False  # a stock step failed, as it will in the real run
    counts: Mapping[float, int] | None = None
    size: tuple[int, int] | None = None
    original_size: tuple[int, int] | None = None
    labels: tuple[int, ...] = ()
    bad_boxes: int = 0
    boxes_changed: bool = False
    augmented: bool = True  # False where only the loaders and the user's own steps ran


@dataclass(frozen=True)
class Census:
    """The files that were read. A file that is absent here was not looked at."""

    masks: Mapping[str, Mapping[str, MaskFile]] = field(default_factory=dict)  # decoder, path
    images: Mapping[str, ImageFile] = field(default_factory=dict)
    box_files: Mapping[str, BoxFile] = field(default_factory=dict)
    documents: Mapping[str, Annotations] = field(default_factory=dict)  # COCO files by path
    pipeline_samples: Mapping[str, Sequence[PipelineSample]] = field(
        default_factory=dict
    )  # by source key
