"""The switch that makes our own bugs raise, where they would be survived."""

from __future__ import annotations

import os
import traceback
from contextlib import contextmanager
from typing import Iterator

from mmlabelcheck.core.errors import describe


def reraise_bugs() -> bool:
    return bool(os.environ.get('MMLABELCHECK_DEBUG'))


def bug_text(error: Exception) -> str:
    """The cause for a report. With the switch on, the error is raised instead."""
    if reraise_bugs():
        raise error
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f'{os.path.basename(frame.filename)}:{frame.lineno}'
    return (
        f'mmlabelcheck failed with {describe(error)} at {place} (MMLABELCHECK_DEBUG=1 shows more)'
    )


@contextmanager
def surviving_a_bug() -> Iterator[None]:
    """Run a block that only adds detail to a result, so that a bug in it costs only that detail."""
    try:
        yield
    except Exception as error:
        bug_text(error)  # MMLABELCHECK_DEBUG raises it.
