"""The statement that has failed, and the keys of the config whose values it has used."""

from __future__ import annotations

import ast
import linecache
from functools import lru_cache
from types import FrameType
from typing import Any, Iterator, Sequence

from mmlabelcheck.core.setting import UNSET
from mmlabelcheck.hosts.openmmlab.config.node import Node

_PLAIN = (bool, float, int, str, type(None))
_TOO_COMMON = ('0', '1', '2', 'True', 'False', 'None')


def find_statement(frame: FrameType, line: int) -> ast.stmt | None:
    """Return the innermost statement around this line. Of a block, only its head is kept."""
    statements = _list_statements(frame.f_code.co_filename)
    around = [one for one in statements if one.lineno <= line <= (one.end_lineno or 0)]
    return max(around, key=lambda one: one.lineno, default=None)


@lru_cache(maxsize=32)
def _list_statements(file: str) -> list[ast.stmt]:
    try:
        tree = ast.parse(''.join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # The file has changed since it was imported.
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def list_used_values(frame: FrameType, line: int) -> dict[str, Any]:
    """Return the variables and attributes that the statement at this line names."""
    statement = find_statement(frame, line)
    if statement is None:
        return {}
    head = [node for node in ast.iter_child_nodes(statement) if isinstance(node, ast.expr)]
    used = {}
    for node in (node for part in head for node in ast.walk(part)):
        if isinstance(node, (ast.Attribute, ast.Name)):
            name = node.attr if isinstance(node, ast.Attribute) else node.id
            used[name.lstrip('_')] = _look_up(node, frame)
    return used


def _look_up(node: ast.expr, frame: FrameType) -> Any:
    """No property is evaluated, since that would run more of the code that has failed."""
    if isinstance(node, ast.Name):
        return frame.f_locals.get(node.id, UNSET)
    if not isinstance(node, ast.Attribute):
        return UNSET
    owner = _look_up(node.value, frame)
    entries = owner if isinstance(owner, dict) else getattr(owner, '__dict__', {})
    return entries.get(node.attr, UNSET)


def trace_to_keys(calls: Sequence[tuple[FrameType, int]], parts: Sequence[Node]) -> list[str]:
    """Return the arguments of these parts that the running statements name, or hold the value of.

    ``calls`` and ``parts`` begin with the outermost, and the result with the innermost.
    """
    arguments = [one for part in reversed(parts) for one in _list_arguments(part)]
    keys = []
    for frame, line in reversed(calls):
        used = list_used_values(frame, line)
        values = {repr(one) for one in used.values() if _is_plain(one)} - set(_TOO_COMMON)
        keys += [one.key for one in arguments if one.name in used and repr(one.value) in values]
        keys += [one.key for one in arguments if one.name in used or repr(one.value) in values]
    return list(dict.fromkeys(keys))


def _list_arguments(part: Node) -> Iterator[Node]:
    """A dict without a type, such as test_cfg, holds further arguments of its part."""
    for name in part.arguments() if isinstance(part.value, dict) else ():
        if _is_plain(part[name].value):
            yield part[name]
        elif not part[name]['type']:
            yield from _list_arguments(part[name])


def _is_plain(value: object) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))  # type: ignore[call-overload]
    return type(value) in _PLAIN
