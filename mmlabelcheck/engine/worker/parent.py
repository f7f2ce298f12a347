"""Start a worker, and read its results. The worker's own side is in main.py."""

from __future__ import annotations

import math
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Iterator, Sequence

import cloudpickle
import psutil

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.observations import Crash, NotChecked, Stage
from mmlabelcheck.engine.worker import protocol
from mmlabelcheck.sandbox.trials import Trial, TrialKey
from mmlabelcheck.scan.scanner import Progress

_POLL_SECONDS = 0.005
_MOST_RESTARTS = 6
# After so many seconds in one step, a trial counts as stalled.
_PATIENCE = {
    Stage.IMPORT: 600,
    Stage.LABELS: 300,
    Stage.USER_RULES: 120,
    Stage.PIPELINE: 120,
    Stage.BATCH: 120,
    Stage.UPDATE: 120,
    Stage.METRIC: 300,
}
_PATIENCE_OTHERWISE = 1800
# Code that was refused a lock file may ask for it again for ever.
_PATIENCE_AFTER_A_REFUSAL = {Stage.PIPELINE: 8, Stage.DATASET: 60, Stage.IMPORT: 60}
# Beside a job that uses every CPU, a worker of low priority gets about a tenth of its speed.
_SLOWER_IN_THE_BACKGROUND = 10
# The exit statuses of a process whose own code has crashed it.
_CRASHES = {
    **{-number: number.name for number in (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE)},
    -signal.SIGILL: 'SIGILL',
    0xC0000005: 'an access violation',
    0xC0000409: 'an abort',
}


class WorkerEnded(CannotRun):
    """The worker has ended before its task did."""


class Worker:
    """Runs one task at a time. With ``reusable``, it waits for another until it is closed."""

    def __init__(self, limits: protocol.Limits, reusable: bool = False) -> None:
        self._limits, self._reusable = limits, reusable
        self._process = _Process(limits)
        self._in_background = self._is_spent = False
        self.is_busy = False

    def submit(self, task: protocol.Task, progress: Progress | None = None) -> None:
        self._task, self._progress = cloudpickle.dumps(task), progress
        self._failed_trials: dict[TrialKey, Crash | NotChecked] = {}
        if self._is_spent or self.is_busy:
            self._replace_process()
        self._send_order()

    def results(self, until: float = math.inf) -> Iterator[Any]:
        """What the task yields, up to its end or a moment of time.monotonic().

        An error of the task is raised here.
        """
        while self.is_busy:
            # The status comes first, since the worker may write its last messages in between.
            status = self._process.popen.poll()
            message = self._process.messages.take()
            if isinstance(message, protocol.Result):
                yield message.value
            elif message is not None:
                self._note(message)
            elif status is not None:
                self._restart(self._process.describe_exit(), crashed=status in _CRASHES)
            elif self._has_stalled():
                self._restart('the time ran out')
            elif time.monotonic() >= until:
                return
            else:
                time.sleep(_POLL_SECONDS)

    def move_to_background(self) -> None:
        """From now on, the worker gives way to the job."""
        self._in_background = True
        self._process.lower_priority()

    def close(self) -> None:
        self.is_busy, self._is_spent = False, True
        self._process.stop()

    def _send_order(self) -> None:
        self._trial: Trial | None = None
        self.is_busy = True
        self._process.send(
            protocol.Order(
                self._task,
                os.getcwd(),
                _import_path(),
                list(sys.argv),
                _environment(),
                self._failed_trials,
                is_last=not self._reusable,
            )
        )

    def _note(self, message: object) -> None:
        if isinstance(message, Trial):
            self._trial, self._trial_start = message, time.monotonic()
        elif isinstance(message, protocol.TrialsEnded):
            self._trial = None
        elif isinstance(message, protocol.FilesRead) and self._progress:
            self._progress(*message)
        elif isinstance(message, protocol.Call):
            self._process.send(_answer(message, self._progress))
        elif isinstance(message, protocol.ShortOfMemory):
            self._restart('the free memory ran short')
        elif isinstance(message, protocol.Finished):
            self.is_busy, self._is_spent = False, message.is_spent
            if message.error:
                raise message.error from RuntimeError(f'in the worker:\n{message.trace}')

    def _has_stalled(self) -> bool:
        if self._trial is None:
            return False
        stage = self._trial.step.stage
        patience = _PATIENCE.get(stage, _PATIENCE_OTHERWISE)
        if self._in_background:
            patience *= _SLOWER_IN_THE_BACKGROUND
        if self._trial.refusal:
            patience = _PATIENCE_AFTER_A_REFUSAL.get(stage, patience)
        return time.monotonic() - self._trial_start > patience

    def _restart(self, cause: str, crashed: bool = False) -> None:
        """A new worker does the task again, without the trial that has ended this one."""
        trial = self._trial
        self.close()
        if trial is None or len(self._failed_trials) >= _MOST_RESTARTS:
            raise WorkerEnded(cause)
        self._failed_trials[trial.key] = trial.describe_failure(cause, crashed)
        self._replace_process()
        self._send_order()

    def _replace_process(self) -> None:
        self._process.stop()
        self._process, self._is_spent = _Process(self._limits), False
        if self._in_background:
            self._process.lower_priority()


