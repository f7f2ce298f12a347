"""LabelSanityHook: the whole check, before the first step."""

from __future__ import annotations

import json
import logging
import os
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Iterator, Sequence

from mmengine import dist
from mmengine.hooks import Hook

from mmlabelcheck.api.distributed import DistributedScan
from mmlabelcheck.api.pages import write_html
from mmlabelcheck.api.session import Options, Session, rule_names
from mmlabelcheck.hosts.openmmlab.runtime.environment import random_state_kept
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import (
    built_loop,
    callers,
    calling,
    wrap_builders,
)
from mmlabelcheck.hosts.openmmlab.runtime.runner import project_of
from mmlabelcheck.model.debugging import reraise_bugs
from mmlabelcheck.model.errors import CannotRun, LabelCheckError, describe
from mmlabelcheck.model.report import ERROR, WARNING, Report, Severity
from mmlabelcheck.model.sources import SPLITS, Split
from mmlabelcheck.model.words import listed, plural
from mmlabelcheck.plugin.batches import batch_faults, expected_of_batches
from mmlabelcheck.plugin.validator import Expected
from mmlabelcheck.render.text import plain_text, report_lines, sample_text, verdict
from mmlabelcheck.repair.output import write_atomically
from mmlabelcheck.rules.masks.out_of_range import LABEL_OUT_OF_RANGE

if TYPE_CHECKING:
    from mmengine.runner import Runner

_STOPS_ON: dict[str, tuple[Severity, ...]] = {
    'error': (ERROR,),
    'warning': (ERROR, WARNING),
    'never': (),
}
_SILENCE = "dict(type='LabelSanityHook', ignore=['{}'])"


class LabelSanityHook(Hook):
    """Check the config and the labels of the splits in use before they are used.

    Args:
        enabled: ``False`` switches the hook off.
        fail_on: What stops the run: ``'error'``, ``'warning'`` or ``'never'``.
        ignore: Names of rules to silence.
        time_budget: Seconds for reading the files of single samples. ``None`` reads all.
        max_samples: The most samples to read, over all datasets.
        check_batches: Also range-check every training batch.
        workers: Threads that read files. By default, one per usable CPU.
        cache: Remember per-file results between runs.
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
    ) -> None:
        if fail_on not in _STOPS_ON:
            raise ValueError(
                f'LabelSanityHook: fail_on must be one of {list(_STOPS_ON)}, not {fail_on!r}'
            )
        self.enabled, self.fail_on = enabled, fail_on
        self.options = Options(
            ignore=ignore,
            max_samples=max_samples,
            workers=workers,
            use_cache=cache,
            time_budget=time_budget,
        )
        self.check_batches = check_batches and LABEL_OUT_OF_RANGE.name not in rule_names(ignore)
        self._passed: set[str] = set()
        self._batches: Expected | None = None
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
        batches, self._batches = self._batches, None  # it stays off if it turns out to have a bug
        if not batches:
            return
        with _survived(runner, 'the batches'):
            faults = list(batch_faults(data_batch, batches))
            self._batches = batches
            for fault in faults:
                rule = LABEL_OUT_OF_RANGE.name
                text = f'error[{rule}]: {sample_text(fault.finding())}'
                text += f'\n  to silence: {_SILENCE.format(rule)}'
                if self.fail_on != 'never':
                    raise LabelCheckError(text)
                if fault.path not in self._reported:
                    self._reported.add(fault.path)
                    runner.logger.error(text)

    def _check(self, runner: Runner, splits: Sequence[Split]) -> None:
        splits = [split for split in splits if split not in self._passed]
        if not self.enabled or not splits:
            return
        with _survived(runner, f'the labels of {listed(splits)}'), random_state_kept():
            ranks = DistributedScan(dist)
            session, report = ranks.run(lambda: Session(project_of(runner, splits), self.options))
            self._conclude(runner, session, report, ranks.leads)
            if self.check_batches and 'train' in splits and session and session.setup:
                self._batches = expected_of_batches(session.setup)
        self._passed.update(splits)

    def _build(
        self, runner: Runner, build: Callable[..., Any], *arguments: Any, **keywords: Any
    ) -> Any:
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
        """Each rank looks for itself, since the others may not have failed."""
        with _survived(runner, 'the cause of this failure'), random_state_kept():
            loops = ' '.join(base.__name__ for c in callers() for base in type(c).__mro__)
            trains = 'TrainLoop' in loops or built_loop(runner, 'train')
            splits: list[Split] = (
                ['test'] if 'TestLoop' in loops else ['train', 'val'] if trains else ['val']
            )
            session = Session(project_of(runner, splits), self.options)
            report = session.report()
            if report.at(ERROR):
                try:
                    self._conclude(runner, session, report, dist.is_main_process())
                except LabelCheckError as error:
                    raise error from crash

    def _conclude(
        self, runner: Runner, session: Session | None, report: Report, leads: bool
    ) -> None:
        stoppers = report.at(*_STOPS_ON[self.fail_on])
        if not leads:
            if stoppers:
                rules = listed(dict.fromkeys(finding.rule for finding in stoppers))
                raise LabelCheckError(f'stopped for {rules}; rank 0 gives the details')
            return
        written = _write_reports(runner, session if stoppers else None, report)
        if not report.at(ERROR, WARNING):
            remarks = []
            if report.not_checked:
                remarks.append(f'{plural(len(report.not_checked), "part")} not checked')
            remarks += [f'nothing to silence for {name}' for name in report.unused_ignores]
            runner.logger.info('; '.join([f'mmlabelcheck: {verdict(report)}', *remarks, *written]))
            return
        text = '\n'.join([plain_text(report_lines(report, silence=_SILENCE)), *written])
        if not stoppers:
            runner.logger.warning(f'mmlabelcheck:\n{text}')
            return
        # The exception shows it on the terminal, so only the log file needs it from the logger.
        logger = runner.logger
        record = logger.makeRecord(
            logger.name, logging.ERROR, __file__, 0, f'mmlabelcheck:\n{text}', (), None
        )
        for handler in logger.handlers:
            if isinstance(handler, logging.FileHandler):
                handler.handle(record)
        raise LabelCheckError(f'the labels do not fit the config\n\n{text}')


@contextmanager
def _survived(runner: Runner, what: str) -> Iterator[None]:
    """A bug of ours never ends a job."""
    try:
        yield
    except LabelCheckError:
        raise
    except Exception as error:
        if reraise_bugs():
            raise
        cause = str(error) if isinstance(error, CannotRun) else f'it failed with {describe(error)}'
        runner.logger.warning(f'mmlabelcheck: not checked: {what}; {cause}')


def _write_reports(runner: Runner, stopped: Session | None, report: Report) -> list[str]:
    """Lines that say where they are. Failing to write one does not change the verdict."""
    path, written = os.path.join(runner.work_dir, 'mmlabelcheck'), []
    with _survived(runner, 'whether the report could be written'):
        write_atomically(f'{path}.json', json.dumps(report.to_dict(), indent=1).encode())
        written.append(f'report: {path}.json')
        with suppress(FileNotFoundError):
            os.remove(f'{path}.html')  # that of an earlier run
        if stopped:
            write_html(stopped, report, f'{path}.html')
            written.append(f'with pictures: {path}.html')
    return written
