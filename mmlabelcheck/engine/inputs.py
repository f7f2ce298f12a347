"""Record every file and folder that this process looks at, so that its result can be reused.

Python announces each file that it opens, and each folder that it lists, to an audit hook. It does
not announce a look at whether a file exists, so those functions are wrapped. Compiled code can
open a file unseen. That is why a check that runs the user's own code is never reused.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.paths import is_library_file
from mmlabelcheck.core.reading import is_missing
from mmlabelcheck.core.report import Inputs
from mmlabelcheck.formats.common.storage import is_local
from mmlabelcheck.scan import cache
from mmlabelcheck.scan.stamps import stamp_entries, stamp_path

_STAT_CALLS = (
    (os, ('stat', 'lstat')),
    (os.path, ('exists', 'isfile', 'isdir')),  # On Windows, these do not call os.stat.
    (Path, ('stat',)),  # Before Python 3.10, it holds a reference to the original os.stat.
)
# After one of these, we do not know which files were read.
_UNSEEN_READS = ('subprocess.Popen', 'os.system', 'socket.connect', 'sqlite3.connect', 'os.chdir')
_KERNEL_FOLDERS = ('/proc/', '/sys/', '/dev/')


class Recorder:
    """Each stamp is taken before the first look, so a change during the check spoils it."""

    def __init__(self) -> None:
        self._files: dict[str, str | None] = {}
        self._folders: dict[str, str | None] = {}
        own_cache = os.path.dirname(cache.location()) + os.sep
        self._scratch: tuple[str, ...] = (*_KERNEL_FOLDERS, own_cache)  # These are no inputs.
        self._has_missed_reads = False

    def start(self) -> None:
        self._note_modules()
        for owner, names in _STAT_CALLS:
            for name in names:
                setattr(owner, name, self._wrap(getattr(owner, name)))
        sys.addaudithook(self._note_event)
        importlib.invalidate_caches()  # Imports then list the folders of sys.path again.

    def list_inputs(self, evidence: Evidence) -> Inputs | None:
        """None if the result may rest on more than the recorded files."""
        if (
            self._has_missed_reads
            or self._runs_own_code(evidence)
            or not _has_read_soundly(evidence)
        ):
            return None
        self._note_modules()
        # In a worker, the temporary folder is a new one each time.
        files = {path: one for path, one in self._files.items() if path != tempfile.tempdir}
        return Inputs(files, dict(self._folders))

    def _runs_own_code(self, evidence: Evidence) -> bool:
        # Only the pipeline tells of own code that is installed, or that stands in a host's clone.
        if any(source.pipeline.custom for source in evidence.setup.sources):
            return True
        # torch generates some modules, with a made-up file or with a temporary one.
        return any(
            _is_own_file(file, name) and os.path.isabs(file) and not file.startswith(self._scratch)
            for name, file in list_module_files().items()
        )

    def _wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(path: Any, *arguments: Any, **keywords: Any) -> Any:
            self._note(path, self._files, stamp_path)
            return function(path, *arguments, **keywords)

        return call

    def _note_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == 'open':
            if not arguments[2] & (os.O_WRONLY | os.O_EXCL | os.O_TRUNC):
                self._note(arguments[0], self._files, stamp_path)
        elif event in ('os.listdir', 'os.scandir'):
            self._note(arguments[0] or '.', self._folders, stamp_entries)
        elif event in ('tempfile.mkdtemp', 'tempfile.mkstemp'):
            self._scratch += (os.path.abspath(arguments[0]),)
        elif event in _UNSEEN_READS and _is_called_by_a_config():
            self._has_missed_reads = True

    def _note(
        self, given: Any, stamps: dict[str, str | None], stamp: Callable[[str], str | None]
    ) -> None:
        if not isinstance(given, (str, bytes, os.PathLike)):  # It is a file descriptor.
            return
        # The path is not normalised, because a link changes where '..' leads.
        path = os.fsdecode(given)
        if path in stamps or path.startswith(self._scratch):
            return
        if '__pycache__' in path:
            with suppress(ValueError):  # Not every file there stands for a source file.
                self._note(importlib.util.source_from_cache(path), stamps, stamp)
            return
        stamps[path] = None  # Taking the stamp looks at the path, and so comes back here.
        stamps[path] = stamp(path)

    def _note_modules(self) -> None:
        for file in list_module_files().values():
            self._note(file, self._files, stamp_path)


@functools.lru_cache(maxsize=None)
def start_recording() -> Recorder:
    """There is one for the process. It never stops, since modules keep what they have read."""
    recorder = Recorder()
    recorder.start()
    return recorder


def list_module_files() -> dict[str, str]:
    # Asking a lazy module for an attribute would import it.
    names = {name: getattr(module, '__dict__', {}) for name, module in list(sys.modules.items())}
    return {name: own['__file__'] for name, own in names.items() if own.get('__file__')}


def _is_called_by_a_config() -> bool:
    """Libraries ask other programs about the machine while they are imported."""
    frames = [frame for frame, _ in traceback.walk_stack(None)]
    return any(
        _is_own_file(one.f_code.co_filename, one.f_globals.get('__name__')) for one in frames
    )


def _is_own_file(file: str, module: object) -> bool:
    from mmlabelcheck.hosts.openmmlab.code.classes import STOCK_PACKAGES

    is_stock = str(module).partition('.')[0] in (*STOCK_PACKAGES, '__main__', '__mp_main__')
    return not is_stock and not is_library_file(file)


def _has_read_soundly(evidence: Evidence) -> bool:
    """A remote file has no stamp, and an error may pass, as when storage was briefly away."""
    setup = evidence.setup
    storages = [one for s in setup.every_source for one in (s.storage, s.image_loading.storage)]
    if any(s.failure for s in setup.sources) or not all(is_local('', one) for one in storages):
        return False
    return all(
        is_local(str(key), None) and (not result.error or is_missing(result))
        for table in evidence.scanned.results.values()
        for key, result in table.items()
    )
