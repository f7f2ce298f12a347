"""Find the configs that inherit from others, without running any of them."""

from __future__ import annotations

import ast
import os
from collections import defaultdict
from pathlib import Path
from typing import Iterator, Sequence


def add_children(paths: Sequence[str]) -> list[str]:
    """Return these configs and all that inherit from them. A file in _base_ is only a part.

    The search covers the folder `configs` above each path, or else the path's own folder.
    """
    children = defaultdict(list)
    for root in {_find_root(Path(path)) for path in paths}:
        for file in sorted(root.rglob('*.py')):
            for base in _list_bases(file):
                children[os.path.realpath(base)].append(str(file))
    found, waiting = {}, list(paths)
    while waiting:
        path = waiting.pop(0)
        if (real := os.path.realpath(path)) not in found:
            found[real] = path
            waiting += children[real]
    return [path for path in found.values() if not {'_base_', '__init__.py'} & {*Path(path).parts}]


def _find_root(path: Path) -> Path:
    return next((one for one in path.parents if one.name == 'configs'), path.parent)


def _list_bases(file: Path) -> Iterator[Path]:
    """Yield what `_base_` names, and what the file imports by a relative name."""
    try:
        nodes = ast.parse(file.read_bytes()).body
    except (OSError, SyntaxError, ValueError):
        return  # Its own check reports that.
    for node in nodes:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], 'id', '') == '_base_':
            values = (one.value for one in ast.walk(node.value) if isinstance(one, ast.Constant))
            yield from (file.parent / value for value in values if isinstance(value, str))
        for inner in node.body if isinstance(node, ast.With) else ():
            if isinstance(inner, ast.ImportFrom) and inner.level and inner.module:
                parts = ['..'] * (inner.level - 1) + f'{inner.module}'.split('.')
                yield file.parent.joinpath(*parts).with_suffix('.py')
