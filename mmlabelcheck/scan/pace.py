"""Whether one thread reads, or all of them."""

from __future__ import annotations

from typing import NamedTuple

_QUICK_SECONDS = 0.0003  # of CPU for a file; beyond this, most of the work is outside the GIL
_SECONDS_TO_MEASURE = 0.09


class Moment(NamedTuple):
    """How far a scan has come."""

    seconds: float
    cpu_seconds: float
    files: int


class Pace:
    """Small files in memory are read faster by one thread: each system call hands over the GIL.

    On slow storage the same files need all threads. Only a trial can tell the two apart.
    """

    def __init__(self, start: Moment) -> None:
        self.one_thread = False
        self._last = start
        self._rate_of_all = 0.0
        self._slow_turns = 0
        self._next_trial = start.seconds
        self._pause = 0.25  # it doubles, so that trials which fail cost ever less

    def update(self, now: Moment) -> None:
        seconds, files = now.seconds - self._last.seconds, now.files - self._last.files
        if seconds < _SECONDS_TO_MEASURE:
            return
        cpu_seconds = now.cpu_seconds - self._last.cpu_seconds
        are_quick, has_waited = cpu_seconds < _QUICK_SECONDS * files, cpu_seconds < seconds / 2
        rate, self._last = files / seconds, now
        self._slow_turns = self._slow_turns + 1 if rate < self._rate_of_all else 0
        # A busy turn may be slow only because Python has collected its garbage.
        if self.one_thread and self._slow_turns >= (1 if has_waited else 2):
            self.one_thread = False
            self._next_trial = now.seconds + self._pause
            self._pause = min(2 * self._pause, 4)
        elif not self.one_thread and are_quick and now.seconds >= self._next_trial:
            self.one_thread, self._rate_of_all = True, rate
            self._slow_turns = 0
