"""Threads that stop at a deadline. The decoders release the GIL."""

from __future__ import annotations

import math
import threading
import time
from typing import Callable, Sequence, TypeVar

from mmlabelcheck.scan.pace import Moment, Pace

Item = TypeVar('Item')
_TICK_SECONDS = 0.1


def run_batches(
    batches: Sequence[Item],
    work: Callable[[Item, threading.Event], None],
    workers: int,
    tick: Callable[[], None],
    deadline: float | None = None,
    files_done: Callable[[], int] = lambda: 0,
) -> None:
    """Call ``work`` on each batch, and ``tick`` in this thread now and then.

    ``work`` must look at the event between files. A thread that is stuck in slow storage at the
    deadline is left behind, which an executor would not allow. With ``files_done``, all threads
    but the first pause while that is faster.
    """
    queue, stop, lock = iter(batches), threading.Event(), threading.Lock()
    errors: list[BaseException] = []

    all_may_work = threading.Event()
    all_may_work.set()

    def serve(is_first: bool) -> None:
        try:
            while (is_first or all_may_work.wait()) and not stop.is_set():
                with lock:
                    batch = next(queue, None)
                if batch is None:
                    return
                work(batch, stop)
        except BaseException as error:
            errors.append(error)
            stop.set()

    def left() -> float:
        return math.inf if deadline is None else deadline - time.monotonic()

    def now() -> Moment:
        return Moment(time.monotonic(), time.process_time(), files_done())

    if left() <= 0:
        return
    threads = [
        threading.Thread(target=serve, args=[number == 0], daemon=True)
        for number in range(min(workers, len(batches)))
    ]
    pace = Pace(now())
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive() and left() > 0:
                thread.join(min(_TICK_SECONDS, left()))
                tick()
                pace.update(now())
                if pace.one_thread and threads[0].is_alive():
                    all_may_work.clear()
                else:
                    all_may_work.set()
            all_may_work.set()
    finally:
        stop.set()
        all_may_work.set()
        grace = time.monotonic() + 2 * _TICK_SECONDS
        for thread in threads:
            if thread.is_alive():
                thread.join(max(0, grace - time.monotonic()))
        tick()
    if errors:
        raise errors[0]
