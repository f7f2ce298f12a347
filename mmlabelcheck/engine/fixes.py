"""Try each fix on the rules, and then on the real code that it changes."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, NamedTuple, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.observations import (
    Crash,
    NotChecked,
    Observation,
    Stage,
    has_passed,
    select_observations,
)
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import Finding, Fix
from mmlabelcheck.core.setting import UNSET, Patch
from mmlabelcheck.engine.fix_verdicts import Diagnosis, verify
from mmlabelcheck.engine.plan import Depth, Plan
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.labels.conversions import join_conversions
from mmlabelcheck.rules.judging import Judgement
from mmlabelcheck.rules.registry import REGISTRY
from mmlabelcheck.rules.trains import ignored_share, tabulate_training

_MODEL_SECTIONS = ('model', 'data_preprocessor', 'optim_wrapper', 'param_scheduler')


class FixTrial(NamedTuple):
    """What the real code has made of a patch. With no field set, it has passed or is not needed."""

    untried: str = ''  # It names the part that has not passed, as in "the model".
    why: str = ''
    crash: Crash | None = None
    does_harm: bool = False  # The job passes without the patch, and fails with it.


def verify_fixes(
    variant: Variant, plan: Plan, evidence: Evidence, judgement: Judgement
) -> Judgement:
    """Return the judgement with only the fixes that pass the rules. No model has run with them."""
    result = judgement.copy()
    result.findings = join_conversions(judgement.findings)
    if not any(finding.fixes for finding in result.findings):
        return result
    of_the_files = variant.file_judgement.findings
    needs_observing = any(f.fixes and f not in of_the_files for f in judgement.findings)
    known_gaps = _list_unseen(evidence, judgement)

    def diagnose(patch: Patch) -> Diagnosis | None:
        try:
            after, observed = variant.patched(patch), None
            if needs_observing:
                images = after.compare_images(plan.decodes_all and not plan.is_for_a_job)
                observed = [*images, *after.rehearse_pipelines()]
            new_evidence, new_judgement = after.judge(observed)
        except CannotRun:
            return None
        except Exception as error:
            result.not_checked.append(NotChecked.through_a_bug('a fix, which is left out', error))
            return None
        # A finding that is gone only because we could not look is not repaired.
        if _list_unseen(new_evidence, new_judgement) - known_gaps:
            return None
        return _make_diagnosis(new_judgement.findings, new_evidence)

    hiding = [name for name, rule in REGISTRY.rules.items() if rule.blocks_checks]
    result.findings = verify(_make_diagnosis(result.findings, evidence), diagnose, hiding)
    return _change_fixes(result, lambda fix: replace(fix, untried=name_changed_code(fix.patch)))


def try_fixes(variant: Variant, plan: Plan, judgement: Judgement) -> Judgement:
    """Run the real code with each verified fix, and leave out those that do harm."""
    return _change_fixes(
        judgement, lambda fix: _add_trial(fix, try_patch(variant, plan, fix.patch))
    )


def _change_fixes(judgement: Judgement, change: Callable[[Fix], Fix | None]) -> Judgement:
    result = judgement.copy()
    result.findings = [
        replace(finding, fixes=tuple(filter(None, map(change, finding.fixes))))
        for finding in judgement.findings
    ]
    return result


def _make_diagnosis(findings: Sequence[Finding], evidence: Evidence) -> Diagnosis:
    return Diagnosis(findings, tabulate_training(evidence), ignored_share(evidence))


def _list_unseen(evidence: Evidence, judgement: Judgement) -> set[object]:
    """Return what could not run: each stage of a split, and each other part by its name."""
    notes = [one for one in (*evidence.setup.not_checked, *judgement.not_checked) if one.is_gap]
    notes += select_observations(evidence.observed, NotChecked)
    # A metric that is never tried is noted only once its split gets as far as the metric.
    notes = [one for one in notes if one.is_gap or one.stage is not Stage.METRIC or not one.split]
    return {(one.stage, one.split) if one.stage else one.what for one in notes}


def _add_trial(fix: Fix, trial: FixTrial) -> Fix | None:
    """A job that fails without the fix too may have a second fault, so that fix is kept."""
    if trial.does_harm or (trial.crash and any(value is UNSET for value in fix.patch.values())):
        return None
    return replace(fix, untried=trial.untried, then_fails=trial.why if trial.crash else '')


def try_patch(variant: Variant, plan: Plan, patch: Patch) -> FixTrial:
    """Run the real code with a change of the model or of a pipeline, where that can be done."""
    part = name_changed_code(patch)
    with_model = plan.tries_fixes_on_the_model or plan.depth is Depth.MODEL
    if not variant.real_code.prober:
        return FixTrial('the trainer', 'only MMEngine configs can be run')
    if not part:
        return FixTrial()
    if plan.depth is Depth.FILES or (part == 'the model' and not with_model):
        return FixTrial(part, 'this check does not run it')
    after = variant.patched(patch)
    if after.file_judgement.has_errors:
        return FixTrial(part, 'other errors remain')
    found = after.real_code.try_briefly(after.evidence, with_model)
    trial = _judge_trial(part, found)
    if select_observations(found, Crash) and not variant.file_judgement.has_errors:
        control = variant.real_code.try_briefly(variant.evidence, with_model)
        return trial._replace(does_harm=not _judge_trial(part, control).untried)
    return trial


def name_changed_code(patch: Patch) -> str:
    """Empty for a patch that only changes which labels are read, and what they mean."""
    keys = [key.split('.') for key in patch]
    if any(key[0] in _MODEL_SECTIONS or key[0].endswith('_hooks') for key in keys):
        return 'the model'
    return 'the pipeline' if any('pipeline' in key or 'sampler' in key for key in keys) else ''


def _judge_trial(part: str, found: Sequence[Observation]) -> FixTrial:
    for crash in select_observations(found, Crash):
        why = f'{crash.stage.value} fails with {crash.error}'
        return FixTrial(part, why, crash if crash.certain or not crash.own_code else None)
    needed = [Stage.TRAINING, Stage.PREDICTION] if part == 'the model' else [Stage.PIPELINE]
    skipped = [one for one in select_observations(found, NotChecked) if one.stage in needed]
    if has_passed(found, *needed) and not any(one.stage is needed[0] for one in skipped):
        return FixTrial()
    notes = skipped or select_observations(found, NotChecked)
    return FixTrial(part, f'not checked: {notes[0].text}' if notes else 'it has no samples')
