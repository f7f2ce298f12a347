"""The checksum of a file, by which a record knows its contents."""

from __future__ import annotations

import zlib
from functools import partial
from typing import NamedTuple

from mmlabelcheck.core.reading import ReadFailure
from mmlabelcheck.formats.common.base import Format, Job, make_tuple_reader
from mmlabelcheck.formats.common.storage import read_failure

_BLOCK = 2**20


class Checksum(NamedTuple):
    """The CRC-32 of one file."""

    error: ReadFailure | None = None
    value: int | None = None


def compute_checksum(path: str) -> int:
    checksum = 0
    with open(path, 'rb') as file:
        for block in iter(partial(file.read, _BLOCK), b''):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _read(job: Job) -> Checksum:
    try:
        return Checksum(value=compute_checksum(job.path))
    except OSError as error:
        return Checksum(read_failure(error, job.path))


CHECKSUM = Format('checksum', readers=[make_tuple_reader('checksum', 1, _read, Checksum)])
