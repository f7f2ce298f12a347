"""LabelSanityHook: it starts the check before the first step, and follows it while the job runs."""

from __future__ import annotations

import math
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Callable, Sequence

from mmengine import dist
from mmengine.hooks import Hook

from mmlabelcheck.core.errors import CannotRun, LabelCheckError, describe
from mmlabelcheck.core.report import ERROR, MOST_SAMPLES, WARNING, Report, Severity
from mmlabelcheck.core.sources import SPLITS, Split
from mmlabelcheck.engine.options import FolderNames, Options, parse_rule_names
from mmlabelcheck.engine.plan import Depth, Plan
from mmlabelcheck.engine.ranks import Ranks
from mmlabelcheck.hosts.openmmlab.runtime.as_built import remember_model, remember_steps
from mmlabelcheck.hosts.openmmlab.runtime.environment import keep_random_state
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import (
    built_loop,
    calling,
    wrap_builders,
    wrap_loop,
)
from mmlabelcheck.hosts.openmmlab.runtime.runner import has_split, splits_being_built
from mmlabelcheck.labels.expected import Expected
from mmlabelcheck.plugin import failed_step
from mmlabelcheck.plugin.batches import expect_from_the_heads, find_faults
from mmlabelcheck.plugin.job_log import (
    SILENCE,
    describe_failure,
    log_failure,
    log_report,
    log_stop,
    make_stop_error,
    write_report,
)
from mmlabelcheck.plugin.job_worker import JobWorker
from mmlabelcheck.plugin.lost_loss import has_lost_its_loss, report_lost_loss
from mmlabelcheck.plugin.report_file import ReportFile
from mmlabelcheck.plugin.supervisor import Policy, Supervisor
from mmlabelcheck.plugin.validation_watch import ValidationWatch
from mmlabelcheck.report.html import Page
from mmlabelcheck.report.text import sample_text
from mmlabelcheck.rules.masks.out_of_range import LABEL_OUT_OF_RANGE

if TYPE_CHECKING:
    from mmengine.runner import Runner

_STOPS_ON: dict[str, tuple[Severity, ...]] = {
    'error': (ERROR,),
    'warning': (ERROR, WARNING),
    'never': (),
}
_SECONDS_TO_EXPLAIN = 30  # at least; the job has failed already, so the budget does not bind


