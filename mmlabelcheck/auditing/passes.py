"""Predict the selected images, and gather what the counts and the judges make of them."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any, Mapping, Protocol, Sequence

import numpy as np

from mmlabelcheck.auditing.aim import Selection
from mmlabelcheck.auditing.labels.box_doubts import BoxJudge
from mmlabelcheck.auditing.labels.counts import merge_counts, start_counts
from mmlabelcheck.auditing.labels.mask_doubts import MaskJudge
from mmlabelcheck.auditing.predictions import MaskPrediction, Prediction
from mmlabelcheck.auditing.results import FolderScores, SplitScores
from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.sources import Split
from mmlabelcheck.engine.ranks import Ranks
from mmlabelcheck.probe.crashes import is_of_this_machine
from mmlabelcheck.scan.scanner import Progress

_MOST_FOLDERS = 100


class Predicting(Protocol):
    """A source of predictions: a trained model, or a frozen backbone with its heads."""

    def get_names(self, split: Split) -> Sequence[str]: ...

    def predict(self, split: Split, position: int) -> Prediction: ...


def describe_failure(path: str, error: Exception) -> str:
    advice = '`mmlabelcheck check --deep` looks for the cause'
    if is_of_this_machine(error):
        advice = 'Try another device, with --device cpu or --device cuda:1'
    return f'{path} fails with {describe(error)}. {advice}'


@dataclass
class SplitPass:
    """What the pass over one split has gathered."""

    split: Split
    names: Sequence[str]
    selection: Selection
    counts: dict[str | None, Any] = field(default_factory=dict)  # by folder; None for the peers
    judge: Any = None
    sizes: dict[int, tuple[int, int]] = field(default_factory=dict)  # of each predicted image
    class_means: dict[int, Mapping[int, np.ndarray]] = field(default_factory=dict)
    failure: str = ''  # This is the one that ended the pass, or else the first.

    @property
    def audited(self) -> list[int]:
        """The places of the chosen images that have been predicted."""
        return [position for position in self.selection.chosen if position in self.sizes]

    def add(self, position: int, folder: str | None, prediction: Prediction) -> None:
        if folder not in self.counts:
            self.counts[folder] = start_counts(prediction, len(self.names))
        self.counts[folder].add(prediction)
        if isinstance(prediction, MaskPrediction):
            self.counts[folder].add_sizes(prediction)
            self.judge = self.judge or MaskJudge()
        self.judge = self.judge or BoxJudge()
        self.judge.add(position, prediction)
        self.sizes[position] = prediction.size
        if prediction.class_means:
            self.class_means[position] = prediction.class_means

    def absorb(self, other: SplitPass) -> None:
        """Add the pass of the next rank."""
        for folder, counts in other.counts.items():
            self.counts[folder] = _merge(self.counts.get(folder), counts)
        self.judge = _merge(self.judge, other.judge)
        self.sizes.update(other.sizes)
        self.class_means.update(other.class_means)
        self.failure = self.failure or other.failure

    def score(self, with_peers: bool = False) -> SplitScores:
        parts = [one for folder, one in self.counts.items() if with_peers or folder is not None]
        scores: SplitScores = merge_counts(parts).summarise(self.split, self.names)
        return scores

    def score_folders(self) -> FolderScores:
        threshold = self.score(with_peers=True).threshold
        scores = {
            folder: counts.summarise(self.split, self.names, threshold)
            for folder, counts in self.counts.items()
        }
        folders = sorted(folder for folder in scores if folder is not None)
        return FolderScores(self.split, {one: scores[one] for one in folders}, scores.get(None))


def _merge(first: Any, second: Any) -> Any:
    return merge_counts([first, second]) if first and second else first or second


def _assign_folders(selection: Selection) -> dict[int, str]:
    """Return the folder of each chosen image, or a folder above it if there are too many."""
    parts = {n: os.path.normpath(selection.paths[n]).split(os.sep)[:-1] for n in selection.chosen}
    depth = max(map(len, parts.values()), default=0)
    while len({tuple(one[:depth]) for one in parts.values()}) > _MOST_FOLDERS:
        depth -= 1
    return {position: os.sep.join(one[:depth]) or '.' for position, one in parts.items()}


def run_passes(
    predictor: Predicting,
    selections: Mapping[Split, Selection],
    ranks: Ranks,
    progress: Progress | None,
) -> dict[Split, SplitPass] | None:
    """Predict this rank's share. The leader gets the passes of all ranks, and the others None."""
    passes = {n: SplitPass(n, predictor.get_names(n), one) for n, one in selections.items()}
    _predict_share(predictor, passes, ranks, progress)
    shares = ranks.gather(passes)
    if not ranks.leads:
        return None
    for share in shares[1:]:
        for split, gathered in passes.items():
            gathered.absorb(share[split])
    if not any(gathered.audited for gathered in passes.values()):
        failure = next(gathered.failure for gathered in passes.values() if gathered.failure)
        raise CannotRun(f'no image can be predicted: {failure}.')
    return passes


def _predict_share(
    predictor: Predicting,
    passes: Mapping[Split, SplitPass],
    ranks: Ranks,
    progress: Progress | None,
) -> None:
    folders = {split: _assign_folders(one.selection) for split, one in passes.items()}
    work = [
        (split, position)
        for split, one in passes.items()
        for position in ranks.take_share(sorted([*one.selection.chosen, *one.selection.peers]))
    ]
    control = None  # This image has been predicted.
    for done, (split, position) in enumerate(work, 1):
        gathered = passes[split]
        try:
            prediction = predictor.predict(split, position)
        except CannotRun:
            raise
        except Exception as error:
            failure = describe_failure(gathered.selection.paths[position], error)
            # After an assert or an illegal access on a GPU, every later call fails too.
            if control and predict_or_fail(predictor, *control) is None:
                for other in passes.values():
                    other.failure = f'nothing could be predicted after {failure}'
                return
            gathered.failure = gathered.failure or failure
        else:
            gathered.add(position, folders[split].get(position), prediction)
            control = split, position
        if progress:
            progress(done, len(work))


def predict_or_fail(predictor: Predicting, split: Split, position: int) -> Prediction | None:
    """Predict an image again. Return None if that no longer works."""
    try:
        return predictor.predict(split, position)
    except Exception:
        return None
