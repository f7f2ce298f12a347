"""libdeflate, without holding the GIL.

deflate 0.7, the last release for Python 3.8, keeps the GIL, so that threads would only take turns.
It exports libdeflate's own functions, though, and ctypes releases the GIL around those.
"""

from __future__ import annotations

import ctypes

import deflate
import numpy as np

_ADDRESS, _SIZE = ctypes.c_void_p, ctypes.c_size_t


def _functions() -> tuple | None:
    """None where they are not exported. Later releases are Python packages, and need no help."""
    try:
        quick, slow = ctypes.PyDLL(deflate.__file__), ctypes.CDLL(deflate.__file__)
        start, end = quick.libdeflate_alloc_decompressor, quick.libdeflate_free_decompressor
        run = slow.libdeflate_zlib_decompress
    except (OSError, AttributeError):
        return None
    start.restype, end.restype, end.argtypes = _ADDRESS, None, [_ADDRESS]
    run.argtypes = [_ADDRESS, ctypes.c_char_p, _SIZE, _ADDRESS, _SIZE, _ADDRESS]
    return start, run, end


_FUNCTIONS = _functions()


def inflate(stream: bytes, size: int) -> bytearray | np.ndarray | None:
    """None unless it is a sound zlib stream of this size."""
    if not _FUNCTIONS:
        try:
            rows = deflate.zlib_decompress(stream, size)
        except (deflate.DeflateError, ValueError, OverflowError):
            return None
        return rows if len(rows) == size else None
    start, run, end = _FUNCTIONS
    array = np.empty(size, np.uint8)
    decompressor = start()
    if not decompressor:
        raise MemoryError
    try:
        failed = run(decompressor, stream, len(stream), array.ctypes.data, size, None)
    finally:
        end(decompressor)
    return None if failed else array
