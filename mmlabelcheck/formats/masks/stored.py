"""Decode a mask with all that its file holds.

A trainer's decoder may drop pages, bands or the low bits of a colour. A conversion must not.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Collection, Mapping, NamedTuple

import numpy as np

from mmlabelcheck.core.recipes import Colour, Stored, colour_key
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES, memory_for
from mmlabelcheck.formats.common.storage import read_bytes
from mmlabelcheck.formats.masks.reader import decode, open_image

if TYPE_CHECKING:
    from PIL.Image import Image

_BITS_PER_SAMPLE, _SAMPLES_PER_PIXEL = 258, 277  # TIFF tags


class StoredMask(NamedTuple):
    """A mask's pixels, with channels of 8 bits if there are several."""

    array: np.ndarray
    palette: Mapping[Stored, Colour]  # by index; empty where the file has none
    lossy: bool


def read_stored(path: str) -> StoredMask:
    """Raises OSError for a file that is not one plane of values or colours."""
    data = read_bytes(path, None, MOST_IMAGE_BYTES)
    image = open_image(data)
    with memory_for(image.width * image.height):
        tags = getattr(image, 'tag_v2', {})
        if tags.get(_SAMPLES_PER_PIXEL, 1) > len(image.getbands()):
            raise OSError(f'it has {tags[_SAMPLES_PER_PIXEL]} bands, which may each hold a class')
        if pages := _further_pages(data):
            raise OSError(f'it has {pages + 1} pages, which may each hold a class')
        if has_deep_channels(image, data):
            return StoredMask(_narrowed(decode(data, 'cv2')), {}, lossy=False)
        image.load()
        lossy = image.format in ('JPEG', 'MPO')
        return StoredMask(np.atleast_2d(np.asarray(image)), _palette(image), lossy)


def holds_ids(path: str, colours: Collection[Stored]) -> bool:
    """Whether a mask has one channel, and is no palette file that has only these colours.

    False for a file that cannot be read, which ``read_stored`` then explains.
    """
    try:
        image = open_image(read_bytes(path, None, MOST_IMAGE_BYTES))
        if image.mode != 'P':
            return len(image.getbands()) == 1
        palette, used = _palette(image), np.flatnonzero(image.histogram()).tolist()
    except Exception:  # decoders raise all kinds
        return False
    return any(colour_key(palette[index]) not in colours for index in used)


def _further_pages(data: bytes) -> int:
    """Smaller pages do not count: they are previews of the first."""
    image = open_image(data)
    size, count = image.size, 0
    for page in range(1, 1 if image.format == 'MPO' else getattr(image, 'n_frames', 1)):
        image.seek(page)
        count += image.width >= size[0]
    return count


def has_deep_channels(image: Image, data: bytes) -> bool:
    """Pillow keeps only 8 bits of each of several channels."""
    if len(image.getbands()) == 1:
        return False
    if image.format == 'PNG':
        return data[24] == 16
    if image.format == 'PPM':
        header = re.sub(rb'#.*', b'', data[:1024]).split()
        return int(header[3]) > 255
    return max(np.ravel(getattr(image, 'tag_v2', {}).get(_BITS_PER_SAMPLE, 8))) > 8


def _narrowed(array: np.ndarray) -> np.ndarray:
    if array.ndim == 2:
        return array
    if not (array % 257).any():  # 8-bit values, stretched to the full range
        return (array // 257).astype(np.uint8)
    if array.shape[2] == 4 and (array[..., 3] == 65535).all():
        array = array[..., :3]
    if array.shape[2] == 3 and (array == array[..., :1]).all():
        return array[..., 0]
    if (array == array.astype(np.uint8)).all():
        return array.astype(np.uint8)
    raise OSError('its colours need more than 8 bits a channel')


def _palette(image: Image) -> Mapping[Stored, Colour]:
    if image.mode == '1':
        return {0: (0, 0, 0), 1: (255, 255, 255)}
    if image.mode != 'P':
        return {}
    parts = [*(image.getpalette() or ()), *[0] * 768]
    return {index: tuple(parts[3 * index : 3 * index + 3]) for index in range(256)}
