"""A model that fits train and not val, or fits neither."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.auditing.results import SplitScores
from mmlabelcheck.auditing.rules.exchanged import find_exchanges
from mmlabelcheck.auditing.rules.splits import (
    Fit,
    compare_fit,
    find_comparable_training,
    find_scores,
    find_unpredicted,
    select_foreground,
    spell_score,
)
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.place import Place
from mmlabelcheck.core.report import INFO, WARNING, Finding
from mmlabelcheck.core.words import plural
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

MODEL_OVERFITS = Rule(
    'model-overfits',
    """A trained model fits train, and scores less than half as well on val.
    Either there are too few training images, or val has other images or other labels. Only `audit`
    reports it.""",
    example='Train has 40 photos by day, and val has photos by night.',
    repair='Label some night photos for train too.',
)
MODEL_UNDERFITS = Rule(
    'model-underfits',
    """A trained model fits neither train nor val.
    The training was too short, its learning rate does not suit, or the labels do not fit the
    images. Only `audit` reports it.""",
    example='A model without pretrained weights was trained for 50 steps.',
    repair='Set load_from, and train for longer.',
    hides_if={'class-never-predicted': lambda cause, symptom: True},
)
TRAINING_SET_MEMORISED = Rule(
    'training-set-memorised',
    """A trained model repeats its training labels, the wrong ones too.
    This is no fault of the model, but `audit` then finds fewer of the wrong labels of train.""",
    example='After 300 epochs, the AP50 is 99 on train and 78 on val.',
    repair='Audit a checkpoint from the first third of the training.',
)
_POOR_FIT = 0.2
_MEMORISED_GAP = 0.15
_MEMORISED_ERRORS = 0.7  # The model's error on train is at most this share of its error on val.


@check(
    'how well the model fits',
    emits=[MODEL_OVERFITS, MODEL_UNDERFITS, TRAINING_SET_MEMORISED],
    observes=True,
)
def check_fit(evidence: Evidence) -> Results:
    train, val = find_scores(evidence, 'train'), find_scores(evidence, 'val')
    root = evidence.setup.config
    if not train or not root:
        return
    predicted = select_foreground(train) & ~find_unpredicted(train)
    if predicted.any() and (mean := train.scores[predicted].mean()) < _POOR_FIT:
        yield _report_underfitting(root, train, mean)
        return
    if not val or not find_comparable_training(evidence, val):
        return
    if fit := compare_fit(train, val, list(find_exchanges(val, train))):
        yield from _report_gap(evidence, train, fit)


def _report_underfitting(root: Place, train: SplitScores, fit: float) -> Finding:
    length = [root['train_cfg'][name] for name in ('max_iters', 'max_epochs')]
    places = [*length, root['optim_wrapper']['optimizer']['lr']]
    without = '' if train.background is None else f', without {train.names[train.background]!r}'
    finding = MODEL_UNDERFITS.found(
        WARNING,
        f'the model fits neither split: even on train, the classes that it predicts have a mean '
        f'{train.class_metric} of {spell_score(fit)}{without}',
        config=[place.here() for place in places if place],
        notes=[
            'First run `mmlabelcheck check --deep`, which finds labels that lie off their objects.',
            'If the loss was still falling, train for longer, and start from pretrained weights. '
            'If it stayed high or jumped, try a tenth of the learning rate.',
            'The suspects of such a model say little about the labels.',
        ],
    )
    return replace(finding, splits=('train',))


def _report_gap(evidence: Evidence, train: SplitScores, fit: Fit) -> Results:
    scores = (
        f'the mean {train.class_metric} of {plural(fit.classes, "class")} is '
        f'{spell_score(fit.train)} on train and {spell_score(fit.val)} on val'
    )
    if fit.is_overfit:
        sources = [one for one in evidence.setup.sources if one.split != 'test']
        yield MODEL_OVERFITS.found(
            WARNING,
            f'the model fits train and not val: {scores}',
            sources,
            config=[place for source in sources for place in source.places],
            notes=[
                'Compare the examples of both splits with `mmlabelcheck check --html`. If val has '
                'other scenes, cameras or labelling habits, put such images into train too.',
                'If they look alike, then the training images were too few. Label '
                'more, start from pretrained weights, or add augmentations.',
            ],
        )
    if fit.train - fit.val >= _MEMORISED_GAP and 1 - fit.train <= _MEMORISED_ERRORS * (1 - fit.val):
        finding = TRAINING_SET_MEMORISED.found(
            INFO,
            f'the model seems to have memorised the training set: {scores}',
            notes=[
                'It then agrees with wrong labels of train too. To find those, audit an earlier '
                'checkpoint, such as one from the first third of the training.'
            ],
        )
        yield replace(finding, splits=('train',))
