"""Class ids that mean one thing in train, and another in val."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mmlabelcheck.auditing.results import SplitScores
from mmlabelcheck.auditing.rules.splits import FEWEST_IMAGES, find_comparable_training, find_scores
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import WARNING, Table
from mmlabelcheck.core.words import plural, quoted, share
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

IDS_EXCHANGED = Rule(
    'ids-exchanged',
    """The ids of some classes are exchanged between train and val, or in one delivery.
    With a trained model, `audit` and the hook see that it takes each of these classes of val for
    another of them. Without a checkpoint, `audit` compares how each class looks, also between a
    folder or a run of files and the rest. Neither can tell which side is right.""",
    example='The val masks were exported later, with 1 for dog and 2 for cat.',
    repair='Export val again with the ids of train, or convert its masks with --map.',
)
_FEWEST_BOXES = 5
_LEAST_LIKENESS = 0.55  # Two rows of the confusion matrices have so much in common.
_LEAST_GAIN = 0.25  # A class of val has to be so much more like another of train than like itself.
_LEAST_GAIN_UNCOMPARED = 0.5  # This holds without the scores of train.


def find_exchanges(val: SplitScores, train: SplitScores | None) -> dict[int, int]:
    """For each class of val that looks like another of train, that other class."""
    counts = val.confusion[:-1] if train else val.confusion[:-1, :-1]
    is_common = (val.images >= FEWEST_IMAGES) & (counts.sum(1) >= _FEWEST_BOXES)
    rows = _normalise(counts)
    if train:
        is_common &= train.images >= FEWEST_IMAGES
        expected = _normalise(train.confusion[:-1])
        likeness = np.array([np.minimum(row, expected).sum(1) for row in rows])
    else:
        likeness = rows
    gains = likeness - likeness.diagonal()[:, None]
    is_clear = gains >= (_LEAST_GAIN if train else _LEAST_GAIN_UNCOMPARED)
    is_clear &= likeness >= _LEAST_LIKENESS
    return find_circles(gains, is_clear & is_common[:, None])


def find_circles(gains: np.ndarray, is_allowed: np.ndarray) -> dict[int, int]:
    """Return the other label that each label gets, where the sum of the gains is highest.

    An assignment gives each id away once. So it takes only closed circles, and never a rare class
    that is merely mistaken for a common one.
    """
    from scipy.optimize import linear_sum_assignment

    gains = np.where(is_allowed, gains, -2 * len(gains))
    np.fill_diagonal(gains, 0)
    pairs = zip(*linear_sum_assignment(gains, maximize=True))
    return {int(label): int(other) for label, other in pairs if label != other}


def _normalise(counts: np.ndarray) -> np.ndarray:
    return counts / np.maximum(counts.sum(1, keepdims=True), 1)


def _describe_row(scores: SplitScores, label: int) -> str:
    found = int(scores.confusion[label].argmax())
    name = repr(scores.names[found]) if found < len(scores.names) else 'nothing'
    return f'{name} ({share(scores.confusion[label, found], scores.labelled[label])})'


@check('whether train and val use the same ids', emits=[IDS_EXCHANGED], observes=True)
def check_exchanged_ids(evidence: Evidence) -> Results:
    val, root = find_scores(evidence, 'val'), evidence.setup.config
    if not val or not root:
        return
    train = find_comparable_training(evidence, val)
    if not (exchanges := find_exchanges(val, train)):
        return
    names = val.names
    rows = [
        (
            repr(names[label]),
            repr(names[other]),
            _describe_row(val, label),
            f'{val.images[label]:,}',
        )
        for label, other in exchanges.items()
    ]
    sources = sorted(evidence.setup.sources, key=lambda source: source.split != 'val')
    places = [place for one in sources if one.split != 'test' for place in one.places]
    dataset = root['val_dataloader']['dataset']
    if val.unit == 'pixels':
        advice = (
            'Export that split again with the ids of the other, or exchange its stored values with '
            '`mmlabelcheck convert --map`.'
        )
    else:
        advice = (
            'Give that split the categories of the other, in the same order and with the same ids.'
        )
    finding = IDS_EXCHANGED.found(
        WARNING,
        f'the ids of {quoted(names[label] for label in exchanges)} seem to be exchanged between '
        'train and val',
        count=len(exchanges),
        config=places or [dataset['ann_file'].here() if dataset['ann_file'] else dataset.here()],
        table=Table(
            ('labelled in val', 'is like this in train', 'mostly predicted as', 'images'), rows
        ),
        notes=[
            f'This rests on {plural(val.samples, "image")} of val. To see which split is wrong, '
            'look at the examples of each class with `mmlabelcheck check --html`.',
            advice,
        ],
    )
    yield replace(finding, splits=('val',))
