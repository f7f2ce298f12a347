"""What the label files hold, as stored."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.annotations import Annotations, BoxFile
from mmlabelcheck.core.contents import Fit
from mmlabelcheck.core.pipeline import PipelineSample
from mmlabelcheck.core.reading import (
    AS_COCO,
    AS_IMAGE,
    FileKey,
    FileResult,
    ImageReader,
    ReadAs,
    ReadFailure,
)
from mmlabelcheck.core.regions import Regions
from mmlabelcheck.core.sources import BoxSource, MaskSource, Source

_PAIR_BYTES = 16
COLOURS_FROM = 2**32  # in a value map, colours are raised by this, apart from plain values


class MaskFile(NamedTuple):
    """One mask. A colour counts as the value 0xRRGGBBAA."""

    error: ReadFailure | None = None
    width: int = 0
    height: int = 0
    channels: int = 1
    mode: str = ''  # Pillow's name for the way that the file stores pixels
    lossy: bool = False
    packed: bytes = b''  # float64 pairs of value and count: a quarter of the size of a dict
    colours: bytes = b''  # of a palette file: red, green and blue for each of its values

    @property
    def value_count(self) -> int:
        """How many different values it holds."""
        return len(self.packed) // _PAIR_BYTES

    @property
    def has_one_value(self) -> bool:
        return self.value_count == 1

    @property
    def counts(self) -> dict[float, int]:
        pairs = np.frombuffer(self.packed).reshape(-1, 2).tolist()
        return {whole(value): int(count) for value, count in pairs}


def used_colours(palette: bytes, packed: bytes) -> bytes:
    """The entries of a palette for the values that a mask holds."""
    table = palette.ljust(768, b'\0')
    starts = [3 * int(value) for value in memoryview(packed).cast('d')[::2]]
    return b''.join([table[start : start + 3] for start in starts])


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
        owner = np.repeat(np.arange(len(chunk)), [file.value_count for _, file in chunk])
        areas = np.array([file.width * file.height for _, file in chunk], np.int64)
        yield Entries([path for path, _ in chunk], areas, owner, pairs[:, 0], pairs[:, 1])


def whole(value: float) -> float:
    """The value as an int, where that loses nothing."""
    return int(value) if value.is_integer() else value


def value_counts(array: np.ndarray) -> dict[float, int]:
    values, counts = np.unique(array, return_counts=True)
    return {whole(float(value)): int(count) for value, count in zip(values, counts)}


def rgba(value: float) -> tuple[int, int, int, int]:
    red, green, blue, alpha = int(value).to_bytes(4, 'big')
    return red, green, blue, alpha


def stored_text(key: float) -> str:
    """A key of a value map, as a number or a colour."""
    return str(key) if key < COLOURS_FROM else f'#{int(key - COLOURS_FROM) >> 8:06x}'


class ImageFile(NamedTuple):
    """What an image's header says."""

    error: ReadFailure | None = None
    width: int = 0
    height: int = 0
    turned: bool = False  # EXIF swaps width and height
    fingerprint: str = ''

    def size(self, reader: ImageReader | None) -> tuple[int, int]:
        """Width and height as the trainer's reader sees them."""
        swapped = self.turned and reader == 'exif'
        return (self.height, self.width) if swapped else (self.width, self.height)


class DecodedImage(NamedTuple):
    """An image, as the trainer's loader decodes it."""

    error: ReadFailure | None = None
    channels: int = 0
    lost_bits: bool = False  # it is stored with more than 8 bits, and decoded with 8
    brightest: float = 0
    size: Sequence[int] = (0, 0)  # width and height
    mean: float = 0
    cut_short: bool = False  # the loader has filled in the rest
    warning: str = ''  # The decoder has printed this.
    fit: Fit | None = None  # of the mask that was read with it
    thumbnail: bytes = b''  # grey, and stretched to the full range
    edges: bytes = b''  # the coarse part of the spectrum of its edges
    boundaries: bytes = b''  # the same of its mask, unless that fits well
    labels: bytes = b''  # its mask, much smaller
    detail: bytes = b''  # the strength of its upright and its level edges, where boxes are tried


DAMAGED = 'it is cut short or damaged'


class CheckpointFile(NamedTuple):
    """What a checkpoint says about its classes."""

    error: ReadFailure | None = None
    classes: Sequence[str] | None = None
    outputs: Mapping[str, int] = {}  # by the name of a layer that has some for each class


@dataclass(frozen=True)
class ScanResults:
    """The files that were read. A file that is absent here was not looked at."""

    results: Mapping[ReadAs, Mapping[FileKey, FileResult]] = field(default_factory=dict)
    pipeline_samples: Mapping[str, Sequence[PipelineSample]] = field(default_factory=dict)

    def of(self, read_as: ReadAs) -> Mapping[Any, Any]:
        """One reader's results, by file."""
        return self.results.get(read_as, {})

    @property
    def images(self) -> Mapping[str, ImageFile]:
        return self.of(AS_IMAGE)

    @property
    def coco_files(self) -> Mapping[str, Annotations]:
        return self.of(AS_COCO)

    def masks(self, source: MaskSource) -> Mapping[str, MaskFile]:
        """All masks that were decoded in this source's way."""
        return self.of(source.read_as)

    def regions(self, source: MaskSource) -> Mapping[str, Regions]:
        return self.of(source.read_as_regions)

    def decoded(self, source: Source) -> Mapping[str, DecodedImage]:
        """By the image's path, whatever else was read with it."""
        plain, listing = source.read_pixels_as(), source.listing
        if plain is None:
            return {}
        if not isinstance(source, MaskSource) or not listing or not listing.labels:
            # No copy, since these tables hold the images of all datasets.
            tables: list[Any] = [self.of(source.read_pixels_as('detail') or plain), self.of(plain)]
            return ChainMap(*tables)
        known = self.pairs(source)
        keys = zip(listing.images, listing.labels) if known else ()
        return {key[0]: known[key] for key in keys if key in known}

    def pairs(self, source: MaskSource) -> Mapping[tuple[str, str], DecodedImage]:
        """By image and mask, which need not be each other's."""
        read_as = source.read_pixels_as(source.decoding.decoder)
        return self.of(read_as) if read_as else {}

    def box_files(self, source: BoxSource) -> Mapping[str, BoxFile]:
        return self.of(source.read_as)

    def samples(self, source: Source) -> Sequence[PipelineSample]:
        return self.pipeline_samples.get(source.key, ())
