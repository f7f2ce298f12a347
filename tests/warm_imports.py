"""What the server of warm.py loads before it forks a worker."""

import gc
import importlib

from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators

allow_missing_operators()
for host in ('mmseg', 'mmdet'):
    for part in ('datasets', 'engine', 'evaluation', 'models'):
        importlib.import_module(f'{host}.{part}')
for ours in ('engine.check', 'engine.job_check', 'probe.prober', 'plugin.hook'):
    importlib.import_module(f'mmlabelcheck.{ours}')
gc.freeze()
