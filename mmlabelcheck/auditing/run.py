"""One audit: the experiments, a pass over both splits, and the report."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Mapping, Sequence

from mmlabelcheck.auditing.labels.box_doubts import BoxJudge
from mmlabelcheck.auditing.labels.counts import merge_counts, start_counts
from mmlabelcheck.auditing.labels.doubts import rank_suspects
from mmlabelcheck.auditing.labels.mask_doubts import MaskJudge
from mmlabelcheck.auditing.model.checkpoint import load_trained_model
from mmlabelcheck.auditing.model.experiments import SAMPLES, Experiments, Trial
from mmlabelcheck.auditing.model.predictor import Predictor
from mmlabelcheck.auditing.predictions import MaskPrediction, Prediction
from mmlabelcheck.auditing.report.result import AuditReport
from mmlabelcheck.auditing.results import SplitScores, Suspect
from mmlabelcheck.auditing.rules.registry import TRAINED_REGISTRY
from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.observations import NotChecked, select_observations
from mmlabelcheck.core.report import ERROR, Coverage, Finding
from mmlabelcheck.core.setup import list_ignored_labels
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import plural
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.plan import Depth, Plan
from mmlabelcheck.engine.ranks import Ranks
from mmlabelcheck.engine.run import finish_check
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.rules.contents.checkpoints import CHECKPOINT_DIFFERS
from mmlabelcheck.rules.files.unreadable import MISSING_FILES, UNREADABLE_FILES
from mmlabelcheck.rules.judging import Judgement, judge

_OF_SINGLE_FILES = (MISSING_FILES.name, UNREADABLE_FILES.name)
_SURELY_LEARNED = 0.3  # This is a class's score on train.


@dataclass
class _SplitPass:
    """What the pass over one split has gathered."""

    counts: Any = None
    judge: Any = None
    images: dict[int, str] = field(default_factory=dict)  # These are the paths, by position.
    failures: int = 0
    first_failure: str = ''

    def absorb(self, other: _SplitPass) -> None:
        """Add the pass of the next rank."""
        if self.images and other.images:
            self.counts = merge_counts([self.counts, other.counts])
            self.judge = merge_counts([self.judge, other.judge])
        elif other.images:
            self.counts, self.judge = other.counts, other.judge
        self.images.update(other.images)
        self.failures += other.failures
        self.first_failure = self.first_failure or other.first_failure

    def require_images(self, split: Split) -> None:
        if not self.images:
            raise CannotRun(
                f'the model cannot predict the images of {split}: {self.first_failure}. '
                '`mmlabelcheck check --deep` looks for the cause.'
            )


class Audit:
    """Use it inside ``project.host()``."""

    def __init__(self, project: OpenMMLabProject, options: Options, device: str | None) -> None:
        assert project.checkpoint
        self._project, self._options = project, options
        root = project.root({})
        model, self._trained_config = load_trained_model(root, project.checkpoint, device)
        project.splits = ('train', 'val')
        self._variant = Variant.open(project, replace(options, progress=None))
        self.predictor = Predictor(root, model, list_ignored_labels(self._variant.setup))

    def run(self, ranks: Ranks) -> AuditReport | None:
        """Each rank makes the same experiments, and predicts its share. The leader reports."""
        splits = self.predictor.splits
        controls = {split: self._sample_split(split) for split in splits}
        checked = finish_check(self._variant, Plan(Depth.FILES)).report()
        faults = [
            f for f in checked.alarms if f.severity == ERROR or f.rule == CHECKPOINT_DIFFERS.name
        ]
        # With labels that mean something else, every cause that the scores suggest would be wrong.
        is_explained = any(f.severity == ERROR and f.rule not in _OF_SINGLE_FILES for f in faults)
        observed: list[object] = []
        if 'train' in splits and not is_explained:
            observed += Experiments(self.predictor, controls, self._trained_config).run()
        most = self._options.max_samples
        chosen = {n: ranks.take_share(one.choose_positions(most)) for n, one in splits.items()}
        passes = {split: _SplitPass() for split in splits}
        work = ((split, position) for split in splits for position in chosen[split])
        for done, (split, position) in enumerate(work, 1):
            self._add_image(passes[split], split, position)
            if self._options.progress:
                self._options.progress(done, sum(map(len, chosen.values())))
        shares = ranks.gather(passes)
        if not ranks.leads:
            return None
        for share in shares[1:]:
            for split, gathered in passes.items():
                gathered.absorb(share[split])
        return self._assemble_report(passes, observed, faults, is_explained)

    def _sample_split(self, split: Split) -> Trial:
        """Predict a few images. If the model can predict none of them, the audit ends."""
        sample = _SplitPass()
        for position in self.predictor.splits[split].choose_positions(SAMPLES):
            self._predict(sample, split, position)
        sample.require_images(split)
        scores = sample.counts.summarise(split, self.predictor.splits[split].names)
        return Trial(list(sample.images), scores.mean)

    def _predict(self, gathered: _SplitPass, split: Split, position: int) -> Prediction | None:
        """It counts the prediction, or the failure."""
        path = self.predictor.get_path(split, position)
        try:
            prediction = self.predictor.predict(split, position)
        except CannotRun:
            raise
        except Exception as error:
            gathered.failures += 1
            gathered.first_failure = (
                gathered.first_failure or f'{path} fails with {describe(error)}'
            )
            return None
        classes = len(self.predictor.splits[split].names)
        gathered.counts = gathered.counts or start_counts(prediction, classes)
        gathered.counts.add(prediction)
        gathered.images[position] = path
        return prediction

    def _add_image(self, gathered: _SplitPass, split: Split, position: int) -> None:
        prediction = self._predict(gathered, split, position)
        if isinstance(prediction, MaskPrediction):
            gathered.counts.add_sizes(prediction)
            gathered.judge = gathered.judge or MaskJudge()
        if prediction:
            gathered.judge = gathered.judge or BoxJudge()
            gathered.judge.add(position, prediction)

    def _assemble_report(
        self,
        passes: Mapping[Split, _SplitPass],
        observed: Sequence[object],
        faults: Sequence[Finding],
        is_explained: bool,
    ) -> AuditReport:
        splits = self.predictor.splits
        for split, gathered in passes.items():
            gathered.require_images(split)
        scores = {n: one.counts.summarise(n, splits[n].names) for n, one in passes.items()}
        evidence = replace(self._variant.evidence, observed=(*observed, *scores.values()))
        ignored = self._options.ignored
        judgement = Judgement()
        if not is_explained:
            judgement = judge(evidence, TRAINED_REGISTRY, ignored, judgement)
        judgement.silenced += self._variant.file_judgement.silenced
        notes = [*select_observations(observed, NotChecked), *judgement.not_checked]
        not_checked = [note.text for note in notes]
        not_checked += [f'{n}, which has no images' for n in ('train', 'val') if n not in splits]
        if is_explained:
            not_checked.append('other causes of a bad score, until these errors are repaired')
        gaps = [f'{split} has no labels' for split, one in scores.items() if not one.labelled.any()]
        for split, one in passes.items():
            if one.failures:
                gaps.append(f'{plural(one.failures, "image")} of {split} could not be predicted')
                not_checked.append(
                    f'{plural(one.failures, "image")} of {split}; {one.first_failure}'
                )
        used = {finding.rule for finding in judgement.silenced}
        return AuditReport(
            findings=(*faults, *judgement.findings),
            coverage={n: Coverage(len(one.images), len(splits[n])) for n, one in passes.items()},
            not_checked=tuple(not_checked),
            gaps=tuple(gaps),
            silenced=len(judgement.silenced),
            unused_ignores=tuple(name for name in ignored if name not in used),
            subject=self._project.path or '',
            strict=self._options.strict,
            checkpoint=self._project.checkpoint or '',
            scores=scores,
            suspects=_find_suspects(passes, scores),
        )


def _find_suspects(
    passes: Mapping[Split, _SplitPass], scores: Mapping[Split, SplitScores]
) -> list[Suspect]:
    trust = {split: one.judge.trust_classes(scores[split]) for split, one in passes.items()}
    if len(trust) == 2 and len(trust['train']) == len(trust['val']):
        # Train shows what was learned, since the wrong labels of val may ruin a score there. But a
        # low score on train alone can come from memorising a few images.
        is_weak = ~(scores['train'].scores >= _SURELY_LEARNED)
        is_memorised = is_weak & (scores['val'].labelled > 0) & (trust['val'] == 0)
        trust['train'] = trust['val'] = trust['train'] * ~is_memorised
    doubts = [
        doubts
        for split, one in passes.items()
        for doubts in one.judge.list_doubts(scores[split], one.images, trust[split])
    ]
    return rank_suspects(doubts, sum(len(one.images) for one in passes.values()))
