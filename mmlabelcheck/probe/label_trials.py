"""Put the dataset's labels into a sound batch, and see what the user's loss code makes of them."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, Collection, Iterator

import numpy as np

from mmlabelcheck.core.observations import (
    Crash,
    LossCall,
    Observation,
    ScoredLabels,
    SeenSample,
    Stage,
    TrainingLabels,
)
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.code.classes import overrides
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import callers
from mmlabelcheck.probe.batches import Batch
from mmlabelcheck.probe.crashes import describe_crash
from mmlabelcheck.probe.losses import compute_loss
from mmlabelcheck.probe.model_steps import predict
from mmlabelcheck.probe.value_map import noise_of, pairs
from mmlabelcheck.sandbox.trials import Trying

_VOID = 255  # padding brings it, whatever the files hold
_MOST_TRIED_ALONE = 4
_HEAD = re.compile(r'(.+\.)?(decode|auxiliary)_head(\.\d+)?')


def label_trials(
    model: Any, root: Node, batch: Batch, labels: TrainingLabels
) -> Iterator[Observation | Trying]:
    if not labels or overrides(type(model), 'train_step'):
        return
    model.train()
    yield Trying(Stage.TRAINING, batch.samples)
    calls: list[LossCall] = []
    error = _watched_step(model, batch, {*labels, _VOID}, calls)
    yield from calls
    if error is None or _failure(model, batch, [0]):
        return
    for label in sorted(labels, key=lambda label: (label >= 0, -label))[:_MOST_TRIED_ALONE]:
        if label and (error := _failure(model, batch, [0, label])):
            samples = [
                SeenSample(path, why=f'has the label {label}') for path in labels[label].paths
            ]
            crash = describe_crash(error, Stage.TRAINING, 'train', samples, root['model'], model)
            if isinstance(crash, Crash):
                yield replace(crash, certain=True, label=label)
            return


def labels_at_the_metric(model: Any, split: Split, batch: Batch) -> Iterator[Observation]:
    """What the model and its preprocessor make of the true labels, which they hand on."""
    data = _planted(batch, range(256))
    planted = _copy_first_mask(data)
    if planted is None:
        return
    try:
        output = predict(model, split, data)[0]
        table = pairs(planted, output.gt_sem_seg.data.numpy().squeeze())
    except Exception:  # it need not take every value
        return
    if table:
        yield ScoredLabels(split, {int(old): int(new) for old, new in table.items()})


def _failure(model: Any, batch: Batch, labels: Collection[int]) -> Exception | None:
    try:
        compute_loss(model, _planted(batch, labels))
    except Exception as error:
        return error
    return None


def _watched_step(
    model: Any, batch: Batch, labels: Collection[int], calls: list[LossCall]
) -> Exception | None:
    """Each loss gets a harmless target, so that the later ones are reached too."""
    from mmlabelcheck.probe.loss_calls import LossInterceptor  # It imports torch.

    data = _planted(batch, labels)
    planted = _copy_first_mask(data)
    if planted is None:
        return _failure(model, batch, set(labels) - {_VOID})
    heads = {id(module): name for name, module in model.named_modules() if _HEAD.fullmatch(name)}

    def record_call(name: str, arguments: dict[str, Any]) -> Any:
        if name not in ('cross_entropy', 'nll_loss'):
            return None
        scores, target = arguments['input'], arguments['target']
        if scores.dim() < 2 or target.is_floating_point():
            return None
        head = next(filter(None, (heads.get(id(caller)) for caller in callers())), None)
        key, classes = f'model.{head}' if head else 'model', scores.shape[1]
        if table := _find_targets(planted, target.numpy()):
            is_changed = any(label != new for label, new in table.items())
            ignore = arguments.get('ignore_index', -100)
            calls.append(LossCall(key, classes, ignore, table if is_changed else None))
        return target.clamp(0, classes - 1)

    try:
        with LossInterceptor(record_call):
            compute_loss(model, data)
    except Exception as error:
        return error
    return None


def _find_targets(planted: np.ndarray, targets: np.ndarray) -> dict[int, int] | None:
    """What each planted label has become in the targets of a loss, if they show that."""
    height, width = planted.shape
    first = targets[0].squeeze()
    # A preprocessor pads below and to the right.
    if first.ndim == 2 and (table := pairs(planted, first[:height, :width])):
        return {int(label): int(target) for label, target in table.items()}
    # The pixels were resized or flattened. With the same values, the loss fails on the same ones.
    labels = np.unique(planted).tolist()
    return dict(zip(labels, labels)) if np.unique(targets).tolist() == labels else None


def _copy_first_mask(batch: Any) -> np.ndarray | None:
    samples = batch.get('data_samples') if isinstance(batch, dict) else None
    pixels = samples[0].get('gt_sem_seg') if isinstance(samples, list) and samples else None
    if pixels is None or 'data' not in pixels:
        return None
    return pixels.data.numpy().squeeze().copy()


def _planted(batch: Batch, labels: Collection[int]) -> Any:
    """Masks get all of these labels, and boxes the highest."""
    data = batch.fresh()
    samples = data.get('data_samples') if isinstance(data, dict) else None
    for sample in samples if isinstance(samples, list) else ():
        instances, pixels = sample.get('gt_instances'), sample.get('gt_sem_seg')
        if instances is not None and 'labels' in instances:
            instances.labels[:] = max(labels)
        elif pixels is not None and 'data' in pixels:
            pixels.data = pixels.data.new_tensor(noise_of(labels, tuple(pixels.data.shape)))
    return data
