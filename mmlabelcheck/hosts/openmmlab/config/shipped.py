"""What the hosts' own configs hold. They are examples of what works."""

from __future__ import annotations

import ast
import importlib.util
import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import AbstractSet, Any, Iterator, Mapping, NamedTuple

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.keys import Tree
from mmlabelcheck.core.setting import UNSET
from mmlabelcheck.hosts.openmmlab.config import loading

_MOST_LOADED = 6  # configs, among which the nearest is chosen


class ShippedDict(NamedTuple):
    """One call of ``dict`` in a shipped config."""

    name: str  # This is the key or the variable that holds it. All pipelines go by 'pipeline'.
    type_name: str
    values: Mapping[str, Any]  # UNSET stands for a value that the text does not spell out.


@lru_cache(maxsize=None)
def _read_configs(package: str) -> dict[Path, str]:
    """Return their texts. Loading them all would take a minute."""
    spec = importlib.util.find_spec(package) if package else None
    folder = Path(spec.origin).parent / '.mim' / 'configs' if spec and spec.origin else None
    return (
        {path: path.read_text('utf-8') for path in sorted(folder.rglob('*.py'))} if folder else {}
    )


@lru_cache(maxsize=None)
def list_shipped_dicts(package: str) -> list[ShippedDict]:
    found: list[ShippedDict] = []
    for text in _read_configs(package).values():
        for statement in ast.parse(text).body:
            if isinstance(statement, ast.Assign):
                found += _list_dicts(getattr(statement.targets[0], 'id', ''), statement.value)
    return found


def _list_dicts(name: str, source: ast.expr) -> Iterator[ShippedDict]:
    if isinstance(source, (ast.List, ast.Tuple)):
        for item in source.elts:
            yield from _list_dicts(name, item)
    elif isinstance(source, ast.Call) and getattr(source.func, 'id', '') == 'dict':
        given = {one.arg: one.value for one in source.keywords if one.arg and one.arg[0] != '_'}
        values = {key: _evaluate(value) for key, value in given.items()}
        yield ShippedDict(name_alike(name), str(values.pop('type', '')), values)
        for key, value in given.items():
            yield from _list_dicts(key, value)


def _evaluate(source: ast.expr) -> Any:
    try:
        return ast.literal_eval(source)
    except ValueError:  # It is a variable, or another part.
        return UNSET


def name_alike(name: str) -> str:
    return 'pipeline' if 'pipeline' in name else name


@lru_cache(maxsize=None)
def find_usual_values(package: str, type_name: str, name: str) -> dict[str, list[Any]]:
    """Return the values of each key, the commonest first. A dict without a type goes by name."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for one in list_shipped_dicts(package):
        if one.type_name == type_name and (type_name or one.name == name):
            for key, value in one.values.items():
                counts[key].update([] if value is UNSET else [repr(value)])
    return {
        key: [ast.literal_eval(text) for text, _ in counts[key].most_common()]
        for key in sorted(counts)
    }


def find_nearest_config(package: str, model: object) -> Tree:
    """Return the shipped config whose model is most like this one, or an empty one.

    A config that was copied, and not inherited, has no other example to be compared with.
    """
    return _find_nearest(package, frozenset(_flatten(model, 'model')))


@lru_cache(maxsize=8)
def _find_nearest(package: str, own: frozenset[tuple[str, str]]) -> Tree:
    words = {f'{key.rpartition(".")[2]}={value}' for key, value in own}
    texts = _read_configs(package)
    ranked = sorted(texts, key=lambda path: -_rate(words, _list_words(package, path)))
    trees = [_load(path) for path in ranked[:_MOST_LOADED]]
    return max(trees, key=lambda one: _rate(own, _flatten(one.get('model'), 'model')), default={})


def _rate(ours: AbstractSet[Any], theirs: AbstractSet[Any]) -> float:
    """Each thing in common counts 1, and each that only the example has costs a little."""
    return len(ours & theirs) - 0.1 * len(theirs - ours)


def _flatten(value: object, key: str) -> set[tuple[str, str]]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {(key, repr(value))}
    return {pair for name, item in value.items() for pair in _flatten(item, f'{key}.{name}')}


@lru_cache(maxsize=None)
def _list_words(package: str, path: Path) -> set[str]:
    """Return the plain keyword arguments of a config and of its bases, as in "depth=50"."""
    texts = _read_configs(package)
    words = set(re.findall(r"\w+=(?:'[^']*'|[\w.]+(?=[,)]))", texts.get(path, '')))
    for name in re.findall(r"'([^' ]+\.py)'", texts.get(path, '')):
        words |= _list_words(package, Path(os.path.normpath(path.parent / name)))
    return words


@lru_cache(maxsize=None)
def _load(path: Path) -> Tree:
    with suppress(CannotRun):
        return dict(loading.make_tree(loading.load(str(path))))
    return {}
