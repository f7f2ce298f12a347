"""Decode a mask as the trainer does, and count its values."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, cast

import numpy as np

from mmlabelcheck.core.reading import Decoder, ReadFailure, Storage
from mmlabelcheck.core.scan_results import MaskFile, used_colours
from mmlabelcheck.formats.common.base import Job, make_tuple_reader
from mmlabelcheck.formats.common.limits import (
    MOST_IMAGE_BYTES,
    OverLimit,
    memory_for,
    pillow,
    wait_for_turn,
)
from mmlabelcheck.formats.common.storage import open_file, read_all, read_failure
from mmlabelcheck.formats.masks import png

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_VALUES = 1024  # a photograph in a mask's place has far more, and the commonest describe it
_STRIP = 2**22  # pixels counted at once, which bounds the temporary arrays


def read_mask(path: str, decoder: Decoder, storage: Storage = None) -> MaskFile:
    try:
        file, size = open_file(path, storage, MOST_IMAGE_BYTES, buffering=0)
        with file, wait_for_turn(size):
            data = read_all(file, size)
            if not data:
                return MaskFile(ReadFailure('empty file'))
            known = decoder != 'tifffile' and png.read_png(data, decoder.startswith('pillow'))
            return known or _count(data, decoder)
    except Exception as error:  # decoders raise all kinds, and one file never ends a scan
        return MaskFile(read_failure(error, path))


def open_image(data: bytes) -> Image:
    from PIL import UnidentifiedImageError

    try:
        return cast('Image', pillow().open(io.BytesIO(data)))
    except UnidentifiedImageError:
        raise OSError('not an image, or its header is damaged') from None


def decode(data: bytes, decoder: Decoder) -> np.ndarray:
    """The pixels, with channels in RGB order."""
    if decoder.startswith('pillow'):
        image = open_image(data)
        with memory_for(image.width * image.height):
            image.load()  # NumPy would swallow the decoder's error
            is_widened = decoder == 'pillow-8bit' and image.mode == '1'
            return np.asarray(image.convert('L') if is_widened else image)
    if decoder == 'tifffile':
        import tifffile

        return np.asarray(tifffile.imread(io.BytesIO(data))).squeeze()
    try:
        import cv2
    except ImportError:
        raise OverLimit('it needs OpenCV: pip install opencv-python-headless') from None
    flag = cv2.IMREAD_GRAYSCALE if decoder == 'cv2-grey' else cv2.IMREAD_UNCHANGED
    array = cv2.imdecode(np.frombuffer(data, np.uint8), flag)
    if array is None:
        raise OSError('OpenCV cannot decode it: truncated, or not an image')
    return array[..., [2, 1, 0, 3][: array.shape[2]]] if array.ndim == 3 else array


def _count(data: bytes, decoder: Decoder) -> MaskFile:
    try:
        header = open_image(data)
    except OSError:
        if decoder.startswith('pillow'):
            raise
        header = None
    mode, lossy = (header.mode, header.format in ('JPEG', 'MPO')) if header else ('', False)
    with memory_for(header.width * header.height if header else 0):
        if header and decoder.startswith('pillow') and mode in ('L', 'P'):
            counts = np.array(header.histogram())
            values = np.flatnonzero(counts)
            (width, height), packed = header.size, _pack(values, counts[values])
            colours = used_colours(bytes(header.getpalette() or ()), packed) if mode == 'P' else b''
            header.close()
            return MaskFile(
                width=width, height=height, mode=mode, lossy=lossy, packed=packed, colours=colours
            )
        array = np.atleast_2d(decode(data, decoder))
        channels = array.shape[2] if array.ndim > 2 else 1
        packed = _pack(*histogram(array))
        height, width = array.shape[:2]
        return MaskFile(
            width=width, height=height, channels=channels, mode=mode, lossy=lossy, packed=packed
        )


def pack_channels(array: np.ndarray) -> np.ndarray:
    """One number per pixel: the value, or the colour as 0xRRGGBBAA."""
    if array.ndim == 2 and array.dtype.kind == 'f':
        return np.nan_to_num(array, nan=-1e9, posinf=1e9, neginf=-1e9)
    if array.ndim == 2:
        return array.astype(np.uint8) if array.dtype == bool else array
    planes = [array[..., index].astype(np.uint8) for index in range(min(array.shape[2], 4))]
    if len(planes) < 3:
        planes[:1] = planes[:1] * 3
    if len(planes) == 3:
        planes.append(np.full_like(planes[0], 255))
    return np.stack(planes[::-1], axis=-1).view('<u4')[..., 0]


def histogram(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of a mask, and their counts."""
    values: np.ndarray = np.zeros(0)
    counts: np.ndarray = np.zeros(0)
    rows = max(1, _STRIP // max(1, array.shape[1]))
    for top in range(0, len(array), rows):
        strip = pack_channels(array[top : top + rows]).ravel()
        # Masks are long runs, so sorting one value per run is far less work.
        starts = np.flatnonzero(np.r_[True, strip[1:] != strip[:-1]])
        lengths = np.diff(starts, append=len(strip))
        values, inverse = np.unique(np.r_[values, strip[starts]], return_inverse=True)
        counts = np.bincount(inverse, np.r_[counts, lengths])
    return values, counts


def _pack(values: np.ndarray, counts: np.ndarray) -> bytes:
    if len(values) > MOST_VALUES:
        keep = np.unique(np.r_[np.argsort(-counts)[: MOST_VALUES - 2], 0, len(values) - 1])
        values, counts = values[keep], counts[keep]
    return np.column_stack([values, counts]).astype(float).tobytes()


def _read(job: Job) -> MaskFile:
    return read_mask(job.path, cast(Decoder, job.read_as.option), job.storage)


MASK_READER = make_tuple_reader('mask', version=2, read=_read, restore=MaskFile)
