"""Counts per class, and class weights in the form that the config's losses take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.heads import Head, Loss
from mmlabelcheck.core.report import ERROR, SCHEMA, Report, plain
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.spelling import Language
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.run import finish_check
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.labels.patches import assign
from mmlabelcheck.labels.tally import class_weights, epoch_tally


@dataclass(frozen=True)
class Statistics:
    """The result of `stats`."""

    report: Report
    method: str
    split: Split  # the one that the weights are computed from
    weights: list[float]  # one per class
    targets: Literal['pixels', 'masks', 'boxes']  # what the main head's loss is taken over
    class_weight: list[float]  # as the main head takes them
    accepted: bool  # by one of the model's losses
    patch: Patch
    cfg_options: str | None
    language: Language

    def to_dict(self) -> dict[str, Any]:
        report = self.report.to_dict()
        return {
            'schema': SCHEMA,
            'coverage': report['coverage'],
            'classes': list(self.report.tallies[self.split].classes),
            'splits': report['labels'],
            'method': self.method,
            'targets': self.targets,
            'class_weight': self.class_weight,
            'set': plain(self.patch),
            'cfg_options': self.cfg_options,
            'errors': [finding.rule for finding in self.report.at(ERROR)],
            'gaps': report['gaps'],
            'not_checked': report['not_checked'],
        }


def statistics(method: str, project: Project, options: Options) -> Statistics:
    standing = finish_check(Variant.open(project, options))
    report, evidence = standing.report(), standing.evidence
    if not report.tallies:
        reasons = [finding.message for finding in report.at(ERROR)] or report.not_checked
        raise CannotRun(f'there are no labels to count: {next(iter(reasons), "no dataset is set")}')
    split = next(iter(report.tallies))
    tally = report.tallies[split]
    as_trained = epoch_tally(evidence, split)
    weights = class_weights(as_trained, method)
    mask_weights = class_weights(as_trained, method, per_mask=True)
    targets = ('pixels',) if tally.unit == 'pixels' else ('boxes', 'things')
    takers = [
        (loss, fitted)
        for head in evidence.setup.heads
        for loss in head.losses
        if head.target in targets
        and (fitted := _fitted(mask_weights if loss.per_mask else weights, head, loss))
    ]
    patch: Patch = {}
    for loss, fitted in takers:
        assert loss.weights
        patch.update({**loss.weights.to(fitted), **assign([loss.switch], True), **loss.replacement})
    main = takers[0][1] if takers else weights
    per_mask = bool(takers) and takers[0][0].per_mask
    return Statistics(
        report=report,
        method=method,
        split=split,
        weights=mask_weights if per_mask else weights,
        targets='masks' if per_mask else tally.unit,
        class_weight=main,
        accepted=bool(takers),
        patch=patch,
        cfg_options=project.cfg_options(patch),
        language=takers[0][0].kind.language if takers else 'python',
    )


def _fitted(weights: list[float], head: Head, loss: Loss) -> list[float] | None:
    if not loss.weights or not loss.weights.editable:
        return None
    if loss.family == 'sigmoid':  # it takes only the foreground's weight against the background
        return (
            [round(weights[1] / weights[0], 4)] if head.one_channel and len(weights) == 2 else None
        )
    given = loss.weights.value
    no_object = given[-1] if isinstance(given, (list, tuple)) and given else 1.0
    count = head.size.value + max(0, loss.extra_weights - 1)
    fitted = [*weights, *[1.0] * count][:count]
    return [*fitted, no_object] if loss.extra_weights else fitted
