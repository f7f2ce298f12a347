"""Record every file and folder that this process looks at, and tell later whether one has changed.

Python announces to an audit hook each file that it opens, and each folder that it lists. It does
not announce a look at whether a file exists, so those functions are wrapped.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, Optional

from mmlabelcheck.scan import cache
from mmlabelcheck.scan.stamps import stamp_entries, stamp_path
from mmlabelcheck.scan.workers import run_batches

Stamps = Dict[str, Optional[str]]  # by path
_STAT_CALLS = (
    (os, ('stat', 'lstat', 'access')),
    (os.path, ('exists', 'isfile', 'isdir')),  # On Windows, these do not call os.stat.
    (Path, ('stat',)),  # Before Python 3.10, it holds a reference to the original os.stat.
)
_KERNEL_FOLDERS = ('/proc/', '/sys/')  # Not /dev, since people keep data in /dev/shm.
_LINKS_OUT = frozenset(['..', 'cwd', 'root'])
_BATCH = 256


@dataclass
class Inputs:
    """Each stamp is taken before the first look, so a change during the check spoils it."""

    files: Stamps = field(default_factory=dict)
    folders: Stamps = field(default_factory=dict)

    def are_unchanged(self, workers: int) -> bool:
        looks: list[Any] = [(stamp_entries, *one) for one in self.folders.items()]
        looks += [(stamp_path, *one) for one in self.files.items()]
        unchanged: list[str] = []

        def compare(batch: list[Any], stop: threading.Event) -> None:
            if all(stamp(path) == old for stamp, path, old in batch):
                unchanged.extend(path for _, path, _ in batch)
            else:
                stop.set()

        batches = [looks[start : start + _BATCH] for start in range(0, len(looks), _BATCH)]
        run_batches(batches, compare, workers, lambda: None, files_done=unchanged.__len__)
        return len(unchanged) == len(looks)


@contextmanager
def recording_inputs() -> Iterator[Inputs]:
    """Record the inputs of a block in a worker, with the modules that are imported already."""
    recorder = _Recorder()
    for file in list_module_files().values():
        recorder.note_file(file)
    sys.addaudithook(recorder.note_event)
    importlib.invalidate_caches()  # Imports then list the folders of sys.path again.
    with ExitStack() as stack:
        stack.callback(setattr, recorder, 'is_on', False)  # Python cannot remove an audit hook.
        for owner, names in _STAT_CALLS:
            for name in names:
                stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, recorder.wrap(getattr(owner, name)))
        yield recorder.inputs
        for file in list_module_files().values():  # Compiled ones are loaded unannounced.
            recorder.note_file(file)


def list_module_files() -> dict[str, str]:
    """Return the file of each imported module that has one on a disk."""
    # Asking a lazy module for an attribute would import it.
    files = {
        name: getattr(module, '__dict__', {}).get('__file__')
        for name, module in list(sys.modules.items())
    }
    generated = tempfile.gettempdir()  # torch writes some of its modules there.
    return {
        name: file
        for name, file in files.items()
        if isinstance(file, str) and os.path.isabs(file) and not file.startswith(generated)
    }


class _Recorder:
    def __init__(self) -> None:
        self.inputs, self.is_on = Inputs(), True
        worker_folder = os.path.dirname(tempfile.gettempdir())  # It is a new one each time.
        self._no_inputs = (worker_folder, cache.location())

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(path: Any, *arguments: Any, **keywords: Any) -> Any:
            self.note_file(path)
            return function(path, *arguments, **keywords)

        return call

    def note_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == 'open':
            self.note_file(arguments[0])
        elif event in ('os.listdir', 'os.scandir'):
            self._note(arguments[0] or '.', self.inputs.folders, stamp_entries)

    def note_file(self, path: object) -> None:
        self._note(path, self.inputs.files, stamp_path)

    def _note(self, given: object, stamps: Stamps, stamp: Callable[[str], str | None]) -> None:
        if not self.is_on or not isinstance(given, (str, bytes, os.PathLike)):
            return
        path = os.fsdecode(given)  # It is not normalised, because a link changes where '..' leads.
        if path.endswith('.pyc'):
            with suppress(ValueError):  # Not every such file stands for a source file.
                path = importlib.util.source_from_cache(path)
        if path in stamps or path.startswith(self._no_inputs) or _is_of_the_kernel(path):
            return
        stamps[path] = None  # Taking the stamp looks at the path, and so comes back here.
        stamps[path] = stamp(path)


def _is_of_the_kernel(path: str) -> bool:
    """Return True for a file about the machine. Some links there lead to ordinary folders."""
    return path.startswith(_KERNEL_FOLDERS) and _LINKS_OUT.isdisjoint(path.split('/'))
