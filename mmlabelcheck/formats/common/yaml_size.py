"""Aliases can make a small YAML file stand for an endless or enormous tree."""

from __future__ import annotations

MOST_VALUES = 1_000_000


def is_too_large(tree: object) -> bool:
    pending = [tree]
    for _ in range(MOST_VALUES):
        if not pending:
            return False
        value = pending.pop()
        if isinstance(value, (dict, list)) and len(pending) <= MOST_VALUES:
            pending += value.values() if isinstance(value, dict) else value
    return True
