"""Classes that a trained model never predicts."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator, Sequence

import numpy as np

from mmlabelcheck.auditing.results import SplitScores
from mmlabelcheck.auditing.rules.exchanged import find_exchanges
from mmlabelcheck.auditing.rules.splits import (
    FEWEST_IMAGES,
    USELESS_SCORE,
    compare_fit,
    find_comparable_training,
    find_scores,
    find_unpredicted,
    spell_score,
)
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.place import Place
from mmlabelcheck.core.report import WARNING, Table
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.words import listed, plural, quoted, share
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

CLASS_NEVER_PREDICTED = Rule(
    'class-never-predicted',
    """A trained model predicts only the background, or never predicts some class.
    `audit` says whether the class is rare, small at the network's input, or confused with another.
    The hook warns of it from the second half of the training.""",
    example="'crack' covers 0.2% of the pixels, and the model predicts only 'background'.",
    repair='Give the loss the class weights that `mmlabelcheck stats` computes.',
)
_LEARNED_SCORE = 0.2
_RARE = 0.1  # A rare class has less than this share of an even part of all labels.
_SMALL = {'pixels': 8, 'boxes': 16}  # These are widths at the network's input.
_ADVICE = {
    'absent': 'If the files do have its labels, `mmlabelcheck check` shows where they are lost.',
    'differs': 'Compare the examples of train and val with `mmlabelcheck check --html`.',
    'small': 'For a small class, train and validate at a larger scale. Crops save memory then.',
    'confused': 'For a confused class, check that both are labelled by one rule, or merge them.',
}


@check('whether every class is predicted', emits=[CLASS_NEVER_PREDICTED], observes=True)
def check_unpredicted_classes(evidence: Evidence) -> Results:
    scores = find_scores(evidence, 'val') or find_scores(evidence, 'train')
    root = evidence.setup.config
    if not scores or not root:
        return
    train = find_comparable_training(evidence, scores)
    # The model may just miss the few objects of a class that val hardly has.
    is_lost = find_unpredicted(scores) & (scores.images >= FEWEST_IMAGES)
    if train:
        is_common = train.images >= FEWEST_IMAGES
        is_lost |= find_unpredicted(train) & is_common & ~(scores.scores >= USELESS_SCORE)
    exchanged = list(find_exchanges(scores, train))
    is_lost[exchanged] = False
    if train and (fit := compare_fit(train, scores, exchanged)) and fit.is_overfit:
        is_lost &= ~(train.scores >= _LEARNED_SCORE)  # Another rule reports that as a whole.
    if not (lost := np.flatnonzero(is_lost).tolist()):
        return
    scores = train if train and not scores.labelled[lost].any() else scores
    causes = {label: dict(_find_causes(label, train or scores)) for label in lost}
    kinds = {kind for found in causes.values() for kind in found}
    rows = [(repr(scores.names[n]), '; '.join(found.values())) for n, found in causes.items()]
    losses = [loss for head in evidence.setup.heads[:1] for loss in head.losses]
    weights = [loss.weights for loss in losses if loss.weights]
    config: list[Setting] = [*weights] if kinds - {'small'} else []
    config += _find_resizing(root) if 'small' in kinds else []
    finding = CLASS_NEVER_PREDICTED.found(
        WARNING,
        _make_headline(scores, lost),
        count=len(lost),
        config=config or [root['train_dataloader']['dataset'].setting('type')],
        table=Table(('class', 'likely cause'), rows),
        notes=_advise(kinds, scores, bool(weights)),
    )
    yield replace(finding, splits=(scores.split,))


def _make_headline(scores: SplitScores, lost: Sequence[int]) -> str:
    names = [scores.names[label] for label in lost]
    never = 'hardly ever' if scores.predicted[lost].any() else 'never'
    others = [label for label in np.flatnonzero(scores.labelled).tolist() if label not in lost]
    what = f'{never} predicts {listed(map(repr, names), 5, "or")}'
    if scores.unit == 'pixels' and len(others) == 1:
        what = f'predicts only {scores.names[others[0]]!r}, and {never} {quoted(names, 5)}'
    return f'on {plural(scores.samples, "image")} of {scores.split}, the model {what}'


def _find_causes(label: int, train: SplitScores) -> Iterator[tuple[str, str]]:
    """The kind and the words of each. The hook has only val, which stands in for ``train``."""
    labelled, total = train.labelled[label], train.labelled.sum()
    if not labelled:
        yield 'absent', f'{train.split} has no label of it'
        return
    if train.scores[label] >= _LEARNED_SCORE:
        score = f'{train.class_metric} {spell_score(train.scores[label])}'
        yield 'differs', f'it is learned on {train.split} ({score}), and looks different in val'
        return
    is_rare = labelled < _RARE * total / np.count_nonzero(train.labelled)
    if is_rare:
        yield 'rare', f'rare: {share(labelled, total)} of the {train.unit} of {train.split}'
    is_small = train.widths[label] < _SMALL[train.unit]
    if is_small:
        width = plural(max(1, round(train.widths[label])), 'pixel')
        yield 'small', f"small: about {width} wide at the network's input"
    other = int(train.confusion[label].argmax())
    is_a_class = other < len(train.names)
    # A small object is lost in whatever lies around it, which says nothing about their looks.
    if is_a_class and other != train.background and not is_small:
        taken = share(train.confusion[label, other], labelled)
        yield 'confused', f'confused: {taken} is taken for {train.names[other]!r}'
    elif not is_rare:
        rest = repr(train.names[other]) if is_a_class else 'the background'
        yield 'unseen', f'it is mostly taken for {rest}'


def _advise(kinds: set[str], scores: SplitScores, takes_weights: bool) -> Iterator[str]:
    yield from (advice for kind, advice in _ADVICE.items() if kind in kinds)
    if kinds & {'rare', 'unseen', 'confused'}:
        if takes_weights:
            yield 'Give it more weight in the loss: `mmlabelcheck stats` computes class weights.'
        elif scores.unit == 'boxes':
            yield (
                'Give it more weight in training: put a ClassBalancedDataset directly around the '
                'dataset that reads the files, inside any other wrapper.'
            )
        yield 'More examples help too, and so do pretrained weights and a longer training.'


def _find_resizing(root: Place) -> list[Setting]:
    steps = [step for step in root['train_dataloader'].walk() if 'Resize' in step.type_name]
    return [step.here() for step in steps[:1]]
