"""The scores that the rules about a trained model look at."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from mmlabelcheck.auditing.results import SplitScores
from mmlabelcheck.core.observations import select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.sources import Split

FEWEST_IMAGES = 3  # With fewer, the score of a class is a matter of chance.
USELESS_SCORE = 0.02
_HARDLY_EVER = 0.005  # A class is predicted less often than this, as a share of its labels.
_GOOD_FIT = 0.5


def find_scores(evidence: Evidence, split: Split) -> SplitScores | None:
    every = select_observations(evidence.observed, SplitScores)
    return next((scores for scores in every if scores.split == split), None)


def find_comparable_training(evidence: Evidence, val: SplitScores) -> SplitScores | None:
    """The hook has no scores of train, and an open-vocabulary model has other classes there."""
    train = find_scores(evidence, 'train')
    return train if train and len(train.names) == len(val.names) else None


def spell_score(score: float) -> str:
    """As the hosts' logs show it, from 0 to 100."""
    return f'{100 * score:.0f}'


def find_unpredicted(scores: SplitScores) -> np.ndarray:
    """For each class, whether it has labels and the model does not predict it."""
    is_useless = np.nan_to_num(scores.scores, nan=1) < USELESS_SCORE
    return is_useless & (scores.predicted < _HARDLY_EVER * scores.labelled)


def select_foreground(scores: SplitScores) -> np.ndarray:
    """Any model scores well on the background, so that class says nothing about the fit."""
    selected = scores.labelled > 0
    if scores.background is not None:
        selected[scores.background] = False
    return selected


class Fit(NamedTuple):
    """The mean score of some classes on both splits."""

    classes: int
    train: float
    val: float

    @property
    def is_overfit(self) -> bool:
        return self.train >= _GOOD_FIT and self.val < self.train / 2


def compare_fit(train: SplitScores, val: SplitScores, left_out: Sequence[int]) -> Fit | None:
    shared = select_foreground(train) & (val.images >= FEWEST_IMAGES)
    shared[list(left_out)] = False
    if not shared.any():
        return None
    return Fit(int(shared.sum()), train.scores[shared].mean(), val.scores[shared].mean())
