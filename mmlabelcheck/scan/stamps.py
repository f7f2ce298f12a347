"""Short texts that change when a file or a folder does."""

from __future__ import annotations

import hashlib
import os
import stat
import time


def stamp_path(path: str) -> str | None:
    """None if there is nothing at this path. The stamp of a folder says nothing of its entries."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if stat.S_ISDIR(status.st_mode):
        return f'folder {status.st_ino} {status.st_mode}'
    _let_the_clock_tick(status.st_ctime_ns)
    # The change time catches a replacement that kept the size and the modification time, and
    # the inode a link that leads to another file.
    return f'{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}'


def stamp_entries(folder: str) -> str | None:
    """It changes when an entry is added, removed or renamed, unless Python caches code there."""
    try:
        with os.scandir(folder) as entries:
            names = [f'{one.name}/{one.is_dir():d}' for one in entries if one.name != '__pycache__']
    except (OSError, ValueError):
        return None
    return compute_digest(sorted(names))


def compute_digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=16).hexdigest()


def _let_the_clock_tick(changed_ns: int) -> None:
    """A file that is written again within one tick of its file system would keep its stamp."""
    tick = 0.01 if changed_ns % 10**9 else 2
    age = (time.time_ns() - changed_ns) / 1e9
    if 0 <= age < tick:
        time.sleep(tick - age)
