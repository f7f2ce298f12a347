"""The plain values in the user's modules, such as a table that a script fills after the import."""

from __future__ import annotations

import ast
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, Iterator, NamedTuple

from mmlabelcheck.core.paths import is_library_file
from mmlabelcheck.hosts.openmmlab.code.classes import STOCK_PACKAGES

_MOST_ITEMS = 100_000
_SCALARS = (type(None), bool, int, float, str)
# A value that a module gets from any other call, such as os.getpid(), belongs to its process.
_PURE_CALLS = ('dict', 'list', 'set', 'tuple', 'range', 'zip', 'enumerate', 'np', 'numpy')


class ModuleState(NamedTuple):
    """By name, which is Class.name for the attribute of a class."""

    values: dict[str, Any]
    others: list[str]  # the names of all that is no plain value


def capture_module_states() -> Iterator[tuple[str, ModuleState]]:
    for name, module in list(sys.modules.items()):
        file = vars(module).get('__file__') if isinstance(module, ModuleType) else None
        is_stock = name.partition('.')[0] in ('__main__', '__mp_main__', 'torch', *STOCK_PACKAGES)
        if is_stock or not isinstance(file, str) or is_library_file(file):
            continue
        state = ModuleState({}, [])
        for path, (owner, attribute) in _list_attributes(module).items():
            if _is_plain(vars(owner)[attribute]):
                state.values[path] = vars(owner)[attribute]
            else:
                state.others.append(path)
        yield name, state


def restore_module_state(module: ModuleType, state: ModuleState) -> None:
    own = {path: vars(owner)[name] for path, (owner, name) in _list_attributes(module).items()}
    # Where a handle has taken the place of None, a flag beside it must not say that it is open.
    if any(path in own and _is_plain(own[path]) for path in state.others):
        return
    computed = _find_computed_names(module)
    for path in state.values.keys() - computed:
        value, (*classes, name) = state.values[path], path.split('.')
        if type(value) is dict and type(own.get(path)) is dict:  # other modules may hold it too
            own[path].clear()
            own[path].update(value)
        elif not classes or classes[0] in own:
            with suppress(AttributeError, TypeError):  # an enumeration refuses it
                setattr(own[classes[0]] if classes else module, name, value)


def _list_attributes(module: ModuleType) -> dict[str, tuple[Any, str]]:
    owners: dict[str, Any] = {'': module}
    for name, value in list(vars(module).items()):
        if isinstance(value, type) and value.__module__ == module.__name__:
            owners[f'{name}.'] = value
    return {
        prefix + name: (owner, name)
        for prefix, owner in owners.items()
        for name in list(vars(owner))
        if not name.startswith('__')
    }


def _is_plain(value: object) -> bool:
    waiting, seen = [value], 0
    while waiting:
        one = waiting.pop()
        if type(one) is dict:
            waiting += [*one, *one.values()]
        elif isinstance(one, (list, tuple, set)) and type(one).__module__ == 'builtins':
            waiting += one
        elif type(one).__module__ == 'numpy':
            seen += getattr(one, 'size', _MOST_ITEMS)
        elif type(one) not in _SCALARS:
            return False
        seen += 1
        if seen > _MOST_ITEMS:
            return False
    return True


def _find_computed_names(module: ModuleType) -> set[str]:
    try:
        tree = ast.parse(Path(module.__file__ or '').read_bytes())
    except (OSError, SyntaxError, ValueError):
        return set(_list_attributes(module))
    bodies = {f'{one.name}.': one.body for one in tree.body if isinstance(one, ast.ClassDef)}
    names = set()
    for prefix, body in {'': tree.body, **bodies}.items():
        for statement in body:
            if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
                continue
            nodes = list(ast.walk(statement))
            if any(isinstance(node, ast.Call) and not _is_pure(node) for node in nodes):
                variables = [node for node in nodes if isinstance(node, ast.Name)]
                names |= {prefix + one.id for one in variables if isinstance(one.ctx, ast.Store)}
    return names


def _is_pure(call: ast.Call) -> bool:
    function = call.func.value if isinstance(call.func, ast.Attribute) else call.func
    return isinstance(function, ast.Name) and function.id in _PURE_CALLS
