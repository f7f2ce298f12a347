"""Count what a job's validations predict, and warn of a lost class or of exchanged ids."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Collection, Sequence, Sized

from mmengine import dist

from mmlabelcheck.auditing.labels.counts import Counts, MaskCounts, merge_counts, start_counts
from mmlabelcheck.auditing.outputs import read_mask_grid, read_packed_boxes
from mmlabelcheck.auditing.predictions import Prediction
from mmlabelcheck.auditing.rules.exchanged import find_exchanges
from mmlabelcheck.auditing.rules.registry import TRAINED_REGISTRY
from mmlabelcheck.auditing.rules.splits import find_unpredicted
from mmlabelcheck.auditing.rules.unlearned import CLASS_NEVER_PREDICTED
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import Finding
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.setup import Setup, list_ignored_labels
from mmlabelcheck.core.shell import make_path_argument, shell
from mmlabelcheck.hosts.openmmlab.data.datasets import live_leaves
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import built_loop
from mmlabelcheck.hosts.openmmlab.runtime.runner import project_of
from mmlabelcheck.plugin.job_log import log_failure, log_finding
from mmlabelcheck.probe.watched import class_names
from mmlabelcheck.rules.judging import Judgement, judge

if TYPE_CHECKING:
    from mmengine.runner import Runner

_FEWEST_STEPS = 100  # Before that, and in a run that only tries the set-up, any model is bad.
_TIME_SHARE = 0.01
_FEWEST_IMAGES = 16  # Each rank counts so many, however long that takes.
_END = 0.9  # From this share of the training, no second validation has to confirm a finding.
_LATE = 0.5  # A rare class is often learned only after this share of the training.


class ValidationWatch:
    """It reads only what validation has computed, and never stops the job."""

    def __init__(self, runner: Runner, silenced: Collection[str]) -> None:
        self._runner, self._silenced = runner, set(silenced)
        self._has_failed = False
        self._earlier: set[str] = set()  # The last validation has raised these rules.
        self.start()

    def _is_due(self) -> bool:
        """The answer is the same on every rank."""
        return bool(built_loop(self._runner, 'train')) and self._runner.iter >= _FEWEST_STEPS

    def start(self) -> None:
        self._counts: Any = None
        self._seen = 0
        self._started, self._seconds = time.perf_counter(), 0.0

    def add(self, outputs: Sequence[Any]) -> None:
        now, first = time.perf_counter(), self._seen
        self._seen += len(outputs)
        # Beside a very fast model, some batches are left out to save time.
        is_costly = first >= _FEWEST_IMAGES and self._seconds > _TIME_SHARE * (now - self._started)
        if is_costly or self._has_failed or not self._is_due():
            return
        self._has_failed = True
        with log_failure(self._runner, 'the predictions of validation'):
            for number, sample in enumerate(outputs, first):
                # The sampler repeats some images at the end, so that all ranks get as many.
                is_repeat = number * self._runner.world_size + self._runner.rank >= self._length
                if not is_repeat and self._names and (one := self._read(sample)):
                    self._counts = self._counts or start_counts(one, len(self._names))
                    self._counts.add(one)
            self._has_failed = False
        self._seconds += time.perf_counter() - now

    def finish(self) -> None:
        """Every rank has to call it."""
        if not self._is_due():
            return
        parts = [part for part in dist.all_gather_object(self._counts) if part]
        if parts and dist.is_main_process():
            with log_failure(self._runner, 'the predictions of validation'):
                self._judge(merge_counts(parts))

    @cached_property
    def _dataset(self) -> Any:
        return self._runner.val_dataloader.dataset

    @cached_property
    def _length(self) -> float:
        return len(self._dataset) if isinstance(self._dataset, Sized) else math.inf

    @cached_property
    def _names(self) -> list[str]:
        return [str(name) for name in class_names(getattr(self._dataset, 'metainfo', None))]

    @cached_property
    def _resizes_labels(self) -> bool:
        pipeline = getattr(live_leaves(self._dataset)[0], 'pipeline', None)
        names = ' '.join(type(step).__name__ for step in getattr(pipeline, 'transforms', ()))
        return 'Resize' in names.partition('Annotations')[2]

    def _read(self, sample: Any) -> Prediction | None:
        if hasattr(sample, 'pred_instances'):
            return read_packed_boxes(sample, len(self._names), self._resizes_labels)
        if hasattr(sample, 'pred_sem_seg') and hasattr(sample, 'gt_sem_seg'):
            return read_mask_grid(sample, len(self._names))
        return None

    @cached_property
    def _setup(self) -> Setup:
        project = project_of(self._runner, ['val'])
        return replace(project.model_only(), config=project.root({}))

    def _judge(self, counts: Counts) -> None:
        runner = self._runner
        # Most validations show nothing, and reading the config would cost more than the counting.
        scores = counts.summarise('val', self._names)
        if not (find_unpredicted(scores).any() or find_exchanges(scores, None)):
            self._earlier = set()
            return
        setup = self._setup
        # A metric of the user's own may read the labels in another way.
        if not setup.heads or not any(one.split == 'val' for one in setup.evaluators):
            return
        if isinstance(counts, MaskCounts):
            counts.drop_labels(list_ignored_labels(setup))
        evidence = Evidence(setup, ScanResults(), observed=(counts.summarise('val', self._names),))
        findings = judge(evidence, TRAINED_REGISTRY, self._silenced, Judgement()).findings
        progress = runner.iter / runner.max_iters
        for finding in findings:
            is_repeated = finding.rule in self._earlier
            is_early = finding.rule == CLASS_NEVER_PREDICTED.name and progress < _LATE
            if progress >= _END or (is_repeated and not is_early):
                self._warn(finding)
        self._earlier = {finding.rule for finding in findings}

    def _warn(self, finding: Finding) -> None:
        runner = self._runner
        self._silenced.add(finding.rule)
        config = make_path_argument(str(getattr(runner.cfg, 'filename', None) or 'CONFIG'))
        command = shell(['mmlabelcheck', 'audit', config, 'CHECKPOINT', '--html', 'audit.html'])
        note = f'This was seen after {runner.iter:,} steps. To find out more, run `{command}`.'
        log_finding(runner, replace(finding, notes=(*finding.notes, note)))
