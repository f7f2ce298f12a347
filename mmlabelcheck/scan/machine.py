"""The CPUs and the memory that this process may use, under the limits of Slurm or a container."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from pathlib import Path

MOST_WORKERS = 16
_CGROUPS = Path('/sys/fs/cgroup')
_OWN_CGROUPS = Path('/proc/self/cgroup')
# For each version of cgroups: the controller, the files of the limit and of the use, and the line
# of memory.stat that counts the cached files, which the kernel drops when it needs room.
_MEMORY_FILES = (
    ('', 'memory.max', 'memory.current', 'file'),
    ('memory', 'memory.limit_in_bytes', 'memory.usage_in_bytes', 'total_cache'),
)


def usable_cpus() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count()
    return max(1, min([count or 1, *_cpu_quotas()]))


def default_workers(sharers: int = 1) -> int:
    """``sharers`` is the number of processes that scan on this machine at once.

    Only the whole machine is divided among them. CPUs that Slurm has bound to a task are its own.
    """
    machine = min([os.cpu_count() or 1, *_cpu_quotas()])
    return max(1, min(MOST_WORKERS, usable_cpus(), machine // sharers))


def free_memory() -> int:
    """In bytes."""
    import psutil  # `scan` starts faster without it

    amounts = [psutil.virtual_memory().available]
    for controller, limit_file, use_file, cached in _MEMORY_FILES:
        for group in _find_cgroups(controller):
            with suppress(OSError, ValueError, KeyError):  # absent, or 'max'
                limit, use = (int((group / name).read_text()) for name in (limit_file, use_file))
                figures = dict(map(str.split, (group / 'memory.stat').read_text().splitlines()))
                shared = figures.get('total_shmem') or figures['shmem']  # it cannot go
                amounts.append(limit - use + int(figures[cached]) - int(shared))
    return max(0, min(amounts))


def _cpu_quotas() -> list[int]:
    files = [[group / 'cpu.max'] for group in _find_cgroups('')]
    files += [[one / 'cpu.cfs_quota_us', one / 'cpu.cfs_period_us'] for one in _find_cgroups('cpu')]
    quotas = []
    for paths in files:
        with suppress(OSError, ValueError):  # absent, or 'max'
            quota, period = map(int, ' '.join(path.read_text() for path in paths).split())
            if quota > 0:
                quotas.append(math.ceil(quota / period))
    return quotas


def _find_cgroups(controller: str) -> list[Path]:
    """The groups that hold this process. Version 2 has one tree, whose controller has no name."""
    root = _CGROUPS / controller
    groups = [root]
    with suppress(OSError, ValueError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(':', 2)
            if controller in controllers.split(','):
                own = root / path.lstrip('/')
                groups += [one for one in (own, *own.parents) if root in one.parents]
    return groups
