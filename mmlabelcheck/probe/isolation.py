"""Keep the real code quiet while we try it."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Iterator

from mmlabelcheck.hosts.openmmlab.runtime.environment import require

_rehearsals: list[object] = []


@contextmanager
def rehearsal_mode() -> Iterator[None]:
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
