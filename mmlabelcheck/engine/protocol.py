"""What a worker and the process that started it say to each other."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.observations import Observation
from mmlabelcheck.engine.mailbox import Mailbox
from mmlabelcheck.probe.trials import TrialKey, Trials
from mmlabelcheck.scan.scanner import Progress

# What a worker runs. It yields ever fuller results.
Task = Callable[[Progress, Trials], Iterator[Any]]


class Order(NamedTuple):
    """A task, and the state of the process that wants it done."""

    task: bytes  # pickled, since it can be loaded only once the import path is set
    folder: str
    import_path: Sequence[str]
    arguments: Sequence[str]
    environment: Mapping[str, str]
    failed_trials: Mapping[TrialKey, Observation]
    is_last: bool  # the worker exits after it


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


class ShortOfMemory(NamedTuple):
    """The worker exits, so that the job keeps the memory that it needs."""


def open_mailboxes(folder: str) -> tuple[Mailbox, Mailbox]:
    """That of the orders, and that of the worker's messages."""
    return Mailbox(Path(folder, 'orders')), Mailbox(Path(folder, 'messages'))
