"""Per-file results in SQLite. Whatever goes wrong with it costs a rescan and nothing else."""

from __future__ import annotations

import contextlib
import os
import re
import sqlite3
import threading
import zlib
from typing import NamedTuple, Sequence

# Of the table, its keys and rows; each reader has a version of its own for its results.
VERSION = 3
_WAIT_SECONDS = 0.5
_MEGABYTES = 1024
_TABLE = """CREATE TABLE IF NOT EXISTS results (
    key BLOB PRIMARY KEY, stamp TEXT, checksum INTEGER, result BLOB)"""


class Row(NamedTuple):
    """One cached result."""

    key: bytes
    stamp: str  # of the files when they were read
    data: bytes


def find_folder() -> str:
    from platformdirs import user_cache_dir

    return os.environ.get('MMLABELCHECK_CACHE_DIR') or user_cache_dir('mmlabelcheck')


def location() -> str:
    return os.path.join(find_folder(), f'files-{VERSION}.sqlite')


def most_bytes() -> int:
    given = os.environ.get('MMLABELCHECK_CACHE_MB', '')
    return int((float(given) if re.fullmatch(r'\d{1,12}(\.\d*)?', given) else _MEGABYTES) * 2**20)


def _make_room(connection: sqlite3.Connection) -> None:
    """The oldest rows go first."""

    def number(query: str) -> int:
        return int(connection.execute(query).fetchone()[0] or 0)

    room = most_bytes() // number('PRAGMA page_size')
    while number('PRAGMA page_count') - number('PRAGMA freelist_count') > room:
        first, last = (number(f'SELECT {end}(rowid) FROM results') for end in ('min', 'max'))
        if not last:
            return
        connection.execute('DELETE FROM results WHERE rowid <= ?', [first + (last - first) // 8])


class Cache:
    """Safe to share between threads. Close it before the process forks."""

    def __init__(self, enabled: bool) -> None:
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._writable = True
        self.enabled = enabled

    def get(self, keys: Sequence[bytes]) -> dict[bytes, Row]:
        """The row of each key that is known."""
        marks = ','.join('?' * len(keys))
        with self._lock:
            try:
                if not self.enabled:
                    return {}
                query = f'SELECT * FROM results WHERE key IN ({marks})'
                rows = self._open().execute(query, keys).fetchall()
                return {
                    key: Row(key, stamp, data)
                    for key, stamp, crc, data in rows
                    if isinstance(data, bytes) and zlib.crc32(data) == crc
                }
            except (sqlite3.Error, OSError) as error:
                self._give_up(error)
                return {}

    def put(self, rows: Sequence[Row]) -> None:
        with self._lock:
            try:
                if rows and self._writable and self.enabled:
                    with self._open() as connection:
                        connection.executemany(
                            'REPLACE INTO results VALUES (?, ?, ?, ?)',
                            [(key, stamp, zlib.crc32(data), data) for key, stamp, data in rows],
                        )
                        _make_room(connection)
            except (sqlite3.OperationalError, sqlite3.DataError, OverflowError):
                self._writable = False  # locked, read-only or full: reading may still work
            except (sqlite3.Error, OSError) as error:
                self._give_up(error)

    def close(self) -> None:
        with self._lock:
            self._close()

    def _open(self) -> sqlite3.Connection:
        if not self._connection:
            path = location()
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self._connection = sqlite3.connect(path, _WAIT_SECONDS, check_same_thread=False)
            self._connection.execute('PRAGMA synchronous = OFF')  # checksums catch torn rows
            if not self._connection.execute('PRAGMA page_count').fetchone()[0]:
                self._connection.execute('PRAGMA auto_vacuum = FULL')  # so that the file shrinks
            self._connection.execute(_TABLE)
        return self._connection

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self.enabled = None, False

    def _give_up(self, error: Exception) -> None:
        self._close()
        if type(error) is sqlite3.DatabaseError:  # corrupt: let the next run start afresh
            with contextlib.suppress(OSError):
                os.remove(location())
