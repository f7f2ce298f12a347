"""All that a program has changed in the hosts, as data, so that a worker can do the same."""

from __future__ import annotations

import functools
import os
import sys
import types
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Iterator, Mapping, NamedTuple

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.paths import is_library_file
from mmlabelcheck.core.user_rules import USER_RULES, UserRule
from mmlabelcheck.hosts.imports import loading_user_code
from mmlabelcheck.hosts.openmmlab.code.classes import STOCK_PACKAGES, is_stock, package_of
from mmlabelcheck.hosts.openmmlab.code.released import RELEASES
from mmlabelcheck.hosts.openmmlab.runtime.environment import is_installed, require
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators
from mmlabelcheck.hosts.openmmlab.runtime.module_state import (
    ModuleState,
    capture_module_states,
    restore_module_state,
)
from mmlabelcheck.hosts.openmmlab.runtime.parcels import (
    Parcel,
    find_registry,
    list_registries,
    pack,
)
from mmlabelcheck.sandbox.refusals import Abandoned

_BACKENDS = 'mmengine.fileio.backends'
_PATCHED_PACKAGES = ('mmcv', 'mmengine.dataset', 'mmengine.fileio', 'mmengine.model', *RELEASES)
_LIBRARIES = ('torch', *STOCK_PACKAGES)
_LIBRARY_PREFIXES = tuple(f'{package}.' for package in _LIBRARIES)
# What a patch may be wrapped in, and the attribute that holds its function.
_WRAPPERS: dict[type, str] = {
    staticmethod: '__func__',
    classmethod: '__func__',
    property: 'fget',
    functools.partial: 'func',
    functools.partialmethod: 'func',
}


class _Attribute(NamedTuple):
    module: str
    path: str  # a name in the module, or a class and a name in that


class _Backend(NamedTuple):
    table: str
    name: str


class _Registered(NamedTuple):
    registry: tuple[str, ...]
    name: str


# These decide how a file is read, and need no torch.
_READING_SETTINGS = (
    _Attribute('PIL.Image', 'MAX_IMAGE_PIXELS'),
    _Attribute('PIL.ImageFile', 'LOAD_TRUNCATED_IMAGES'),
)
_IMAGE_BACKEND = _Attribute('mmcv.image.io', 'imread_backend')


@dataclass(frozen=True)
class World:
    """The classes that a program has registered, its patches, storage backends and rules."""

    parcels: Mapping[_Attribute | _Backend | _Registered, Parcel]
    # The same in one piece, so that a script's classes keep sharing its variables.
    together: Parcel
    module_states: Mapping[str, ModuleState]
    user_rules: Mapping[str, Parcel]  # by their names

    @classmethod
    def capture(cls, refused: tuple[object, ...] = ()) -> World:
        """``refused`` are the job's model and runner, which are never copied."""
        values: dict[Any, tuple[str, object]] = {}
        for setting in (*_READING_SETTINGS, _IMAGE_BACKEND):
            if setting.module in sys.modules:
                values[setting] = setting.path, getattr(sys.modules[setting.module], setting.path)
        if 'mmengine' in sys.modules:
            for place, value in (*_own_backends(), *_own_classes(), *_patches(), *_metainfos()):
                values[place] = place[-1], value
        parcels = pack(values, refused)
        sound = {place: value for place, (_, value) in values.items() if not parcels[place].failure}
        (together,) = pack({'': ('the code', sound)}, refused).values()
        rules = pack({name: ('it', rule) for name, rule in USER_RULES.items()}, refused)
        return cls(parcels, together, dict(capture_module_states()), rules)

    def restore_storage(self) -> None:
        """All that reading the label files needs."""
        with replaying_imports():
            self._restore_storage()
        self.restore_module_states()

    def restore_code(self) -> None:
        with replaying_imports():
            self._restore_code()
            self._restore_user_rules()
        self.restore_module_states()

    def restore_module_states(self) -> None:
        """Of those modules that this process has imported by now."""
        for name in self.module_states.keys() & sys.modules.keys():
            restore_module_state(sys.modules[name], self.module_states[name])

    def _restore_storage(self) -> None:
        if any(isinstance(place, _Backend) for place in self.parcels):
            _prepare_the_hosts()
        for place, parcel in self.parcels.items():
            if isinstance(place, _Backend):
                try:
                    backend = parcel.open()
                except CannotRun as error:
                    backend = _make_stand_in(place.name, str(error))
                getattr(require(_BACKENDS), place.table)[place.name] = backend
            elif isinstance(place, _Attribute) and place in _READING_SETTINGS:
                _set_attribute(place, parcel.open())

    def _restore_user_rules(self) -> None:
        for name, parcel in self.user_rules.items():
            try:
                USER_RULES[name] = parcel.open()
            except CannotRun as error:
                USER_RULES.setdefault(name, UserRule(name, 'warning', None, str(error)))

    def _restore_code(self) -> None:
        if len(self.parcels) > len(_READING_SETTINGS) or self.user_rules:
            _prepare_the_hosts()
        values = {}
        with suppress(CannotRun):
            values = self.together.open()
        # Every import comes first, since a module fails if a name that it registers is taken.
        classes = {}
        for place, parcel in self.parcels.items():
            if isinstance(place, _Registered):
                try:
                    classes[place] = values[place] if place in values else parcel.open()
                    find_registry(place.registry).import_from_location()
                except (CannotRun, KeyError) as error:
                    classes[place] = _make_stand_in(place.name, str(error))
        for place, cls in classes.items():
            with suppress(CannotRun, KeyError):
                find_registry(place.registry).module_dict[place.name] = cls
        for place, parcel in self.parcels.items():
            if place == _IMAGE_BACKEND:
                require('mmcv').use_backend(parcel.open())
            elif isinstance(place, _Attribute):
                _set_attribute(place, values[place] if place in values else parcel.open())


