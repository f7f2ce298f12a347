"""Keep Python's garbage collector from slowing down work that makes many lasting objects."""

from __future__ import annotations

import gc
from contextlib import contextmanager
from typing import Iterator


@contextmanager
def pausing_the_collector(is_wanted: bool = True) -> Iterator[None]:
    """Otherwise it would walk millions of new objects again and again, and free none."""
    pauses = is_wanted and gc.isenabled()
    if pauses:
        gc.disable()
    try:
        yield
    finally:
        if pauses:
            gc.enable()
