"""Give the BatchNorm layers of a trained model other statistics."""

from __future__ import annotations

from contextlib import ExitStack
from itertools import islice
from typing import Any, Iterator, Sequence

from mmlabelcheck.hosts.openmmlab.runtime.environment import keep_random_state, require

_SMALLEST_BATCH, _LARGEST_BATCH = 2, 8


def list_learning_layers(model: Any) -> list[Any]:
    """A layer that is frozen in training acts in the same way in validation."""
    kind = require('torch.nn').modules.batchnorm._BatchNorm
    model.train()
    layers = [one for one in model.modules() if isinstance(one, kind) and one.training]
    model.eval()
    return [layer for layer in layers if layer.track_running_stats]


def save_buffers(model: Any, undo: ExitStack) -> None:
    saved = {name: buffer.clone() for name, buffer in model.named_buffers()}

    def restore() -> None:
        for name, buffer in model.named_buffers():
            buffer.data = saved.get(name, buffer)

    undo.callback(restore)


def estimate_statistics(
    model: Any, layers: Sequence[Any], samples: Iterator[Any], batch_size: int
) -> None:
    """Average them over these training samples. No weight is changed."""
    size = min(max(batch_size, _SMALLEST_BATCH), _LARGEST_BATCH)
    for layer in layers:
        layer.num_batches_tracked.zero_()
        layer.momentum = None  # This makes the statistics a plain mean, which forgets the old ones.
    torch = require('torch')
    gpus = list({one.device.index for one in model.parameters() if one.is_cuda})
    model.train()
    try:
        with torch.no_grad(), keep_random_state(seed=0), torch.random.fork_rng(gpus):
            for gpu in gpus:  # Otherwise dropout would give each rank other statistics.
                torch.cuda.default_generators[gpu].manual_seed(0)
            while len(batch := list(islice(samples, size))) == size:
                data = model.data_preprocessor(
                    require('mmengine.dataset').pseudo_collate(batch), True
                )
                model(**data, mode='loss')
    finally:
        model.eval()
    if not any(layer.num_batches_tracked for layer in layers):
        raise ValueError('the training pipeline gives no batch')


def normalise_each_image(layers: Sequence[Any], undo: ExitStack) -> None:
    def use_own_statistics(layer: Any, inputs: Sequence[Any]) -> None:
        # After a global pooling there is one value for each channel, which has no spread.
        layer.training = inputs[0].numel() > layer.num_features

    for layer in layers:
        undo.callback(layer.eval)
        undo.callback(layer.register_forward_pre_hook(use_own_statistics).remove)
