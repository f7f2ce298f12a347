"""The keyword arguments that a class takes, followed through ``**kwargs`` into its bases."""

from __future__ import annotations

import ast
import inspect
import textwrap
from functools import lru_cache
from typing import Any, NamedTuple, Sequence

from mmlabelcheck.hosts.openmmlab.code.classes import overrides

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class Signature(NamedTuple):
    """What a constructor takes by keyword."""

    names: Sequence[str] = ()
    required: Sequence[str] = ()
    takes_any: bool = True  # Some code looks into its ``**kwargs``, or we cannot tell.


@lru_cache(maxsize=None)
def read_signature(cls: Any) -> Signature:
    """Follow ``**kwargs`` for as long as each constructor only hands them to the next."""
    if not inspect.isclass(cls) or overrides(cls, '__new__'):
        return Signature()
    names: list[str] = []
    required: list[str] = []
    passed: set[str] = set()  # A subclass passes these itself, and so many more by position.
    by_position = 0
    for base in (base for base in cls.__mro__[:-1] if '__init__' in vars(base)):
        constructor = vars(base)['__init__']
        if not inspect.isfunction(constructor):
            return Signature(names, required)
        parameters = list(inspect.signature(constructor).parameters.values())[1:]
        named = [one for one in parameters if one.kind in _NAMED][by_position:]
        new = [one for one in named if one.name not in passed and one.name not in names]
        names += [one.name for one in new]
        if hasattr(constructor, '__wrapped__'):  # A decorator may rename or supply arguments.
            return Signature(names, required)
        required += [one.name for one in new if one.default is one.empty]
        rest = next((one.name for one in parameters if one.kind is one.VAR_KEYWORD), None)
        if rest is None:
            return Signature(names, required, takes_any=False)
        call = _find_call_of_the_base(base, rest)
        if call is None:
            return Signature(names, required)
        passed.update(keyword.arg for keyword in call.keywords if keyword.arg)
        by_position = sum(not isinstance(one, ast.Starred) for one in call.args)
    # Where a base's package is missing, the hosts put `object` in its place.
    return Signature(names, required, takes_any=cls.__init__ is not object.__init__)


def _find_call_of_the_base(cls: type, rest: str) -> ast.Call | None:
    """Return ``super().__init__(..., **rest)``, if that is the only use of ``rest``."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(vars(cls)['__init__'])))
    except (OSError, SyntaxError):  # A notebook's class has no source.
        return None
    uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == rest]
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        unpacked = [keyword.value for keyword in call.keywords if keyword.arg is None]
        if uses and unpacked == uses and _is_next_constructor(call.func, cls):
            return call
    return None


def _is_next_constructor(function: ast.expr, cls: type) -> bool:
    """``super(Other, self)`` would pass over some of the bases."""
    owner = function.value if isinstance(function, ast.Attribute) else None
    if not isinstance(owner, ast.Call) or getattr(owner.func, 'id', '') != 'super':
        return False
    return not owner.args or getattr(owner.args[0], 'id', '') == cls.__name__
