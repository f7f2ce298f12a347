"""Cut a child process off from the job: from its log, its GPUs and its process group."""

from __future__ import annotations

import faulthandler
import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Iterator

import numpy as np

_kept: list[object] = []  # what must not be freed in the child
_rehearsals: list[object] = []


class NoDownload(BaseException):
    """Not an Exception, since libraries catch those and try again for minutes."""


@contextmanager
def opencv_threads_stopped() -> Iterator[None]:
    """Around a fork. The child would wait for threads that it does not have."""
    cv2 = sys.modules.get('cv2')
    threads = cv2.getNumThreads() if cv2 else 1
    if cv2 and threads > 1:
        cv2.setNumThreads(1)
    try:
        yield
    finally:
        if cv2 and threads > 1:
            cv2.setNumThreads(threads)


def try_opencv() -> None:
    """Its decoder takes a lock, which a fork can copy while another thread holds it."""
    if cv2 := sys.modules.get('cv2'):
        cv2.imdecode(np.zeros(1, np.uint8), cv2.IMREAD_COLOR)


@contextmanager
def rehearsal() -> Iterator[None]:
    """CheckLabelRange speaks in the job itself. In here, only what it changes counts."""
    _rehearsals.append(None)
    try:
        yield
    finally:
        _rehearsals.pop()


def is_rehearsal() -> bool:
    return bool(_rehearsals)


def cut_off() -> None:
    gc.freeze()  # the job's garbage may hold GPU memory, or delete temporary files
    for number in (signal.SIGCHLD, signal.SIGALRM, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    with suppress(OSError):  # if memory runs out, the kernel ends this process and not the job
        Path('/proc/self/oom_score_adj').write_text('1000')
    multiprocessing.current_process().daemon = False  # VOCMetric starts processes of its own
    _silence()
    os.environ['CUDA_VISIBLE_DEVICES'] = ''
    if 'torch' in sys.modules:
        _hide_devices(sys.modules['torch'])


def _silence() -> None:
    # logging.disable does not reach MMEngine's loggers, which write into the job's log file.
    logging.Handler.handle = lambda self, record: False  # type: ignore[method-assign]
    warnings.simplefilter('ignore')
    faulthandler.disable()
    _kept.extend([sys.stdout, sys.stderr])
    sys.stdout = sys.stderr = open(os.devnull, 'w', encoding='utf-8')  # noqa: SIM115
    for descriptor in (1, 2):
        os.dup2(sys.stdout.fileno(), descriptor)


def _hide_devices(torch: Any) -> None:
    torch.cuda.is_available = lambda: False
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        members = torch.distributed.distributed_c10d.GroupMember
        _kept.append(members.WORLD)
        members.WORLD = None


@contextmanager
def offline() -> Iterator[None]:
    """Some models fetch weights or vocabularies in their constructors."""

    def refuse(*arguments: object, **keywords: object) -> None:
        raise NoDownload

    originals = socket.getaddrinfo, socket.socket.connect
    socket.getaddrinfo = socket.socket.connect = refuse  # type: ignore[assignment,method-assign]
    try:
        yield
    finally:
        socket.getaddrinfo, socket.socket.connect = originals  # type: ignore[method-assign]
