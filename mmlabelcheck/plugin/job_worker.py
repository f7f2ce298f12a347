"""The worker of one job: hand the job over, and keep the fullest report that has come back."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Callable, Sequence, Sized

from mmlabelcheck.core.report import ERROR, Coverage, Report, Severity
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import listed
from mmlabelcheck.engine import worker
from mmlabelcheck.engine.job_check import JobCheck, PartialReport
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.pages import render_page
from mmlabelcheck.engine.session import Depth, Session
from mmlabelcheck.formats.common.storage import is_local
from mmlabelcheck.hosts.openmmlab.code.classes import is_stock
from mmlabelcheck.hosts.openmmlab.data.datasets import live_leaves
from mmlabelcheck.hosts.openmmlab.runtime.job import PackedJob, list_samples, open_job
from mmlabelcheck.hosts.openmmlab.runtime.runner import datasets_of
from mmlabelcheck.labels.expected import Expected
from mmlabelcheck.plugin.job_log import describe_failure, log_failure
from mmlabelcheck.report.html import Page, render_report
from mmlabelcheck.scan.scanner import Scanner, Share

if TYPE_CHECKING:
    from mmengine.runner import Runner

_MEMORY_SHARE = 0.5
_SECONDS_FOR_THE_PAGE = 1
_SECONDS_FOR_MORE_FILES = 0.2


class JobWorker:
    """A failure of the worker, or a bug of ours, only ends the check: the report then says so."""

    def __init__(self, runner: Runner, splits: Sequence[Split], ranks: int) -> None:
        self.runner, self.splits, self.ranks = runner, splits, ranks
        self.latest: PartialReport | None = None
        self._worker: worker.Worker | None = None
        self._why_ended = ''
        self._draw: Callable[[], Page] | None = None

    def start(
        self, options: Options, stops_on: Sequence[Severity], use_model: bool, decodes_all: bool
    ) -> None:
        self._options = options
        try:
            # The interpreter starts while we pack the job.
            self._worker = worker.Worker(_MEMORY_SHARE)
            self._project = open_job(self.runner, self.splits, self.ranks)
            job = PackedJob.capture(self.runner, self._project)
            self._listed: Setup | None = None
            with log_failure(self.runner, 'the labels, until the worker has built its datasets'):
                self._listed = list_samples(self.runner, self._project)
            subject = self._project.path
            self._worker.submit(
                JobCheck(job, self._listed, subject, options, stops_on, use_model, decodes_all)
            )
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
        """Wait for one more report, up to this moment of time.monotonic(). Returns if one came.

        For an early error, this also tries the fixes, in the job's own process.
        """
        if self.is_over or not self._worker:
            return False
        try:
            partial_report = next(self._worker.results(until), None)
            if partial_report and partial_report.files and self._can_try_fixes():
                partial_report = self._try_fixes(partial_report, partial_report.files)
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
        notes = [f'{listed(pending)}, since {why}'] if pending else []
        return replace(report, not_checked=(*report.not_checked, *notes))

    def draw_page(self, report: Report) -> Page:
        """The job does not wait long for pictures."""
        if self._draw:
            return self._draw()
        page = None
        if self._worker and self.is_over:
            page = next(self._worker.results(time.monotonic() + _SECONDS_FOR_THE_PAGE), None)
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
        return Report(
            coverage=coverage,
            gaps=(f'{listed(self.splits)}: no labels were read',),
            not_checked=(f'the labels of {listed(self.splits)}, since {why}',),
        )

    def _can_try_fixes(self) -> bool:
        """Only where that cannot hang: no remote file, no own step, and no wait for a rank."""
        assert self._listed
        for source in self._listed.sources:
            places = ' '.join(str(place.value) for place in source.places)
            storages = source.storage, source.image_loading.storage
            if source.pipeline.custom or not all(is_local(places, one) for one in storages):
                return False
        datasets = datasets_of(self.runner, self.splits).values()
        classes = [type(leaf) for dataset in datasets for leaf in live_leaves(dataset)]
        return self.ranks == 1 or all(map(is_stock, classes))

    def _try_fixes(self, found: PartialReport, files: Share) -> PartialReport | None:
        """The job is about to stop, and has the hosts imported. The worker would need seconds."""
        scanner = Scanner(self._options.workers, use_cache=False)
        scanner.absorb(files)
        session = Session(self._project, self._options, scanner)
        session.depth = Depth.FILES
        session.read_for(_SECONDS_FOR_MORE_FILES)
        report = session.report()
        if not report.at(ERROR):  # the real loader has shown that our prediction was wrong
            return None
        self._draw = partial(render_page, session, report)
        return PartialReport(report, [], found.expected)
