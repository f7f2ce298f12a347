"""Keep the real code quiet and offline while we try it."""

from __future__ import annotations

import socket
from contextlib import contextmanager
from typing import Iterator

from mmlabelcheck.hosts.openmmlab.runtime.environment import require

_rehearsals: list[object] = []


class NoDownload(BaseException):
    """Not an Exception, since libraries catch those and try again for minutes."""


@contextmanager
def rehearsal() -> Iterator[None]:
    """The metrics log no scores in here, and CheckLabelRange leaves its messages to the job."""
    logger = require('mmengine.logging').MMLogger.get_current_instance()
    was_disabled, logger.disabled = logger.disabled, True
    _rehearsals.append(None)
    try:
        yield
    finally:
        _rehearsals.pop()
        logger.disabled = was_disabled


def is_rehearsal() -> bool:
    return bool(_rehearsals)


@contextmanager
def offline() -> Iterator[None]:
    """Some models fetch weights or vocabularies in their constructors."""

    def refuse(*arguments: object, **keywords: object) -> None:
        raise NoDownload

    originals = socket.getaddrinfo, socket.socket.connect
    socket.getaddrinfo = socket.socket.connect = refuse  # type: ignore[assignment,method-assign]
    try:
        yield
    finally:
        socket.getaddrinfo, socket.socket.connect = originals  # type: ignore[method-assign]
