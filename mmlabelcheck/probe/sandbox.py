"""Keep the model and the hooks from the user's files and from the network, while we try them.

This guards against ordinary code that logs or saves. It is no defence against hostile code.
"""

from __future__ import annotations

import functools
import os
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Iterator, NamedTuple
from unittest.mock import patch

from mmlabelcheck.hosts.openmmlab.runtime.environment import require

# Python's audit events that change a file, with the places of the paths among their arguments.
_CHANGES = {
    'os.mkdir': (0,),
    'os.remove': (0,),
    'os.rmdir': (0,),
    'os.rename': (0, 1),
    'os.link': (1,),
    'os.symlink': (1,),
    'os.truncate': (0,),
    'shutil.rmtree': (0,),
    'sqlite3.connect': (0,),
}
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_CONNECTS = ('socket.getaddrinfo', 'socket.gethostbyname', 'socket.connect', 'socket.sendto')
_STARTS = ('subprocess.Popen', 'os.system', 'os.posix_spawn', 'os.startfile')


class Offline(BaseException):
    """Not an Exception, since libraries catch those and try again for minutes."""


class Refused(PermissionError):
    """Libraries do without their caches when they get this kind of error."""


class _Sandbox(NamedTuple):
    folder: str
    allows_programs: bool
    other_threads: frozenset[int | None]  # They were there before, and are not the trial's.


_open_sandboxes: list[_Sandbox] = []


@contextmanager
def sandbox(folder: str, allows_programs: bool = True) -> Iterator[None]:
    """Files can be written only under ``folder``. Some libraries start a program when imported."""
    _install_audit_hook()
    others = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
    torch, cv2 = require('torch'), require('cv2')
    with ExitStack() as stack:
        stack.enter_context(patch.object(tempfile, 'tempdir', folder))
        # These two write from compiled code, which raises no audit event.
        stack.enter_context(patch.object(torch, 'save', _guard_path(torch.save, place=1)))
        stack.enter_context(patch.object(cv2, 'imwrite', _guard_path(cv2.imwrite, place=0)))
        _open_sandboxes.append(_Sandbox(folder, allows_programs, frozenset(others)))
        stack.callback(_open_sandboxes.pop)
        yield


@functools.lru_cache(maxsize=None)
def _install_audit_hook() -> None:
    """Python cannot remove such a hook, so it is installed once, and idles outside a sandbox."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _open_sandboxes or threading.get_ident() in _open_sandboxes[-1].other_threads:
        return
    if event == 'open' and arguments[2] & _WRITES:
        _require_inside(arguments[0])
    elif event in _CONNECTS:
        raise Offline
    elif event in _STARTS and not _open_sandboxes[-1].allows_programs:
        raise Refused('it starts another program')
    # A name that is relative to an open folder is part of a larger change, which was audited.
    elif event in _CHANGES and not _has_folder_descriptor(event, arguments):
        for place in _CHANGES[event]:
            _require_inside(arguments[place])


def _has_folder_descriptor(event: str, arguments: tuple[Any, ...]) -> bool:
    return event in ('os.remove', 'os.rmdir') and arguments[-1] not in (None, -1)


def _require_inside(path: object) -> None:
    if not _open_sandboxes or not isinstance(path, (str, bytes, os.PathLike)):
        return
    name = os.fsdecode(path)
    folder = os.path.join(os.path.abspath(_open_sandboxes[-1].folder), '')
    is_inside = os.path.join(os.path.abspath(name), '').startswith(folder)
    if not is_inside and name not in (os.devnull, ':memory:'):
        raise Refused(f'it writes to {name}')


def _guard_path(write: Callable[..., Any], place: int) -> Callable[..., Any]:
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        _require_inside(arguments[place] if len(arguments) > place else keywords.get('f'))
        return write(*arguments, **keywords)

    return guarded
