"""A child process with a hard deadline, for code that is not ours.

Its random generators, collective calls, stalled reads and segmentation faults stay in the child.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import sys
import threading
import time
import traceback
import warnings
from multiprocessing import Pipe
from typing import Any, Callable, Generator, Iterator, NoReturn

from mmlabelcheck.model.errors import describe
from mmlabelcheck.observe.isolation import cut_off, opencv_threads_stopped, try_opencv

Work = Callable[[], Generator[Any, Any, None]]
CAN_FORK = hasattr(os, 'fork')
_SECONDS_TO_START = 0.5


class ChildEnded(Exception):
    """The child gave no more results, although it had not finished."""


class Overdue(ChildEnded):
    def __str__(self) -> str:
        return 'the time ran out'


class Killed(ChildEnded):
    """A signal ended the child, or it exited."""

    def __init__(self, number: int | None) -> None:
        self.by_itself = number in (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)
        cause = f'the signal {signal.Signals(number).name}' if number else 'no result'
        super().__init__(f'the process ended with {cause}')


class Finished(Exception):
    """The work has no more results."""


class Child:
    """Runs a generator, one result at a time. Without fork it runs here, with no deadline."""

    def __init__(self, work: Work, threads: int = 1) -> None:
        self._inline = None if CAN_FORK else work()
        self._pid = 0
        if not self._inline and not self._start(work, threads):
            self.close()
            self._start(work, threads)

    def _start(self, work: Work, threads: int) -> bool:
        """False if the child hangs at once, on a lock that another thread held during the fork."""
        self._pipe, theirs = Pipe()
        started, starting = Pipe(duplex=False)
        with opencv_threads_stopped(), warnings.catch_warnings():
            warnings.simplefilter('ignore', DeprecationWarning)  # about threads, as in a DataLoader
            self._pid = os.fork()
            if not self._pid:
                self._pipe.close()
                _live(work, theirs, starting, threads)
        theirs.close()
        starting.close()
        with started:
            return started.poll(_SECONDS_TO_START)

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def next(self, deadline: float | None, reply: object = None) -> Any:
        """``reply`` becomes the value of the generator's last ``yield``."""
        if deadline is not None and time.monotonic() >= deadline:
            raise Overdue
        if self._inline:
            try:
                return self._inline.send(reply)
            except StopIteration:
                raise Finished from None
        seconds = None if deadline is None else deadline - time.monotonic()
        try:
            self._pipe.send_bytes(pickle.dumps((seconds, reply)))
            if not self._pipe.poll(seconds):
                raise Overdue
            result, error, trace = pickle.loads(self._pipe.recv_bytes())
        except (EOFError, OSError):
            raise Killed(self._reap()) from None
        if error:
            raise error from RuntimeError(f'in the child process:\n{trace}')
        return result

    def results(self, deadline: float | None) -> Iterator[Any]:
        with contextlib.suppress(Finished):
            while True:
                yield self.next(deadline)

    def close(self) -> None:
        if self._inline:
            self._inline.close()
            return
        self._pipe.close()
        if self._pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self._reap()

    def _reap(self) -> int | None:
        """The signal that ended it. One that hangs in the kernel's storage code is left behind."""
        pid, self._pid = self._pid, 0
        statuses = []

        def wait() -> None:
            with contextlib.suppress(ChildProcessError):
                statuses.append(os.waitpid(pid, 0)[1])

        if pid:
            waiter = threading.Thread(target=wait, daemon=True)
            waiter.start()
            waiter.join(0.2)
        return os.WTERMSIG(statuses[0]) if statuses and os.WIFSIGNALED(statuses[0]) else None


def _live(work: Work, pipe: Any, starting: Any, threads: int) -> NoReturn:
    """The child never returns into its parent's code, and runs none of its exit handlers."""
    try:
        cut_off()
        try_opencv()
        starting.close()
        if threads == 1:
            _serve(work, pipe, threads)
        else:
            # OpenMP would wait for the parent's worker threads. A new thread gets its own.
            server = threading.Thread(target=_serve, args=(work, pipe, threads))
            server.start()
            server.join()
    finally:
        os._exit(0)


def _serve(work: Work, pipe: Any, threads: int) -> None:
    if 'torch' in sys.modules:
        sys.modules['torch'].set_num_threads(threads)
    generator = work()
    while True:
        seconds, reply = pickle.loads(pipe.recv_bytes())
        # It ends by itself, should its parent be killed first.
        signal.alarm(0 if seconds is None else min(int(seconds) + 5, 10**6))
        try:
            message = pickle.dumps((generator.send(reply), None, ''))
        except StopIteration:
            message = pickle.dumps((None, Finished(), ''))
        except Exception as error:
            message = pickle.dumps((None, _portable(error), traceback.format_exc()))
        signal.alarm(0)
        pipe.send_bytes(message)


def _portable(error: Exception) -> Exception:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(describe(error))
