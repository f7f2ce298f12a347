"""Write a folder of masks anew, with each where it fits its image. Values and palettes stay."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmlabelcheck.commands.convert.masks import encode_image
from mmlabelcheck.core.contents import Move
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES, own_pixel_limit
from mmlabelcheck.formats.common.storage import read_bytes, read_failure
from mmlabelcheck.formats.masks.reader import open_image

if TYPE_CHECKING:
    from PIL.Image import Image


class Placement(NamedTuple):
    """What one new mask is made of."""

    mask: str
    move: Move | None = None
    image: str | None = None  # to measure a shift to the pixel
    blank: bool = False  # it is known to be wrong, and the right one was not found
    assumed: bool = False  # only the other masks speak for this


def realign_mask(placement: Placement, void: int | None) -> bytes:
    """``void`` is the stored value for pixels whose class is unknown, if there is one."""
    try:
        with own_pixel_limit():
            data = read_bytes(placement.mask, None, MOST_IMAGE_BYTES)
            return _changed(data, placement, void) if placement.move or placement.blank else data
    except Exception as error:
        cause = read_failure(error, placement.mask)
        raise CannotRun(f'cannot convert {placement.mask}: {cause}') from None


def _changed(data: bytes, placement: Placement, void: int | None) -> bytes:
    stored = open_image(data)
    stored.load()
    pixels, move = np.asarray(stored), placement.move
    fill = void if stored.mode in ('L', 'P', 'I', 'I;16') else None
    if move and not move.arrangement and placement.image:
        move = _refine_move(move, pixels, placement.image)
    if move:
        pixels = move.applied(pixels, fill)
    elif fill is not None:
        pixels = np.full_like(pixels, fill)
    return encode_like(stored, pixels)


def encode_like(stored: Image, pixels: np.ndarray) -> bytes:
    """Return a file of these pixels, with the palette of the stored mask, and without loss."""
    from PIL.Image import fromarray

    result = fromarray(np.ascontiguousarray(pixels))
    if stored.mode == 'P':  # a short palette would make the file too narrow for void
        result.putpalette([*(stored.getpalette() or ()), *[255] * 768][:768])
    return encode_image(result, stored.format if stored.format in ('TIFF', 'BMP') else 'PNG')


def _refine_move(move: Move, mask: np.ndarray, image: str) -> Move:
    import cv2

    from mmlabelcheck.formats.images.edges import exact_offset
    from mmlabelcheck.formats.images.pixels import decode_image
    from mmlabelcheck.formats.images.summaries import shrink_mask

    height, width = mask.shape[:2]
    photo = decode_image(read_bytes(image, None, MOST_IMAGE_BYTES), 'any', 'color')
    near = round(move.offset[0] * width), round(move.offset[1] * height)
    x, y = exact_offset(cv2.resize(photo, (width, height)), shrink_mask(mask), near)
    return Move(offset=(x / width, y / height))
