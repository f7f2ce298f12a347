"""`check` and `scan`: one project from its config to its report, on one rank or several."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Iterator, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.report import Report
from mmlabelcheck.engine.inputs import start_recording
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.ranks import Ranks
from mmlabelcheck.engine.session import Session
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.registry import MMENGINE, choose_trainer, open_project
from mmlabelcheck.probe.trials import Trials
from mmlabelcheck.scan.machine import default_workers
from mmlabelcheck.scan.scanner import Progress, Scanner, Share

if TYPE_CHECKING:
    from mmlabelcheck.engine.worker import Worker

_MEMORY_SHARE = 0.9


@dataclass(frozen=True)
class CheckTask:
    """What to check, and how."""

    open_project: Callable[[], Project]
    options: Options
    runs_real_code: bool = False  # then a worker does it, since that code may crash or hang
    with_page: bool = False
    complete: Callable[[Session, Report], Report] | None = None  # adds to the report
    records_inputs: bool = False  # This changes the process for good, so it is not for programs.
    already_read: Share = Share({})

    @classmethod
    def from_config(
        cls, config: Any, options: Options, with_page: bool = False, **opening: Any
    ) -> CheckTask:
        """``opening`` are the other arguments of ``open_project``."""
        here = cls(partial(open_project, config, **opening), options, with_page=with_page)
        if options.config_only or choose_trainer(config, opening.get('trainer')) is not MMENGINE:
            return here
        from mmlabelcheck.hosts.openmmlab.runtime.handover import PackedConfig

        packed = PackedConfig.capture(config, opening)
        # A notebook's class may hold what cannot be copied, such as a lock.
        if not packed.is_whole:
            return here
        return replace(here, open_project=packed.open_project, runs_real_code=True)

    def judge(self, shares: Sequence[Share], progress: Progress, trials: Trials) -> Iterator[Any]:
        """Yields the report, and then its page if that is wanted."""
        recorder = start_recording() if self.records_inputs else None
        options = replace(self.options, progress=progress)
        session = Session(self.open_project(), options, trials=trials)
        for share in (self.already_read, *shares):
            session.scanner.absorb(share)
        report = session.report()
        report = self.complete(session, report) if self.complete else report
        if recorder and not trials.failed and not report.user_rules:
            report = replace(report, inputs=recorder.list_inputs(session.evidence()))
        yield report
        if self.with_page:
            from mmlabelcheck.engine.pages import render_page

            yield render_page(session, report)

    def read_share(
        self, rank: int, ranks: int, neighbours: int, progress: Progress, trials: Trials
    ) -> Iterator[Share]:
        """``neighbours`` is the number of ranks on this machine."""
        workers = self.options.workers or default_workers(neighbours)
        scanner = Scanner(workers, self.options.use_cache, progress)
        scanner.withheld_rows = []
        Session(self.open_project(), self.options, scanner).read({}, rank, ranks)
        yield scanner.share()


class Checker:
    """Runs checks one after another. They share a worker, so its imports are paid for once."""

    def __init__(self, ranks: Ranks | None = None) -> None:
        self.ranks = ranks or Ranks()
        self._worker: Worker | None = None
        self._results: Iterator[Any] = iter(())
        self._may_hold_user_rules = False

    def report(self, check: CheckTask, progress: Progress | None = None) -> Report:
        """Every rank gets the leader's report, or raises if the leader fails."""
        ranks = self.ranks

        def read() -> Share:
            task = partial(check.read_share, ranks.rank, ranks.size, ranks.count_neighbours())
            (share,) = self._run(check, task, progress)
            return share

        def judge(shares: Sequence[Share]) -> Report:
            self._results = self._run(check, partial(check.judge, shares), progress)
            return next(self._results)

        # The rules that an earlier config has imported into the worker are not for this one.
        if self._may_hold_user_rules:
            self.close()
        self._may_hold_user_rules = True
        report = judge([]) if ranks.size == 1 else ranks.exchange(read, judge)
        self._may_hold_user_rules = bool(report.user_rules)
        if not check.with_page:
            list(self._results)
        return report

    def write_page(self, path: str) -> None:
        """That of the last report. Only the leader has it."""
        # A worker that was started again has given the report once more.
        list(self._results)[-1].write(path)

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def _run(self, check: CheckTask, task: Any, progress: Progress | None) -> Iterator[Any]:
        if not check.runs_real_code:
            yield from task(progress, Trials())
            return
        from mmlabelcheck.engine import worker  # `scan` starts faster without it

        self._worker = self._worker or worker.Worker(_MEMORY_SHARE, reusable=True)
        self._worker.submit(task, progress)
        try:
            yield from self._worker.results()
        except worker.WorkerEnded as ending:
            self._worker = None
            raise CannotRun(f'the check did not finish, since {ending}') from None


def open_checker(ranks: Ranks | None = None) -> closing[Checker]:
    return closing(Checker(ranks))
