"""Look whether a file exists, without opening it."""

from __future__ import annotations

import os
from typing import NamedTuple

from mmlabelcheck.core.reading import ReadFailure
from mmlabelcheck.formats.common.base import Job, make_tuple_reader
from mmlabelcheck.formats.common.storage import is_local, read_failure


class Presence(NamedTuple):
    """It has an error only for a local file that is missing."""

    error: ReadFailure | None = None


def _read(job: Job) -> Presence:
    if not is_local(job.path, job.storage) or os.path.exists(job.path):
        return Presence()
    return Presence(read_failure(FileNotFoundError(), job.path))


PRESENCE_READER = make_tuple_reader('present', version=1, read=_read, restore=Presence)
