"""LabelSanityHook: the whole check, before the first step."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Callable, ContextManager, Sequence

from mmengine import dist
from mmengine.hooks import Hook

from mmlabelcheck.effects.allowed_labels import AllowedLabels
from mmlabelcheck.engine.distributed import DistributedScan
from mmlabelcheck.engine.session import Options, rule_names
from mmlabelcheck.hosts.openmmlab.runtime.environment import random_state_kept
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import (
    built_loop,
    calling,
    wrap_builders,
)
from mmlabelcheck.hosts.openmmlab.runtime.runner import has_split, project_of, splits_being_built
from mmlabelcheck.model.errors import LabelCheckError, describe
from mmlabelcheck.model.observations import TrainingLabels
from mmlabelcheck.model.report import ERROR, MOST_SAMPLES, WARNING, Finding, Report, Severity
from mmlabelcheck.model.sources import SPLITS, Split
from mmlabelcheck.model.words import listed
from mmlabelcheck.plugin.batches import batch_faults, expected_of_batches
from mmlabelcheck.plugin.first_step import explanation, watch_next_step
from mmlabelcheck.plugin.job_check import JobCheck
from mmlabelcheck.plugin.job_log import (
    SILENCE,
    PageWriter,
    failure_text,
    full_stop,
    log_report,
    log_stop,
    short_stop,
    survived,
    write_report,
)
from mmlabelcheck.plugin.job_model import JobModel, job_model, unwrapped, why_untouchable
from mmlabelcheck.plugin.report_file import ReportFile
from mmlabelcheck.plugin.validator import Expected
from mmlabelcheck.render.text import sample_text
from mmlabelcheck.rules.masks.out_of_range import LABEL_OUT_OF_RANGE

if TYPE_CHECKING:
    from mmengine.runner import Runner

_STOPS_ON: dict[str, tuple[Severity, ...]] = {
    'error': (ERROR,),
    'warning': (ERROR, WARNING),
    'never': (),
}


class LabelSanityHook(Hook):
    """Check the config and the labels of the splits in use before they are used.

    Args:
        enabled: ``False`` switches the hook off.
        fail_on: What stops the run: ``'error'``, ``'warning'`` or ``'never'``.
        ignore: Names of rules to silence.
        time_budget: Seconds for the whole check, which may take three more. ``None`` reads all.
        max_samples: The most samples to read, over all datasets.
        check_batches: Also range-check every training batch.
        workers: Threads that read files. By default, one per usable CPU.
        cache: Remember per-file results between runs.
        use_model: Try the model on a few samples, and explain a failure of the first step.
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
    ) -> None:
        if fail_on not in _STOPS_ON:
            raise ValueError(
                f'LabelSanityHook: fail_on must be one of {list(_STOPS_ON)}, not {fail_on!r}'
            )
        self.enabled, self.fail_on, self.use_model = enabled, fail_on, use_model
        self._has_stepped = False
        self._unwatch: Callable[[], None] | None = None
        self.options = Options(
            ignore=ignore,
            max_samples=max_samples,
            workers=workers,
            use_cache=cache,
            time_budget=time_budget,
        )
        self.check_batches = check_batches and LABEL_OUT_OF_RANGE.name not in rule_names(ignore)
        self._checked: set[Split] = set()
        self._started = False
        self._batches: Expected | None = None
        self._labels: TrainingLabels = {}
        self._reported: set[str] = set()
        if enabled and (runner := calling('build_dataloader')):
            wrap_builders(runner, partial(self._build, runner))

    def before_run(self, runner: Runner) -> None:
        """This comes before weights are downloaded or loaded."""
        self._check(runner, [split for split in SPLITS if built_loop(runner, split)])

    def before_train(self, runner: Runner) -> None:
        self._check(runner, ['train', 'val'])

    def before_val(self, runner: Runner) -> None:
        self._check(runner, ['val'])

    def before_test(self, runner: Runner) -> None:
        self._check(runner, ['test'])

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: object = None) -> None:
        if not self._has_stepped and self.enabled and self.use_model:
            with survived(runner, 'the first training step'):
                around = self._around_the_first_step(runner, data_batch)
                self._unwatch = watch_next_step(runner, partial(self._explain_step, runner), around)
        self._has_stepped = True
        self._check_batch(runner, data_batch)

    def after_train_iter(self, runner: Runner, *arguments: object, **keywords: object) -> None:
        if self._unwatch:  # a loop of the user's own need not have called train_step
            self._unwatch()
            self._unwatch = None

    def _around_the_first_step(self, runner: Runner, batch: object) -> ContextManager[object]:
        """Only there can the user's own loss code be seen on a GPU."""
        silenced = LABEL_OUT_OF_RANGE.name in rule_names(self.options.ignore)
        if silenced or why_untouchable(runner):
            return nullcontext()
        with survived(runner, 'the losses of the first step'):
            setup = project_of(runner, (), traced=False).model_only()
            if any(head.is_assumed for head in setup.pixel_heads) or setup.own_readers['train']:
                from mmlabelcheck.plugin.first_losses import watch_losses

                on_loss = partial(self._judge_loss, runner)
                return watch_losses(unwrapped(runner.model), batch, self._labels, on_loss)
        return nullcontext()

    def _judge_loss(self, runner: Runner, allowed: AllowedLabels, fault: Finding | None) -> None:
        known = self._batches.pixels if self._batches else None
        if self._batches and (known is None or allowed.classes < known.classes):
            self._batches = replace(self._batches, pixels=allowed)
        if fault:
            self._stop_or_log(runner, Report(findings=(fault,)), None)

    def _check_batch(self, runner: Runner, data_batch: object) -> None:
        if self._batches is None:
            return
        try:
            faults = [
                f for f in batch_faults(data_batch, self._batches) if f.path not in self._reported
            ]
            findings = {fault.path: replace(fault.finding(), splits=('train',)) for fault in faults}
        except Exception as error:
            self._batches = None
            self._could_not_check(runner, 'the batches', error, gap='the batches were not checked')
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

    def _start(self, runner: Runner) -> None:
        """Before any worker of this job can add to the report, remove that of an earlier job."""
        if not self._started and dist.is_main_process():
            with survived(runner, 'whether the earlier report could be removed'):
                ReportFile(runner.work_dir).clear()
        self._started = True

    def _check(self, runner: Runner, splits: Sequence[Split]) -> None:
        splits = [
            split for split in splits if split not in self._checked and has_split(runner, split)
        ]
        if not self.enabled or not splits:
            return
        self._start(runner)
        model = JobModel()
        with survived(runner, 'the model'):
            model = job_model(runner) if self.use_model else model
        ranks, stops_on = DistributedScan(dist), _STOPS_ON[self.fail_on]
        check = JobCheck(runner, splits, self.options, ranks, model, stops_on)
        with random_state_kept(), check:
            try:
                report = check.report()
            except Exception as error:
                gap = f'{listed(splits)}: no labels were checked'
                self._could_not_check(runner, f'the labels of {listed(splits)}', error, gap)
            else:
                self._conclude(runner, check, report)
            self._labels = check.labels or self._labels
            if self.check_batches and 'train' in splits:
                self._watch_batches(runner, check.expected)
        self._checked.update(splits)

    def _conclude(self, runner: Runner, check: JobCheck, report: Report) -> None:
        stoppers, ranks = report.at(*check.stops_on), check.ranks
        if not stoppers:
            if ranks.leads:
                with survived(runner, 'whether the report could be logged'):
                    log_report(runner, report, write_report(runner, report))
            return
        with ranks.waiting_for_the_leader():
            if ranks.leads:
                raise full_stop(runner, report, check.write_page)
        raise short_stop(runner, stoppers)

    def _could_not_check(self, runner: Runner, what: str, error: Exception, gap: str) -> None:
        note = f'{what}; {failure_text(error)}'
        runner.logger.warning(f'mmlabelcheck: not checked: {note}')
        write_report(runner, Report(not_checked=(note,), gaps=(gap,)))

    def _watch_batches(self, runner: Runner, expected: Expected | None) -> None:
        """Where the scan has failed, the heads still say which labels are allowed."""
        try:
            self._batches = expected or expected_of_batches(project_of(runner, ()).model_only())
        except Exception as error:
            self._could_not_check(runner, 'the batches', error, gap='the batches were not checked')

    def _build(
        self, runner: Runner, build: Callable[..., object], *arguments: object, **keywords: object
    ) -> object:
        self._start(runner)
        try:
            built = build(*arguments, **keywords)
        except LabelCheckError:
            raise
        except Exception as error:
            self._explain(runner, error)
            raise
        dataset = getattr(built, 'dataset', ())
        if hasattr(dataset, 'get_data_info') and not len(dataset):  # InfiniteSampler would hang
            self._explain(runner, None)
        return built

    def _explain(self, runner: Runner, crash: Exception | None) -> None:
        """Each rank looks and reports for itself, since the others may not have failed."""
        check = JobCheck(
            runner, splits_being_built(runner), self.options, DistributedScan(), JobModel()
        )
        with survived(runner, 'the cause of this failure'), random_state_kept(), check:
            report = check.report()
            if crash and not report.at(ERROR):
                note = f'a data loader or an evaluator could not be built: {describe(crash)}'
                report = replace(report, gaps=(*report.gaps, note))
            self._stop_or_log(
                runner, report, crash, check.write_page if dist.is_main_process() else None
            )

    def _explain_step(self, runner: Runner, crash: Exception, batch: object) -> None:
        if not isinstance(crash, LabelCheckError):
            with survived(runner, 'the cause of this failure'):
                report = explanation(runner, crash, batch, rule_names(self.options.ignore))
                self._stop_or_log(runner, report, crash)

    def _stop_or_log(
        self,
        runner: Runner,
        report: Report,
        crash: Exception | None,
        page: PageWriter | None = None,
    ) -> None:
        if report.at(ERROR) and self.fail_on != 'never':
            raise full_stop(runner, report, page) from crash
        written = write_report(runner, report)
        if report.at(ERROR):
            log_report(runner, report, written)
