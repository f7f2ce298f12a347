"""How many of its files a finding lists. To list them all takes time, so it is done on request."""

from __future__ import annotations

from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Iterable, Iterator, TypeVar

from mmlabelcheck.core.garbage import pausing_the_collector
from mmlabelcheck.core.report import MOST_SAMPLES

Item = TypeVar('Item')
_LISTS_ALL = ContextVar('lists_all', default=False)


@contextmanager
def listing_all(is_wanted: bool) -> Iterator[None]:
    token = _LISTS_ALL.set(is_wanted)
    try:
        with pausing_the_collector(is_wanted):
            yield
    finally:
        _LISTS_ALL.reset(token)


def limit(items: Iterable[Item], most: int = MOST_SAMPLES) -> list[Item]:
    """Return the first few, or all of them within ``listing_all``."""
    return list(items if _LISTS_ALL.get() else islice(items, most))
