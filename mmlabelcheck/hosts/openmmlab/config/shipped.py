"""The values that the hosts' own configs give to the arguments of a class."""

from __future__ import annotations

import ast
import functools
import importlib.util
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

_MOST_FILES = 60


@functools.lru_cache(maxsize=None)
def _read_configs(package: str) -> list[str]:
    """Their texts. Loading them all would take a minute."""
    spec = importlib.util.find_spec(package)
    folder = Path(spec.origin).parent / '.mim' / 'configs' if spec and spec.origin else None
    return [path.read_text('utf-8') for path in sorted(folder.rglob('*.py'))] if folder else []


@functools.lru_cache(maxsize=None)
def find_usual_values(package: str, type_name: str) -> dict[str, list[Any]]:
    """For each argument, its values, the commonest first."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    texts = [text for text in _read_configs(package) if f"type='{type_name}'" in text]
    for text in texts[:: 1 + len(texts) // _MOST_FILES]:
        for call in (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)):
            given = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
            if getattr(given.get('type'), 'value', None) != type_name:
                continue
            for name in given.keys() - {'_delete_'}:
                with suppress(ValueError):  # It is a variable, or another part.
                    counts[name][repr(ast.literal_eval(given[name]))] += 1
    return {
        name: [ast.literal_eval(text) for text, _ in counts[name].most_common()]
        for name in sorted(counts)
    }
