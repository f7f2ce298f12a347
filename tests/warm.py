"""A real worker whose process is kept from one test to the next."""

import time
from contextlib import suppress

from mmlabelcheck.engine.worker import Worker, _Process


class WarmWorker(Worker):
    idle = []  # processes

    def __init__(self, memory_share, reusable=False):
        self._memory_share, self._reusable = memory_share, True
        self._process = self.idle.pop() if self.idle else _Process(memory_share)
        self._in_background = self.is_busy = False

    def move_to_background(self):
        """A process cannot get its priority back."""

    def close(self):
        with suppress(Exception):
            list(self.results(time.monotonic() + 10))
        if self.is_busy or self._process.popen.poll() is not None:
            super().close()
        elif self._process not in self.idle:
            self.idle.append(self._process)
