"""Code and config values of this process, packed for another process.

cloudpickle packs what can be imported by its name, and what a script or a notebook defines by its
value. So the other process never runs that script.
"""

from __future__ import annotations

import io
import pickle
import sys
from contextlib import ExitStack
from typing import Any, NamedTuple

import cloudpickle

from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.hosts.openmmlab.runtime.environment import require

_MOST_BYTES = 2**28


class Parcel(NamedTuple):
    """One value. It is packed alone, so that one that cannot be packed costs no other."""

    name: str
    data: bytes = b''
    failure: str = ''  # why it could not be packed

    def open(self) -> Any:
        failure = self.failure
        if not failure:
            try:
                return pickle.loads(self.data)
            except (Exception, SystemExit) as error:
                failure = describe(error)
        raise CannotRun(f'{self.name} cannot be handed to another process: {failure}')


def pack(values: dict[Any, tuple[str, object]], refused: tuple[object, ...]) -> dict[Any, Parcel]:
    """Each value is given with its name. One that leads to a ``refused`` object is not packed."""
    with ExitStack() as stack:
        # A module that starts the job while it is imported would start it again over there.
        for module in list(sys.modules.values()):
            if getattr(getattr(module, '__dict__', {}).get('__spec__'), '_initializing', False):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return {key: _pack(name, value, refused) for key, (name, value) in values.items()}


def _pack(name: str, value: object, refused: tuple[object, ...]) -> Parcel:
    data = _LimitedBuffer()
    try:
        _Pickler(data, refused).dump(value)
    except Exception as error:
        return Parcel(name, failure=describe(error))
    return Parcel(name, data.getvalue())


class _LimitedBuffer(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MOST_BYTES:
            raise MemoryError(f'it refers to more than {_MOST_BYTES >> 20} MB of data')
        return super().write(data)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, refused: tuple[object, ...]) -> None:
        super().__init__(file)
        self._refused = refused

    def reducer_override(self, value: Any) -> Any:
        if any(value is one for one in self._refused):
            raise TypeError(f"it refers to the job's {type(value).__name__}")
        if type(value).__module__ == 'mmengine.registry.registry':
            for address, registry in list_registries().items():
                if registry is value:
                    return find_registry, (address,)
        return super().reducer_override(value)


def list_registries() -> dict[tuple[str, ...], Any]:
    """By their address: the name of MMEngine's root registry, and the scopes below it."""
    module = require('mmengine.registry')
    found = {}
    waiting: list[tuple[tuple[str, ...], Any]] = [
        ((name,), one) for name, one in vars(module).items() if type(one) is module.Registry
    ]
    while waiting:
        address, registry = waiting.pop()
        found[address] = registry
        waiting += [((*address, scope), child) for scope, child in registry.children.items()]
    return found


def find_registry(address: tuple[str, ...]) -> Any:
    registry = getattr(require('mmengine.registry'), address[0])
    for scope in address[1:]:
        if scope not in registry.children:
            require(f'{scope}.registry')
        registry = registry.children[scope]
    return registry
