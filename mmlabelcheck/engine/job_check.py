"""The worker's task for a running job: the whole check, as ever fuller reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator, NamedTuple, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.report import Report
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskSource, Source
from mmlabelcheck.engine import scan_plan
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.pages import render_page
from mmlabelcheck.engine.plan import Part, Plan
from mmlabelcheck.engine.run import Standing, run_check, run_on_labels
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.openmmlab.runtime.job import PackedJob
from mmlabelcheck.labels.expected import Expected, expect_of_batches
from mmlabelcheck.report.html import Page
from mmlabelcheck.scan.machine import usable_cpus
from mmlabelcheck.scan.scanner import Progress, Scanner

_MOST_THREADS = 4


class PartialReport(NamedTuple):
    """A report that stands if the worker gets no further."""

    report: Report
    pending: Sequence[Part]  # empty for the last report
    expected: Expected  # of the training batches
    can_stop: bool = True  # It cannot if the config no longer describes the job.
    # Its repairs are worth waiting for: one changes the config, or the files are quick to read.
    promises_repairs: bool = True
    base_rate: str = ''  # This sentence is for a loss that becomes NaN.

    @classmethod
    def from_standing(cls, standing: Standing) -> PartialReport:
        setup = standing.variant.setup
        has_fix = any(one.fixes or one.guesses for one in standing.judgement.findings)
        return cls(
            standing.report(),
            standing.pending,
            expect_of_batches(setup),
            can_stop=not setup.changed_in_the_job,
            promises_repairs=has_fix or all(map(scan_plan.reads_local_files, setup.sources)),
        )

    @property
    def is_settled(self) -> bool:
        """Whether its warnings stand. Until then, more files or a real step may clear them."""
        return all(part in (Part.USER_RULES, Part.IMAGES) for part in self.pending)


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
    plan: Plan

    def __call__(self, progress: Progress) -> Iterator[PartialReport | Page]:
        self.job.world.restore_storage()
        scanner = Scanner(self.options.workers, self.options.use_cache)
        if self.listed:
            yield from map(PartialReport.from_standing, self._read_listed(self.listed, scanner))
        project = self.job.open_project()
        variant = Variant.open(project, self.options, scanner)
        if self.listed:
            _require_same_datasets(self.listed, variant.setup)
        # A trial should be quick while the job waits, and leave it most CPUs afterwards.
        require('torch').set_num_threads(max(1, min(_MOST_THREADS, usable_cpus() // 2)))
        base_rate = project.describe_learning_rate()
        for standing in run_check(variant, self.plan):
            latest = PartialReport.from_standing(standing)._replace(base_rate=base_rate)
            yield latest
        if latest.report.at(*self.plan.stops_on):
            yield render_page(standing.variant, latest.report)

    def _read_listed(self, setup: Setup, scanner: Scanner) -> Iterator[Standing]:
        """This needs no torch, so a fault is known within a second or two."""

        def read(listed: Setup) -> Iterator[Standing]:
            variant = Variant.open(_ListedProject(self.subject, listed), self.options, scanner)
            return run_on_labels(variant, self.plan)

        if quick := scan_plan.leave_out_large_documents(setup):
            yield next(read(quick))
        yield from read(setup)


def _require_same_datasets(of_the_job: Setup, own: Setup) -> None:
    """If ours differ, the report on the job's own datasets is the truer one, and it stands."""
    summaries = {source.key: _summarise(source) for source in own.sources}
    for source in of_the_job.sources:
        if summaries.get(source.key) != _summarise(source):
            causes = [f': {one.why}' for one in own.not_checked if one.what == source.key]
            raise CannotRun(f'only the job itself can build {source.key} as it is{"".join(causes)}')


def _summarise(source: Source) -> str:
    listing = source.listing
    samples = listing and len(listing.images) + listing.unlisted
    mapping = source.mapping.values if isinstance(source, MaskSource) else None
    return repr([samples, source.classes.names, mapping, bool(source.pipeline.custom)])
