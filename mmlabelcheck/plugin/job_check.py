"""One check of a running job. All reading, and all of the user's code, is in a child process."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generator, NamedTuple, Sequence, Sized

from mmlabelcheck.effects.seen_losses import has_own_loss_code, training_labels
from mmlabelcheck.engine.budget import Budget, is_past
from mmlabelcheck.engine.distributed import DistributedScan
from mmlabelcheck.engine.pages import write_html
from mmlabelcheck.engine.session import FIXES_NOT_TRIED, Depth, Options, Session
from mmlabelcheck.hosts.openmmlab.data.datasets import live_leaves
from mmlabelcheck.hosts.openmmlab.data.sampling import Sampling
from mmlabelcheck.hosts.openmmlab.project import RunningJob
from mmlabelcheck.hosts.openmmlab.runtime.runner import datasets_of, project_of
from mmlabelcheck.model.observations import Observation, TrainingLabels, Unobserved
from mmlabelcheck.model.report import ERROR, Report, Severity
from mmlabelcheck.model.sources import Split
from mmlabelcheck.model.words import listed
from mmlabelcheck.observe import child
from mmlabelcheck.observe.batches import Batch
from mmlabelcheck.observe.child import Child, ChildEnded
from mmlabelcheck.observe.model_steps import Predictions, predict
from mmlabelcheck.plugin.batches import expected_of_batches
from mmlabelcheck.plugin.job_model import JobModel, Use
from mmlabelcheck.plugin.validator import Expected
from mmlabelcheck.scan import cache
from mmlabelcheck.scan.scanner import Results

if TYPE_CHECKING:
    from mmengine.runner import Runner

_LISTED_PER_SECOND = 5000  # of the budget; about as many small masks are read in it


class _SoFar(NamedTuple):
    """A report that stands if the child gets no further."""

    report: Report
    pending: str  # what it lacks; empty for the last one
    labels: TrainingLabels | None = None  # where the user's own loss code will get them


class _Request(NamedTuple):
    """Batches for a model that only the job's own process can run."""

    split: Split
    batches: Sequence[Batch]


