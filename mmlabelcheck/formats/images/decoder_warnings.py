"""Tell on which image a decoder has warned. It prints that to stderr, without the file's name.

A worker's stderr is a file, so we can read there what was printed during a call.
"""

from __future__ import annotations

import os
import re
import threading
from contextlib import contextmanager
from typing import Callable, Iterator, TypeVar

Result = TypeVar('Result')
# These are about the pixels. Others are about colour profiles and tags, which no loader reads.
_WARNING = re.compile(
    rb'^(Corrupt JPEG data|Premature end of JPEG|Invalid SOS parameters|Inconsistent progression'
    rb'|libpng warning: (IDAT|Extra compressed|Ignoring bad adaptive|Not enough|Too much))[ -~]*',
    re.MULTILINE,
)
STDERR_FILE: list[str] = []  # A worker puts the path of its stderr here.


class _Turns:
    """Many threads decode at once, but one can ask to be alone."""

    def __init__(self) -> None:
        self._door, self._changed, self._inside = threading.Lock(), threading.Condition(), 0

    @contextmanager
    def together(self) -> Iterator[None]:
        with self._door, self._changed:
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._door, self._changed:
            self._changed.wait_for(lambda: not self._inside)
            yield


_TURNS = _Turns()


def hear_warning(decode: Callable[[], Result]) -> tuple[Result, str]:
    """Return the result of a decoder, and its warning if there is one."""
    if not STDERR_FILE:
        return decode(), ''
    with _TURNS.together():
        result, warning = _listen(decode)
    if warning:  # It may have come from another thread.
        with _TURNS.alone():
            return _listen(decode)
    return result, ''


def _listen(decode: Callable[[], Result]) -> tuple[Result, str]:
    start = os.fstat(2).st_size
    result = decode()
    if os.fstat(2).st_size == start:
        return result, ''
    with open(STDERR_FILE[0], 'rb') as file:
        file.seek(start)
        match = _WARNING.search(file.read())
    return result, match[0].decode() if match else ''
