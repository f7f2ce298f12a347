"""Make a random step happen. Every outcome that is forced can also come by chance."""

from __future__ import annotations

import inspect
import random
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, ContextManager, Iterator
from unittest.mock import patch

import numpy as np

from mmlabelcheck.hosts.openmmlab.runtime.environment import require

_NEARLY_SURE = 1 - 1e-6  # some steps need the rest to be positive
_FORCED_DRAWS = 3  # a loop that waits for another draw has to end
_DEEPEST = 4


def force_to_happen(step: object, own_code: bool, turn: int) -> ContextManager[object]:
    """Own code may compare a draw either way, so odd turns draw high numbers."""
    return _draws_fixed(0.99 if turn % 2 else 0.01) if own_code else _probabilities_raised(step)


def is_random(step: object) -> bool:
    return any(_raised(value) is not value for _, _, value in _probabilities(step))


def _probabilities(step: object) -> Iterator[tuple[object, str, Any]]:
    for part in _parts(step, _DEEPEST):
        for name, value in list(vars(part).items()):
            if name in ('p', 'prob') or name.endswith('_prob'):
                yield part, name, value


@contextmanager
def _probabilities_raised(step: object) -> Iterator[None]:
    with ExitStack() as stack:
        for part, name, value in _probabilities(step):
            stack.enter_context(patch.dict(vars(part), {name: _raised(value)}))
        yield


def _raised(value: Any) -> Any:
    if isinstance(value, float) and 0 < value < 1:
        return _NEARLY_SURE
    if isinstance(value, list) and all(type(p) is float for p in value) and 0 < sum(value) < 0.99:
        return [p / sum(value) * _NEARLY_SURE for p in value]
    return value


def _parts(step: Any, depth: int) -> Iterator[object]:
    """The step, and those that it wraps."""
    if isinstance(step, (list, tuple)):
        for item in step[:100]:
            yield from _parts(item, depth)
    elif callable(step) and hasattr(step, '__dict__') and not inspect.isclass(step) and depth:
        yield step
        yield from _parts(list(vars(step).values()), depth - 1)


@contextmanager
def _draws_fixed(number: float) -> Iterator[None]:
    left = [_FORCED_DRAWS]
    torch = require('torch')

    def replacing(original: Callable[..., Any]) -> Callable[..., Any]:
        def draw(*arguments: Any, **keywords: Any) -> Any:
            value = original(*arguments, **keywords)
            within_0_and_1 = original.__name__ != 'uniform' or arguments in ((), (0, 1))
            if left[0] and within_0_and_1 and not keywords and np.size(np.asarray(value)) == 1:
                left[0] -= 1
                return value * 0 + number
            return value

        return draw

    draws = {
        random: ('random', 'uniform'),
        np.random: ('rand', 'random', 'uniform'),
        torch: ('rand',),
    }
    with ExitStack() as stack:
        for module, names in draws.items():
            for name in names:
                stack.enter_context(patch.object(module, name, replacing(getattr(module, name))))
        yield
