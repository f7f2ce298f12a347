"""Explain a model that the job cannot build. That happens before the runner builds its hooks."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mmlabelcheck.core.keys import is_within
from mmlabelcheck.core.observations import Crash, Stage
from mmlabelcheck.core.report import ERROR
from mmlabelcheck.engine.check import Checker
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.workplace import Subject, open_workplace
from mmlabelcheck.plugin.job_log import log_failure, make_stop_error
from mmlabelcheck.plugin.report_file import ReportFile
from mmlabelcheck.probe.crashes import describe_crash

if TYPE_CHECKING:
    from mmengine.runner import Runner

_MOST_SAMPLES = 200  # The model is at fault, so a few samples are enough.
_MOST_SECONDS = 120  # The experiment may take 90.


def explain_model(runner: Runner, error: Exception) -> None:
    """It raises LabelCheckError if the config has our hook, and a check finds the cause."""
    with log_failure(runner, 'the cause of this failure'):
        given = _find_hook_options(runner.cfg)
        if given is None or runner.rank != 0 or given.get('fail_on') == 'never':
            return
        if not given.get('enabled', True) or not given.get('use_model', True):
            return
        if not isinstance(describe_crash(error, Stage.MODEL, 'train', in_the_job=True), Crash):
            return
        options = Options(
            ignore=given.get('ignore', ()),
            max_samples=_MOST_SAMPLES,
            use_cache=given.get('cache', True),
            deep=True,
            writable=given.get('writable', ()),
        )
        with open_workplace() as workplace:
            subject = Subject.from_config(runner.cfg)
            report = Checker(workplace).report(subject, options, seconds=_MOST_SECONDS)
        keys = [setting.key for finding in report.at(ERROR) for setting in finding.config]
        if any(is_within(key, 'model') for key in keys):
            ReportFile(runner.work_dir).clear()
            raise make_stop_error(runner, replace(report, unused_ignores=())) from error


def _find_hook_options(config: Any) -> dict[str, Any] | None:
    hooks = [*(config.get('default_hooks') or {}).values(), *(config.get('custom_hooks') or ())]
    for hook in (hook for hook in hooks if isinstance(hook, dict)):
        kind = hook.get('type')
        if str(getattr(kind, '__name__', kind)).endswith('LabelSanityHook'):
            return dict(hook)
    return config.get('label_sanity')  # This is the key of the config fragment.
