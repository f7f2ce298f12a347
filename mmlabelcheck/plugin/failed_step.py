"""Explain an error that a training step of the job has raised."""

from __future__ import annotations

import re
import traceback
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mmlabelcheck.core.observations import Crash, SeenSample, Stage
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, Finding, Report
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.engine.repair_commands import Commands
from mmlabelcheck.hosts.openmmlab.runtime.runner import project_of
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import extract_labels
from mmlabelcheck.plugin.batches import expect_from_the_heads, find_faults
from mmlabelcheck.probe.crashes import describe_crash
from mmlabelcheck.rules.judging import Judgement, judge
from mmlabelcheck.rules.registry import REGISTRY

if TYPE_CHECKING:
    from mmengine.runner import Runner

# What a GPU, and what a CPU, says about a label that is out of range.
_BAD_INDEX = re.compile(
    r'device-side assert|illegal memory access|Target -?\d+ is out of bounds|Class values must be'
)
_LIKELY_CAUSE = 'This is the likely cause of the error in the training step.'


def is_bad_index(error: Exception) -> bool:
    return bool(_BAD_INDEX.search(str(error)))


def is_of_a_training_step(error: Exception) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_code.co_name == 'train_step' for frame, _ in frames)


def explain_by_the_labels(
    runner: Runner, batch: object, known: Report, silenced: tuple[str, ...]
) -> Report:
    """CUDA reports such an error late, so its stack says nothing, and only the labels can.

    A finding that rested on an assumption about the user's code has now come true. The batch is
    still readable, since the model works on a copy of it on the GPU.
    """
    suspects = [f for f in known.alarms if f.severity == ERROR or f.assumes]
    suspects = [f for f in suspects if not f.splits or 'train' in f.splits]
    if not suspects:
        faults = find_faults(batch, expect_from_the_heads(runner, trusts_own_code=True))
        suspects = [replace(fault.finding(), splits=('train',)) for fault in faults]
    causes = tuple(_confirm(finding) for finding in suspects if finding.rule not in silenced)
    return Report(findings=causes, subject=known.subject, fix_command=known.fix_command)


def _confirm(finding: Finding) -> Finding:
    return replace(finding, severity=ERROR, notes=(*finding.notes, _LIKELY_CAUSE))


def explain_by_the_stack(
    runner: Runner, error: Exception, batch: object, silenced: tuple[str, ...]
) -> Report:
    """It has no finding where the failure is the machine's."""
    project = project_of(runner, ['train'])
    root, model = project.root({}), getattr(runner.model, 'module', runner.model)
    crash = describe_crash(
        error, Stage.TRAINING, 'train', _samples(batch), root['model'], model, True
    )
    if not isinstance(crash, Crash):
        return Report()
    evidence = Evidence(
        replace(project.model_only(), config=root), ScanResults(), observed=(crash,)
    )
    findings = judge(evidence, REGISTRY, silenced, Judgement()).findings
    return Report(findings=tuple(map(Commands(project).spelled_out, findings)))


def _samples(batch: Any) -> list[SeenSample]:
    if not isinstance(batch, dict) or not isinstance(batch.get('data_samples'), list):
        return []
    inputs = batch.get('inputs')
    shapes = (
        [tuple(getattr(one, 'shape', ())) for one in inputs] if isinstance(inputs, list) else []
    )
    labels = map(extract_labels, batch['data_samples'])
    return [SeenSample(one.path, one.mask_path, shape) for one, shape in zip(labels, shapes)]
