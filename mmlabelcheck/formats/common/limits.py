"""How much one file may ask of us."""

from __future__ import annotations

import sys
import threading
import warnings
from contextlib import contextmanager, nullcontext
from functools import partial
from types import ModuleType
from typing import Callable, ContextManager, Iterator

MOST_PIXELS = 2**30  # OpenCV's own limit
MOST_IMAGE_BYTES = 2**31
MOST_DOCUMENT_BYTES = 2**33
MOST_PICKLE_BYTES = 2**28  # of a checkpoint, without its tensors
MOST_LABEL_TEXT_BYTES = 2**26
MOST_LIST_BYTES = 2**30
MOST_XML_DEPTH = 200
LARGE = 2**25  # pixels or bytes above which files take turns

_turn = threading.RLock()

_lifting = threading.Lock()
_open_blocks = 0  # of own_pixel_limit()
_restore_limit: Callable[[], None] | None = None


class OverLimit(Exception):
    """A file asks for more than we grant."""

    def __init__(self, what: str) -> None:
        super().__init__(f'over the limit: {what}')


def wait_for_turn(size: int) -> ContextManager[object]:
    """Large files are handled one at a time, so that workers do not multiply their memory."""
    return _turn if size > LARGE else nullcontext()


def memory_for(pixels: int) -> ContextManager[object]:
    if pixels > MOST_PIXELS:
        raise OverLimit(f'{pixels:,} pixels, where at most {MOST_PIXELS:,} are read')
    return wait_for_turn(pixels)


@contextmanager
def own_pixel_limit() -> Iterator[None]:
    """Lift Pillow's limit, which refuses ordinary aerial masks; MOST_PIXELS stands in for it."""
    global _open_blocks, _restore_limit
    with _lifting:
        _open_blocks += 1
    try:
        if 'PIL.Image' in sys.modules:  # otherwise at its first use, since plain masks need none
            pillow()
        with warnings.catch_warnings():
            warnings.filterwarnings('ignore', module='PIL')
            yield
    finally:
        with _lifting:
            _open_blocks -= 1
            if _restore_limit and not _open_blocks:
                _restore_limit()
                _restore_limit = None


def pillow() -> ModuleType:
    """PIL.Image, for whoever opens a file with it."""
    global _restore_limit
    from PIL import Image

    with _lifting:
        if _open_blocks and not _restore_limit:
            _restore_limit = partial(setattr, Image, 'MAX_IMAGE_PIXELS', Image.MAX_IMAGE_PIXELS)
            Image.MAX_IMAGE_PIXELS = None
    return Image
