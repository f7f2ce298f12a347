"""The guard in the kernel of Linux, which also binds compiled code and other programs."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from contextlib import suppress
from typing import Sequence

# The numbers and layouts are those of linux/landlock.h and linux/prctl.h.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_THE_VERSION = 1
_PATH_BENEATH = 1
_SET_NO_NEW_PRIVILEGES = 38
_WRITE_FILE, _MOVE, _TRUNCATE = 1 << 1, 1 << 13, 1 << 14
_MAKE_OR_REMOVE = sum(1 << bit for bit in range(4, 13))
_SHARED_MEMORY = '/dev/shm'  # The locks of multiprocessing, and OpenMP, keep files there.


def restrict_to(folders: Sequence[str]) -> bool:
    """Let this thread, and all that it starts, change files only in these folders.

    Returns whether the kernel has Landlock, and enforces this.
    """
    if sys.platform != 'linux':
        return False
    library = ctypes.CDLL(None)

    def call(*arguments: int | bytes | None) -> int:
        return int(library.syscall(*(ctypes.c_long(n) if type(n) is int else n for n in arguments)))

    version = call(_CREATE_RULESET, None, 0, _ASK_FOR_THE_VERSION)
    if version < 1:
        return False
    on_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    on_folders = on_files | _MAKE_OR_REMOVE | (_MOVE if version >= 2 else 0)
    ruleset = call(_CREATE_RULESET, struct.pack('=Q', on_folders), 8, 0)
    rights = {**dict.fromkeys([*folders, _SHARED_MEMORY], on_folders), os.devnull: on_files}
    for path, allowed in rights.items():
        with suppress(OSError):  # A folder that is not there stays closed.
            opened = os.open(path, os.O_PATH)
            call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack('=Qi', allowed, opened), 0)
            os.close(opened)
    library.prctl(*map(ctypes.c_ulong, (_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))
    is_enforced = call(_RESTRICT_SELF, ruleset, 0) == 0
    with suppress(OSError):
        os.close(ruleset)
    return is_enforced
