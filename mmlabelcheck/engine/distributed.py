"""Share a scan among the ranks of a distributed job."""

from __future__ import annotations

import os
from contextlib import contextmanager
from typing import Any, Callable, Iterator, Sequence

from mmlabelcheck.engine.launchers import ranks_of
from mmlabelcheck.engine.session import Session
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.model.errors import CannotRun, describe
from mmlabelcheck.model.report import Report
from mmlabelcheck.scan.scanner import Results
from mmlabelcheck.scan.workers import default_workers

LAUNCHERS = ('none', 'pytorch', 'slurm')


class DistributedScan:
    """One rank's part in a check. ``dist`` is like mmengine.dist, or None for one process."""

    def __init__(self, dist: Any = None) -> None:
        self.dist = dist
        self.rank: int = dist.get_rank() if dist else 0
        self.size: int = dist.get_world_size() if dist else 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def run(self, start: Callable[[], Session]) -> tuple[Session | None, Report]:
        """Every rank gets the leader's report, or raises if the leader fails."""
        if self.dist is None or self.size == 1:
            session = start()
            return session, session.report()
        sessions: list[Session] = []

        def read() -> Results:
            sessions.append(start())
            return self.own_share(sessions[0])

        def conclude(shares: Sequence[Results]) -> Report:
            for share in shares:
                sessions[0].scanner.absorb(share)
            return sessions[0].report()

        report = self.exchange(read, conclude)
        return next(iter(sessions), None), report

    def own_share(self, session: Session) -> Results:
        """Read this rank's files, and return what the leader needs of them."""
        if self.size > 1:
            session.scanner.workers = session.options.workers or default_workers(self._local_size())
        session.read({}, self.rank, self.size)
        return {} if self.leads else session.scanner.share()

    def exchange(
        self, read: Callable[[], Results], conclude: Callable[[Sequence[Results]], Report]
    ) -> Report:
        """Each rank makes two collective calls whatever goes wrong, so none waits for ever."""
        if self.dist is None or self.size == 1:
            return conclude([read()])
        share: Results = {}  # the leader reads what a failed rank left
        failure: BaseException | None = None
        try:
            share = read()
        except Exception as error:
            failure = error
        shares = self.dist.all_gather_object(share)
        verdict: list[Report | str | None] = [None]
        if self.leads:
            try:
                if failure:
                    raise failure
                verdict = [conclude(shares)]
            except Exception as error:
                failure, verdict = error, [describe(error)]
        self.dist.broadcast_object_list(verdict)
        if isinstance(verdict[0], Report):
            return verdict[0]
        raise failure if self.leads and failure else CannotRun(f'rank 0 failed with {verdict[0]}')

    @contextmanager
    def waiting_for_the_leader(self) -> Iterator[None]:
        """No rank leaves this block before the leader does.

        A launcher kills all ranks as soon as one ends with an error, and the leader may still be
        writing the report.
        """
        try:
            yield
        finally:
            if self.dist is not None and self.size > 1:
                self.dist.broadcast_object_list([None])

    def _local_size(self) -> int:
        on_this_machine = os.environ.get('LOCAL_WORLD_SIZE') or os.environ.get(
            'SLURM_NTASKS_PER_NODE'
        )
        return int(on_this_machine) if on_this_machine and on_this_machine.isdigit() else 1


def launched(launcher: str) -> DistributedScan:
    if launcher not in LAUNCHERS:
        raise CannotRun(f'unknown launcher {launcher!r}; the launchers are {", ".join(LAUNCHERS)}')
    if launcher == 'none':
        return DistributedScan()
    dist = require('mmengine.dist')
    return DistributedScan(dist if dist.is_distributed() else ranks_of(launcher))
