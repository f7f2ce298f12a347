"""Try each fix on the rules, and then on the real code that it changes."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Sequence

from mmlabelcheck.core.debugging import surviving_a_bug
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.misfits import Cure
from mmlabelcheck.core.observations import (
    Crash,
    NotChecked,
    Observation,
    Stage,
    has_passed,
    select_observations,
)
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, Finding, Fix
from mmlabelcheck.core.setting import UNSET, Patch
from mmlabelcheck.engine.fix_verdicts import Diagnose, Diagnosis, verify
from mmlabelcheck.engine.plan import Depth, Plan
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.labels.conversions import join_conversions
from mmlabelcheck.rules.files.overlap import TRAIN_VAL_OVERLAP
from mmlabelcheck.rules.judging import Judgement
from mmlabelcheck.rules.masks.balance import CLASS_IMBALANCE
from mmlabelcheck.rules.registry import REGISTRY
from mmlabelcheck.rules.trains import ignored_share, tabulate_training

_MODEL_SECTIONS = ('model', 'data_preprocessor', 'optim_wrapper', 'param_scheduler')
_MOST_GUESSES = 8


class FixTrial(NamedTuple):
    """What the real code has made of a patch. With no field set, it has passed or is not needed."""

    untried: str = ''  # It names the part that has not passed, as in "the model".
    why: str = ''
    crash: Crash | None = None
    does_harm: bool = False  # The job passes without the patch, and fails with it.


class FixChecker:
    """Tests the fixes of one judgement. What the rules say about a patch is worked out once."""

    def __init__(
        self, variant: Variant, evidence: Evidence, judgement: Judgement, plan: Plan
    ) -> None:
        self.variant, self.plan = variant, plan
        of_the_files = variant.file_judgement.findings
        self._needs_observing = any(f.fixes and f not in of_the_files for f in judgement.findings)
        self._known_gaps = _list_unseen(evidence, judgement)
        self._evidence, self._judgement = evidence, judgement.copy()
        self._judgement.findings = self._add_guesses(join_conversions(judgement.findings))
        self._diagnose = _remember(self._find_diagnosis)

    def check(self, with_model: bool = True) -> Judgement:
        """Return the judgement with only the fixes that work, each with what it was tried on."""
        plan = self.plan
        if not with_model:
            plan = replace(plan, depth=min(plan.depth, Depth.PIPELINES))
        findings = [self._keep_what_works(one, plan) for one in self._judgement.findings]
        return replace(self._judgement.copy(), findings=findings)

    def _add_guesses(self, findings: list[Finding]) -> list[Finding]:
        """Search nearby for the first error, if that keeps the files from being read."""
        first = next(iter(findings), None)
        if first is None or first.severity != ERROR or self.plan.depth is Depth.FILES:
            return findings
        if first.guesses or not REGISTRY.rules[first.rule].blocks_checks:
            return findings
        cures: Sequence[Cure] = ()
        with surviving_a_bug():
            cures = self.variant.project.list_guesses(self.variant.patch, first)
        guesses = [Fix.from_cure(cure) for cure in cures if cure.why or not first.fixes]
        return [replace(first, guesses=tuple(guesses)), *findings[1:]]

    def _keep_what_works(self, finding: Finding, plan: Plan) -> Finding:
        """The first guess that passes takes the place of the finding's own fixes."""
        for guess in finding.guesses[:_MOST_GUESSES]:
            if fix := self._try_fix(replace(guess, name=finding.rule), finding, plan):
                notes = dict.fromkeys(filter(None, [fix.reason, *finding.notes]))
                return replace(finding, fixes=(fix,), notes=tuple(notes))
        fixes = (self._try_fix(fix, finding, plan) for fix in finding.fixes)
        return replace(finding, fixes=tuple(filter(None, fixes)))

    def _try_fix(self, fix: Fix, finding: Finding, plan: Plan) -> Fix | None:
        verified = verify(fix, finding, self._before, self._diagnose)
        if verified is None:
            return None
        # A crash has hidden the warnings that its cure brings up.
        only_uncovers = fix.is_guess and not verified.reveals_an_error
        if verified.reveals == (CLASS_IMBALANCE.name,):  # A rare class may be just that.
            only_uncovers, doubt = True, 'one class then has very few pixels'
            verified = replace(verified, doubt=verified.doubt or doubt)
        if not (verified.verified or only_uncovers or REGISTRY.rules[finding.rule].blocks_checks):
            return None
        # Only a change with a reason may bring up errors that its finding was hiding.
        if fix.is_guess and fix.doubt and verified.reveals_an_error:
            return None
        if fix.is_guess and TRAIN_VAL_OVERLAP.name in verified.reveals:
            return None  # It has found the files of another split.
        return _add_trial(verified, try_patch(self.variant, plan, verified.patch, fix.is_guess))

    @cached_property
    def _before(self) -> Diagnosis:
        return _make_diagnosis(self._judgement.findings, self._evidence)

    def _find_diagnosis(self, patch: Patch) -> Diagnosis | None:
        try:
            after, observed = self.variant.patched(patch), None
            if self._needs_observing:
                images = after.compare_images(self.plan.decodes_all and not self.plan.is_for_a_job)
                observed = [*images, *after.rehearse_pipelines()]
            evidence, judgement = after.judge(observed)
        except CannotRun:
            return None
        except Exception as error:
            note = NotChecked.through_a_bug('a fix, which is left out', error)
            self._judgement.not_checked.append(note)
            return None
        # A finding that is gone only because we could not look is not repaired.
        if _list_unseen(evidence, judgement) - self._known_gaps:
            return None
        return _make_diagnosis(judgement.findings, evidence)


def _remember(diagnose: Diagnose) -> Diagnose:
    """A patch is a dict, which ``lru_cache`` cannot take."""
    known: dict[str, Diagnosis | None] = {}

    def look_up(patch: Patch) -> Diagnosis | None:
        if repr(patch) not in known:
            known[repr(patch)] = diagnose(patch)
        return known[repr(patch)]

    return look_up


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
    only_removes = all(value is UNSET for value in fix.patch.values())
    if trial.does_harm or (trial.crash and (only_removes or (fix.is_guess and fix.doubt))):
        return None
    return replace(fix, untried=trial.untried, then_fails=trial.why if trial.crash else '')


def try_patch(variant: Variant, plan: Plan, patch: Patch, is_guess: bool = False) -> FixTrial:
    """Run the real code with a change of the model or of a pipeline, where that can be done."""
    part = name_changed_code(patch) or ('the pipeline' if is_guess else '')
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
    if any(key[0] in _MODEL_SECTIONS or key[0].endswith(('_hooks', '_cfg')) for key in keys):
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
