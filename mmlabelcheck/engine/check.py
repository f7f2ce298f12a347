"""`check` and `scan`: one project from its config to its report, on one rank or several."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Iterator, Sequence

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import Report
from mmlabelcheck.engine.baseline import Baseline
from mmlabelcheck.engine.hook_entry import add_hook_options
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.plan import Plan
from mmlabelcheck.engine.ranks import Ranks
from mmlabelcheck.engine.run import Standing, finish_check
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.engine.workplace import Subject, Workplace
from mmlabelcheck.formats.baseline import write_baseline
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.rules.registry import RULE_NAMES
from mmlabelcheck.sandbox.outside import run_outside
from mmlabelcheck.scan.machine import default_workers
from mmlabelcheck.scan.scanner import Scanner, Share
from mmlabelcheck.scan.stamps import compute_digest

if TYPE_CHECKING:
    from mmlabelcheck.report.html import Page


@dataclass(frozen=True)
class CheckTask:
    """What a check is to give, beside its report."""

    with_page: bool = False
    complete: Callable[[Evidence, Report], Report] | None = None  # adds to the report
    already_read: Sequence[Share] = ()
    plan: Plan | None = None  # Without one, the options say how far to go.
    baseline_to_write: str | None = None

    def __call__(self, project: Project, options: Options) -> Iterator[Any]:
        """Yield the report, and then its page if that is wanted."""
        scanner = Scanner(options.workers, options.use_cache, options.progress)
        for share in self.already_read:
            scanner.absorb(share)
        given, plan = options.ignored, self.plan
        options = add_hook_options(options, project)
        if self.baseline_to_write:  # The hook decodes all images, so it may find more than `check`.
            plan = replace(Plan.from_options(options), decodes_all=not options.config_only)
            options = replace(options, baseline='', lists_all=True)
        standing = finish_check(Variant.open(project, options, scanner), plan)
        if self.baseline_to_write and not standing.judgement.has_errors:
            standing = _accept_all(standing, self.baseline_to_write)
        report = standing.report()
        # The hook may silence a rule that this check does not reach.
        unused = [one for one in report.unused_ignores if one in given or one not in RULE_NAMES]
        report = replace(report, unused_ignores=tuple(unused))
        report = self.complete(standing.evidence, report) if self.complete else report
        yield report
        if self.with_page:
            from mmlabelcheck.engine.pages import render_page

            yield render_page(standing.variant, report)


def _accept_all(standing: Standing, path: str) -> Standing:
    baseline = Baseline(path)
    run_outside(write_baseline, path, baseline.count_warnings(standing.judgement.findings))
    return replace(standing, baseline=baseline)


class Checker:
    """Gives the reports of one or more projects."""

    def __init__(self, workplace: Workplace, ranks: Ranks | None = None) -> None:
        self.workplace, self.ranks = workplace, ranks or Ranks()
        self._results: Iterator[Any] = iter(())

    def report(
        self,
        subject: Subject,
        options: Options,
        task: CheckTask | None = None,
        seconds: float = math.inf,
    ) -> Report:
        """Every rank gets the leader's report, or raises if the leader fails."""
        ranks, wanted = self.ranks, task or CheckTask()

        def read() -> Share:
            work = partial(_read_share, ranks.rank, ranks.size, ranks.count_neighbours())
            return self.workplace.run(subject, work, options)

        def judge(shares: Sequence[Share]) -> Report:
            task = replace(wanted, already_read=(*wanted.already_read, *shares))
            work = _allow_reuse(subject, task, options)
            self._results = self.workplace.stream(subject, work, options, seconds)
            return next(self._results)

        report = judge([]) if ranks.size == 1 else ranks.exchange(read, judge)
        if not wanted.with_page:
            list(self._results)
        return report

    def draw_page(self) -> Page:
        """Return the page of the last report. Only the leader has it."""
        page: Page = list(self._results)[-1]
        return page


def _allow_reuse(subject: Subject, task: CheckTask, options: Options) -> Callable[..., Any]:
    """Let a plain check in a worker give the report of an equal one."""
    if not (subject.runs_code and options.use_cache and task == CheckTask()) or options.deep:
        return task
    import cloudpickle  # `scan` starts faster without it

    request = cloudpickle.dumps((subject, replace(options, progress=None)))
    return partial(_reuse_or_check, compute_digest(request), task)


def _reuse_or_check(*arguments: Any) -> Iterator[Report]:
    from mmlabelcheck.engine.saved_check import reuse_or_check  # Only the worker needs it.

    return reuse_or_check(*arguments)


def _read_share(
    rank: int, ranks: int, neighbours: int, project: Project, options: Options
) -> Share:
    """``neighbours`` is the number of ranks on this machine."""
    workers = options.workers or default_workers(neighbours)
    scanner = Scanner(workers, options.use_cache, options.progress)
    scanner.withheld_rows = []
    Variant.open(project, options, scanner).read_share(rank, ranks)
    return scanner.share()
