"""The worker of one job: hand the job over, and keep the fullest report that has come back."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Sequence, Sized

from mmlabelcheck.core.report import Coverage, Report
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.user_rules import USER_RULES
from mmlabelcheck.core.words import listed
from mmlabelcheck.engine.job_check import JobCheck, PartialReport
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.plan import Part, Plan
from mmlabelcheck.engine.worker.parent import Worker
from mmlabelcheck.engine.worker.protocol import Limits
from mmlabelcheck.hosts.openmmlab.data.datasets import live_leaves
from mmlabelcheck.hosts.openmmlab.runtime.job import PackedJob, list_samples, open_job
from mmlabelcheck.hosts.openmmlab.runtime.runner import datasets_of
from mmlabelcheck.labels.expected import Expected
from mmlabelcheck.plugin.job_log import describe_failure, log_failure
from mmlabelcheck.report.html import Page, render_report

if TYPE_CHECKING:
    from mmengine.runner import Runner

_MEMORY_SHARE = 0.5
SECONDS_FOR_THE_PAGE = 2


class JobWorker:
    """A failure of the worker, or a bug of ours, only ends the check: the report then says so."""

    def __init__(self, runner: Runner, splits: Sequence[Split], ranks: int) -> None:
        self.runner, self.splits, self.ranks = runner, splits, ranks
        self.latest: PartialReport | None = None
        self._worker: Worker | None = None
        self._why_ended = ''
        self._planned: Sequence[Part] = ()

    def start(self, options: Options, plan: Plan) -> None:
        self._planned = plan.list_parts(has_user_rules=bool(USER_RULES))
        try:
            # The interpreter starts while we pack the job.
            self._worker = Worker(Limits.from_options(options, _MEMORY_SHARE))
            project = open_job(self.runner, self.splits, self.ranks)
            job, listed_samples = PackedJob.capture(self.runner, project), None
            with log_failure(self.runner, 'the labels, until the worker has built its datasets'):
                listed_samples = list_samples(self.runner, project)
            self._worker.submit(JobCheck(job, listed_samples, project.path, options, plan))
        except Exception as error:
            self._fail(error)

    @property
    def is_over(self) -> bool:
        """Whether no fuller report will come."""
        return bool(self._why_ended or (self.latest and not self.latest.pending))

    @property
    def is_running(self) -> bool:
        return bool(self._worker) and not self.is_over

    @property
    def expected(self) -> Expected | None:
        return self.latest.expected if self.latest and 'train' in self.splits else None

    def receive(self, until: float) -> bool:
        """Wait for one more report, up to this moment of time.monotonic(). Returns if one came."""
        if self.is_over or not self._worker:
            return False
        try:
            partial_report = next(self._worker.results(until), None)
        except Exception as error:
            self._fail(error)
            return False
        self.latest = partial_report or self.latest
        return partial_report is not None

    def report(self, why_incomplete: str) -> Report:
        """The fullest report so far, with a note on what it lacks."""
        why = self._why_ended or why_incomplete
        if self.latest is None:
            return self._report_nothing_read(why)
        report, pending = self.latest.report, self.latest.pending
        if not report.alarms and len(pending) > 1:
            pending = [part for part in pending if part is not Part.FIXES]
        notes = [f'{listed(part.value for part in pending)}, since {why}'] if pending else []
        return replace(report, not_checked=(*report.not_checked, *notes))

    def draw_page(self, report: Report) -> Page:
        """The job does not wait long for pictures."""
        page = None
        if self._worker and self.is_over:
            page = next(self._worker.results(time.monotonic() + SECONDS_FOR_THE_PAGE), None)
        return page or render_report(report, with_pictures=False)

    def move_to_background(self) -> None:
        if self._worker:
            self._worker.move_to_background()

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def _fail(self, error: Exception) -> None:
        self.close()
        self._why_ended = describe_failure(error)

    def _report_nothing_read(self, why: str) -> Report:
        coverage = {
            split: Coverage(0, sum(len(one) for one in live_leaves(d) if isinstance(one, Sized)))
            for split, d in datasets_of(self.runner, self.splits).items()
        }
        later = [part.value for part in self._planned if part not in (Part.LABELS, Part.FIXES)]
        parts = listed([f'the labels of {listed(self.splits)}', *later])
        return Report(
            coverage=coverage,
            gaps=(f'{listed(self.splits)}: no labels were read',),
            not_checked=(f'{parts}, since {why}',),
        )
