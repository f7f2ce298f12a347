"""Decide, from the worker's reports, whether the job waits, goes on or stops."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Sequence

from mmlabelcheck.core.errors import LabelCheckError
from mmlabelcheck.core.report import ERROR, Finding, Report
from mmlabelcheck.core.sources import Split
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.plan import EXPERIMENT_SECONDS, Part, Plan
from mmlabelcheck.engine.ranks import Ranks
from mmlabelcheck.labels.expected import Expected
from mmlabelcheck.plugin.job_log import (
    log_early_errors,
    log_failure,
    log_progress,
    log_report,
    make_short_stop_error,
    make_stop_error,
    write_report,
)
from mmlabelcheck.plugin.job_worker import SECONDS_FOR_THE_PAGE, JobWorker

if TYPE_CHECKING:
    from mmengine.runner import Runner

_SECONDS_IN_A_COLLECTIVE = 1
# After an error, the job waits so long for the tested fix. With the page, that is 20 seconds.
_SECONDS_FOR_THE_FIX = 20 - SECONDS_FOR_THE_PAGE
_GRACE_SECONDS = 2  # It waits only so long past its budget where no repair is likely to come.


@dataclass(frozen=True)
class Policy:
    """The hook's options for one check."""

    options: Options
    plan: Plan
    time_budget: float | None
    background: bool


class _Verdict(NamedTuple):
    """What the leader tells the other ranks."""

    waits: bool = False
    is_over: bool = False
    stoppers: Sequence[Finding] = ()
    expected: Expected | None = None  # only where it is new


class Supervisor:
    """One check of a job, on one rank. Only the leader has a worker, and all share its verdict."""

    def __init__(
        self, runner: Runner, splits: Sequence[Split], policy: Policy, ranks: Ranks
    ) -> None:
        self.runner, self.policy, self.ranks = runner, policy, ranks
        self.is_over = False
        self.expected: Expected | None = None  # of the training batches
        self.worker = JobWorker(runner, splits, ranks.size)
        budget = math.inf if policy.time_budget is None else policy.time_budget
        self._wait_until = self._end_of_budget = time.monotonic() + budget
        self._job_has_started = self._has_error = False
        self._written: Report | None = None
        self._logged_findings: Sequence[Finding] = ()
        if ranks.leads:
            self.worker.start(policy.options, policy.plan)

    def follow(self) -> None:
        """Wait for the budget, or look for news once that is over. Every rank has to call it."""
        while not self.is_over:
            verdict = _Verdict(is_over=True)
            if self.ranks.leads:
                with log_failure(self.runner, 'the labels'):
                    verdict = self._decide()
            verdict = self.ranks.broadcast(verdict)
            self.expected = verdict.expected or self.expected
            self.is_over = verdict.is_over
            if verdict.stoppers:
                raise self._stop(verdict.stoppers)
            if not verdict.waits:
                break
        if self.is_over:
            self.worker.close()

    def end(self) -> None:
        """The job has ended, and the worker ends with it. No rank waits for another here."""
        if self.ranks.leads and not self.is_over:
            with log_failure(self.runner, 'the labels'):
                while self.worker.receive(until=0):
                    pass
                self._publish('the job ended first', is_last=True)
        self.is_over = True
        self.worker.close()

    def _decide(self) -> _Verdict:
        worker = self.worker
        has_news = worker.receive(
            min(self._wait_until, time.monotonic() + _SECONDS_IN_A_COLLECTIVE)
        )
        while worker.receive(until=0):
            has_news = True
        expected = worker.expected if has_news else None
        self._allow_time_for_fixes()
        may_wait = not worker.is_over and time.monotonic() < self._wait_until
        is_over = worker.is_over or not (may_wait or self.policy.background)
        if stoppers := self._find_stoppers(is_over):
            is_ready = not may_wait or bool(worker.latest and worker.latest.is_settled)
            return _Verdict(is_over=True, stoppers=stoppers) if is_ready else _Verdict(waits=True)
        if may_wait:
            return _Verdict(waits=True, expected=expected)
        if is_over:
            self._publish('the time ran out', is_last=True)
        elif has_news or not self._job_has_started:
            self._publish('the check is still running', is_last=False)
        if not self._job_has_started:
            self._job_has_started = True
            worker.move_to_background()
        return _Verdict(is_over=is_over, expected=expected)

    def _find_stoppers(self, is_over: bool) -> Sequence[Finding]:
        latest = self.worker.latest
        if latest is None or not latest.can_stop:
            return ()
        found = latest.report.at(*self.policy.plan.stops_on)
        if is_over or latest.is_settled:
            return found
        return [finding for finding in found if finding.severity == ERROR]

    def _allow_time_for_fixes(self) -> None:
        """An error is logged at once. The job then trains no step, and waits for the tested fix."""
        latest, errors = self.worker.latest, self._find_stoppers(is_over=False)
        had_error, self._has_error = self._has_error, bool(errors)
        if had_error and not errors:  # The real code has cleared it.
            self._wait_until = self._end_of_budget
        if had_error or not errors or not latest or latest.is_settled:
            return
        log_early_errors(self.runner, errors)
        now = time.monotonic()
        self._wait_until = now + _SECONDS_FOR_THE_FIX
        if Part.CAUSE in latest.pending:
            self._wait_until += EXPERIMENT_SECONDS
        elif not latest.promises_repairs and not self._job_has_started:
            self._wait_until = min(self._wait_until, max(self._end_of_budget, now) + _GRACE_SECONDS)

    def _publish(self, why_incomplete: str, is_last: bool) -> None:
        """Each report goes into the file. The log gets the first, the last, and settled alarms."""
        report, latest = self.worker.report(why_incomplete), self.worker.latest
        written = write_report(self.runner, report, self._written)
        self._written = report
        is_new = report.alarms != self._logged_findings
        if is_last or (latest and latest.is_settled and is_new):
            log_report(self.runner, report, written, with_findings=is_new)
            self._logged_findings = report.alarms
        elif not self._job_has_started:
            log_progress(self.runner, report, written)

    def _stop(self, stoppers: Sequence[Finding]) -> LabelCheckError:
        with self.ranks.waiting_for_the_leader():
            if not self.ranks.leads:
                return make_short_stop_error(self.runner, stoppers)
            report = self.worker.report('the time ran out; `mmlabelcheck check` has the time')
            try:
                draw = partial(self.worker.draw_page, report)
                return make_stop_error(self.runner, report, draw, self._written)
            finally:
                self.worker.close()
