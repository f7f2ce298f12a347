"""Decode an image as the trainer's loader does, with its mask if the job names one."""

from __future__ import annotations

import io
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from mmlabelcheck.core.contents import Fit
from mmlabelcheck.core.reading import Decoder, ReadFailure
from mmlabelcheck.core.scan_results import DecodedImage
from mmlabelcheck.formats.common.base import Job, make_tuple_reader
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES, OverLimit, memory_for
from mmlabelcheck.formats.common.storage import read_bytes, read_failure
from mmlabelcheck.formats.images.decoder_warnings import STDERR_FILE, hear_warning
from mmlabelcheck.formats.masks import png
from mmlabelcheck.formats.masks.reader import decode, open_image
from mmlabelcheck.formats.masks.stored import has_deep_channels

if TYPE_CHECKING:
    from PIL.Image import Image

_BACKENDS = ('cv2', 'pillow', 'tifffile')
_ENOUGH = 256  # pixels on a side, for all that is kept of an image


def read_pixels(job: Job) -> DecodedImage:
    """The job's option is the backend, the color_type, and then 'detail' or the mask's decoder."""
    from mmlabelcheck.formats.images.summaries import summarise_image  # it needs OpenCV

    backend, colour_type, extra = [*job.read_as.option.split(), ''][:3]
    try:
        data = read_bytes(job.path, job.storage, MOST_IMAGE_BYTES)
        header = _header(data)
        with memory_for(header.width * header.height if header else 0):
            try:
                scale = _reduction(header, colour_type)
                pixels, warning = hear_warning(
                    lambda: decode_image(data, backend, colour_type, scale)
                )
            except (OverLimit, MemoryError):
                raise
            except Exception as error:
                return DecodedImage(_failure(error, job, data, header, backend))
            image = _described(pixels, data, header)._replace(warning=warning)
            return summarise_image(image, pixels, _mask(job, extra), with_detail=extra == 'detail')
    except Exception as error:  # decoders raise all kinds, and one file never ends a scan
        return DecodedImage(read_failure(error, job.path))


def _header(data: bytes) -> Image | None:
    try:
        return open_image(data)
    except OSError:  # OpenCV knows some formats that Pillow does not
        return None


def _reduction(header: Image | None, colour_type: str) -> int:
    """A JPEG file is read to its end at any scale, and far sooner at a small one."""
    if not header or header.format != 'JPEG' or not colour_type.startswith('color'):
        return 1
    return next((factor for factor in (8, 4, 2) if max(header.size) >= _ENOUGH * factor * 0.9), 1)


def decode_image(data: bytes, backend: str, colour_type: str, reduction: int = 1) -> np.ndarray:
    """The backend 'any' is for a trainer whose decoder we do not know."""
    if backend == 'tifffile':
        import tifffile

        return np.asarray(tifffile.imread(io.BytesIO(data)))
    turns = colour_type in ('color', 'grayscale')
    if (
        backend != 'pillow'
        and (pixels := _decode_with_opencv(data, colour_type, reduction)) is not None
    ):
        return pixels
    if backend == 'cv2':
        raise OSError('OpenCV cannot decode its pixels')
    from PIL import ImageOps

    image = open_image(data)
    image.load()
    image = (ImageOps.exif_transpose(image) or image) if turns else image
    return np.asarray(image if colour_type == 'unchanged' else image.convert('RGB'))


def _decode_with_opencv(data: bytes, colour_type: str, reduction: int) -> np.ndarray | None:
    import cv2

    flags = {'color': cv2.IMREAD_COLOR, 'grayscale': cv2.IMREAD_GRAYSCALE}
    flag = flags.get(colour_type.partition('_')[0], cv2.IMREAD_UNCHANGED)
    if reduction > 1:
        flag = getattr(cv2, f'IMREAD_REDUCED_COLOR_{reduction}')
    if colour_type.endswith('ignore_orientation'):
        flag |= cv2.IMREAD_IGNORE_ORIENTATION
    try:
        return cv2.imdecode(np.frombuffer(data, np.uint8), flag)
    except cv2.error as error:
        if 'Insufficient memory' in str(error):
            raise OverLimit('it does not fit into memory') from None
        return None


def _failure(
    error: Exception, job: Job, data: bytes, header: Image | None, backend: str
) -> ReadFailure:
    text = read_failure(error, job.path).text
    if header and header.format and header.format.lower()[:2] not in job.path.lower()[-5:]:
        text += f'; it is a {header.format} file'
    for other in (one for one in _BACKENDS if backend in _BACKENDS and one != backend):
        with suppress(Exception):
            decode_image(data, other, 'unchanged' if other == 'tifffile' else 'color')
            if other == 'tifffile' or not header or header.mode[0] not in 'FI':
                return ReadFailure(f'{text}, but it is sound', instead=other)
    return ReadFailure(text)


def _described(pixels: np.ndarray, data: bytes, header: Image | None) -> DecodedImage:
    is_deep = bool(header and (header.mode[0] in 'IF' or has_deep_channels(header, data)))
    lost_bits = is_deep and pixels.dtype == np.uint8
    height, width = pixels.shape[:2]
    size = [width, height]
    if header and header.format == 'JPEG':  # it may have been reduced, and turned
        size = sorted(header.size, reverse=width > height)
    step = max(1, min(width, height) // 32)
    some = np.nan_to_num((pixels if lost_bits else pixels[::step, ::step]).astype(np.float32))
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    return DecodedImage(
        None,
        channels,
        lost_bits,
        float(some.max()),
        size,
        float(some.mean()),
        _is_cut_short(data, header),
    )


def _is_cut_short(data: bytes, header: Image | None) -> bool:
    """A JPEG file need not end with its end marker, so only then is it decoded strictly."""
    if not header or header.format != 'JPEG' or b'\xff\xd9' in data[-16:]:
        return False
    try:
        open_image(data).load()
    except OSError:
        return True
    return False


def _mask(job: Job, decoder: str) -> np.ndarray | None:
    if not job.companions:
        return None
    try:
        data = read_bytes(job.companions[0], job.companion_storage, MOST_IMAGE_BYTES)
        if (pixels := png.decode_png(data, decoder.startswith('pillow'))) is not None:
            return pixels
        return np.atleast_2d(decode(data, cast(Decoder, decoder)))
    except Exception:  # the masks' own reader reports it
        return None


def _restore(*fields: Any) -> DecodedImage:
    image = DecodedImage(*fields)
    return image._replace(fit=Fit(*image.fit)) if image.fit else image


PIXELS_READER = replace(
    make_tuple_reader('pixels', version=6, read=read_pixels, restore=_restore),
    describe_state=lambda: ' with warnings' if STDERR_FILE else '',
)
