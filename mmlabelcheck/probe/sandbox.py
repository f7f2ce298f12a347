"""Keep a trial from the network, and keep the job's hooks from the user's files too.

This guards against ordinary code that logs or saves. It is no defence against hostile code.
"""

from __future__ import annotations

import functools
import os
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, ContextManager, Iterator, NamedTuple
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
    folder: str | None  # With None, any file can be written.
    allows_programs: bool
    other_threads: frozenset[int | None]  # They were there before, and are not the trial's.


_open_sandboxes: list[_Sandbox] = []


@contextmanager
def _watch(folder: str | None, allows_programs: bool) -> Iterator[None]:
    _install_audit_hook()
    if _open_sandboxes:
        others = _open_sandboxes[-1].other_threads
    else:
        others = frozenset(one.ident for one in threading.enumerate()) - {threading.get_ident()}
    _open_sandboxes.append(_Sandbox(folder, allows_programs, others))
    try:
        yield
    finally:
        _open_sandboxes.pop()


def offline() -> ContextManager[None]:
    """For the model, which may need to write a cache, or to compile an operator."""
    return _watch(None, allows_programs=True)


@contextmanager
def sandbox(folder: str, allows_programs: bool = True) -> Iterator[None]:
    """Files can be written only under ``folder``. Some libraries start a program when imported."""
    torch, cv2 = require('torch'), require('cv2')
    with ExitStack() as stack:
        stack.enter_context(patch.object(tempfile, 'tempdir', folder))
        # An optimiser imports torch's compiler, which makes this folder.
        stack.enter_context(patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=folder))
        # These two write from compiled code, which raises no audit event.
        stack.enter_context(patch.object(torch, 'save', _guard_path(torch.save, place=1)))
        stack.enter_context(patch.object(cv2, 'imwrite', _guard_path(cv2.imwrite, place=0)))
        stack.enter_context(_watch(folder, allows_programs))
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
    allowed = _open_sandboxes[-1].folder if _open_sandboxes else None
    if allowed is None or not isinstance(path, (str, bytes, os.PathLike)):
        return
    name = os.fsdecode(path)
    folder = os.path.join(os.path.abspath(allowed), '')
    is_inside = os.path.join(os.path.abspath(name), '').startswith(folder)
    if not is_inside and name not in (os.devnull, ':memory:'):
        raise Refused(f'it writes to {name}')


def _guard_path(write: Callable[..., Any], place: int) -> Callable[..., Any]:
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        _require_inside(arguments[place] if len(arguments) > place else keywords.get('f'))
        return write(*arguments, **keywords)

    return guarded
