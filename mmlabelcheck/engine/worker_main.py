"""The worker's own side: run tasks, and never outlive or starve the process that started it."""

from __future__ import annotations

import gc
import os
import pickle
import shutil
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from mmlabelcheck.core.errors import describe
from mmlabelcheck.engine import protocol
from mmlabelcheck.engine.mailbox import Mailbox, dump_plain
from mmlabelcheck.probe.trials import Trials
from mmlabelcheck.scan.machine import free_memory

_WATCH_SECONDS = 0.1
_IDLE_SECONDS = 0.005


def main(folder: str, parent: int, memory_share: float) -> NoReturn:
    orders, messages = protocol.open_mailboxes(folder)
    # If memory runs out all the same, Linux ends this process and not the job.
    with suppress(OSError):
        Path('/proc/self/oom_score_adj').write_text('1000')
    # The imports make millions of objects and little garbage, so collect it seldom.
    gc.set_threshold(200_000)
    tempfile.tempdir = folder  # no exit handler runs here that would remove a temporary file
    arguments = folder, parent, memory_share, messages
    threading.Thread(target=_watch, args=arguments, daemon=True).start()
    while True:
        order = orders.take()
        if order is None:
            time.sleep(_IDLE_SECONDS)
            continue
        messages.put(_run(order, messages))
        if order.is_last:
            _exit()


def _run(order: protocol.Order, messages: Mailbox) -> protocol.Finished:
    def show_progress(done: int, total: int) -> None:
        messages.put(protocol.FilesRead(done, total))

    trials = Trials(
        announce=lambda trial: messages.put(trial or protocol.TrialsEnded()),
        failed=order.failed_trials,
    )
    try:
        os.chdir(order.folder)
        sys.path[:], sys.argv[:] = order.import_path, order.arguments
        os.environ.clear()
        os.environ.update(order.environment)
        for result in pickle.loads(order.task)(show_progress, trials):
            messages.put(protocol.Result(result))
    except Exception as error:
        return protocol.Finished(_make_portable(error), traceback.format_exc())
    return protocol.Finished()


def _make_portable(error: Exception) -> Exception:
    with suppress(Exception):
        copy = pickle.loads(dump_plain(error))
        if isinstance(copy, Exception):
            return copy
    return RuntimeError(describe(error))


def _watch(folder: str, parent: int, memory_share: float, messages: Mailbox) -> NoReturn:
    """The share is of the memory that would be free without us, so it shrinks as the job grows."""
    own = psutil.Process()
    with suppress(psutil.NoSuchProcess):
        job = psutil.Process(parent)
        while job.is_running() and job.status() != psutil.STATUS_ZOMBIE:
            used = own.memory_info().rss
            if used > memory_share * (used + free_memory()):
                messages.put(protocol.ShortOfMemory())
                _exit()
            time.sleep(_WATCH_SECONDS)
    for descriptor in (1, 2):  # Windows deletes no file that is open
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    shutil.rmtree(folder, ignore_errors=True)
    _exit()


def _exit() -> NoReturn:
    """At once, since the user's code may have left threads and processes that never end."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(0)


if __name__ == '__main__':
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
