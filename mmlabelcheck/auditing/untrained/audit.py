"""An audit without a checkpoint."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Mapping, Sequence

import numpy as np

from mmlabelcheck.auditing.aim import Aim, Selection
from mmlabelcheck.auditing.device import claim_device
from mmlabelcheck.auditing.labels.counts import merge_counts
from mmlabelcheck.auditing.results import SplitScores
from mmlabelcheck.auditing.run import Audit, Passes, count_images
from mmlabelcheck.auditing.untrained.backbone import Backbone
from mmlabelcheck.auditing.untrained.dataset import list_labelled_images
from mmlabelcheck.auditing.untrained.features import Features
from mmlabelcheck.auditing.untrained.grids import CELL
from mmlabelcheck.auditing.untrained.images import LabelledData
from mmlabelcheck.auditing.untrained.predictor import FrozenPredictor
from mmlabelcheck.auditing.untrained.sample import choose_sample, keep_features
from mmlabelcheck.auditing.untrained.subjects import Labels
from mmlabelcheck.auditing.untrained.weights import MODEL, read_weights
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import SPLITS, Split
from mmlabelcheck.core.words import listed
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.ranks import Ranks
from mmlabelcheck.engine.workplace import open_workplace
from mmlabelcheck.hosts.openmmlab.runtime.environment import require

# A class is learned from this IoU or AP50, out of fold, and from so many images.
_LEARNED, _FEWEST_IMAGES = {'pixels': 0.15, 'boxes': 0.3}, 5
# Below this mean, the head's mistakes look like wrong labels even in most classes that it knows.
# A class then needs a far higher score, from more images.
_LEAST_FIT = 0.35
_SURELY_LEARNED, _MANY_IMAGES = 0.7, 20


class UntrainedAudit(Audit):
    """``cleanup`` gets what has to be closed after the files of the audit are written."""

    predictor: FrozenPredictor

    def __init__(
        self,
        labels: Labels,
        options: Options,
        aim: Aim,
        device: str | None,
        backbone: str | None,
        cleanup: ExitStack,
    ) -> None:
        super().__init__(options, aim)
        self._labels, self._backbone, self._cleanup = labels, backbone, cleanup
        self._device = claim_device(device or ('cuda' if _has_a_gpu() else 'cpu'))
        self.report = replace(self.report, subject=labels.path, backbone=backbone or MODEL)
        self.evidence = Evidence(Setup(), ScanResults())

    def prepare(self, ranks: Ranks) -> Mapping[Split, Selection]:
        """Each rank computes a share of the features into the cache, and fits the same heads."""
        wanted = self.aim.wanted_splits
        if self._labels.is_an_export and not self.aim.splits:
            wanted = (*SPLITS, 'files')
        data = ranks.broadcast(self._read_labels(wanted) if ranks.leads else None)
        assert data
        self._data = data
        most = self.options.max_samples
        paths = {split: [image.path for image in images] for split, images in data.splits.items()}
        selections = self.aim.select(paths, wanted, most)
        sample, tiles = choose_sample(data, most)
        backbone = Backbone(read_weights(self._backbone), self._device)
        features = Features(backbone, tiles, sample, self.options.use_cache)
        self._cleanup.callback(features.close)
        sample = keep_features(sample, features, ranks, self.options.progress)
        self.predictor = FrozenPredictor(data, sample, features)
        self.report = replace(self.report, tiles=tiles**2)
        return selections

    def _read_labels(self, wanted: Sequence[Split]) -> LabelledData:
        work = partial(list_labelled_images, wanted, self._labels.exported_classes)
        with open_workplace() as workplace:
            options = replace(self.options, max_samples=None)
            data, errors, self.silenced = workplace.run(self._labels.subject, work, options)
        if not any(split in wanted for split in data.splits):
            cause = f': {errors[0].message}' if errors else ''
            where = f' in {listed(self.aim.splits, joint="or")}' if self.aim.splits else ''
            raise CannotRun(
                f'{self._labels.path} has no labelled images{where} that can be read{cause}. '
                f'`mmlabelcheck {"scan" if self._labels.is_an_export else "check"}` says more.'
            )
        notes, gaps = [*self._labels.left_out, *data.not_checked], []
        if self._labels.left_out:
            gaps.append('a part of the export was left out')
        for split, paths in data.unusable.items():
            if split in wanted and (lost := [path for path in paths if self.aim.matches(path)]):
                images = count_images(len(lost), split)
                gaps.append(f'{images} could not be read')
                notes.append(f'{images}, or their masks, which cannot be read: {listed(lost, 3)}')
        readable = (one.path for split in wanted for one in data.splits.get(split, ()))
        if gaps and not any(map(self.aim.matches, readable)):
            raise CannotRun(f'nothing is left to audit: {notes[-1]}')
        self.unreadable = data.unusable
        self.report = replace(
            self.report, findings=tuple(errors), not_checked=tuple(notes), gaps=tuple(gaps)
        )
        return data

    def trust_classes(self, passes: Passes) -> Mapping[Split, np.ndarray]:
        teaching = [one for n, one in passes.items() if n in self._data.teaching_splits]
        teaching = teaching or list(passes.values())
        counts = merge_counts([part for one in teaching for part in one.counts.values()])
        self._fit = fit = counts.summarise('train', self._data.names)
        if fit.mean >= _LEAST_FIT:
            is_learned = (fit.scores >= _LEARNED[fit.unit]) & (fit.images >= _FEWEST_IMAGES)
        else:
            is_learned = (fit.scores >= _SURELY_LEARNED) & (fit.images >= _MANY_IMAGES)
        if fit.unit == 'boxes':
            is_learned &= fit.widths >= CELL
        return dict.fromkeys(passes, teaching[0].judge.trust_classes(fit) * is_learned)

    def explain_blindness(self, scores: SplitScores, label: int) -> str:
        if self._fit.images[label] < _FEWEST_IMAGES:
            return f'fewer than {_FEWEST_IMAGES} training images show them'
        if self._fit.widths[label] < CELL:
            return 'their objects are smaller than a cell of the backbone'
        return 'the head has not learned them; a trained model may'


def _has_a_gpu() -> bool:
    return bool(require('torch').cuda.is_available())
