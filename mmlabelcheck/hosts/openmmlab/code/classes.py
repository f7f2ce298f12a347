"""What a class derives from, which of its methods are the user's, and which arguments it takes."""

from __future__ import annotations

import inspect
from typing import Any, Iterator, Mapping

from mmlabelcheck.hosts.openmmlab.code.released import (
    RELEASES,
    is_released_class,
    is_released_method,
)

STOCK_PACKAGES = ('mmengine', 'mmcv', *RELEASES, 'mmlabelcheck')
_LIBRARIES = (*STOCK_PACKAGES, 'torch', 'builtins', 'abc', 'typing')


def package_of(thing: object) -> str:
    return str(getattr(thing, '__module__', '')).partition('.')[0]


def is_stock(thing: object) -> bool:
    """A class that the user has added to a clone has the host's package, and is not stock."""
    package = package_of(thing)
    return is_released_class(thing, package) if package in RELEASES else package in STOCK_PACKAGES


def lineage(cls: type | None) -> list[str]:
    """The names of the stock classes that it is or derives from."""
    return [base.__name__ for base in getattr(cls, '__mro__', ()) if is_stock(base)]


def derives_from_package(cls: type | None, package: str) -> bool:
    bases = getattr(cls, '__mro__', ())
    return any(package_of(base) == package and is_stock(base) for base in bases)


def definer(cls: type | None, method: str) -> Any:
    return next((base for base in getattr(cls, '__mro__', ()) if method in vars(base)), None)


def overrides(cls: type | None, *methods: str) -> bool:
    """Whether the user has written or edited one of these methods."""
    return any(
        is_own_method(owner, method) for method in methods if (owner := definer(cls, method))
    )


def name_own_code(cls: type | None, name: str, *methods: str) -> str:
    """How messages call it: by this name, or by the released method that the user has edited."""
    owners = {method: definer(cls, method) for method in methods if overrides(cls, method)}
    if owners and all(map(is_stock, owners.values())):
        method, owner = next(iter(owners.items()))
        return f'your edited {owner.__name__}.{method}'
    return name


def is_own_method(owner: type, method: str) -> bool:
    package = package_of(owner)
    if package in RELEASES:
        return not is_stock(owner) or not is_released_method(owner, method, package)
    return package not in _LIBRARIES


def _initialisers(cls: type | None) -> Iterator[Mapping[str, inspect.Parameter]]:
    """The parameters of each __init__ that a keyword argument can reach."""
    for base in getattr(cls, '__mro__', (object,))[:-1]:
        if '__init__' in vars(base):
            parameters = inspect.signature(base.__init__).parameters
            yield parameters
            if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
                return


def accepts(cls: type | None, argument: str) -> bool:
    return any(argument in parameters for parameters in _initialisers(cls))


def default_of(cls: type | None, argument: str, fallback: object = None) -> object:
    for parameters in _initialisers(cls):
        if argument in parameters:
            default = parameters[argument].default
            return fallback if default is inspect.Parameter.empty else default
    return fallback
