"""The worker's own side: run tasks, and never outlive or starve the process that started it."""

from __future__ import annotations

import gc
import importlib.util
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
from typing import Any, BinaryIO, Callable, NoReturn, Sequence

import psutil

from mmlabelcheck.core.errors import describe
from mmlabelcheck.core.secrets import remember_secrets
from mmlabelcheck.core.user_rules import USER_RULES
from mmlabelcheck.engine.worker import protocol
from mmlabelcheck.engine.worker.mailbox import Mailbox, dump_plain
from mmlabelcheck.formats.images.decoder_warnings import STDERR_FILE
from mmlabelcheck.sandbox import landlock
from mmlabelcheck.sandbox.outside import CALL_THE_PARENT
from mmlabelcheck.sandbox.refusals import list_refusals
from mmlabelcheck.sandbox.trials import TRIALS
from mmlabelcheck.sandbox.writes import forbid_writes
from mmlabelcheck.scan.machine import free_memory
from mmlabelcheck.scan.scanner import Progress

_WATCH_SECONDS = 0.1


def main(folder: str, parent: int) -> NoReturn:
    """The limits and then the orders arrive on the standard input."""
    orders = os.fdopen(os.dup(0), 'rb')
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # The user's code must not read the orders.
    messages, limits = protocol.open_mailbox(folder), _receive(orders)
    # If memory runs out all the same, Linux ends this process and not the job.
    with suppress(OSError):
        Path('/proc/self/oom_score_adj').write_text('1000')
    # The imports make millions of objects and little garbage, so collect it seldom.
    gc.set_threshold(200_000)
    # This thread starts before Landlock binds, so that it can still remove the worker's folder.
    arguments = folder, parent, limits.memory_share, messages
    threading.Thread(target=_watch, args=arguments, daemon=True).start()
    _enter_sandbox(folder, limits)

    def show_progress(done: int, total: int) -> None:
        messages.put(protocol.FilesRead(done, total))

    def call_the_parent(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        given = [
            protocol.ProgressOfTheParent() if one is show_progress else one for one in arguments
        ]
        messages.put(protocol.Call(function, given))
        answer = _receive(orders)
        if answer.error:
            raise answer.error
        return answer.value

    STDERR_FILE.append(os.path.join(folder, protocol.OUTPUT))
    CALL_THE_PARENT.append(call_the_parent)
    TRIALS.tell_the_parent = lambda trial: messages.put(trial or protocol.TrialsEnded())
    while True:
        order = _receive(orders)
        finished = _run(order, messages, show_progress)
        messages.put(finished._replace(is_spent=bool(USER_RULES or list_refusals())))
        if order.is_last:
            _exit()


def _receive(orders: BinaryIO) -> Any:
    try:
        return pickle.load(orders)
    except (EOFError, pickle.UnpicklingError):  # The parent has ended, and `_watch` will see that.
        threading.Event().wait()


def _enter_sandbox(folder: str, limits: protocol.Limits) -> None:
    # No exit handler runs here that would remove a temporary file.
    tempfile.tempdir = os.path.join(folder, 'temporary')
    os.mkdir(tempfile.tempdir)
    # A package that was installed without its bytecode would be compiled in every worker.
    torch = importlib.util.find_spec('torch')
    if limits.cache and torch and torch.cached and not os.path.exists(torch.cached):
        sys.pycache_prefix = os.path.join(limits.cache, 'bytecode')
    else:
        sys.dont_write_bytecode = True
    own_folders = [folder, limits.cache] if limits.cache else [folder]
    landlock.restrict_to([*own_folders, *limits.writable])
    forbid_writes(own_folders, limits.writable)


def _run(order: protocol.Order, messages: Mailbox, show_progress: Progress) -> protocol.Finished:
    TRIALS.failed = order.failed_trials
    try:
        os.chdir(order.folder)
        sys.path[:], sys.argv[:] = order.import_path, order.arguments
        os.environ.clear()
        os.environ.update(order.environment)
        os.environ.update(dict.fromkeys(protocol.TEMPORARY_FOLDERS, tempfile.gettempdir()))
        remember_secrets({})  # Loading the config may already fail with one in its message.
        for result in pickle.loads(order.task)(show_progress):
            messages.put(protocol.Result(result))
    except Exception as error:
        return protocol.Finished(_make_portable(error), traceback.format_exc())
    except BaseException as error:  # After sys.exit(), a thread could keep the process alive.
        print(describe(error), file=sys.stderr, flush=True)
        _exit(1)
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


def _exit(status: int = 0) -> NoReturn:
    """At once, since the user's code may have left threads and processes that never end."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(status)


if __name__ == '__main__':
    main(sys.argv[1], int(sys.argv[2]))