class JobCheck:
    """The child sends ever fuller reports, and the last one that comes in time counts."""

    def __init__(
        self,
        runner: Runner,
        splits: Sequence[Split],
        options: Options,
        ranks: DistributedScan,
        model: JobModel,
        stops_on: Sequence[Severity] = (ERROR,),
    ) -> None:
        self.runner, self.splits, self.options = runner, splits, options
        self.ranks, self.model, self.stops_on = ranks, model, stops_on
        self.budget = Budget(options.time_budget)
        self.expected: Expected | None = None  # of the training batches
        self.labels: TrainingLabels = {}  # only the leader has them
        self._ending: ChildEnded | None = None
        self._job = RunningJob(
            datasets_of(runner, splits), ranks.size, child.CAN_FORK, model.module
        )
        self._child: Child | None = None
        self._sampling: Sampling | None = None  # only the child knows it

    def __enter__(self) -> JobCheck:
        return self

    def __exit__(self, *details: object) -> None:
        if self._child:
            self._child.close()

    def report(self) -> Report:
        return self.ranks.exchange(self._read, self._conclude)

    def write_page(self, report: Report, path: str) -> bool:
        """Its pictures are left out if they do not fit into the time."""
        written = False
        if self._child and not self._ending:
            with suppress(ChildEnded):
                written = self._child.next(self.budget.end, (report, path))
                self._child.next(self.budget.end)
        return written

    def _read(self) -> Results:
        self._child = Child(self._work)
        try:
            self.expected, share = self._child.next(self.budget.report)
        except ChildEnded as ending:
            self._ending = ending
            return {}
        return share

    def _conclude(self, shares: Sequence[Results]) -> Report:
        assert self._child
        latest, reply = None, shares
        while not self._ending and (latest is None or latest.pending):
            try:
                message = self._child.next(self.budget.report, reply)
            except ChildEnded as ending:
                self._ending = ending
                break
            if isinstance(message, _Request):
                reply = self._predict(message)  # type: ignore[assignment]
            else:
                latest, reply = message, ()
                self.labels = message.labels or self.labels
        if latest is None:
            return self._of_the_config()
        if not latest.pending or latest.pending == FIXES_NOT_TRIED:
            return latest.report
        note = f'{latest.pending}, since {self._ending}'
        return replace(latest.report, not_checked=(*latest.report.not_checked, note))

    def _predict(self, request: _Request) -> Predictions:
        project = project_of(self.runner, self.splits)
        with project.host():
            return predict(self.model.module, project.root({}), *request, self.budget.model)

    def _of_the_config(self) -> Report:
        """Where not even the lists of samples could be read in time."""

        def work() -> Generator[Report, None, None]:
            yield self._session(replace(self.options, config_only=True)).report(with_fixes=False)

        report = Report()
        with Child(work) as own, suppress(ChildEnded):
            report = own.next(self.budget.end)
        note = f'the labels, since {self._ending}; `mmlabelcheck check` reads them, into the cache'
        return replace(
            report, gaps=(f'{listed(self.splits)}: no labels were read',), not_checked=(note,)
        )

    # The rest runs in the child.

    def _session(self, options: Options) -> Session:
        project = project_of(self.runner, self.splits)
        project.adopt(self._job)
        project.builder.sampling = self._sampling
        return Session(project, options, self.budget)

    def _sampling_for_the_budget(self) -> Sampling | None:
        """Listing a million samples would take all of it."""
        datasets = [leaf for one in self._job.datasets.values() for leaf in live_leaves(one)]
        total = sum(len(dataset) for dataset in datasets if isinstance(dataset, Sized))
        if self.budget.seconds is None:
            return None
        most = _LISTED_PER_SECOND * max(1, self.budget.seconds)
        if total <= 2 * most:
            return None
        turn = cache.count_of(self._name_of_the_data()) if self.options.use_cache else 0
        return Sampling(most / total, len(datasets), turn)

    def _name_of_the_data(self) -> str:
        lengths = {split: len(dataset) for split, dataset in self._job.datasets.items()}
        return f'starts {os.getcwd()} {lengths}'

    def _choose_the_next_sample(self, report: Report) -> None:
        """After a stop it is the same one, so that a restart does not get past the fault.

        Every rank has read the count by now.
        """
        if self._sampling and self.options.use_cache:
            turn = self._sampling.turn + (0 if report.at(*self.stops_on) else 1)
            cache.keep_count(self._name_of_the_data(), turn)

    def _work(self) -> Generator[Any, Any, None]:
        self._sampling = self._sampling_for_the_budget()
        session = self._session(self.options)
        share = self.ranks.own_share(session)
        assert session.setup
        for other in (yield expected_of_batches(session.setup), share):
            session.scanner.absorb(other)
        report, path = yield from self._reports(session)
        write_html(session, report, path, draws=False)
        yield True
        write_html(session, report, path)
        yield True

    def _reports(self, session: Session) -> Generator[Any, Any, Any]:
        """Returns the reply to the last report."""
        later = {Depth.FILES: 'the pipelines on real samples', Depth.PIPELINES: 'the model'}
        if self.model == JobModel():
            del later[Depth.PIPELINES]
        for session.depth in Depth:
            if session.depth is Depth.MODEL and self.model.use is not Use.IN_A_CHILD:
                session.observing.of_the_model = yield from self._in_the_job(session)
            report = session.report(with_fixes=False)
            self._choose_the_next_sample(report)
            is_last = bool(report.at(ERROR)) or session.depth not in later
            if is_last:
                break
            yield _SoFar(report, later[session.depth], _labels_for_own_code(session))
        if FIXES_NOT_TRIED in report.not_checked:
            yield _SoFar(report, FIXES_NOT_TRIED)
            report = session.report()
        return (yield _SoFar(report, '', _labels_for_own_code(session)))

    def _in_the_job(self, session: Session) -> Generator[_Request, Predictions, list[Observation]]:
        observer, budget = session.observing.observer, self.budget
        if self.model.use is Use.NOWHERE or not observer or is_past(budget.model):
            return [Unobserved(f'the model, since {self.model.why_not or "the time ran out"}')]
        found: list[Observation] = []
        for split, batches in observer.evaluation_batches(
            session.observing.extremes, budget.model
        ).items():
            predictions = yield _Request(split, batches)
            if not predictions.samples and not predictions.failure:
                found.append(Unobserved(f'{split}: the model, since no batch was ready in time'))
            found += observer.scores(split, predictions, budget.fixes or budget.model)
        return found


def _labels_for_own_code(session: Session) -> TrainingLabels:
    evidence = session.evidence()
    return training_labels(evidence) if has_own_loss_code(evidence.setup) else {}
