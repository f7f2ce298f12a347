"""The limits that a container or Slurm sets, from files as the kernel writes them."""

import os

import pytest
from kit import write

from mmlabelcheck.scan import machine


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, '_CGROUPS', tmp_path / 'cgroup')
    monkeypatch.setattr(machine, '_OWN_CGROUPS', tmp_path / 'own')
    write('own', '4:memory:/slurm/job_7\n3:cpu,cpuacct:/slurm/job_7\n0::/slurm/job_7/task_0\n')


def cpus(monkeypatch, in_all, bound):
    monkeypatch.setattr(os, 'cpu_count', lambda: in_all)
    monkeypatch.setattr(os, 'sched_getaffinity', lambda _: range(bound), raising=False)


@pytest.mark.parametrize(
    'files, expected',
    [
        ({'cpu.max': '150000 100000'}, 2),
        ({'cpu.max': 'max 100000'}, 8),
        ({'slurm/job_7/cpu.max': '300000 100000'}, 3),
        ({'cpu/cpu.cfs_quota_us': '400000', 'cpu/cpu.cfs_period_us': '100000'}, 4),
        ({'cpu/cpu.cfs_quota_us': '-1', 'cpu/cpu.cfs_period_us': '100000'}, 8),
    ],
)
def test_a_quota_of_cpus(cgroups, monkeypatch, files, expected):
    cpus(monkeypatch, 8, 8)
    for name, text in files.items():
        write(f'cgroup/{name}', text)
    assert machine.usable_cpus() == expected


@pytest.mark.parametrize('bound, expected', [(64, 8), (8, 8), (5, 5)])
def test_cpus_that_are_bound_to_a_task_are_not_divided_again(cgroups, monkeypatch, bound, expected):
    cpus(monkeypatch, 64, bound)
    assert machine.default_workers(sharers=8) == expected


@pytest.mark.parametrize(
    'folder, names, figures',
    [
        ('slurm/job_7', ('max', 'current'), 'anon 500\nfile 300\nshmem 100\n'),
        (
            'memory/slurm/job_7',
            ('limit_in_bytes', 'usage_in_bytes'),
            'cache 1\nshmem 1\ntotal_cache 300\ntotal_shmem 100\n',
        ),
    ],
)
def test_cached_files_count_as_free_memory_and_shared_memory_does_not(
    cgroups, folder, names, figures
):
    assert machine.free_memory() > 10**6
    for name, amount in zip(names, (1000, 800)):
        write(f'cgroup/{folder}/memory.{name}', f'{amount}\n')
    write(f'cgroup/{folder}/memory.stat', figures)
    assert machine.free_memory() == 400
