"""What the server of warm.py loads before it forks a worker."""

import gc
import importlib
import inspect
import pkgutil

import torch

import mmlabelcheck
from mmlabelcheck.hosts.openmmlab.code import released, signatures
from mmlabelcheck.hosts.openmmlab.config import shipped
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators
from mmlabelcheck.hosts.openmmlab.runtime.parcels import list_registries

allow_missing_operators()
for host in ('mmseg', 'mmdet'):
    for part in ('datasets', 'engine', 'evaluation', 'models', 'visualization'):
        importlib.import_module(f'{host}.{part}')
    # These read only the installed host, which no test changes.
    shipped.list_shipped_dicts(host)
    released._recorded_hashes(host)
for registry in list_registries().values():
    for cls in filter(inspect.isclass, registry.module_dict.values()):
        signatures.read_signature(cls)
for module in pkgutil.walk_packages(mmlabelcheck.__path__, 'mmlabelcheck.'):
    if not module.name.endswith(('__main__', '.fragment')):  # These two act when they are imported.
        importlib.import_module(module.name)
torch.optim.SGD([torch.zeros(1)], lr=1)  # The first optimiser imports the compiler.
gc.freeze()
