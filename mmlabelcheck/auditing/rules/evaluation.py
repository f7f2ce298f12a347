"""Faults of the evaluation that an experiment with the trained model has shown."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from mmlabelcheck.auditing.results import Gain, OtherPreparation, PipelineChange, StaleStatistics
from mmlabelcheck.auditing.rules.splits import spell_score
from mmlabelcheck.core.observations import select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.place import Place, named, place_at
from mmlabelcheck.core.report import WARNING, Table
from mmlabelcheck.core.words import brief, listed
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

VAL_PREPARED_DIFFERENTLY = Rule(
    'val-prepared-differently',
    """Val images are prepared in another way than the training images, which lowers the score.
    `audit` changes one step of the val pipeline at a time toward the training pipeline. It names
    the change with which the trained model scores far better.""",
    example='Only the val pipeline has Normalize, and the data preprocessor normalises again.',
    repair='Remove that step. The model needs no new training.',
)
BATCH_NORM_STATISTICS = Rule(
    'batch-norm-statistics',
    """The running statistics of BatchNorm do not fit the trained weights.
    Training uses the statistics of each batch, and validation uses the running ones. `audit`
    estimates them again from training batches, and the model then scores far better.""",
    example='norm_cfg has momentum=0.001, and the training has only 500 steps.',
    repair='Remove the momentum, so that it is 0.1.',
)
_ALREADY_APPLIED = 'The other scores and the suspects of this audit were found with this change.'


def _is_slow(momentum: object) -> bool:
    return isinstance(momentum, (int, float)) and momentum < 0.1


def _tabulate_gains(gains: Sequence[Gain]) -> Table:
    rows = [
        (one.split, f'{one.samples}', spell_score(one.before), spell_score(one.after))
        for one in gains
    ]
    return Table((gains[0].metric, 'images', 'as it is', 'with the change'), rows)


def _describe_change(root: Place, change: PipelineChange) -> tuple[str, str]:
    """What differs, and what to do about it."""
    step, other = place_at(root, change.val_key), place_at(root, change.train_key)
    if change.action == 'restore':
        name, value = step.key.rpartition('.')[2], brief(change.saved)
        advice = f'Remove {step.key}.' if change.saved is None else f'Set {step.key} = {value}.'
        return f'the checkpoint was trained with another {name}', advice
    if change.action == 'remove':
        return f'only val has this {step.type_name}', f'Remove {named(step)}.'
    if change.action == 'add':
        return (
            f'only training has {other.type_name}',
            f'Add a copy of {named(other)} to {step.key}.',
        )
    if change.action == 'replace':
        return f'{step.type_name} differs', f'Replace {step.key} with a copy of {other.key}.'
    place = f'in {named(step)}' if step.type_name else f'with a Resize in {step.key}'
    return (
        f'training shows them {change.factor:.2g} times as large',
        f'Multiply the size of the val images by about {change.factor:.2g}, {place}.',
    )


@check('the val pipeline', emits=[VAL_PREPARED_DIFFERENTLY], observes=True)
def check_preparation(evidence: Evidence) -> Results:
    root = evidence.setup.config
    for found in select_observations(evidence.observed, OtherPreparation):
        assert root is not None
        differences, advice = zip(*(_describe_change(root, change) for change in found.changes))
        keys = [
            key for change in found.changes for key in (change.val_key, change.train_key) if key
        ]
        finding = VAL_PREPARED_DIFFERENTLY.found(
            WARNING,
            'val images are prepared in another way than the training images: '
            f'{listed(differences)}',
            config=[place_at(root, key).here() for key in keys],
            table=_tabulate_gains(found.gains),
            notes=[
                *advice,
                'The model needs no new training. Make sure that test gets the same change.',
                _ALREADY_APPLIED,
            ],
        )
        yield replace(finding, splits=('val',))


@check("BatchNorm's statistics", emits=[BATCH_NORM_STATISTICS], observes=True)
def check_statistics(evidence: Evidence) -> Results:
    root = evidence.setup.config
    for found in select_observations(evidence.observed, StaleStatistics):
        assert root is not None
        norms = [one for one in root['model'].walk() if 'BN' in one.type_name]
        slow = [one['momentum'].here() for one in norms if _is_slow(one.get('momentum'))]
        hooks = [one for one in root['custom_hooks'].each() if one.type_name == 'EMAHook']
        averagers = [one.here() for one in hooks if not one.get('update_buffers')]
        batch_size = root['train_dataloader'].setting('batch_size', 1)
        if found.per_image:
            config, change = [batch_size], 'normalises each image by its own statistics'
            advice = (
                'With so small a batch, the model relies on those. Train with a larger batch, or '
                "with norm_cfg=dict(type='GN', num_groups=8)."
            )
        else:
            config = slow or averagers or [batch_size, *(one.here() for one in norms[:1])]
            change = 'estimates them again from training batches'
            advice = (
                'Train on for some hundred steps at a low learning rate, so that they catch up.'
            )
            if slow:
                advice = (
                    'With this momentum they follow the weights too slowly. The default is 0.1.'
                )
            elif averagers:
                advice = 'This hook averages the weights alone. Give it update_buffers=True.'
        finding = BATCH_NORM_STATISTICS.found(
            WARNING,
            "BatchNorm's running statistics do not fit the weights, which spoils the evaluation",
            config=config,
            table=_tabulate_gains(found.gains),
            notes=[f'The change {change}.', advice, _ALREADY_APPLIED],
        )
        yield replace(finding, splits=('val',))
