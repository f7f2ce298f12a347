"""Local files, and remote ones through MMEngine's backends."""

from __future__ import annotations

import io
import os
import stat
from contextlib import nullcontext
from typing import BinaryIO

from mmlabelcheck.core.errors import describe
from mmlabelcheck.core.observations import Stage
from mmlabelcheck.core.paths import similar_paths
from mmlabelcheck.core.reading import ReadError, ReadFailure, Storage
from mmlabelcheck.formats.common.limits import OverLimit
from mmlabelcheck.formats.common.text import NotUtf8
from mmlabelcheck.sandbox.refusals import Abandoned
from mmlabelcheck.sandbox.trials import as_trial


def is_local(path: str, storage: Storage) -> bool:
    if storage and storage.get('backend') not in (None, 'local', 'disk'):
        return False
    return '://' not in path


def uses_own_backend(path: str, storage: Storage) -> bool:
    """The user's backend may have one handle for the whole process, as SQLite and tarfile do.

    So only the main thread may call it, as in the workers of a DataLoader.
    """
    if is_local(path, storage):
        return False
    from mmengine.fileio import backends

    name = (storage or {}).get('backend')
    prefix = path.partition('://')[0].rpartition(':')[2]  # as in cluster:s3://bucket
    tables = (backends.backends, name), (backends.prefix_to_backends, prefix)
    backend = next((table[key] for table, key in tables if key in table), None)
    return backend is not None and not backend.__module__.startswith('mmengine.')


def open_file(
    path: str, storage: Storage, most_bytes: int | None = None, buffering: int = -1
) -> tuple[BinaryIO, int]:
    """The open file and its size."""
    file: BinaryIO
    if is_local(path, storage):
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            raise OSError('not a regular file')
        file, size = open(path, 'rb', buffering), status.st_size  # noqa: SIM115
    else:
        from mmengine import fileio

        is_own = uses_own_backend(path, storage)
        with as_trial('your storage backend', Stage.LABELS) if is_own else nullcontext():
            data = fileio.get(path, backend_args=dict(storage) if storage else None)
        if data is None:
            raise FileNotFoundError(path)
        file, size = io.BytesIO(data), len(data)
    if most_bytes is not None and size > most_bytes:
        file.close()
        raise OverLimit(f'{size:,} bytes, where at most {most_bytes:,} are read')
    return file, size


def read_bytes(path: str, storage: Storage, most_bytes: int) -> bytes:
    file, size = open_file(path, storage, most_bytes, buffering=0)
    with file:
        return read_all(file, size)


def read_all(file: BinaryIO, size: int) -> bytes:
    """With one system call where the size is true, since each call hands over the GIL."""
    data = file.read(size + 1)
    if len(data) == size:
        return data
    del data
    file.seek(0)
    return file.read()


def read_failure(error: Exception, path: str) -> ReadFailure:
    """Why a file could not be read."""
    if isinstance(error, (FileNotFoundError, NotADirectoryError)):
        return _missing(path)
    if isinstance(error, Abandoned):
        return ReadFailure(str(error), ReadError.ABANDONED)
    if isinstance(error, MemoryError):
        error = OverLimit('it does not fit into memory')
    if isinstance(error, OverLimit):
        return ReadFailure(str(error), ReadError.OVER_LIMIT)
    if isinstance(error, NotUtf8):
        return ReadFailure(str(error))
    if isinstance(error, OSError):
        return ReadFailure(error.strerror or str(error))
    return ReadFailure(describe(error))


def _missing(path: str) -> ReadFailure:
    if os.path.islink(path):
        return ReadFailure('missing: a link that leads nowhere', ReadError.MISSING, near_miss=True)
    instead = next(filter(os.path.isfile, similar_paths(path)), None)
    if instead is None:
        return ReadFailure('missing', ReadError.MISSING)
    text = f'missing, but {instead} exists'
    if instead == path.replace('\\', '/'):
        text = 'missing: the path has Windows separators'
    return ReadFailure(text, ReadError.MISSING, near_miss=True, instead=instead)
