"""Load the tensors of a checkpoint. None of the code that it names is run."""

from __future__ import annotations

import collections
import pickle
import types
from typing import Any

from mmlabelcheck.formats.checkpoint import make_stand_in
from mmlabelcheck.hosts.openmmlab.runtime.environment import require

_BUILDERS = ('_rebuild_tensor', '_rebuild_tensor_v2', '_rebuild_tensor_v3', '_rebuild_parameter')


class _Unpickler(pickle.Unpickler):
    """torch itself looks up the types of storage, before it asks this class."""

    def find_class(self, module: str, name: str) -> Any:
        torch = require('torch')
        if (module, name) == ('collections', 'OrderedDict'):
            return collections.OrderedDict
        if module == 'torch._utils' and name in _BUILDERS:
            build = getattr(torch._utils, name)
            return lambda *arguments: build(*arguments)  # A pickle can change what it is given.
        if module == 'torch' and isinstance(vars(torch).get(name), torch.dtype):
            return vars(torch)[name]
        return make_stand_in()


def load_weights(path: str) -> Any:
    """``weights_only`` would refuse the objects that MMEngine saves beside the weights."""
    safe_pickle = types.ModuleType('safe_pickle')
    vars(safe_pickle).update(
        Unpickler=_Unpickler, load=lambda file, **options: _Unpickler(file, **options).load()
    )
    return require('torch').load(path, 'cpu', pickle_module=safe_pickle, weights_only=False)
