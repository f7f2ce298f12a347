"""Keep a trial of the model or of a hook from the network. Remote labels can still be read."""

from __future__ import annotations

import functools
import sys
import threading
from contextlib import contextmanager
from typing import Iterator

from mmlabelcheck.sandbox.refusals import Offline

_CONNECTS = ('socket.getaddrinfo', 'socket.gethostbyname', 'socket.connect', 'socket.sendto')
# For each open block: the threads that were there before it, and so are not the trial's.
_other_threads: list[set[int | None]] = []


@contextmanager
def offline() -> Iterator[None]:
    _install_audit_hook()
    others = {one.ident for one in threading.enumerate()} - {threading.get_ident()}
    _other_threads.append(others)
    try:
        yield
    finally:
        _other_threads.pop()


@functools.lru_cache(maxsize=None)
def _install_audit_hook() -> None:
    """Python cannot remove such a hook, so it is installed once, and idles outside a trial."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: object) -> None:
    if _other_threads and event in _CONNECTS and threading.get_ident() not in _other_threads[0]:
        raise Offline
