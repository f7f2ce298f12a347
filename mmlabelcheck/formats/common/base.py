"""What a reader is, and what it is asked to do."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Callable, Generic, NamedTuple, TypeVar

from mmlabelcheck.core.annotations import BoxFile, LineFault, StoredBox
from mmlabelcheck.core.reading import FileKey, FileResult, ReadAs, Storage

Result = TypeVar('Result', bound=FileResult)


class Job(NamedTuple):
    """One call of a reader."""

    read_as: ReadAs
    path: str
    storage: Storage = None
    companions: tuple[str, ...] = ()  # files that are read with it, as an image with its mask
    companion_storage: Storage = None

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path, *self.companions)

    @property
    def key(self) -> FileKey:
        """Where the result stands in the Census."""
        return self.paths if self.companions else self.path


@dataclass(frozen=True)
class Reader(Generic[Result]):
    """How one file format is read, and how a result is kept in the cache.

    ``read`` does not raise: a file that it cannot read gives a result with an ``error``.
    ``dump`` writes JSON or raw arrays, never a pickle, because a cache must not run code.
    """

    name: str
    version: int  # raise it whenever a result changes, so that cached ones are read again
    read: Callable[[Job], Result]
    dump: Callable[[Result], bytes]
    load: Callable[[bytes], Result]
    # A document describes a whole dataset. Every rank reads it, and with one thread, since
    # parsing holds the GIL and more threads would only multiply its memory.
    reads_documents: bool = False


def dump_box_file(file: BoxFile) -> bytes:
    return json.dumps([file.width, file.height, file.boxes, file.faults]).encode()


def load_box_file(data: bytes) -> BoxFile:
    width, height, boxes, faults = json.loads(data)
    return BoxFile(
        width=width,
        height=height,
        boxes=[StoredBox(*box) for box in boxes],
        faults=[LineFault(*fault) for fault in faults],
    )
