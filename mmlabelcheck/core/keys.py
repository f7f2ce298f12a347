"""Dotted keys into a config's nested dicts and lists."""

from __future__ import annotations

from typing import Any, Dict

from mmlabelcheck.core.setting import UNSET, Patch

Tree = Dict[str, Any]  # a whole config, as plain dicts and lists


def child(tree: Any, part: str) -> Any:
    if isinstance(tree, dict):
        return tree.get(part, UNSET)
    if isinstance(tree, (list, tuple)) and part.isdigit() and int(part) < len(tree):
        return tree[int(part)]
    return UNSET


def lookup(tree: Any, key: str) -> Any:
    for part in key.split('.'):
        tree = child(tree, part)
    return tree


def apply_patch(tree: Any, patch: Patch) -> Any:
    """A changed copy. The parts that do not change are shared."""
    for key, value in patch.items():
        tree = _set_nested(tree, key.split('.'), value)
    return tree


def _set_nested(tree: Any, parts: list[str], value: Any) -> Any:
    if not parts:
        return value
    part = parts[0]
    if value is UNSET and child(tree, part) is UNSET:
        return tree
    new = _set_nested(child(tree, part), parts[1:], value)
    if isinstance(tree, (list, tuple)):
        items = list(tree)
        items[int(part) : int(part) + 1] = [] if new is UNSET else [new]
        return type(tree)(items)
    entries = {**tree, part: new} if isinstance(tree, dict) else {part: new}
    return {name: item for name, item in entries.items() if item is not UNSET}


def is_within(key: str, other: str) -> bool:
    return key == other or key.startswith(other + '.')


def combine_patches(first: Patch, second: Patch) -> Patch:
    """Both in turn. A later key replaces the earlier ones that it contains."""
    kept = {
        key: value for key, value in first.items() if not any(is_within(key, k) for k in second)
    }
    return {**kept, **second}
