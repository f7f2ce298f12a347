"""Let the user's modules and configs be loaded, although their top level changes files.

A module may clear an output folder or open a log while it is imported. The guard refuses that, and
the functions here then go on as if it had been done. Otherwise nothing could be checked.
"""

from __future__ import annotations

import builtins
import functools
import io
import os
import pathlib
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Iterator

from mmlabelcheck.sandbox.refusals import Refused, find_own_import

_CHANGE_FILES = {
    os: 'chmod link makedirs mkdir remove rename replace rmdir symlink system unlink'.split(),
    shutil: 'copy copy2 copyfile copytree move rmtree'.split(),
    pathlib.Path: 'mkdir rename replace rmdir symlink_to touch unlink write_text'.split(),
}


@contextmanager
def skipping_refused_changes() -> Iterator[None]:
    with ExitStack() as stack:

        def replace(owner: object, name: str, instead: Callable[..., Any] | None = None) -> None:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, skip_on_import(getattr(owner, name), instead))

        for owner, names in _CHANGE_FILES.items():
            for name in names:
                replace(owner, name)
        replace(builtins, 'open', _open_nothing)
        replace(io, 'open', _open_nothing)
        replace(subprocess.Popen, '__init__', _start_nothing)
        yield


def skip_on_import(function: Callable[..., Any], instead: Callable[..., Any] | None = None) -> Any:
    """Wrap a function: a refused call at a module's top level gives 0, or calls ``instead``."""

    @functools.wraps(function)
    def skipping(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except Refused:
            if not find_own_import():
                raise
        return instead(function, *arguments, **keywords) if instead else 0

    return skipping


def _open_nothing(open_file: Any, file: object, mode: str, *arguments: Any, **keywords: Any) -> Any:
    keywords.pop('opener', None)
    return open_file(os.devnull, mode.replace('x', 'w'), *arguments, **keywords)


def _start_nothing(start: Any, process: object, *arguments: Any, **keywords: Any) -> None:
    """Start a program that prints nothing and succeeds. A thread of ours does it, so it may."""
    streams = 'stdin stdout stderr text universal_newlines encoding'.split()
    kept = {name: value for name, value in keywords.items() if name in streams}
    with ThreadPoolExecutor(1) as pool:
        pool.submit(start, process, [sys.executable, '-S', '-c', ''], **kept).result()
