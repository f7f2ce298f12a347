"""Explain the first step of a job whose loss is not finite."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Collection

import numpy as np

from mmlabelcheck.core.observations import LostLoss
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import SampleLabels
from mmlabelcheck.labels.expected import Expected
from mmlabelcheck.plugin.batches import list_labels
from mmlabelcheck.plugin.job_log import log_finding
from mmlabelcheck.plugin.validator import validate
from mmlabelcheck.report.text import sample_text
from mmlabelcheck.rules.judging import Judgement, Registry, judge
from mmlabelcheck.rules.observed.lost_loss import check_lost_loss

if TYPE_CHECKING:
    from mmengine.runner import Runner


def has_lost_its_loss(runner: Runner) -> bool:
    """MMEngine has already copied the loss to the CPU for its log, so no GPU is waited for."""
    loss = _read_logged(runner, 'train/loss')
    return loss is not None and not math.isfinite(loss)


def _read_logged(runner: Runner, name: str) -> float | None:
    history = runner.message_hub.log_scalars.get(name)
    return None if history is None else float(history.current())


def report_lost_loss(
    runner: Runner,
    batch: object,
    expected: Expected | None,
    base_rate: str,
    silenced: Collection[str],
) -> None:
    labels = list_labels(batch)
    lost = LostLoss(
        value=_read_logged(runner, 'train/loss') or math.nan,
        step=runner.iter + 1,
        rate=_read_logged(runner, 'train/lr'),
        files={one.mask_path or one.path: _find_fault(one, expected) for one in labels},
        has_judged_labels=bool(labels) and expected not in (None, Expected()),
        base_rate=base_rate,
    )
    evidence = Evidence(Setup(), ScanResults(), observed=(lost,))
    for finding in judge(evidence, Registry([check_lost_loss]), silenced, Judgement()).findings:
        log_finding(runner, finding)


def _find_fault(labels: SampleLabels, expected: Expected | None) -> str:
    for fault in validate(labels, expected or Expected()):
        return sample_text(fault.finding())
    boxes = labels.boxes
    if boxes is None or boxes.shape[-1:] != (4,):
        return ''
    if not np.isfinite(boxes).all() or (boxes[:, 2:] <= boxes[:, :2]).any():
        return 'has a box without an area'
    return ''
