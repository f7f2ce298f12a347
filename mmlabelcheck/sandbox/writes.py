"""The guard in Python: from its start, this process changes files only in some folders."""

from __future__ import annotations

import functools
import os
import sqlite3
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Callable, Iterator, NoReturn, Sequence

from wrapt import register_post_import_hook

from mmlabelcheck.core.paths import shorten_path
from mmlabelcheck.sandbox.imports import skip_on_import
from mmlabelcheck.sandbox.refusals import RECORD, Refused, find_own_caller, note_refusal
from mmlabelcheck.sandbox.trials import TRIALS

# Python's audit events that change a file, with the places of the paths among their arguments.
_CHANGE_CONTENTS = {
    'os.chmod': (0,),
    'os.chown': (0,),
    'os.removexattr': (0,),
    'os.setxattr': (0,),
    'os.truncate': (0,),
    'os.utime': (0,),
    'shutil.copytree': (1,),
    '_winapi.CopyFile2': (1,),
}
# These change an entry of a folder, and do not follow a link that stands there.
_CHANGE_ENTRIES = {
    'os.link': (0, 1),
    'os.mkdir': (0,),
    'os.remove': (0,),
    'os.rename': (0, 1),
    'os.rmdir': (0,),
    'os.symlink': (1,),
    'shutil.rmtree': (0,),
}
_START_PROGRAMS = (
    'os.exec',
    'os.posix_spawn',
    'os.spawn',
    'os.startfile',
    'os.system',
    'subprocess.Popen',
    '_winapi.CreateProcess',
)
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# These write from compiled code, which raises no audit event. Each has its path's place and name.
_COMPILED_WRITERS = (
    ('cv2', 'imwrite', 0, 'filename'),
    ('cv2', 'imwritemulti', 0, 'filename'),
    ('torch', 'save', 1, 'f'),
    ('torch.jit', 'save', 1, 'f'),
)
_SHARED_VALUES = '/dev/shm/pym-'  # multiprocessing.Value keeps its memory in such a file.
_LOCK_EXCLUSIVE = 2
# The actions of SQLite's authoriser that change nothing. 31 calls a function, and 33 recurses.
_SQL_READS = (
    sqlite3.SQLITE_PRAGMA,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_TRANSACTION,
    31,
    33,
)


@dataclass
class _Rules:
    own_folders: Sequence[str] = ()
    named_folders: Sequence[str] = ()
    has_made_up_sample: bool = False


_RULES = _Rules()


def forbid_writes(own_folders: Sequence[str], named_folders: Sequence[str]) -> None:
    """Refuse all changes outside these folders, for the rest of this process's life.

    ``named_folders`` are those that the user has allowed their code to write.
    """
    _RULES.own_folders = [os.path.join(_resolve(folder), '') for folder in own_folders]
    _RULES.named_folders = [os.path.join(_resolve(folder), '') for folder in named_folders]
    RECORD.is_active = True
    for module, name, place, keyword in _COMPILED_WRITERS:
        register_post_import_hook(functools.partial(_guard_writer, name, place, keyword), module)
    sqlite3.connect = sqlite3.dbapi2.connect = _guard_database(sqlite3.connect)
    sys.addaudithook(_audit)


@contextmanager
def trying_made_up_sample() -> Iterator[None]:
    """Close the named folders too, so that no cache of the user's keeps a sample of our making."""
    _RULES.has_made_up_sample = True
    try:
        yield
    finally:
        _RULES.has_made_up_sample = False


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == 'open':
        if arguments[2] & _WRITING_FLAGS:
            _require_writable(arguments[0])
    elif event in _CHANGE_CONTENTS:
        for place in _CHANGE_CONTENTS[event]:
            _require_writable(arguments[place])
    elif event in _CHANGE_ENTRIES:
        if not _changes_nothing_new(event, arguments):
            for place in _CHANGE_ENTRIES[event]:
                _require_writable(arguments[place], follows_link=False)
    elif event in _START_PROGRAMS:
        if find_own_caller():  # Libraries ask other programs about the machine.
            _refuse('it starts another program', None)
    elif event == 'fcntl.flock' and arguments[1] & _LOCK_EXCLUSIVE:
        # The job could wait for this lock, or hold it and keep the worker waiting.
        _require_writable(os.path.realpath(f'/dev/fd/{arguments[0]}'), 'takes a lock on')


def _changes_nothing_new(event: str, arguments: tuple[Any, ...]) -> bool:
    """Return True for a call that fails anyway, or that is a part of one that was allowed."""
    if event == 'os.mkdir':
        return os.path.lexists(arguments[0])
    if event in ('os.remove', 'os.rmdir') and arguments[-1] not in (None, -1):
        return True  # shutil.rmtree gives names that are relative to an open folder.
    return event != 'os.symlink' and not os.path.lexists(arguments[0])


def _resolve(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))


def _is_writable(path: str, follows_link: bool = True) -> bool:
    folder, name = os.path.split(path)
    real = _resolve(path)
    if name and not follows_link and os.path.islink(path):
        real = os.path.join(_resolve(folder), name)
    allowed = [*_RULES.own_folders, _SHARED_VALUES]
    if not _RULES.has_made_up_sample:
        allowed += _RULES.named_folders
    return path == os.devnull or os.path.join(real, '').startswith(tuple(allowed))


def _require_writable(given: object, action: str = 'writes to', follows_link: bool = True) -> None:
    if not isinstance(given, (str, bytes, os.PathLike)):  # It is a file that is open already.
        return
    path = os.fsdecode(given)
    if not _is_writable(path, follows_link):
        _refuse(
            f'it {action} {shorten_path(path)}, outside the `writable` folders',
            os.path.abspath(path),
        )


def _refuse(reason: str, path: str | None) -> NoReturn:
    caller = find_own_caller()
    if caller and not _RULES.has_made_up_sample:
        note_refusal(caller, reason, path)
        TRIALS.note_refusal(reason)
    raise Refused(reason)


def _guard_writer(name: str, place: int, keyword: str, module: Any) -> None:
    write = getattr(module, name, None)
    if write is None:  # Not every version has each of them.
        return

    @functools.wraps(write)
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        _require_writable(arguments[place] if len(arguments) > place else keywords.get(keyword))
        return write(*arguments, **keywords)

    setattr(module, name, skip_on_import(guarded))


def _guard_database(connect: Callable[..., sqlite3.Connection]) -> Any:
    """A database outside the writable folders can still be read."""

    def guarded(database: Any, *arguments: Any, **keywords: Any) -> sqlite3.Connection:
        path = os.fsdecode(database)
        if path.startswith('file:'):
            path = path[len('file:') :].partition('?')[0]
        if path in ('', ':memory:') or _is_writable(path):
            return connect(database, *arguments, **keywords)
        if not os.path.exists(path):
            _require_writable(path)

        def authorise(action: int, *details: object) -> int:
            if action not in _SQL_READS:
                _require_writable(path)  # SQLite takes an error for a denial.
            return sqlite3.SQLITE_OK

        connection = connect(database, *arguments, **keywords)
        connection.set_authorizer(authorise)
        return connection

    return functools.wraps(connect)(guarded)
