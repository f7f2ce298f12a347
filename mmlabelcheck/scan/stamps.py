"""A short text that changes when a file does."""

from __future__ import annotations

import os
import time


def stamp_path(path: str) -> str | None:
    """Return the stamp of a file, or None if there is nothing at this path."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    _let_the_clock_tick(status.st_ctime_ns)
    # The change time catches a replacement that kept the size and the modification time, and
    # the inode a link that leads to another file.
    return f'{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}'


def _let_the_clock_tick(changed_ns: int) -> None:
    """A file that is written again within one tick of its file system would keep its stamp."""
    tick = 0.01 if changed_ns % 10**9 else 2
    age = (time.time_ns() - changed_ns) / 1e9
    if 0 <= age < tick:
        time.sleep(tick - age)
