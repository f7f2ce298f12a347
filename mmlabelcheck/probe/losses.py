"""Compute the losses of a batch, and notice one that is of no use."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from typing import Any, Iterator

from mmlabelcheck.hosts.openmmlab.code.classes import is_stock
from mmlabelcheck.hosts.openmmlab.runtime.environment import keep_random_state, require
from mmlabelcheck.probe.model_building import BuiltModel

# Random weights can make a deep network's outputs explode, which the job's own weights do not.
_LARGEST_PLAUSIBLE = 1e3


class BadResult(Exception):
    """The real code has raised nothing, but what it gives cannot be used."""

    def __init__(self, text: str, key: str = 'model') -> None:
        super().__init__(text)
        self.key = key  # It names the part of the config that gave the result.


def compute_loss(model: Any, batch: Any) -> Any:
    with require('torch').no_grad(), keep_random_state(seed=0):
        data = model.data_preprocessor(batch, True)
        return model.parse_losses(model._run_forward(data, mode='loss'))[0]


def require_useful_loss(built: BuiltModel, batch: Any) -> float:
    """Returns the total loss. It raises BadResult for a loss that is not finite, or is negative."""
    model = built.module
    faults: list[BadResult] = []
    with ExitStack() as stack:
        for name, module in model.named_modules():
            if _is_loss(name, module) or name == 'data_preprocessor':
                watch = partial(_watch_part, f'model.{name}', built.has_all_weights, faults)
                stack.enter_context(module.register_forward_hook(watch))
        total = compute_loss(model, batch)
    if faults and (not total.isfinite() or 'loss' in faults[0].key):
        raise faults[0]
    if not total.isfinite() and built.has_all_weights:
        raise BadResult(f'the loss is {float(total)}')
    return float(total)


def _is_loss(name: str, module: Any) -> bool:
    return type(module).__name__.endswith('Loss') and 'loss' in name


def _list_numbers(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _list_numbers(item)
    elif hasattr(value, 'is_floating_point') and value.is_floating_point() and value.numel():
        yield value


def _watch_part(
    key: str, has_all_weights: bool, faults: list[BadResult], module: Any, inputs: Any, output: Any
) -> None:
    # A loss that is not reduced is a cost for matching, and may be anything.
    results = [one for one in _list_numbers(output) if one.numel() == 1 or 'loss' not in key]
    given = list(_list_numbers(inputs[:2]))
    if not has_all_weights and not all(one.abs().max() < _LARGEST_PLAUSIBLE for one in given[:1]):
        return
    if not all(one.isfinite().all() for one in results):
        what = 'the loss is not a finite number' if 'loss' in key else 'the pixels become infinite'
        faults.append(BadResult(what, key))
    elif 'loss' in key and is_stock(type(module)):
        if 'IoU' in type(module).__name__ and _are_offsets(*inputs[1:3]):
            faults.append(BadResult('a loss for boxes is given coded offsets', key))
        elif any(one < -1e-3 for one in results):
            faults.append(BadResult(f'the loss is negative ({float(results[0]):.3g})', key))


def _are_offsets(targets: Any = None, weights: Any = None) -> bool:
    """True boxes have their second corner beyond the first. Rows without a weight are padding."""
    if getattr(targets, 'shape', ())[-1:] != (4,) or not targets.numel():
        return False
    rows = targets.reshape(-1, 4)
    if hasattr(weights, 'shape'):
        rows = rows[weights.reshape(len(rows), -1).sum(1) > 0]
    return bool(2 * (rows[:, 2:] <= rows[:, :2]).any(1).sum() > len(rows))
