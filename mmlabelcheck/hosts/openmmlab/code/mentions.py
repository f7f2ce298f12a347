"""Whether the user's code mentions a name, and so may change what that name stands for.

This decides only whether a finding has to wait until the real code has been seen to run.
"""

from __future__ import annotations

import inspect
from types import CodeType
from typing import Any, Collection, Iterator, Sequence

from mmlabelcheck.hosts.openmmlab.code.classes import (
    STOCK_PACKAGES,
    is_own_method,
    overrides,
    package_of,
)

LABEL_FIELDS = ('gt_sem_seg', 'gt_instances')
_LIBRARIES = (*STOCK_PACKAGES, 'torch', 'numpy')


def methods_mention(cls: type | None, methods: Sequence[str], names: Collection[str]) -> bool:
    """Only the methods that the user has written or edited count, in the class and its bases."""
    return any(
        mentions(vars(base)[method], names, cls)
        for base in getattr(cls, '__mro__', ())
        for method in methods
        if method in vars(base) and is_own_method(base, method)
    )


def mentions(function: object, names: Collection[str], owner: type | None = None) -> bool:
    """The functions and methods of the user's own that it calls count too."""
    waiting: list[Any] = [function]
    seen: set[CodeType] = set()
    while waiting:
        current = inspect.unwrap(waiting.pop())
        code = getattr(current, '__code__', None)
        if code is None or code in seen:
            continue
        seen.add(code)
        for name in _list_names(code):
            if name in names:
                return True
            if overrides(owner, name):
                waiting.append(getattr(owner, name))
            helper = current.__globals__.get(name)
            if inspect.isfunction(helper) and package_of(helper) not in _LIBRARIES:
                waiting.append(helper)
    return False


def _list_names(value: object) -> Iterator[str]:
    if isinstance(value, CodeType):
        value = (*value.co_names, *value.co_varnames, *value.co_consts)
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _list_names(item)


def constructors_mention(cls: type, name: str) -> bool:
    """Return True if a constructor spells the name before one takes it as an argument."""
    constructors = [inspect.unwrap(vars(base).get('__init__', len)) for base in cls.__mro__]
    for constructor in filter(inspect.isfunction, constructors):
        if name in inspect.signature(constructor).parameters:
            break
        if name in _list_names(constructor.__code__.co_consts):
            return True
    return False


def list_texts(cls: type | None, with_keywords: bool = True) -> set[str]:
    """Return the texts in the methods of a class. The keywords of a call are a tuple of texts."""
    members = [member for base in getattr(cls, '__mro__', ()) for member in vars(base).values()]
    functions = map(inspect.unwrap, filter(inspect.isfunction, members))
    constants = [constant for one in functions for constant in one.__code__.co_consts]
    kept = tuple(one for one in constants if with_keywords or not isinstance(one, tuple))
    return set(_list_names(kept))
