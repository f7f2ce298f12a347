"""See each call of a loss before its kernel starts. This needs torch, and nothing of OpenMMLab."""

from __future__ import annotations

from typing import Any, Callable, Dict, Optional

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# It is given the name of a loss and its arguments by name, and may return another target for it.
OnCall = Callable[[str, Dict[str, Any]], Optional[torch.Tensor]]

_CLASS_ARGUMENTS = ('input', 'target', 'weight', 'size_average', 'ignore_index')
_ARGUMENTS: dict[Callable[..., object], tuple[str, ...]] = {
    functional.cross_entropy: _CLASS_ARGUMENTS,
    functional.nll_loss: _CLASS_ARGUMENTS,
    functional.binary_cross_entropy: ('input', 'target'),
    functional.one_hot: ('input', 'num_classes'),
}
# Older PyTorch lacks this function. Its compiler hands us fake tensors, which _has_values knows.
_is_compiling = getattr(getattr(torch, 'compiler', None), 'is_compiling', lambda: False)


class LossInterceptor(TorchFunctionMode):
    """Inside this context, ``on_call`` comes before each loss of the current thread."""

    def __init__(self, on_call: OnCall) -> None:
        super().__init__()
        self._on_call = on_call

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        names = _ARGUMENTS.get(func)
        if not names or _is_compiling() or torch.jit.is_tracing():
            return func(*args, **kwargs)
        arguments = {**dict(zip(names, args)), **kwargs}
        if all(map(_has_values, arguments.values())):
            target = self._on_call(func.__name__, arguments)
            if target is not None and len(args) > 1:
                args = (args[0], target, *args[2:])
            elif target is not None:
                kwargs = {**kwargs, 'target': target}
        return func(*args, **kwargs)


def _has_values(argument: Any) -> bool:
    """False for tensors that only stand for values, as under torch.compile or vmap."""
    if not isinstance(argument, torch.Tensor):
        return True
    traced = type(argument).__name__ in ('FakeTensor', 'FunctionalTensor') or argument.is_meta
    functorch = torch._C._functorch
    while functorch.is_functorch_wrapped_tensor(argument):  # vmap may lie under grad
        traced |= functorch.is_batchedtensor(argument)
        argument = functorch.get_unwrapped(argument)
    return not traced
