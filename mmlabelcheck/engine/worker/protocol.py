"""What a worker and the process that started it say to each other."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.observations import Crash, NotChecked
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.worker.mailbox import Mailbox
from mmlabelcheck.sandbox.trials import TrialKey
from mmlabelcheck.scan import cache
from mmlabelcheck.scan.scanner import Progress

OUTPUT = 'output'  # This file in a worker's folder takes all that it prints.
# Compiled code looks for its temporary folder in these. An optimiser makes the last one.
TEMPORARY_FOLDERS = ('TMPDIR', 'TEMP', 'TMP', 'TORCHINDUCTOR_CACHE_DIR')
# What a worker runs. It yields ever fuller results.
Task = Callable[[Progress], Iterator[Any]]


class Order(NamedTuple):
    """A task, and the state of the process that wants it done."""

    task: bytes  # pickled, since it can be loaded only once the import path is set
    folder: str
    import_path: Sequence[str]
    arguments: Sequence[str]
    environment: Mapping[str, str]
    failed_trials: Mapping[TrialKey, Crash | NotChecked]
    is_last: bool  # the worker exits after it


class Limits(NamedTuple):
    """What a worker may use. They hold for its whole life."""

    memory_share: float  # of the free memory
    cache: str | None = None  # This is the folder of our cache, if that is in use.
    writable: Sequence[str] = ()  # The user's code may write into these folders.

    @classmethod
    def from_options(cls, options: Options, memory_share: float) -> Limits:
        folder = os.path.abspath(cache.find_folder()) if options.use_cache else None
        return cls(memory_share, folder, options.writable_folders)


class Call(NamedTuple):
    """A function of ours that the parent is to run, because it writes files."""

    function: Callable[..., Any]
    arguments: Sequence[Any]


class ProgressOfTheParent:
    """In the arguments of a call, it stands for the function that shows the progress."""

    def __call__(self, done: int, total: int) -> None:
        pass


class Answer(NamedTuple):
    """What that function has returned, or has raised."""

    value: Any = None
    error: Exception | None = None


class Result(NamedTuple):
    """Something that the task has yielded."""

    value: Any


class FilesRead(NamedTuple):
    """How far the current scan is."""

    done: int
    total: int


class TrialsEnded(NamedTuple):
    """The worker has come back from the real code."""


class Finished(NamedTuple):
    """The task has returned, or has raised ``error``."""

    error: Exception | None = None
    trace: str = ''
    is_spent: bool = False  # The user's code has left something that another config must not meet.


class ShortOfMemory(NamedTuple):
    """The worker exits, so that the job keeps the memory that it needs."""


def open_mailbox(folder: str) -> Mailbox:
    """Return the mailbox for the messages of the worker that has this folder."""
    return Mailbox(Path(folder, 'messages'))
