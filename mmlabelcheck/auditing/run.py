"""The steps that an audit takes with a checkpoint and without one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Mapping, Sequence

import numpy as np

from mmlabelcheck.auditing.aim import Aim, Selection
from mmlabelcheck.auditing.labels.doubts import rank_suspects
from mmlabelcheck.auditing.passes import Predicting, SplitPass, run_passes
from mmlabelcheck.auditing.report.result import AuditReport, name_split
from mmlabelcheck.auditing.results import ClassMeans, FolderScores, SplitScores, Suspect
from mmlabelcheck.auditing.reviewed import Reviewed
from mmlabelcheck.auditing.rules.registry import TRAINED_REGISTRY
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import Coverage
from mmlabelcheck.core.review import ReviewRow
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import plural, quoted
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.ranks import Ranks
from mmlabelcheck.rules.judging import Judgement, judge

Passes = Mapping[Split, SplitPass]


class Audit(ABC):
    """One audit. Each rank predicts its share of the images, and the leader reports."""

    predictor: Predicting
    passes: Passes
    reviewed: Reviewed

    def __init__(self, options: Options, aim: Aim) -> None:
        self.options, self.aim = options, aim
        self.report = AuditReport(strict=options.strict)  # It holds what is known before the pass.
        self.evidence: Evidence | None = None  # Without it, no rule is applied to the scores.
        self.silenced: list[str] = []  # It has the rule of each finding that the user ignores.
        self.unreadable: Mapping[Split, Sequence[str]] = {}  # The predictor does not list these.

    @abstractmethod
    def prepare(self, ranks: Ranks) -> Mapping[Split, Selection]:
        """Check the labels, make the predictor ready, and return the images to be predicted."""

    @abstractmethod
    def trust_classes(self, passes: Passes) -> Mapping[Split, np.ndarray]:
        """Return a weight for each class of each split. A class with 0 has not been learned."""

    @abstractmethod
    def explain_blindness(self, scores: SplitScores, label: int) -> str:
        """Return why a class has not been learned, in words that complete "since ..."."""

    def run(self, ranks: Ranks, review: Sequence[ReviewRow] = ()) -> AuditReport | None:
        selections = self.prepare(ranks)
        passes = run_passes(self.predictor, selections, ranks, self.options.progress)
        if passes is None:
            return None
        self.passes = {split: one for split, one in passes.items() if one.sizes}
        scores = {split: one.score() for split, one in passes.items() if one.audited}
        folders = [passes[split].score_folders() for split in scores]
        trust = self.trust_classes(self.passes)
        self.reviewed, suspects = Reviewed(review, passes), _find_suspects(self.passes, trust)
        still_open = [suspect for suspect in suspects if not self.reviewed.is_fine(suspect)]
        report = replace(
            self.report,
            scores=scores,
            folders={one.split: one.folders for one in folders},
            suspects=still_open,
            marked_fine=len(suspects) - len(still_open),
        )
        report = _add_coverage(report, passes, self.unreadable)
        return self._add_blindness(self._add_findings(report, folders), trust)

    def _add_findings(self, report: AuditReport, folders: Sequence[FolderScores]) -> AuditReport:
        judgement, ignored = Judgement(), self.options.ignored
        if self.evidence:
            observed = (
                *self.evidence.observed,
                *report.scores.values(),
                *folders,
                *(_list_class_means(one) for one in self.passes.values() if one.class_means),
            )
            evidence = replace(self.evidence, observed=observed)
            judgement = judge(evidence, TRAINED_REGISTRY, ignored, judgement)
        silenced = [*self.silenced, *(finding.rule for finding in judgement.silenced)]
        return replace(
            report,
            findings=(*report.findings, *judgement.findings),
            not_checked=(*report.not_checked, *(note.text for note in judgement.not_checked)),
            silenced=len(silenced),
            unused_ignores=tuple(name for name in ignored if name not in silenced),
        )

    def _add_blindness(self, report: AuditReport, trust: Mapping[Split, np.ndarray]) -> AuditReport:
        blind: dict[str, str] = {}
        for split, scores in report.scores.items():
            for label in np.flatnonzero((trust[split] == 0) & (scores.labelled > 0)).tolist():
                blind.setdefault(scores.names[label], self.explain_blindness(scores, label))
        notes = [
            f'the labels of {quoted(name for name in blind if blind[name] == why)}, since {why}'
            for why in dict.fromkeys(blind.values())
        ]
        gaps = [f'{plural(len(blind), "class")} could not be judged'] if blind else []
        return replace(
            report,
            blind=blind,
            not_checked=(*report.not_checked, *notes),
            gaps=(*report.gaps, *gaps),
        )


def count_images(count: int, split: Split) -> str:
    return plural(count, 'image') + name_split(split, ' of {}')


def _list_class_means(gathered: SplitPass) -> ClassMeans:
    paths = gathered.selection.paths
    images = {paths[position]: means for position, means in gathered.class_means.items()}
    return ClassMeans(gathered.split, gathered.names, images)


def _add_coverage(
    report: AuditReport, passes: Passes, unreadable: Mapping[Split, Sequence[str]]
) -> AuditReport:
    gaps = [
        f'{count_images(scores.samples, split)} without any label'
        for split, scores in report.scores.items()
        if not scores.labelled.any()
    ]
    notes, coverage = [], {}
    for split, gathered in passes.items():
        chosen, audited = gathered.selection.chosen, gathered.audited
        if chosen:
            total = len(gathered.selection.paths) + len(unreadable.get(split, ()))
            coverage[split] = Coverage(len(audited), total)
        if len(audited) < len(chosen):
            images = count_images(len(chosen) - len(audited), split)
            gaps.append(f'{images} could not be predicted')
            notes.append(f'{images}; {gathered.failure}')
    return replace(
        report,
        coverage=coverage,
        gaps=(*report.gaps, *gaps),
        not_checked=(*report.not_checked, *notes),
    )


def _find_suspects(passes: Passes, trust: Mapping[Split, np.ndarray]) -> Sequence[Suspect]:
    doubts = [
        doubts.keep_images(one.audited)
        for split, one in passes.items()
        for doubts in one.judge.list_doubts(
            one.score(with_peers=True), dict(enumerate(one.selection.paths)), trust[split]
        )
    ]
    return rank_suspects(doubts, sum(len(one.audited) for one in passes.values()))
