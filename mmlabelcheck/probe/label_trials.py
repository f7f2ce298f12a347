"""Put the dataset's labels into a sound batch, and see what the user's loss code makes of them."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Collection, Iterator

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
from mmlabelcheck.probe.batches import Batch
from mmlabelcheck.probe.crashes import crash_of
from mmlabelcheck.probe.model_steps import compute_loss, predict
from mmlabelcheck.probe.trials import Trying
from mmlabelcheck.probe.value_map import noise_of, pairs

if TYPE_CHECKING:
    from mmlabelcheck.probe.loss_calls import Call

_VOID = 255  # padding brings it, whatever the files hold
_MOST_TRIED_ALONE = 4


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
            crash = crash_of(error, Stage.TRAINING, 'train', samples, root['model'], model)
            if isinstance(crash, Crash):
                yield replace(crash, certain=True, label=label)
            return


def labels_at_the_metric(model: Any, split: Split, batch: Batch) -> Iterator[Observation]:
    """What the model and its preprocessor make of the true labels, which they hand on."""
    from mmlabelcheck.probe.loss_calls import masks_of

    data = _planted(batch, range(256))
    if not (masks := masks_of(data)):
        return
    planted = masks[0].numpy().squeeze().copy()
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
    from mmlabelcheck.probe.loss_calls import LossWatcher, masks_of

    data = _planted(batch, labels)
    masks = masks_of(data)
    if not masks:
        return _failure(model, batch, set(labels) - {_VOID})
    planted = masks[0].numpy().squeeze().copy()

    def on_call(call: Call) -> Any:
        height, width = planted.shape
        first = call.target[0].numpy().squeeze()  # a preprocessor pads below and to the right
        table = pairs(planted, first[:height, :width]) if first.ndim == 2 else None
        if call.untouched or (table and all(old == new for old, new in table.items())):
            calls.append(LossCall(call.key, call.classes, call.ignore))
        elif table:
            targets = {int(old): int(new) for old, new in table.items()}
            calls.append(LossCall(call.key, call.classes, call.ignore, targets))
        return call.target.clamp(0, call.classes - 1)

    try:
        with LossWatcher(model, masks, on_call):
            compute_loss(model, data)
    except Exception as error:
        return error
    return None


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
