"""A folder whose images score far below the rest of their split."""

from __future__ import annotations

from dataclasses import replace
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.auditing.results import FolderScores, SplitScores
from mmlabelcheck.auditing.rules.splits import FEWEST_IMAGES, spell_score
from mmlabelcheck.core.observations import select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import WARNING, Finding, Table
from mmlabelcheck.core.shell import shell
from mmlabelcheck.core.words import agreeing, listed, quoted
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

FOLDER_SCORES_LOW = Rule(
    'folder-scores-low',
    """The labels of one folder agree with the model far less than those of the other folders.
    Either they were made in another way, or the images look different. Only `audit` reports it. It
    compares the classes that both sides have, and names a class that the model sees in the folder
    although nothing there has its label.""",
    example='The AP50 is 83 in images/batch1, and 52 in images/batch2, whose boxes are moved.',
    repair='Review the suspects of that folder, and have it labelled again if they are right.',
)
_FEWEST_SAMPLES = 8
_LEARNED = 0.3
_LEAST_GAP, _LEAST_RELATIVE_GAP = 0.15, 0.25
# A class is left out if the model sees it at least half as often as it is labelled elsewhere.
_WELL_LEARNED, _SEEN_SHARE, _FEWEST_SEEN = 0.6, 0.5, 5


class _Gap(NamedTuple):
    """The mean score of the same classes in a folder and in the other folders."""

    own: float
    rest: float
    left_out: Sequence[str]  # The model sees these classes in the folder, and no label has them.

    @property
    def is_large(self) -> bool:
        least = max(_LEAST_GAP, _LEAST_RELATIVE_GAP * self.rest)
        return bool(self.left_out) or self.rest - self.own >= least


def _compare(own: SplitScores, others: Sequence[SplitScores]) -> _Gap | None:
    samples = sum(one.samples for one in others)
    if min(own.samples, samples) < _FEWEST_SAMPLES:
        return None
    images = np.sum([one.images for one in others], 0)
    rest = np.nansum([one.scores * one.images for one in others], 0) / np.maximum(images, 1)
    expected = np.sum([one.labelled for one in others], 0) * own.samples / samples
    seen = own.predicted if own.unit == 'pixels' else own.confusion[-1, :-1]
    is_left_out = (own.labelled == 0) & (seen >= np.maximum(_SEEN_SHARE * expected, _FEWEST_SEEN))
    is_left_out &= (rest >= _WELL_LEARNED) & (images >= _FEWEST_SAMPLES)
    shared = is_left_out | (np.minimum(own.images, images) >= FEWEST_IMAGES) & (rest >= _LEARNED)
    if own.background is not None:
        shared[own.background] = False
    if not shared.any():
        return None
    left_out = [own.names[label] for label in np.flatnonzero(is_left_out).tolist()]
    return _Gap(np.nan_to_num(own.scores[shared]).mean(), rest[shared].mean(), left_out)


@check('the scores of each folder', emits=[FOLDER_SCORES_LOW], observes=True)
def check_folders(evidence: Evidence) -> Results:
    for split, folders, peers in select_observations(evidence.observed, FolderScores):
        every = [*folders.values(), *filter(None, [peers])]
        gaps = {
            name: _compare(own, [other for other in every if other is not own])
            for name, own in folders.items()
        }
        if low := {name: gap for name, gap in gaps.items() if gap and gap.is_large}:
            yield replace(_report(low, folders), splits=(split,))


def _report(low: Mapping[str, _Gap], folders: Mapping[str, SplitScores]) -> Finding:
    rows = [
        (name, f'{folders[name].samples:,}', spell_score(gap.own), spell_score(gap.rest))
        for name, gap in low.items()
    ]
    first, verb = next(iter(low)), agreeing(len(low), 'scores', 'score')
    header = 'folder', 'images', f'{folders[first].metric} of the compared classes', 'elsewhere'
    return FOLDER_SCORES_LOW.found(
        WARNING,
        f'{listed(low, 3)} {verb} far below the other images',
        count=sum(folders[name].samples for name in low),
        table=Table(header, rows),
        notes=[
            *(
                f'{name} has no label of {quoted(gap.left_out)}, but the model sees that there.'
                for name, gap in low.items()
                if gap.left_out
            ),
            'Either those labels were made in another way, or the images look different.',
            f'To review that folder alone, add: {shell(["--only", first])}',
        ],
    )
