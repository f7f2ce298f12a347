"""Decode an image as the trainer's loader does."""

from __future__ import annotations

import json

import numpy as np

from mmlabelcheck.model.census import DecodedImage
from mmlabelcheck.scan.limits import MOST_IMAGE_BYTES, OverLimit, memory_for
from mmlabelcheck.scan.readers.base import Job, Reader
from mmlabelcheck.scan.readers.masks import open_image
from mmlabelcheck.scan.storage import read_bytes, read_failure
from mmlabelcheck.scan.stored import has_deep_channels


def read_pixels(job: Job) -> DecodedImage:
    try:
        data = read_bytes(job.path, job.storage, MOST_IMAGE_BYTES)
        pixels, is_deep = _header(data)
        with memory_for(pixels):
            array = _decoded(data, *job.read_as.option.split())
            channels = array.shape[2] if array.ndim == 3 else 1
            lost_bits = bool(is_deep and array.dtype == np.uint8)
            return DecodedImage(None, channels, lost_bits, float(array.max()) if lost_bits else 0)
    except Exception as error:  # decoders raise all kinds, and one file never ends a scan
        return DecodedImage(read_failure(error, job.path))


def _header(data: bytes) -> tuple[int, bool]:
    try:
        image = open_image(data)
    except OSError:  # OpenCV knows some formats that Pillow does not
        return 0, False
    return image.width * image.height, image.mode[0] in 'IF' or has_deep_channels(image, data)


def _decoded(data: bytes, backend: str, colour_type: str) -> np.ndarray:
    if backend == 'pillow':
        image = open_image(data)
        image.load()
        return np.asarray(image if colour_type == 'unchanged' else image.convert('RGB'))
    import cv2

    flags = {'color': cv2.IMREAD_COLOR, 'grayscale': cv2.IMREAD_GRAYSCALE}
    flag = flags.get(colour_type.partition('_')[0], cv2.IMREAD_UNCHANGED)
    try:
        array = cv2.imdecode(np.frombuffer(data, np.uint8), flag)
    except cv2.error as error:
        if 'Insufficient memory' in str(error):
            raise OverLimit('it does not fit into memory') from None
        array = None
    if array is None:
        raise OSError('OpenCV cannot decode its pixels')
    return array


PIXELS_READER = Reader(
    'pixels',
    version=1,
    read=read_pixels,
    dump=lambda image: json.dumps(image).encode(),
    load=lambda data: DecodedImage(*json.loads(data)),
)
