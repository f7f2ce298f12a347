"""A folder whose images score far below the rest of their split."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, Sequence

import numpy as np

from mmlabelcheck.auditing.results import FolderScores, SplitScores
from mmlabelcheck.auditing.rules.splits import FEWEST_IMAGES, spell_score
from mmlabelcheck.core.observations import select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import WARNING, Table
from mmlabelcheck.core.shell import shell
from mmlabelcheck.core.words import agreeing, listed
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

FOLDER_SCORES_LOW = Rule(
    'folder-scores-low',
    """The labels of one folder agree with the model far less than those of the other folders.
    Either they were made in another way, or the images look different. Only `audit` reports it. It
    compares the classes that both sides have.""",
    example='The AP50 is 83 in images/batch1, and 52 in images/batch2, whose boxes are moved.',
    repair='Review the suspects of that folder, and have it labelled again if they are right.',
)
_FEWEST_SAMPLES = 8
_LEARNED = 0.3
_LEAST_GAP, _LEAST_RELATIVE_GAP = 0.15, 0.25


class _Gap(NamedTuple):
    """The mean score of the same classes in a folder and in the other folders."""

    own: float
    rest: float

    @property
    def is_large(self) -> bool:
        return self.rest - self.own >= max(_LEAST_GAP, _LEAST_RELATIVE_GAP * self.rest)


def _compare(own: SplitScores, others: Sequence[SplitScores]) -> _Gap | None:
    if min(own.samples, sum(one.samples for one in others)) < _FEWEST_SAMPLES:
        return None
    images = np.sum([one.images for one in others], 0)
    rest = np.nansum([one.scores * one.images for one in others], 0) / np.maximum(images, 1)
    shared = (np.minimum(own.images, images) >= FEWEST_IMAGES) & (rest >= _LEARNED)
    if own.background is not None:
        shared[own.background] = False
    return _Gap(own.scores[shared].mean(), rest[shared].mean()) if shared.any() else None


@check('the scores of each folder', emits=[FOLDER_SCORES_LOW], observes=True)
def check_folders(evidence: Evidence) -> Results:
    for split, folders in select_observations(evidence.observed, FolderScores):
        gaps = {
            name: _compare(own, [other for other in folders.values() if other is not own])
            for name, own in folders.items()
        }
        if not (low := {name: gap for name, gap in gaps.items() if gap and gap.is_large}):
            continue
        rows = [
            (name, f'{folders[name].samples:,}', spell_score(gap.own), spell_score(gap.rest))
            for name, gap in low.items()
        ]
        first, verb = next(iter(low)), agreeing(len(low), 'scores', 'score')
        finding = FOLDER_SCORES_LOW.found(
            WARNING,
            f'{listed(low, 3)} {verb} far below the rest of {split}',
            count=sum(folders[name].samples for name in low),
            table=Table(('folder', 'images', folders[first].metric, 'in the other folders'), rows),
            notes=[
                'Either those labels were made in another way, or the images look different.',
                f'To review that folder alone, add: {shell(["--only", first])}',
            ],
        )
        yield replace(finding, splits=(split,))
