"""The worker's task for a running job: the whole check, as ever fuller reports."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from typing import Any, Generator, Iterator, NamedTuple, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.report import ERROR, Report, Severity
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskSource, Source
from mmlabelcheck.engine import scan_plan
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.pages import render_page
from mmlabelcheck.engine.session import Depth, Session
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.openmmlab.runtime.job import PackedJob
from mmlabelcheck.labels.expected import Expected, expect_of_batches
from mmlabelcheck.probe.trials import Trials
from mmlabelcheck.report.html import Page
from mmlabelcheck.scan.machine import usable_cpus
from mmlabelcheck.scan.scanner import Progress, Scanner, Share

# What a report may still lack. Each completes "not checked: ...".
LABELS, PIPELINES, MODEL = 'the other labels', 'the pipelines on real samples', 'the model'
FIXES, IMAGES = 'the fixes', 'the pixels of the other images'
CAUSE = 'the cause of the crash'
USER_SAMPLES = 'your own rules on the other samples'

_DEPTHS = {PIPELINES: Depth.PIPELINES, MODEL: Depth.MODEL}
_FIRST_ROUND_SECONDS = 1
_LONGEST_ROUND_SECONDS = 30
_MOST_THREADS = 4


class PartialReport(NamedTuple):
    """A report that stands if the worker gets no further."""

    report: Report
    pending: Sequence[str]  # empty for the last report
    expected: Expected  # of the training batches
    # With an error that was found before torch was imported: the files that show it.
    files: Share | None = None

    @property
    def is_settled(self) -> bool:
        """Whether its warnings stand. Until then, more files or a real step may clear them."""
        return all(part in (USER_SAMPLES, IMAGES) for part in self.pending)


class _ListedProject(Project):
    """A config as the job has described it. No patch can be tried on it."""

    def __init__(self, path: str | None, setup: Setup) -> None:
        super().__init__(path)
        self._setup = setup

    def setup(self, patch: Patch, with_data: bool) -> Setup:
        return self._setup


@dataclass(frozen=True)
class JobCheck:
    """It yields PartialReports and, after one that stops the job, its Page."""

    job: PackedJob
    listed: Setup | None  # the samples of the job's own datasets
    subject: str | None  # the config's path, as a report shows it
    options: Options
    stops_on: Sequence[Severity]
    use_model: bool = True
    decodes_all: bool = True

    def __call__(self, progress: Progress, trials: Trials) -> Iterator[PartialReport | Page]:
        self.job.world.restore_storage()
        scanner = Scanner(self.options.workers, self.options.use_cache)
        if self.listed and not trials.failed:
            yield from self._read_listed_labels(self.listed, scanner)
        session = Session(self.job.open_project(), self.options, scanner, trials)
        if self.listed:
            _require_same_datasets(self.listed, session.declare({}))
        # A trial should be quick while the job waits, and leave it most CPUs afterwards.
        require('torch').set_num_threads(max(1, min(_MOST_THREADS, usable_cpus() // 2)))
        report = yield from self._check(session)
        if report.at(*self.stops_on):
            yield render_page(session, report)

    @property
    def _later_parts(self) -> list[str]:
        return [PIPELINES, MODEL] if self.use_model else [PIPELINES]

    def _read_listed_labels(self, setup: Setup, scanner: Scanner) -> Iterator[PartialReport]:
        """This needs no torch, so a fault is known within a second or two."""
        if quick := scan_plan.leave_out_large_documents(setup):
            session = Session(_ListedProject(self.subject, quick), self.options, scanner)
            session.read_for(_FIRST_ROUND_SECONDS)
            yield _describe(session, [LABELS, *self._later_parts])
        session = Session(_ListedProject(self.subject, setup), self.options, scanner)
        for latest in self._read_labels(session):
            if self._is_stopped_by_an_error(latest.report):
                latest = latest._replace(files=Share(dict(scanner.results)))
            yield latest

    def _read_labels(self, session: Session) -> Iterator[PartialReport]:
        """In rounds that grow, so that judging them takes a small part of the time."""
        session.depth, seconds = Depth.FILES, float(_FIRST_ROUND_SECONDS)
        while True:
            start = time.monotonic()
            session.read_for(seconds)
            latest = _describe(session, self._later_parts)
            if any(read < total for read, total in latest.report.coverage.values()):
                latest = latest._replace(pending=[LABELS, *latest.pending])
            yield latest
            if session.has_read_all or self._is_stopped_by_an_error(latest.report):
                return
            judging = time.monotonic() - start - seconds
            seconds = min(2 * seconds, max(_LONGEST_ROUND_SECONDS, 4 * judging))

    def _check(self, session: Session) -> Generator[PartialReport, Any, Report]:
        """Each step is taken only if those before it show no error."""
        for latest in self._read_labels(session):
            yield latest
        pending, session.experiments = self._later_parts, False
        if not latest.report.at(ERROR) and not session.user_rules.is_done:
            session.apply_user_rules(_FIRST_ROUND_SECONDS)
            latest = _describe(session, pending)
            yield latest
        while pending and not latest.report.at(ERROR):
            session.depth = _DEPTHS[pending.pop(0)]
            latest = _describe(session, list(pending) or [FIXES])
            yield latest
        session.experiments = True
        report = session.report()
        seconds = _FIRST_ROUND_SECONDS
        while not session.user_rules.is_done and not report.at(ERROR, *self.stops_on):
            later = [USER_SAMPLES, IMAGES] if self.decodes_all else [USER_SAMPLES]
            yield PartialReport(report, later, latest.expected)
            session.apply_user_rules(seconds)
            seconds = min(2 * seconds, _LONGEST_ROUND_SECONDS)
            report = session.report()
        if self.decodes_all and not report.at(ERROR, *self.stops_on):
            yield PartialReport(report, [IMAGES], latest.expected)
            session.observations.widen_to_every_image()
            report = session.report()
        yield PartialReport(report, [], latest.expected)
        return report

    def _is_stopped_by_an_error(self, report: Report) -> bool:
        return ERROR in self.stops_on and bool(report.at(ERROR))


def _require_same_datasets(of_the_job: Setup, own: Setup) -> None:
    """If ours differ, the report on the job's own datasets is the truer one, and it stands."""
    summaries = {source.key: _summarise(source) for source in own.sources}
    for source in of_the_job.sources:
        if summaries.get(source.key) != _summarise(source):
            raise CannotRun(f'only the job itself can build {source.key} as it is')


def _summarise(source: Source) -> str:
    listing = source.listing
    samples = listing and len(listing.images) + listing.unlisted
    mapping = source.mapping.values if isinstance(source, MaskSource) else None
    return repr([samples, source.classes.names, mapping])


def _describe(session: Session, pending: Sequence[str]) -> PartialReport:
    # Until the last report, a silenced rule may still have something to say.
    report = replace(session.report(with_fixes=False), unused_ignores=())
    if report.at(ERROR):
        pending = [CAUSE, FIXES] if session.observations.has_seen_a_crash else [FIXES]
    return PartialReport(report, list(pending), expect_of_batches(session.declare({})))
