"""What a file format offers: readers for `check`, and an export for `init` and `scan`."""

from __future__ import annotations

import io
import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable, Generic, NamedTuple, Sequence, TypeVar

from mmlabelcheck.core.annotations import BoxFile, LineFault, StoredBox
from mmlabelcheck.core.exports import Export
from mmlabelcheck.core.reading import FileKey, FileResult, ReadAs, Storage

if TYPE_CHECKING:
    from mmlabelcheck.formats.common.entries import ReadEntry
    from mmlabelcheck.formats.common.export_folder import ExportFolder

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
        """Where the result stands in the ScanResults."""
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
    # It describes the state of this process on which a result depends, for the key in the cache.
    describe_state: Callable[[], str] = field(default=str)


@dataclass(frozen=True)
class Format:
    """A file format, as formats/registry.py lists it. It fills only the fields that it needs."""

    name: str  # as messages show it
    readers: Sequence[Reader[Any]] = ()  # They read its files as a trainer does.
    # It reads all labels of this format in a folder, and returns None if there are none.
    read_export: Callable[[ExportFolder], Export | None] | None = None
    suffix: str = ''  # of its label files, if each image has one
    read_entry: ReadEntry | None = None  # It reads one such file.


def make_tuple_reader(
    name: str,
    version: int,
    read: Callable[[Job], Result],
    restore: Callable[..., Result],
    reads_documents: bool = False,
) -> Reader[Result]:
    """Make a reader whose result is a NamedTuple, with any fields of bytes at its end.

    ``restore`` makes the result from its cached fields. There, each inner tuple is a list.
    """

    def dump(result: Any) -> bytes:
        blobs = [field for field in result if isinstance(field, bytes)]
        plain = result[: len(result) - len(blobs)]
        return json.dumps([plain, list(map(len, blobs))]).encode() + b'\n' + b''.join(blobs)

    def load(data: bytes) -> Result:
        row = io.BytesIO(data)
        plain, sizes = json.loads(row.readline().decode())
        return restore(*plain, *map(row.read, sizes))

    return Reader(name, version, read, dump, load, reads_documents)


def make_box_reader(name: str, version: int, read: Callable[[Job], BoxFile]) -> Reader[BoxFile]:
    """The reader of a format that has one file of boxes for each image."""
    return make_tuple_reader(name, version, read, _restore_box_file)


def _restore_box_file(error: None, width: float, height: float, boxes: Any, faults: Any) -> BoxFile:
    stored = [StoredBox(*box) for box in boxes]
    return BoxFile(error, width, height, stored, [LineFault(*fault) for fault in faults])
