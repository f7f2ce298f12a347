"""Make the steps of a large model quick, by computing few of its values.

A heavy convolution computes its true output at every eighth row and column, and a heavy linear
layer at every sixteenth row. Their neighbours get the same values. A stock backbone that has passed
on images of one size gets only a corner of the next ones, and its outputs are enlarged.

So the heads and the losses see the shapes and the types of the job, each weight gets a gradient,
and the values stay in their usual range.
"""

from __future__ import annotations

import copy
import math
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, Callable, Iterator, TypeVar

from mmlabelcheck.hosts.openmmlab.code.classes import overrides
from mmlabelcheck.hosts.openmmlab.runtime.environment import require

Result = TypeVar('Result')
_Shorten = Callable[[Any, Any, '_Call'], None]  # It is given a layer and its input.
HEAVY_PRODUCTS = 5e7  # A layer with fewer multiplications takes about a millisecond.
CORNER = 128  # pixels on a side
_PIXEL_STEP = 8
_ROW_STEP = 16
_FEWEST_COMPUTED = 4  # along each axis, since normalising needs several different values


class Shortcuts:
    """Those of one model. With ``confirms_failures``, no error rests on a value that they gave."""

    def __init__(self, model: Any, confirms_failures: bool) -> None:
        self._model, self._confirms_failures = model, confirms_failures
        self._feature_sizes: dict[Any, list[Any]] = {}  # by the shape of the backbone's input
        self._is_finite: bool | None = None  # of the first values in this step
        self._were_taken = False

    def run(self, step: Callable[[Any], Result], batch: Any) -> Result:
        """Return ``step(batch)``. To confirm a failure, the step is computed again in full."""
        spare = copy.deepcopy(batch) if self._confirms_failures else None
        try:
            with self.taken():
                return step(batch)
        except Exception as error:
            if not self._confirms_failures or not self._were_taken:
                raise
            failure = error
        result = step(copy.deepcopy(spare))
        try:
            with self.taken():
                step(spare)
        except Exception:
            return result
        raise failure  # The values were not the cause: the model fails only on its first call.

    @contextmanager
    def taken(self) -> Iterator[None]:
        """Subclasses of the layers take no part, since they may compute anything."""
        layers, wrappers = require('torch.nn'), require('mmcv.cnn')
        kinds: dict[type, _Shorten] = {
            **dict.fromkeys([layers.Conv2d, wrappers.Conv2d], self._thin_convolution),
            **dict.fromkeys([layers.Linear, wrappers.Linear], self._thin_linear),
        }
        backbone = getattr(self._model, 'backbone', None)
        self._is_finite, self._were_taken = None, False
        with ExitStack() as stack:
            for layer in self._model.modules():
                shorten = kinds.get(type(layer))
                if layer is backbone and not _has_own_code(layer):
                    shorten = self._crop_images
                # Another hook would see the small tensors.
                if shorten and not (layer._forward_hooks or layer._forward_pre_hooks):
                    stack.enter_context(_hooking(layer, shorten))
            yield

    def _take(self, values: Any, is_heavy: bool) -> bool:
        """Return True if a layer is to skip most of these values."""
        if self._is_finite is None:  # One pixel that is NaN has to reach the loss.
            self._is_finite = bool(values.isfinite().all())
        self._were_taken |= is_heavy and self._is_finite
        return is_heavy and self._is_finite

    def _thin_convolution(self, layer: Any, maps: Any, call: _Call) -> None:
        if maps.ndim != 4 or isinstance(layer.padding, str):
            return
        axes = zip(maps.shape[2:], layer.padding, layer.dilation, layer.kernel_size, layer.stride)
        size = [
            max(0, math.ceil((side + 2 * padding - dilation * (kernel - 1)) / stride))
            for side, padding, dilation, kernel, stride in axes
        ]
        if self._take(maps, len(maps) * math.prod(size) * layer.weight.numel() > HEAVY_PRODUCTS):
            steps = [max(1, min(_PIXEL_STEP, side // _FEWEST_COMPUTED)) for side in size]
            call.undo = partial(setattr, layer, 'stride', layer.stride)
            layer.stride = tuple(stride * step for stride, step in zip(layer.stride, steps))
            call.enlarge = partial(_resize, size=size)

    def _thin_linear(self, layer: Any, rows: Any, call: _Call) -> None:
        shape = rows.shape[:-1]
        count = math.prod(shape)
        has_many = count >= _FEWEST_COMPUTED * _ROW_STEP
        if self._take(rows, has_many and count * layer.weight.numel() > HEAVY_PRODUCTS):
            nearest = require('torch').arange(count).floor_divide(_ROW_STEP).view(shape)
            call.input = rows.flatten(0, -2)[::_ROW_STEP]
            call.enlarge = lambda output: output[nearest]

    def _crop_images(self, backbone: Any, images: Any, call: _Call) -> None:
        if images.ndim != 4 or min(images.shape[2:]) < 2 * CORNER:
            return
        corner, sizes = images[..., :CORNER, :CORNER], self._feature_sizes.get(images.shape)

        def remember(features: Any) -> Any:
            self._feature_sizes[images.shape] = []
            with suppress(Exception), require('torch').no_grad():  # Some take only one size.
                small = backbone.forward(corner)
                if type(small) in (list, tuple) and all(one.ndim == 4 for one in small):
                    self._feature_sizes[images.shape] = [one.shape[2:] for one in features]
            return features

        if sizes is None:
            call.enlarge = remember
        elif sizes and self._take(images, is_heavy=True):
            call.input = corner
            call.enlarge = lambda features: type(features)(map(_resize, features, sizes))


class _Call:
    """What a shortcut changes about one call of a layer."""

    input: Any = None  # It replaces the layer's own.
    enlarge: Callable[[Any], Any] | None = None  # It gives the output its true shape.
    undo: Callable[[], None] | None = None


@contextmanager
def _hooking(layer: Any, shorten: _Shorten) -> Iterator[None]:
    """Hooks leave no frame of ours in the traceback of a layer that fails."""
    calls: list[_Call] = []

    def before(layer: Any, inputs: Any) -> Any:
        finish()  # The model may have caught an error of the last call.
        calls.append(_Call())
        if len(inputs) == 1 and hasattr(inputs[0], 'isfinite'):
            shorten(layer, inputs[0], calls[0])
        return calls[0].input

    def after(layer: Any, inputs: Any, output: Any) -> Any:
        enlarge = calls[0].enlarge
        finish()
        return enlarge(output) if enlarge else None

    def finish() -> None:
        if calls and (undo := calls.pop().undo):
            undo()

    with layer.register_forward_pre_hook(before), layer.register_forward_hook(after):
        try:
            yield
        finally:
            finish()


def _has_own_code(part: Any) -> bool:
    """The user's code may keep something that depends on the size of its last input."""
    return any(overrides(kind, 'forward') for kind in set(map(type, part.modules())))


def _resize(maps: Any, size: Any) -> Any:
    return require('torch.nn.functional').interpolate(maps, tuple(size))
