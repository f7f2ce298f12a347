"""The ranks of a distributed job, or of `check --launcher`."""

from __future__ import annotations

import os
import re
from contextlib import contextmanager
from typing import Any, Callable, Iterator, Sequence, TypeVar

from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.report import Report
from mmlabelcheck.engine.launchers import ranks_of
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.scan.scanner import Share

LAUNCHERS = ('none', 'pytorch', 'slurm')
_Value = TypeVar('_Value')


class Ranks:
    """This process among the ranks. ``dist`` is like mmengine.dist, or None for one process."""

    def __init__(self, dist: Any = None) -> None:
        self.dist = dist
        self.rank: int = dist.get_rank() if dist else 0
        self.size: int = dist.get_world_size() if dist else 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: _Value) -> _Value:
        """Every rank gets the value that the leader gives."""
        values = [value]
        if self.size > 1:
            self.dist.broadcast_object_list(values)
        return value if self.leads else values[0]

    def take_share(self, values: Sequence[_Value]) -> Sequence[_Value]:
        """The shares of all ranks, one after the other, have the order of ``values``."""
        start = len(values) * self.rank // self.size
        end = len(values) * (self.rank + 1) // self.size
        return values[start:end]

    def gather(self, value: _Value) -> Sequence[_Value]:
        """The leader gets the value of each rank."""
        return self.dist.all_gather_object(value) if self.size > 1 else [value]

    def wait_for_all(self) -> None:
        self.gather(None)
        self.broadcast(None)

    def exchange(
        self, read: Callable[[], Share], judge: Callable[[Sequence[Share]], Report]
    ) -> Report:
        """Each rank makes two collective calls whatever goes wrong, so none waits for ever."""
        share = Share({})  # the leader reads what a failed rank has left
        failure: Exception | None = None
        try:
            share = read()
        except Exception as error:
            failure = error
        shares = self.dist.all_gather_object(share)
        verdict: Report | str = ''
        if self.leads:
            try:
                if failure:
                    raise failure
                verdict = judge(shares)
            except Exception as error:
                failure, verdict = error, describe(error)
        verdict = self.broadcast(verdict)
        if isinstance(verdict, Report):
            return verdict
        raise failure if self.leads and failure else CannotRun(f'rank 0 failed with {verdict}')

    @contextmanager
    def waiting_for_the_leader(self) -> Iterator[None]:
        """No rank leaves this block before the leader does.

        A launcher kills all ranks as soon as one ends with an error, and the leader may still be
        writing the report.
        """
        try:
            yield
        finally:
            self.broadcast(None)

    def count_neighbours(self) -> int:
        """The ranks on this machine. Slurm writes their number as in 4(x2),3."""
        names = 'LOCAL_WORLD_SIZE', 'SLURM_NTASKS_PER_NODE', 'SLURM_TASKS_PER_NODE'
        numbers = (re.match(r'[1-9]\d*', os.environ.get(name, '')) for name in names)
        return next((int(number[0]) for number in numbers if number), 1)


def join_ranks(launcher: str) -> Ranks:
    if launcher not in LAUNCHERS:
        raise CannotRun(f'unknown launcher {launcher!r}; the launchers are {", ".join(LAUNCHERS)}')
    if launcher == 'none':
        return Ranks()
    dist = require('mmengine.dist')
    return Ranks(dist if dist.is_distributed() else ranks_of(launcher))
