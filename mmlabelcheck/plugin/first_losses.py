"""Judge all labels against the losses of the first real step, before their kernels start."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable

from mmlabelcheck.effects.allowed_labels import AllowedLabels
from mmlabelcheck.model.observations import TrainingLabels
from mmlabelcheck.model.report import ERROR, Finding, Sample
from mmlabelcheck.model.words import agreeing, label_range, plural, spans
from mmlabelcheck.observe.loss_calls import Call, LossWatcher, masks_of
from mmlabelcheck.rules.masks.out_of_range import LABEL_OUT_OF_RANGE


def watch_losses(
    model: Any,
    batch: object,
    labels: TrainingLabels,
    on_loss: Callable[[AllowedLabels, Finding | None], None],
) -> LossWatcher:
    """It changes no argument. ``on_loss`` hears of each loss that gets the labels as they are."""

    def on_call(call: Call) -> None:
        if call.untouched:
            allowed = AllowedLabels(call.classes, (call.ignore,), f'from the loss of {call.key}')
            on_loss(allowed, _out_of_range(call, allowed, labels))

    return LossWatcher(model, masks_of(batch), on_call)


def _out_of_range(call: Call, allowed: AllowedLabels, labels: TrainingLabels) -> Finding | None:
    in_files = {label: holders for label, holders in labels.items() if label not in allowed}
    in_batch = [label for label in call.target.unique().tolist() if label not in allowed]
    if not in_files and not in_batch:
        return None
    count = max((holders.amount for holders in in_files.values()), default=0)
    subject = f'{plural(count, "mask")} {agreeing(count, "has", "have")}'
    if not in_files:
        subject = 'the first batch has'
    if len(in_files) > 1:
        subject = f'at least {subject}'
    finding = LABEL_OUT_OF_RANGE.found(
        ERROR,
        f'{subject} the label {spans(in_files or in_batch)}, '
        f'but the loss of {call.key} takes {label_range(call.classes)} and ignores {call.ignore}',
        count=count,
        samples=[
            Sample(path, f'has {label}') for label, own in in_files.items() for path in own.paths
        ],
        notes=[
            'This is how the first training step called it. A warning above may show the repair.'
            if in_files
            else 'This is how the first training step called it. Padding may have made the label.'
        ],
    )
    return replace(finding, splits=('train',))
