"""A fix of the model or of a pipeline is called tested only once the real code has passed."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, NamedTuple, Sequence

from mmlabelcheck.core.observations import (
    Crash,
    Observation,
    Passed,
    Stage,
    Unobserved,
    select_observations,
)
from mmlabelcheck.core.report import Finding, Fix
from mmlabelcheck.core.setting import UNSET, Patch

_MODEL_SECTIONS = ('model', 'data_preprocessor', 'optim_wrapper', 'param_scheduler')


class FixTrial(NamedTuple):
    """What the real code has made of a patch. With no field set, it has passed or is not needed."""

    untried: str = ''  # It names the part that has not passed, as in "the model".
    why: str = ''
    crash: Crash | None = None
    does_harm: bool = False  # The job passes without the patch, and fails with it.


def name_changed_code(patch: Patch) -> str:
    """Empty for a patch that only changes which labels are read, and what they mean."""
    keys = [key.split('.') for key in patch]
    if any(key[0] in _MODEL_SECTIONS or key[0].endswith('_hooks') for key in keys):
        return 'the model'
    return 'the pipeline' if any('pipeline' in key or 'sampler' in key for key in keys) else ''


def judge_trial(part: str, found: Sequence[Observation]) -> FixTrial:
    for crash in select_observations(found, Crash):
        why = f'{crash.stage.value} fails with {crash.error}'
        return FixTrial(part, why, crash if crash.certain or not crash.own_code else None)
    stages = {one.stage for one in select_observations(found, Passed)}
    needed = {Stage.TRAINING, Stage.PREDICTION} if part == 'the model' else {Stage.PIPELINE}
    unobserved = [one.what for one in select_observations(found, Unobserved)]
    failed_step = any(Stage.TRAINING.value in what for what in unobserved)
    if stages & needed and not failed_step:
        return FixTrial()
    return FixTrial(part, f'not checked: {unobserved[0]}' if unobserved else 'it has no samples')


def try_fixes(findings: Sequence[Finding], trial: Callable[[Patch], FixTrial]) -> list[Finding]:
    """A job that fails without the fix too may have a second fault, so that fix is kept."""

    def try_fix(fix: Fix) -> Fix | None:
        result = trial(fix.patch)
        if result.does_harm:
            return None
        if not result.crash:
            return replace(fix, untried=result.untried)
        if any(value is UNSET for value in fix.patch.values()):
            return None
        return replace(fix, untried=result.untried, then_fails=result.why)

    return [
        replace(finding, fixes=tuple(filter(None, map(try_fix, finding.fixes))))
        for finding in findings
    ]
