"""The ranks of `check --launcher`, which exchange their results through PyTorch's store.

A gloo process group would do as well, but its threads take the GIL to free a tensor. At the end of
a short program, that now and then aborts the process or hangs it.
"""

from __future__ import annotations

import functools
import os
import pickle
import re
from datetime import timedelta
from typing import Any

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.hosts.openmmlab.runtime.environment import require

_CHUNK = 2**22  # bytes; the store refuses large values
_LONGEST_WAIT = timedelta(days=1)  # One rank may need hours more for its share than another.


class StoreRanks:
    """Offers the functions of mmengine.dist that a scan needs."""

    def __init__(self, rank: int, world_size: int) -> None:
        meeting = require('torch.distributed').rendezvous('env://', rank, world_size)
        self.store, self.rank, self.size = next(meeting)
        self.store.set_timeout(_LONGEST_WAIT)
        self._round = 0

    def get_rank(self) -> int:
        return int(self.rank)

    def get_world_size(self) -> int:
        return int(self.size)

    def all_gather_object(self, own: object) -> list[Any]:
        """Only rank 0 gets the others."""
        self._round += 1
        if self.rank:
            self._put(f'from {self.rank}', own)
            return [own]
        return [own, *(self._get(f'from {rank}') for rank in range(1, self.size))]

    def broadcast_object_list(self, objects: list[Any]) -> None:
        self._round += 1
        if self.rank:
            objects[:] = self._get('to all')
        else:
            self._put('to all', objects)
        self.all_gather_object(None)  # rank 0 may hold the store, so it leaves last

    def _key(self, name: str, part: object) -> str:
        restarts = os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)
        return f'mmlabelcheck/{restarts}/{self._round}/{name}/{part}'

    def _put(self, name: str, value: object) -> None:
        data = pickle.dumps(value)
        starts = range(0, len(data), _CHUNK)
        for part, start in enumerate(starts):
            self.store.set(self._key(name, part), data[start : start + _CHUNK])
        self.store.set(self._key(name, 'parts'), str(len(starts)))

    def _get(self, name: str) -> Any:
        parts = range(int(self.store.get(self._key(name, 'parts'))))
        return pickle.loads(b''.join(self.store.get(self._key(name, part)) for part in parts))


@functools.lru_cache(maxsize=None)
def ranks_of(launcher: str) -> StoreRanks:
    """One meeting serves every check of this process."""
    return StoreRanks(**_rendezvous(launcher))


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
