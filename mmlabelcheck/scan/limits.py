"""How much one file may ask of us."""

from __future__ import annotations

import threading
import warnings
from contextlib import contextmanager, nullcontext
from typing import ContextManager, Iterator

MOST_PIXELS = 2**30  # OpenCV's own limit
MOST_IMAGE_BYTES = 2**31
MOST_DOCUMENT_BYTES = 2**33
MOST_PICKLE_BYTES = 2**28  # of a checkpoint, without its tensors
MOST_LABEL_TEXT_BYTES = 2**26
MOST_XML_DEPTH = 200
LARGE = 2**25  # pixels or bytes above which files take turns

_turn = threading.RLock()


class OverLimit(Exception):
    """A file asks for more than we grant."""

    def __init__(self, what: str) -> None:
        super().__init__(f'over the limit: {what}')


def in_turn(size: int) -> ContextManager[object]:
    """Large files are handled one at a time, so that workers do not multiply their memory."""
    return _turn if size > LARGE else nullcontext()


def memory_for(pixels: int) -> ContextManager[object]:
    if pixels > MOST_PIXELS:
        raise OverLimit(f'{pixels:,} pixels, where at most {MOST_PIXELS:,} are read')
    return in_turn(pixels)


@contextmanager
def own_pixel_limit() -> Iterator[None]:
    """Lift Pillow's limit, which refuses ordinary aerial masks; MOST_PIXELS stands in for it."""
    from PIL import Image

    before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings('ignore', module='PIL')
            yield
    finally:
        Image.MAX_IMAGE_PIXELS = before