def _answer(call: protocol.Call, progress: Progress | None) -> protocol.Answer:
    arguments = [
        progress if progress and isinstance(one, protocol.ProgressOfTheParent) else one
        for one in call.arguments
    ]
    try:
        return protocol.Answer(call.function(*arguments))
    except CannotRun as error:
        return protocol.Answer(error=error)


class _Process:
    """The interpreter, and the temporary folder that holds its mailbox and its output."""

    def __init__(self, limits: protocol.Limits) -> None:
        folder = tempfile.mkdtemp(prefix='mmlabelcheck-')
        made = _make_folders([*filter(None, [limits.cache]), *limits.writable])
        self.messages = protocol.open_mailbox(folder)
        self._output = Path(folder, protocol.OUTPUT)
        self.popen = start_interpreter(folder, self._output)
        self.stop = weakref.finalize(self, _stop, self.popen, folder, made, os.getpid())
        self._writer: threading.Thread | None = None
        self.send(limits)

    def send(self, message: object) -> None:
        """A thread writes it, since a pipe blocks until the worker reads."""
        arguments = self._writer, self.popen.stdin, pickle.dumps(message)
        self._writer = threading.Thread(target=_write_after, args=arguments, daemon=True)
        self._writer.start()

    def describe_exit(self) -> str:
        status = self.popen.returncode
        if status in _CRASHES:
            return f'the process ended with {_CRASHES[status]}'
        if status < 0:
            return f'the worker was ended by the signal {-status}'
        text = f'the worker ended with the exit status {status}'
        with suppress(OSError, IndexError):
            text += f' ({self._output.read_text(errors="replace").splitlines()[-1][:200]})'
        return text

    def lower_priority(self) -> None:
        with suppress(psutil.Error, OSError):
            for process in _family(self.popen):
                process.nice(getattr(psutil, 'BELOW_NORMAL_PRIORITY_CLASS', 10))
                # On Linux each thread has a priority of its own, and an id like a process.
                for thread in process.threads() if psutil.LINUX else ():
                    os.setpriority(os.PRIO_PROCESS, thread.id, 10)


def _write_after(earlier: threading.Thread | None, pipe: IO[bytes], data: bytes) -> None:
    if earlier:
        earlier.join()
    rest = memoryview(data)
    with suppress(OSError, ValueError):  # The worker has ended, which `results` reports.
        while rest:
            rest = rest[pipe.write(rest) :]


def _make_folders(folders: Sequence[str]) -> list[str]:
    """Return those that were missing. Landlock can open only a folder that exists."""
    made = []
    for folder in folders:
        with suppress(OSError):
            os.makedirs(folder)
            made.append(folder)
    return made


def start_interpreter(folder: str, output: Path) -> subprocess.Popen[bytes]:
    # The encoding in which the hosts open text files has to be that of the job.
    interpreter = [sys.executable, '-X', f'utf8={sys.flags.utf8_mode}']
    with output.open('wb') as file:
        return subprocess.Popen(
            [*interpreter, '-m', 'mmlabelcheck.engine.worker.main', folder, str(os.getpid())],
            bufsize=0,
            cwd=folder,
            env={**_environment(), 'PYTHONPATH': os.pathsep.join(_import_path())},
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=file,
        )


def _family(popen: subprocess.Popen[bytes]) -> list[psutil.Process]:
    """A metric may start processes. In a venv on Windows, the worker itself is a child too."""
    if popen.poll() is not None:
        return []
    process = psutil.Process(popen.pid)
    return [process, *process.children(recursive=True)]


def _stop(popen: subprocess.Popen[bytes], folder: str, made: Sequence[str], owner: int) -> None:
    if os.getpid() != owner:  # a forked data loader has inherited this finalizer
        return
    with suppress(psutil.Error):
        for process in _family(popen):
            with suppress(psutil.Error):
                process.kill()
    # A worker that hangs in the kernel's storage code cannot die yet, and is left behind.
    with suppress(subprocess.TimeoutExpired):
        popen.wait(1)
    if popen.stdin:
        popen.stdin.close()
    shutil.rmtree(folder, ignore_errors=True)
    for unused in made:
        with suppress(OSError):  # Only an empty folder can be removed in this way.
            os.rmdir(unused)


def _import_path() -> list[str]:
    return [os.path.abspath(entry) for entry in sys.path]


def _environment() -> dict[str, str]:
    """Without the GPUs, and without the address at which the job's ranks meet."""
    kept = {k: v for k, v in os.environ.items() if k not in ('MASTER_ADDR', 'MASTER_PORT')}
    # Windows would drop a variable whose value is empty.
    return {**kept, 'CUDA_VISIBLE_DEVICES': '-1'}
