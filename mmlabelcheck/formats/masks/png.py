"""The fast path: plain 8-bit PNGs through libdeflate and the C extension."""

from __future__ import annotations

import os
import re
import struct
from typing import Callable, Collection, NamedTuple

import numpy as np

from mmlabelcheck.core.scan_results import MaskFile, used_colours
from mmlabelcheck.formats.common.limits import memory_for

try:
    import deflate

    from mmlabelcheck.formats.masks import _pixels
    from mmlabelcheck.formats.masks.inflate import inflate

    AVAILABLE = not os.environ.get('MMLABELCHECK_NO_EXTENSION')
except ImportError:
    AVAILABLE = False

_START = b'\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR'
_MODES = {0: 'L', 3: 'P'}
# Chunks that leave the stored values alone, with the lengths that every decoder accepts.
_HARMLESS = {
    b'pHYs': range(9, 10),
    b'tIME': range(7, 8),
    b'gAMA': range(4, 5),
    b'sRGB': range(1, 2),
    b'cHRM': range(32, 33),
    b'tEXt': range(1, 4096),
}
# Pillow takes some other keywords, such as 'bbox', for settings of its own.
_PLAIN_TEXT = re.compile(rb'[A-Z]|date:|comment\0')
_HARMLESS_IN_PALETTE = {**_HARMLESS, b'PLTE': range(3, 769, 3), b'tRNS': range(1, 257)}


class _Png(NamedTuple):
    """A file that is sure to be decoded in one way by every decoder."""

    width: int
    height: int
    mode: str
    stream: bytes
    palette: bytes

    def through(
        self, loop: Callable[[bytearray | np.ndarray, int, int], bytes | None]
    ) -> bytes | None:
        with memory_for(self.width * self.height):
            rows = inflate(self.stream, (self.width + 1) * self.height)
            result = None if rows is None else loop(rows, self.width, self.height)
            del rows  # before the next large mask may start
        return result


def read_png(data: bytes, palette_as_indices: bool) -> MaskFile | None:
    """Count a PNG's values. None means that only the trainer's own decoder can judge the file."""
    png = _plain_png(data, palette_as_indices)
    if not png or not (packed := png.through(_pixels.count_png)):
        return None
    colours = used_colours(png.palette, packed) if png.palette else b''
    return MaskFile(
        width=png.width, height=png.height, mode=png.mode, packed=packed, colours=colours
    )


def decode_png(data: bytes, palette_as_indices: bool) -> np.ndarray | None:
    png = _plain_png(data, palette_as_indices)
    if not png or not (pixels := png.through(_pixels.png_pixels)):
        return None
    return np.frombuffer(pixels, np.uint8).reshape(-1, png.width)


def _plain_png(data: bytes, palette_as_indices: bool) -> _Png | None:
    if not AVAILABLE or len(data) < 57 or not data.startswith(_START):
        return None
    width, height, depth, colour, *methods = struct.unpack_from('>IIBBBBB', data, 16)
    mode = _MODES.get(colour)
    if depth != 8 or any(methods) or not mode or (mode == 'P' and not palette_as_indices):
        return None
    chunks = _chunks(data, _HARMLESS_IN_PALETTE if mode == 'P' else _HARMLESS)
    stream, palette = chunks or (b'', b'')
    if not stream or not width or not height or (mode == 'P' and not palette):
        return None
    return _Png(width, height, mode, stream, palette)


def _chunks(data: bytes, harmless: dict[bytes, range]) -> tuple[bytes, bytes] | None:
    """The compressed pixels, and the palette."""
    view, at, palette = memoryview(data), 8, b''
    parts: list[memoryview] = []
    while at + 12 <= len(data):
        length, kind = struct.unpack_from('>I4s', data, at)
        end = at + 8 + length
        if end + 4 > len(data):
            return None
        if deflate.crc32(view[at + 4 : end]) != int.from_bytes(view[end : end + 4], 'big'):
            return None
        if kind == b'IEND':
            return None if length else (b''.join(parts), palette)
        if kind == b'IDAT':
            parts.append(view[at + 8 : end])
        elif at > 8 and (parts or not _is_harmless(kind, view[at + 8 : end], harmless)):
            return None
        elif kind == b'PLTE':
            palette = data[at + 8 : end]
        at = end + 4
    return None


def _is_harmless(kind: bytes, body: memoryview, harmless: dict[bytes, range]) -> bool:
    if kind == b'tEXt' and not _PLAIN_TEXT.match(body):
        return False
    return len(body) in harmless.get(kind, ())


def are_all_valid(labels: np.ndarray, classes: int, ignores: Collection[int]) -> bool:
    """Whether every label is a class or an ignore value."""
    if AVAILABLE and labels.dtype in (np.uint8, np.int64) and len(ignores) <= 1 <= classes:
        ignore = next(iter(ignores), 0)
        return _pixels.all_valid(np.ascontiguousarray(labels), labels.itemsize, classes, ignore)
    if not labels.size:
        return True
    unsigned = labels.dtype.kind in 'ub'
    if labels.max() < classes and (unsigned or labels.min() >= 0):
        return True
    valid = labels < classes if unsigned else (labels < classes) & (labels >= 0)
    ignored = sum(np.count_nonzero(labels == v) for v in ignores if not 0 <= v < classes)
    return bool(np.count_nonzero(valid) + ignored == labels.size)
