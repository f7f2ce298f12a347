"""An image's size from its header."""

from __future__ import annotations

import hashlib
from typing import BinaryIO

from mmlabelcheck.core.reading import ReadFailure
from mmlabelcheck.core.scan_results import ImageFile
from mmlabelcheck.formats.common.base import Job, make_tuple_reader
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES, OverLimit, pillow, wait_for_turn
from mmlabelcheck.formats.common.storage import open_file, read_failure
from mmlabelcheck.formats.masks.reader import decode

_ORIENTATION = 0x0112
_PROBE = 4096


def read_image(job: Job) -> ImageFile:
    try:
        file, size = open_file(job.path, job.storage)
        with file:
            if not size:
                return ImageFile(ReadFailure('empty file'))
            width, height, turned = _header(file, size)
            return ImageFile(
                width=width, height=height, turned=turned, fingerprint=_fingerprint(file, size)
            )
    except Exception as error:  # decoders raise all kinds, and one file never ends a scan
        return ImageFile(read_failure(error, job.path))


def _header(file: BinaryIO, size: int) -> tuple[int, int, bool]:
    from PIL import Image

    try:
        image = pillow().open(file)
    except Exception:
        # Trainers read images with OpenCV, which knows some formats that Pillow does not.
        if size > MOST_IMAGE_BYTES:
            raise OverLimit(f'{size:,} bytes in a format without a known header') from None
        file.seek(0)
        with wait_for_turn(size):
            height, width = decode(file.read(), 'cv2').shape[:2]
        return width, height, False
    exif = Image.Exif()
    try:
        exif.load(image.info.get('exif', b''))  # getexif() would decode a whole PNG
        turned = exif.get(_ORIENTATION) in (5, 6, 7, 8)
    except Exception:  # decoders pass over damaged EXIF data too
        turned = False
    return image.width, image.height, turned


def _fingerprint(file: BinaryIO, size: int) -> str:
    """Equal for copies of a file, without reading all of it."""
    digest = hashlib.blake2b(str(size).encode(), digest_size=8)
    for offset in (size // 3, size * 2 // 3):
        file.seek(offset)
        digest.update(file.read(_PROBE))
    return digest.hexdigest()


IMAGE_READER = make_tuple_reader('image', version=1, read=read_image, restore=ImageFile)
