"""`check` and `scan`: one project from its config to its report, on one rank or several."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Callable, Iterator, Sequence

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import Report
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.plan import Plan
from mmlabelcheck.engine.ranks import Ranks
from mmlabelcheck.engine.run import finish_check
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.engine.workplace import Subject, Workplace
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.scan.machine import default_workers
from mmlabelcheck.scan.scanner import Scanner, Share


@dataclass(frozen=True)
class CheckTask:
    """What a check is to give, beside its report."""

    with_page: bool = False
    complete: Callable[[Evidence, Report], Report] | None = None  # adds to the report
    already_read: Sequence[Share] = ()
    plan: Plan | None = None  # Without one, the options say how far to go.

    def __call__(self, project: Project, options: Options) -> Iterator[Any]:
        """Yield the report, and then its page if that is wanted."""
        scanner = Scanner(options.workers, options.use_cache, options.progress)
        for share in self.already_read:
            scanner.absorb(share)
        standing = finish_check(Variant.open(project, options, scanner), self.plan)
        report = standing.report()
        report = self.complete(standing.evidence, report) if self.complete else report
        yield report
        if self.with_page:
            from mmlabelcheck.engine.pages import render_page

            yield render_page(standing.variant, report)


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
            work = replace(wanted, already_read=(*wanted.already_read, *shares))
            self._results = self.workplace.stream(subject, work, options, seconds)
            return next(self._results)

        report = judge([]) if ranks.size == 1 else ranks.exchange(read, judge)
        if not wanted.with_page:
            list(self._results)
        return report

    def write_page(self, path: str) -> None:
        """That of the last report. Only the leader has it."""
        list(self._results)[-1].write(path)


def _read_share(
    rank: int, ranks: int, neighbours: int, project: Project, options: Options
) -> Share:
    """``neighbours`` is the number of ranks on this machine."""
    workers = options.workers or default_workers(neighbours)
    scanner = Scanner(workers, options.use_cache, options.progress)
    scanner.withheld_rows = []
    Variant.open(project, options, scanner).read_share(rank, ranks)
    return scanner.share()