class LabelSanityHook(Hook):
    """Check the config and the labels of the splits in use before they are used.

    Args:
        enabled: ``False`` switches the hook off.
        fail_on: What stops the run: ``'error'``, ``'warning'`` or ``'never'``.
        ignore: The names of the rules to silence.
        time_budget: How many seconds training waits for the check. With ``None``, it waits until
            the check ends.
        max_samples: The most samples to read, over all datasets. ``None`` reads all.
        check_batches: Also check the labels of every training batch, so that a file that the
            check has not yet read is still named.
        workers: The number of threads that read files. ``None`` is one for each usable CPU.
        cache: Remember what each file holds, so that the next run starts sooner.
        use_model: Try a new copy of the model on the CPU, and explain a training step that fails.
        background: Go on with the check while the job runs. With ``False``, it ends when
            ``time_budget`` is over.
        check_scores: Warn if validation shows a class that is never predicted, or exchanged ids.
        writable: The folders into which your code may write while it is checked, as for a lock
            file or a cache. The check can change no other file.
        baseline: A file that ``check --write-baseline`` wrote. The warnings in it do not count.
    """

    priority = 'HIGH'

    def __init__(
        self,
        enabled: bool = True,
        fail_on: str = 'error',
        ignore: str | Sequence[str] = (),
        time_budget: float | None = 10,
        max_samples: int | None = None,
        check_batches: bool = True,
        workers: int | None = None,
        cache: bool = True,
        use_model: bool = True,
        background: bool = True,
        check_scores: bool = True,
        writable: FolderNames = (),
        baseline: str | None = None,
    ) -> None:
        if fail_on not in _STOPS_ON:
            raise ValueError(
                f'LabelSanityHook: fail_on must be one of {list(_STOPS_ON)}, not {fail_on!r}'
            )
        if time_budget is not None and not (type(time_budget) in (int, float) and time_budget >= 0):
            raise CannotRun(f'time_budget must be a number of at least 0, not {time_budget!r}')
        self.enabled, self.fail_on, self.use_model = enabled, fail_on, use_model
        self.options = Options(
            ignore=ignore,
            max_samples=max_samples,
            workers=workers,
            use_cache=cache,
            writable=writable,
            baseline=baseline,
        )
        self.check_batches = check_batches and LABEL_OUT_OF_RANGE.name not in parse_rule_names(
            ignore
        )
        depth = Depth.MODEL if use_model else Depth.PIPELINES
        plan = Plan(depth, decodes_all=True, is_for_a_job=True, stops_on=_STOPS_ON[fail_on])
        self._policy = Policy(self.options, plan, time_budget, background)
        self.check_scores = check_scores
        self._supervisor: Supervisor | None = None
        self._validations: ValidationWatch | None = None
        self._checked: set[Split] = set()
        self._has_cleared = self._has_stepped = self._is_in_a_loop = self._watches_the_loss = False
        self._expected: Expected | None = None
        self._batch: object = None  # that of the training step that is running
        self._reported: set[str] = set()
        if enabled and (runner := calling('build_dataloader')):
            wrap_builders(runner, partial(self._build, runner))
            with log_failure(runner, 'whether a script changes the heads'):
                remember_model(getattr(runner, 'model', None))

    def before_run(self, runner: Runner) -> None:
        """This comes before weights are downloaded or loaded."""
        self._check(runner, [split for split in SPLITS if built_loop(runner, split)])

    def before_train(self, runner: Runner) -> None:
        self._check(runner, ['train', 'val'])
        # The other ranks get the same weights, and so the same loss, one step later.
        self._watches_the_loss = self.enabled and dist.is_main_process()
        if self.enabled and self.check_scores:
            self._validations = ValidationWatch(runner, self.options.ignored)

    def before_val(self, runner: Runner) -> None:
        self._check(runner, ['val'])

    def before_test(self, runner: Runner) -> None:
        self._check(runner, ['test'])

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: object = None) -> None:
        self._follow()
        self._check_batch(runner, data_batch)
        self._batch = data_batch

    def after_train_iter(self, runner: Runner, *arguments: object, **keywords: object) -> None:
        batch, self._batch, self._has_stepped = self._batch, None, True
        if self._watches_the_loss and has_lost_its_loss(runner):
            self._watches_the_loss = False
            latest = self._supervisor.worker.latest if self._supervisor else None
            base_rate = latest.base_rate if latest else ''
            with log_failure(runner, 'why the loss is not finite'):
                report_lost_loss(runner, batch, self._expected, base_rate, self.options.ignored)

    def before_val_iter(self, runner: Runner, *arguments: object, **keywords: object) -> None:
        # Ranks may evaluate different numbers of batches, so they cannot meet here.
        if dist.get_world_size() == 1:
            self._follow()

    before_test_iter = before_val_iter

    def before_val_epoch(self, runner: Runner) -> None:
        if self._validations:
            self._validations.start()

    def after_val_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: object = None,
        outputs: Sequence[object] | None = None,
    ) -> None:
        if self._validations and isinstance(outputs, (list, tuple)):
            self._validations.add(outputs)

    def after_val_epoch(self, runner: Runner, metrics: object = None) -> None:
        if self._validations:
            self._validations.finish()

    def after_run(self, runner: Runner) -> None:
        self._end_check()

    def _check(self, runner: Runner, splits: Sequence[Split]) -> None:
        splits = [
            split for split in splits if split not in self._checked and has_split(runner, split)
        ]
        if not self.enabled or not splits:
            return
        self._end_check()
        self._clear_old_report(runner)
        with keep_random_state():
            self._supervisor = Supervisor(runner, splits, self._policy, Ranks(dist))
            if self.check_batches and 'train' in splits:
                self._watch_batches(runner)
        self._follow()
        self._checked.update(splits)
        for loop in filter(None, (built_loop(runner, split) for split in splits)):
            wrap_loop(loop, partial(self._run_loop, runner))

    def _follow(self) -> None:
        if self._supervisor and not self._supervisor.is_over:
            try:
                self._supervisor.follow()
            except BaseException:
                self._checked.clear()  # a notebook may run the job again
                self._end_check()
                raise
            if self._expected is not None:
                self._expected = self._supervisor.expected or self._expected

    def _end_check(self) -> None:
        if self._supervisor:
            self._supervisor.end()

    def _run_loop(self, runner: Runner, run: Callable[[], object]) -> object:
        """The worker ends with the outermost loop, however that ends."""
        if self._is_in_a_loop:
            return run()
        self._is_in_a_loop = True
        try:
            return run()
        except Exception as error:
            if not isinstance(error, LabelCheckError):
                with log_failure(runner, 'the cause of this failure'):
                    self._explain_step(runner, error)
            raise
        finally:
            self._is_in_a_loop, self._batch = False, None
            self._end_check()

    def _clear_old_report(self, runner: Runner) -> None:
        """This comes before any data loader of this job can add to the report."""
        if not self._has_cleared and dist.is_main_process():
            with log_failure(runner, 'whether the earlier report could be removed'):
                ReportFile(runner.work_dir).clear()
        self._has_cleared = True

    def _watch_batches(self, runner: Runner) -> None:
        try:
            self._expected = expect_from_the_heads(runner)
        except Exception as error:
            self._give_up_batches(runner, error)

    def _give_up_batches(self, runner: Runner, error: Exception) -> None:
        self._expected = None
        note = f'the batches; {describe_failure(error)}'
        runner.logger.warning(f'mmlabelcheck: not checked: {note}')
        write_report(runner, Report(not_checked=(note,), gaps=('the batches were not checked',)))

    def _check_batch(self, runner: Runner, data_batch: object) -> None:
        if self._expected is None:
            return
        try:
            faults = find_faults(data_batch, self._expected)
            findings = {
                fault.path: replace(fault.finding(), splits=('train',))
                for fault in faults
                if fault.path not in self._reported
            }
        except Exception as error:
            self._give_up_batches(runner, error)
            return
        for path, finding in findings.items():
            text = f'error[{finding.rule}]: {sample_text(finding)}'
            text += f'\n  to silence: {SILENCE.format(finding.rule)}'
            if len(self._reported) < MOST_SAMPLES:
                ReportFile(runner.work_dir).add_finding(finding)
            if self.fail_on != 'never':
                log_stop(runner, text)
                raise LabelCheckError(text)
            self._reported.add(path)
            runner.logger.error(text)

    def _build(
        self, runner: Runner, build: Callable[..., object], *arguments: object, **keywords: object
    ) -> object:
        self._clear_old_report(runner)
        try:
            built = build(*arguments, **keywords)
        except LabelCheckError:
            raise
        except Exception as error:
            self._explain_building(runner, error)
            raise
        dataset = getattr(built, 'dataset', ())
        if hasattr(dataset, 'get_data_info') and not len(dataset):  # InfiniteSampler would hang
            self._explain_building(runner, None)
        with log_failure(runner, 'whether a script changes the steps'):
            remember_steps(dataset)
        return built

    def _explain_building(self, runner: Runner, crash: Exception | None) -> None:
        """Each rank looks and reports for itself, since the others may not have failed."""
        worker = JobWorker(runner, splits_being_built(runner), dist.get_world_size())
        leads = dist.is_main_process()
        options = replace(self.options, use_cache=self.options.use_cache and leads)
        with log_failure(runner, 'the cause of this failure'), closing(worker):
            with keep_random_state():
                worker.start(options, Plan(is_for_a_job=True, stops_on=[ERROR]))
            report = self._await_report(worker)
            if crash and not report.at(ERROR):
                note = f'a data loader or an evaluator could not be built: {describe(crash)}'
                report = replace(report, gaps=(*report.gaps, note))
            draw = partial(worker.draw_page, report) if leads else None
            self._stop_or_log(runner, report, crash, draw)

    def _explain_step(self, runner: Runner, crash: Exception) -> None:
        if not self.use_model:
            return
        silenced, report = parse_rule_names(self.options.ignore), Report()
        # With fail_on='never', what is known about the labels is in the log already.
        if failed_step.is_bad_index(crash) and self._supervisor and self.fail_on != 'never':
            known = self._await_report(self._supervisor.worker)
            report = failed_step.explain_by_the_labels(runner, self._batch, known, silenced)
        is_first = not self._has_stepped and failed_step.is_of_a_training_step(crash)
        if is_first and not report.at(ERROR):
            report = failed_step.explain_by_the_stack(runner, crash, self._batch, silenced)
            if report.at(ERROR) and self._supervisor and self.fail_on != 'never':
                # The worker's experiment may find the setting that is at fault.
                known = self._await_report(self._supervisor.worker)
                report = known if known.at(ERROR) else report
        if report.at(ERROR):
            self._end_check()
            self._stop_or_log(runner, report, crash)

    def _await_report(self, worker: JobWorker) -> Report:
        """For a job that has failed. It ends once the report is settled."""
        budget = self._policy.time_budget
        until = math.inf if budget is None else time.monotonic() + max(budget, _SECONDS_TO_EXPLAIN)
        while worker.is_running and time.monotonic() < until:
            if worker.latest and worker.latest.is_settled:
                break
            worker.receive(until)
        return worker.report('the time ran out')

    def _stop_or_log(
        self,
        runner: Runner,
        report: Report,
        crash: Exception | None,
        draw: Callable[[], Page] | None = None,
    ) -> None:
        if report.at(ERROR) and self.fail_on != 'never':
            raise make_stop_error(runner, report, draw) from crash
        written = write_report(runner, report)
        if report.at(ERROR):
            log_report(runner, report, written)
