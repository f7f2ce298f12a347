"""Share a scan among the ranks of a distributed job."""

from __future__ import annotations

import os
import re
import types
from contextlib import contextmanager
from typing import Callable, Iterator

from mmlabelcheck.api.session import Session
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.model.errors import CannotRun, describe
from mmlabelcheck.model.report import Report
from mmlabelcheck.scan.workers import default_workers

LAUNCHERS = ('none', 'pytorch', 'slurm')


class DistributedScan:
    """One rank's part in a check. ``dist`` is mmengine.dist, or None for a single process."""

    def __init__(self, dist: types.ModuleType | None = None, group: object = None) -> None:
        self.dist, self.group = dist, group
        self.rank: int = dist.get_rank() if dist else 0
        self.size: int = dist.get_world_size() if dist else 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def run(self, start: Callable[[], Session]) -> tuple[Session | None, Report]:
        """Every rank gets the leader's report, or raises if the leader fails.

        Each rank makes exactly two collective calls whatever goes wrong, so none waits for ever.
        """
        if self.dist is None or self.size == 1:
            session = start()
            return session, session.report()
        own: Session | None = None
        failure: BaseException | None = None
        try:
            own = start()
            own.scanner.workers = own.options.workers or default_workers(self._local_size())
            own.read({}, self.rank, self.size)
        except Exception as error:
            failure = error
        # The leader reads what a failed rank left.
        share = own.scanner.share() if own and not self.leads else {}
        shares = self.dist.all_gather_object(share, self.group)
        verdict: list[Report | str | None] = [None]
        if self.leads:
            try:
                if own is None:
                    raise failure or CannotRun('no session')
                for share in shares:
                    own.scanner.absorb(share)
                verdict = [own.report()]
            except Exception as error:
                failure, verdict = error, [describe(error)]
        self.dist.broadcast_object_list(verdict, group=self.group)
        if isinstance(verdict[0], Report):
            return own, verdict[0]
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
                self.dist.broadcast_object_list([None], group=self.group)

    def _local_size(self) -> int:
        on_this_machine = os.environ.get('LOCAL_WORLD_SIZE') or os.environ.get(
            'SLURM_NTASKS_PER_NODE'
        )
        return int(on_this_machine) if on_this_machine and on_this_machine.isdigit() else 1


@contextmanager
def launched(launcher: str) -> Iterator[DistributedScan]:
    if launcher not in LAUNCHERS:
        raise CannotRun(f'unknown launcher {launcher!r}; the launchers are {", ".join(LAUNCHERS)}')
    if launcher == 'none':
        yield DistributedScan()
        return
    dist, torch_dist = require('mmengine.dist'), require('torch.distributed')
    if dist.is_distributed():
        yield DistributedScan(dist)
        return
    # MMEngine's own start-up selects a GPU, which reading files does not need.
    torch_dist.init_process_group('gloo', **_rendezvous(launcher))
    # A group's threads end only when its last reference goes. One that still frees a tensor while
    # Python exits aborts the process. Modules that the hosts import keep the default group for
    # ever, as a default argument, so we send nothing through that one.
    ranks = DistributedScan(dist, torch_dist.new_group())
    try:
        yield ranks
    finally:
        torch_dist.destroy_process_group()
        ranks.group = None


def _rendezvous(launcher: str) -> dict[str, int]:
    names = ('RANK', 'WORLD_SIZE') if launcher == 'pytorch' else ('SLURM_PROCID', 'SLURM_NTASKS')
    if launcher == 'slurm' and 'SLURM_NODELIST' in os.environ:
        os.environ.setdefault('MASTER_ADDR', _first_node(os.environ['SLURM_NODELIST']))
        os.environ.setdefault('MASTER_PORT', '29500')
    for name in (*names, 'MASTER_ADDR', 'MASTER_PORT'):
        if name not in os.environ:
            starter = 'torchrun' if launcher == 'pytorch' else 'srun'
            raise CannotRun(f'--launcher {launcher} needs {name}; start the command with {starter}')
    return {'rank': int(os.environ[names[0]]), 'world_size': int(os.environ[names[1]])}


def _first_node(nodes: str) -> str:
    """The first name of a Slurm node list such as gpu[03-06,09],cpu1."""
    return re.sub(r'\[(\d+)[^\]]*\]', r'\1', nodes).partition(',')[0]
