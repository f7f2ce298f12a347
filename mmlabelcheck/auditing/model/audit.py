"""An audit with a checkpoint."""

from __future__ import annotations

from dataclasses import replace
from typing import Mapping

import numpy as np

from mmlabelcheck.auditing.aim import Aim, Selection
from mmlabelcheck.auditing.labels.counts import start_counts
from mmlabelcheck.auditing.model.checkpoint import load_trained_model
from mmlabelcheck.auditing.model.experiments import SAMPLES, Experiments, Trial
from mmlabelcheck.auditing.model.predictor import Predictor
from mmlabelcheck.auditing.passes import describe_failure
from mmlabelcheck.auditing.results import SplitScores
from mmlabelcheck.auditing.run import Audit, Passes
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.observations import NotChecked, select_observations
from mmlabelcheck.core.report import ERROR
from mmlabelcheck.core.setup import list_ignored_labels
from mmlabelcheck.core.sources import SPLITS, Split
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.plan import Depth, Plan
from mmlabelcheck.engine.ranks import Ranks
from mmlabelcheck.engine.run import finish_check
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.rules.contents.checkpoints import CHECKPOINT_DIFFERS
from mmlabelcheck.rules.files.unreadable import MISSING_FILES, UNREADABLE_FILES

_OF_SINGLE_FILES = (MISSING_FILES.name, UNREADABLE_FILES.name)
_SURELY_LEARNED = 0.3  # This is a class's score on train.


class TrainedAudit(Audit):
    """Use it inside ``project.host()``."""

    predictor: Predictor

    def __init__(
        self, project: OpenMMLabProject, options: Options, aim: Aim, device: str | None
    ) -> None:
        super().__init__(options, aim)
        assert project.checkpoint
        self.report = replace(
            self.report, subject=project.path or '', checkpoint=project.checkpoint
        )
        root = project.root({})
        model, self._trained_config = load_trained_model(root, project.checkpoint, device)
        project.splits = tuple(one for one in SPLITS if one != 'test' or one in aim.splits)
        self._variant = Variant.open(project, replace(options, progress=None))
        ignored = list_ignored_labels(self._variant.setup)
        self.predictor = Predictor(root, model, project.splits, ignored)

    def prepare(self, ranks: Ranks) -> Mapping[Split, Selection]:
        """Only the leader checks the labels. Each rank makes the same experiments."""
        splits, wanted = self.predictor.splits, self.aim.wanted_splits
        paths = {split: self.predictor.list_paths(split) for split in splits}
        selections = self.aim.select(paths, wanted, self.options.max_samples)
        controls: dict[Split, Trial]
        controls = {split: self._sample_split(split) for split in splits if split != 'test'}
        has_sound_labels = ranks.broadcast(ranks.leads and self._check_labels())
        observed: list[object] = []
        if 'train' in splits and has_sound_labels:
            observed += Experiments(self.predictor, controls, self._trained_config).run()
        notes = [note.text for note in select_observations(observed, NotChecked)]
        notes += [f'{split}, which has no images' for split in wanted if split not in splits]
        if not has_sound_labels:
            notes.append('other causes of a bad score, until these errors are repaired')
        elif ranks.leads:
            self.evidence = replace(self._variant.evidence, observed=tuple(observed))
        self.report = replace(self.report, not_checked=tuple(notes))
        return selections

    def _check_labels(self) -> bool:
        """Return False if they mean something else, so that no score would show its true cause."""
        alarms = finish_check(self._variant, Plan(Depth.FILES)).report().alarms
        faults = [f for f in alarms if f.severity == ERROR or f.rule == CHECKPOINT_DIFFERS.name]
        self.report = replace(self.report, findings=tuple(faults))
        self.silenced = [finding.rule for finding in self._variant.file_judgement.silenced]
        return not any(f.severity == ERROR and f.rule not in _OF_SINGLE_FILES for f in faults)

    def _sample_split(self, split: Split) -> Trial:
        """Predict a few images. If the model can predict none of them, the audit ends."""
        data, counts, predicted, failure = self.predictor.splits[split], None, [], ''
        for position in data.choose_positions(SAMPLES):
            try:
                prediction = self.predictor.predict(split, position)
            except CannotRun:
                raise
            except Exception as error:
                path = self.predictor.get_path(split, position)
                failure = failure or describe_failure(path, error)
                continue
            counts = counts or start_counts(prediction, len(data.names))
            counts.add(prediction)
            predicted.append(position)
        if counts is None:
            raise CannotRun(f'the model cannot predict the images of {split}: {failure}.')
        return Trial(predicted, counts.summarise(split, data.names).mean)

    def trust_classes(self, passes: Passes) -> Mapping[Split, np.ndarray]:
        """Train shows what was learned, since the wrong labels of val may ruin a score there."""
        scores = {split: one.score(with_peers=True) for split, one in passes.items()}
        trust = {split: one.judge.trust_classes(scores[split]) for split, one in passes.items()}
        if 'train' not in trust:
            return trust
        learned = trust['train']
        if 'val' in trust and len(trust['val']) == len(learned):
            # A low score on train alone can come from memorising a few images.
            is_weak = ~(scores['train'].scores >= _SURELY_LEARNED)
            learned = learned * ~(is_weak & (scores['val'].labelled > 0) & (trust['val'] == 0))
        return {split: learned if len(own) == len(learned) else own for split, own in trust.items()}

    def explain_blindness(self, scores: SplitScores, label: int) -> str:
        return 'the model has not learned them'