@contextmanager
def replaying_imports() -> Iterator[None]:
    """Load modules that the program has loaded already. What it has set since then stays."""
    variables, folder = dict(os.environ), os.getcwd()
    try:
        with loading_user_code():
            yield
    finally:
        os.chdir(folder)
        os.environ.update(variables)


def has_own_code() -> bool:
    """Return True if the hosts in this process have been given a class, a backend or a patch."""
    has_classes = not all(is_stock(cls) for _, cls in _own_classes())
    return has_classes or bool([*_own_backends(), *_patches()])


def _prepare_the_hosts() -> None:
    if is_installed('mmcv'):
        allow_missing_operators()


def _make_stand_in(name: str, why: str) -> type:
    """Return a class in the place of one that could not be handed over. Nothing can build it."""

    def refuse(self: object, *arguments: object, **keywords: object) -> None:
        raise Abandoned(why)

    return type(name, (), {'__init__': refuse, '__module__': '__main__'})


def _set_attribute(place: _Attribute, value: object) -> None:
    *classes, name = place.path.split('.')
    setattr(functools.reduce(getattr, classes, require(place.module)), name, value)


def _own_backends() -> Iterator[tuple[_Backend, object]]:
    for table in ('backends', 'prefix_to_backends'):
        for name, backend in getattr(require(_BACKENDS), table).items():
            if package_of(backend) != 'mmengine':
                yield _Backend(table, name), backend


def _own_classes() -> Iterator[tuple[_Registered, object]]:
    """MMEngine registers the optimisers of other libraries itself, and the worker needs none."""
    for address, registry in list_registries().items():
        for name, cls in registry.module_dict.items() if address[0] != 'OPTIMIZERS' else ():
            if package_of(cls) not in _LIBRARIES or _is_outside_the_host(cls):
                yield _Registered(address, name), cls


def _is_outside_the_host(cls: Any) -> bool:
    """A module that was added to a clone need not be imported by its package."""
    parent = sys.modules.get(str(cls.__module__).rpartition('.')[0])
    return package_of(cls) in RELEASES and not hasattr(parent, getattr(cls, '__name__', ''))


def _patches() -> Iterator[tuple[_Attribute, object]]:
    """The user's functions in the hosts' modules and classes."""
    for name, module in list(sys.modules.items()):
        if not name.startswith(_PATCHED_PACKAGES) or name.partition('.')[0] not in STOCK_PACKAGES:
            continue
        for attribute, value in list(vars(module).items()):
            if _is_own_function(value):
                yield _Attribute(name, attribute), _unwrap_name(value)
            elif isinstance(value, type) and value.__module__ == name:
                for member, inner in vars(value).items():
                    if _is_own_function(inner):
                        yield _Attribute(name, f'{attribute}.{member}'), _unwrap_name(inner)


def _metainfos() -> Iterator[tuple[_Attribute, object]]:
    """Notebooks often assign their own class names to a stock dataset."""
    for address, registry in list_registries().items():
        for cls in registry.module_dict.values() if address[0] == 'DATASETS' else ():
            module = sys.modules.get(getattr(cls, '__module__', ''))
            is_imported = getattr(module, getattr(cls, '__name__', ''), None) is cls
            if is_imported and package_of(cls) in RELEASES and 'METAINFO' in vars(cls):
                yield _Attribute(cls.__module__, f'{cls.__name__}.METAINFO'), cls.METAINFO


def _is_own_function(value: object) -> bool:
    while attribute := _WRAPPERS.get(type(value)):
        value = getattr(value, attribute)
    if not isinstance(value, types.FunctionType):
        return False
    module = value.__globals__.get('__name__') or ''
    if module.startswith(_LIBRARY_PREFIXES) or module in _LIBRARIES or module not in sys.modules:
        return False
    return not is_library_file(value.__code__.co_filename)


def _unwrap_name(function: Any) -> object:
    """A wrapper has the name of the function that it wraps, and would be packed as that name."""
    if not isinstance(function, types.FunctionType) or not hasattr(function, '__wrapped__'):
        return function
    parts = function.__code__, function.__globals__, None, function.__defaults__
    copy = types.FunctionType(*parts, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
