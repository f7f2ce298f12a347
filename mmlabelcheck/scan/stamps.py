"""Short texts that change when a file or a folder does."""

from __future__ import annotations

import hashlib
import os
import stat
import time


def stamp_path(path: str) -> str | None:
    """Return None if there is nothing at this path. A folder's stamp ignores its entries."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):  # It is a folder, or a device such as /dev/null.
        return f'no file {status.st_ino} {status.st_mode}'
    _let_the_clock_tick(status.st_ctime_ns)
    # The change time catches a replacement that kept the size and the modification time, and
    # the inode a link that leads to another file.
    return f'{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}'


def stamp_entries(folder: str) -> str | None:
    """Return a stamp of the names in a folder, and of what kind each entry is."""
    try:
        with os.scandir(folder) as entries:
            names = [(one.name, one.is_dir(), one.is_file()) for one in entries]
    except (OSError, ValueError):
        return None
    return compute_digest(sorted(one for one in names if one[0] != '__pycache__'))


def compute_digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=16).hexdigest()


def _let_the_clock_tick(changed_ns: int) -> None:
    """A file that is written again within one tick of its file system would keep its stamp."""
    tick = 0.01 if changed_ns % 10**9 else 2
    age = (time.time_ns() - changed_ns) / 1e9
    if 0 <= age < tick:
        time.sleep(tick - age)
