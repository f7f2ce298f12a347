"""What the source of a trainer's dataset class says, which its users edit for their own data.

The source is only parsed. So a literal is read, and anything else is known to be unknown.
"""

from __future__ import annotations

import ast
import copy
import os
from typing import Any, Mapping, NamedTuple

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.pipeline import Pipeline
from mmlabelcheck.formats.common.text import read_file

UNREADABLE = object()  # It stands for a value that the source computes.
_TENSORS = ('FloatTensor', 'Tensor', 'tensor', 'array')
_MOVES = ('cuda', 'to', 'float', 'astype')
_CHANGES = ('update', 'pop', 'append', 'extend')


class Change(NamedTuple):
    """One statement that sets a variable, or an item of it."""

    line: int
    value: Any
    words: frozenset[object]  # These are all its names and constants.
    item: Any = None  # It is None where the whole variable is set.


class DatasetSource:
    """One source file. ``known`` has the values of the names that come from the config."""

    def __init__(self, path: str, known: Mapping[str, Any]) -> None:
        self.path, self._known = path, known
        try:
            tree = ast.parse(read_file(path) if os.path.isfile(path) else '')
        except (SyntaxError, ValueError, RecursionError) as error:
            raise CannotRun(f'cannot read {path}: {error}') from None
        nodes = (one for one in ast.walk(tree) if isinstance(one, ast.stmt))
        self.statements = sorted(nodes, key=lambda one: one.lineno)

    def list_changes(self, name: str) -> list[Change]:
        """Return the statements that set `name` or `self.name`, in their order."""
        changes = []
        for statement in self.statements:
            for target in _list_targets(statement):
                is_an_item = isinstance(target, ast.Subscript)
                if _name_of(target.value if isinstance(target, ast.Subscript) else target) != name:
                    continue
                value = (
                    self._evaluate(statement.value)
                    if isinstance(statement, ast.Assign)
                    else UNREADABLE
                )
                item = self._evaluate(_find_index(target)) if is_an_item else None
                changes.append(Change(statement.lineno, value, list_words(statement), item))
        return changes

    def find(self, name: str) -> Change | None:
        """Return the one value of a variable. It is UNREADABLE if that changes later."""
        changes = self.list_changes(name)
        if len(changes) > 1:
            return changes[0]._replace(value=UNREADABLE)
        return next(iter(changes), None)

    def assume_nothing(self, name: str) -> Pipeline:
        """Return a pipeline under which each finding about the labels is only a warning."""
        return Pipeline(on_batches=(f'the edited {name} of {self.path}, which cannot be read,',))

    def _evaluate(self, node: ast.AST) -> Any:
        # A literal may stand in torch.FloatTensor(...).cuda(), or in np.array(...).
        while isinstance(node, ast.Call):
            if isinstance(node.func, ast.Attribute) and node.func.attr in _MOVES:
                node = node.func.value
            elif _name_of(node.func) in _TENSORS and node.args:
                node = node.args[0]
            else:
                return UNREADABLE
        try:
            return ast.literal_eval(_Substitution(self._known).visit(copy.deepcopy(node)))
        except (ValueError, TypeError):
            return UNREADABLE


class _Substitution(ast.NodeTransformer):
    """Puts the known values in the place of their names."""

    def __init__(self, known: Mapping[str, Any]) -> None:
        self._known = known

    def visit(self, node: ast.AST) -> Any:
        if (name := _name_of(node)) in self._known:
            return ast.Constant(self._known[name])
        return self.generic_visit(node)


def _name_of(node: object) -> str:
    """Return x for both `x` and `self.x`."""
    return str(getattr(node, 'id', getattr(node, 'attr', '')))


def _list_targets(statement: ast.stmt) -> list[ast.expr]:
    """Return x for `x = ...`, `x += ...` and `x.update(...)`."""
    if isinstance(statement, ast.Assign):
        return statement.targets
    if isinstance(statement, ast.AugAssign):
        return [statement.target]
    function = getattr(getattr(statement, 'value', None), 'func', None)
    is_a_change = isinstance(function, ast.Attribute) and function.attr in _CHANGES
    return [function.value] if function and is_a_change else []


def _find_index(target: Any) -> ast.AST:
    """Python 3.8 wraps it in a node of its own."""
    index: ast.AST = target.slice.value if type(target.slice).__name__ == 'Index' else target.slice
    return index


def list_words(statement: ast.AST) -> frozenset[object]:
    nodes = list(ast.walk(statement))
    names = {_name_of(one) or getattr(one, 'arg', '') for one in nodes}
    return frozenset({*names, *(one.value for one in nodes if isinstance(one, ast.Constant))}) - {
        ''
    }


def read_id_table(value: object) -> dict[int, int] | None:
    """Return a dict or a list of whole numbers as a map of 8 bits. None for anything else."""
    table = dict(enumerate(value)) if isinstance(value, (list, tuple)) else value
    if not isinstance(table, dict) or any(type(n) is not int for n in (*table, *table.values())):
        return None
    return {old: new % 256 for old, new in table.items() if old >= 0}
