"""Remember heads and steps as the runner has built them, to see what a script changes later."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from typing import Any, Callable, Dict, Iterator
from weakref import WeakKeyDictionary

import numpy as np

from mmlabelcheck.hosts.openmmlab.code.classes import accepts
from mmlabelcheck.hosts.openmmlab.config.own_code import is_head_key
from mmlabelcheck.hosts.openmmlab.data.datasets import live_children
from mmlabelcheck.hosts.openmmlab.runtime.environment import require

_Description = Dict[str, object]
_LONGEST = 4096  # A longer argument is data, which a step may well add to.
_SWITCHES = ('False', 'True')
_takes: Callable[[type, str], bool] = lru_cache(maxsize=None)(accepts)  # for thousands of steps
_AS_BUILT: WeakKeyDictionary[Any, _Description] = WeakKeyDictionary()


def remember_model(model: Any) -> None:
    with suppress(TypeError):  # Some runners still have only its config.
        model = getattr(model, 'module', model)
        _AS_BUILT.setdefault(model, dict(_describe_heads(model)))


def remember_steps(dataset: Any) -> None:
    """Note the steps of a dataset, and those of the datasets inside it."""
    with suppress(TypeError):  # It need not be hashable.
        _AS_BUILT.setdefault(dataset, dict(_describe_steps(dataset)))
        for child in live_children(dataset):
            remember_steps(child)


def list_edited_heads(model: Any) -> list[str]:
    """Return the keys of the heads in which a layer, a loss or an argument is not as it was."""
    before = _recall(model)
    now = dict(_describe_heads(model)) if before else {}
    names = [name for name in {**before, **now} if before.get(name) != now.get(name)]
    return list(dict.fromkeys(f'model.{_find_head(name)}' for name in names))


def has_edited_steps(dataset: Any) -> bool:
    before = _recall(dataset)
    now = dict(_describe_steps(dataset)) if before else {}
    return any(before.get(name) != now.get(name) for name in {**before, **now})


def _recall(built: Any) -> _Description:
    with suppress(TypeError):
        return _AS_BUILT.get(built, {})
    return {}


def _find_head(name: str) -> str:
    """Return the name of the innermost head that holds this module, or an empty one."""
    parts = name.split('.')
    places = [at for at, part in enumerate(parts) if not part.isdigit() and is_head_key(part)]
    return '.'.join(parts[: places[-1] + 1]) if places else ''


def _describe_heads(model: Any) -> Iterator[tuple[str, object]]:
    """Scripts convert norms and hooks flip switches, and neither changes what labels mean."""
    norm = require('torch.nn').modules.batchnorm._BatchNorm
    for name, module in model.named_modules() if hasattr(model, 'named_modules') else ():
        if _find_head(name) and not isinstance(module, norm):
            shapes = [tuple(one.shape) for one in module._parameters.values() if one is not None]
            arguments = [pair for pair in _list_arguments(module) if pair[1] not in _SWITCHES]
            yield name, (type(module), shapes, arguments)


def _describe_steps(dataset: Any) -> Iterator[tuple[str, object]]:
    pipeline = getattr(dataset, '__dict__', {}).get('pipeline')
    steps = getattr(pipeline, 'transforms', pipeline)
    for position, step in enumerate(steps if isinstance(steps, list) else ()):
        yield str(position), type(step)
        for name, value in _list_arguments(step):
            # Once it has run, LoadAnnotations holds the value of its dataset in the place of None.
            is_of_the_dataset = value in ('None', _spell(getattr(dataset, name, None)))
            if name != 'reduce_zero_label' or not is_of_the_dataset:
                yield f'{position}.{name}', value


def _list_arguments(part: object) -> list[tuple[str, str]]:
    """Return the attributes that are named after an argument. The others may be its state."""
    attributes = getattr(part, '__dict__', {})
    names = [name for name in attributes if name[:1] != '_' and _takes(type(part), name)]
    return [(name, _spell(attributes[name])) for name in names]


def _spell(value: object) -> str:
    """Return plain data as a text, and of anything else only its type."""
    if isinstance(value, np.ndarray) and value.size <= _LONGEST:
        value = value.tolist()
    if isinstance(value, dict) and len(value) <= _LONGEST:
        value = list(value.items())
    if isinstance(value, (list, tuple)) and len(value) <= _LONGEST:
        return f'[{", ".join(map(_spell, value))}]'
    is_plain = value is None or isinstance(value, (bool, float, int, str))
    return repr(value) if is_plain else type(value).__name__
