"""Import the user's modules a second time, without repeating what that has done for the job.

A module may clear an output folder or open a log while it is imported. In the worker, that would
destroy the files of the running job.
"""

from __future__ import annotations

import builtins
import functools
import io
import os
import pathlib
import shutil
import sys
import tempfile
import types
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Iterator

from mmlabelcheck.core.paths import is_library_file

_CHANGE_FILES = {
    os: ('mkdir', 'makedirs', 'remove', 'unlink', 'rmdir', 'rename', 'replace', 'symlink'),
    shutil: ('rmtree', 'move', 'copy', 'copy2', 'copyfile', 'copytree'),
    pathlib.Path: ('mkdir', 'unlink', 'rmdir', 'rename', 'replace', 'touch', 'symlink_to'),
}
_replays: list[object] = []


@contextmanager
def replaying_imports() -> Iterator[None]:
    """In here, the top level of the user's modules changes no file, variable or working folder."""
    variables, folder = dict(os.environ), os.getcwd()
    with ExitStack() as stack:

        def replace(owner: object, name: str, wrap: Callable[..., Any]) -> None:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, wrap(getattr(owner, name)))

        for owner, names in _CHANGE_FILES.items():
            for name in names:
                replace(owner, name, _skip_in_a_replay)
        for owner in (builtins, io):
            replace(owner, 'open', _discard_writes_in_a_replay)
        _replays.append(None)
        stack.callback(_replays.pop)
        try:
            yield
        finally:
            os.chdir(folder)
            os.environ.update(variables)


def _skip_in_a_replay(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def skip(*arguments: Any, **keywords: Any) -> Any:
        path = next(iter([*arguments, *keywords.values()]), None)
        return None if _is_replayed(path) else function(*arguments, **keywords)

    return skip


def _discard_writes_in_a_replay(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def discard(file: Any, mode: str = 'r', *arguments: Any, **keywords: Any) -> Any:
        if not set(mode).isdisjoint('wax') and _is_replayed(file):
            file, mode = os.devnull, mode.replace('x', 'w')
            keywords.pop('opener', None)
        return function(file, mode, *arguments, **keywords)

    return discard


def _is_replayed(path: object) -> bool:
    """Whether the module that is being imported is the user's. Temporary files are harmless."""
    if not _replays or not isinstance(path, (str, os.PathLike)):
        return False
    if os.path.abspath(path).startswith(tempfile.gettempdir()):
        return False
    frame: types.FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != '<module>':
        frame = frame.f_back
    if frame is None or frame.f_globals.get('__name__') in ('__main__', '__mp_main__'):
        return False
    return not is_library_file(frame.f_code.co_filename)
