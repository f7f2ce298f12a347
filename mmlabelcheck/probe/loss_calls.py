"""See which class count and ignore value each loss is called with, whatever code calls it."""

from __future__ import annotations

import re
import weakref
from typing import Any, Callable, Iterable, Iterator, NamedTuple

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from mmlabelcheck.hosts.openmmlab.runtime.intrusions import callers

_LOSSES = (functional.cross_entropy, functional.nll_loss)
_LOSS_ARGUMENTS = ('input', 'target', 'weight', 'size_average', 'ignore_index')
_KEEP_VALUES = frozenset(
    """
    stack cat squeeze unsqueeze view reshape flatten permute contiguous clone detach pad
    to cuda cpu long int float type type_as __deepcopy__
    """.split()
)
_WIDE_TYPES = (torch.int64, torch.int32, torch.float32, torch.float64)
# After one of these, Python code may treat another batch in another way.
_SHOW_VALUES = (
    '__bool__',
    '__int__',
    '__index__',
    '__contains__',
    'item',
    'tolist',
    'numpy',
    '__array__',
)
_IN_PLACE = re.compile(r'[a-z]\w*_|__setitem__|__i(add|sub|mul|floordiv|truediv|mod|and|or)__')
_HEAD = re.compile(r'(.+\.)?(decode|auxiliary)_head(\.\d+)?')


class Call(NamedTuple):
    """One call of cross_entropy or nll_loss."""

    key: str  # of the head that makes it, or else of the model
    classes: int
    ignore: int
    target: torch.Tensor
    untouched: bool  # any label of the batch would have arrived in the target as it is


class _Tensors:
    """A set that keeps no tensor alive, and forgets one that is changed in place."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[torch.Tensor], int]] = {}

    def add(self, tensor: torch.Tensor) -> None:
        if not tensor.is_inference():
            self._entries[id(tensor)] = weakref.ref(tensor), tensor._version

    def __contains__(self, tensor: torch.Tensor) -> bool:
        if id(tensor) not in self._entries:
            return False
        reference, version = self._entries[id(tensor)]
        is_unchanged = not tensor.is_inference() and tensor._version == version
        return is_unchanged and reference() is tensor


class LossWatcher(TorchFunctionMode):
    """Follows the masks of a batch through every torch function, and reports each loss.

    ``on_call`` comes before the loss's kernel, and may return another target for it.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        masks: Iterable[torch.Tensor],
        on_call: Callable[[Call], torch.Tensor | None],
    ) -> None:
        super().__init__()
        self._heads = {id(m): name for name, m in model.named_modules() if _HEAD.fullmatch(name)}
        self._on_call = on_call
        self._untouched, self._derived = _Tensors(), _Tensors()
        for mask in masks:
            self._untouched.add(mask)

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        if func in _LOSSES:
            args, kwargs = self._loss(args, kwargs)
            return func(*args, **kwargs)
        given = list(_tensors((*args, *kwargs.values())))
        if not any(tensor in self._untouched or tensor in self._derived for tensor in given):
            return func(*args, **kwargs)
        name = getattr(func, '__name__', '')
        keeps = self._keeps_values(name, args, kwargs)
        changes = _IN_PLACE.fullmatch(name) and given[0] in self._untouched
        result = func(*args, **kwargs)
        if changes or name in _SHOW_VALUES or (name == '__get__' and torch.is_tensor(result)):
            self._untouched = _Tensors()
        for tensor in _tensors([result]):
            if keeps and tensor.dtype in _WIDE_TYPES:
                self._untouched.add(tensor)
            elif not tensor.is_floating_point():
                self._derived.add(tensor)
        return result

    def _keeps_values(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        first = list(_tensors(args[:1]))
        if not first or not all(tensor in self._untouched for tensor in first):
            return False
        if name == '__getitem__':
            return not list(_tensors(args[1:]))  # a tensor could select pixels by their labels
        if name == 'interpolate':
            return str(kwargs.get('mode', 'nearest')).startswith('nearest')
        return name in _KEEP_VALUES

    def _loss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        given = {**dict(zip(_LOSS_ARGUMENTS, args)), **kwargs}
        scores, target = given.get('input'), given.get('target')
        if not isinstance(scores, torch.Tensor) or not isinstance(target, torch.Tensor):
            return args, kwargs
        if scores.dim() < 2 or target.is_floating_point():
            return args, kwargs
        head = next(filter(None, (self._heads.get(id(caller)) for caller in callers())), None)
        key, ignore = f'model.{head}' if head else 'model', given.get('ignore_index', -100)
        other = self._on_call(Call(key, scores.shape[1], ignore, target, target in self._untouched))
        if other is None:
            return args, kwargs
        if len(args) > 1:
            return (args[0], other, *args[2:]), kwargs
        return args, {**kwargs, 'target': other}


def _tensors(values: Iterable[object]) -> Iterator[torch.Tensor]:
    for value in values:
        for one in value if isinstance(value, (list, tuple)) else [value]:
            if isinstance(one, torch.Tensor):
                yield one


def masks_of(batch: object) -> list[torch.Tensor]:
    samples = batch.get('data_samples') if isinstance(batch, dict) else None
    fields = [one.get('gt_sem_seg') for one in samples] if isinstance(samples, list) else []
    masks = [field.get('data') for field in fields if field is not None]
    return [mask for mask in masks if isinstance(mask, torch.Tensor)]
