"""Whether the user's code names the labels of a sample, and so may change them."""

from __future__ import annotations

import inspect
from types import CodeType
from typing import Any, Iterator

from mmlabelcheck.hosts.openmmlab.code.classes import STOCK_PACKAGES, overrides, package_of

_LABEL_FIELDS = {'gt_sem_seg', 'gt_instances'}
_LIBRARIES = (*STOCK_PACKAGES, 'torch', 'numpy')


def methods_use_labels(cls: type | None, *methods: str) -> bool:
    own = [getattr(cls, method) for method in methods if overrides(cls, method)]
    return any(uses_labels(function, cls) for function in own)


def uses_labels(function: object, owner: type | None = None) -> bool:
    """The functions and methods of the user's own that it calls count too."""
    waiting: list[Any] = [function]
    seen: set[CodeType] = set()
    while waiting:
        current = inspect.unwrap(waiting.pop())
        code = getattr(current, '__code__', None)
        if code is None or code in seen:
            continue
        seen.add(code)
        for name in _names(code):
            if name in _LABEL_FIELDS:
                return True
            if overrides(owner, name):
                waiting.append(getattr(owner, name))
            helper = current.__globals__.get(name)
            if inspect.isfunction(helper) and package_of(helper) not in _LIBRARIES:
                waiting.append(helper)
    return False


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
        elif isinstance(constant, str):
            yield constant
