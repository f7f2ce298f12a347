"""The only driver: it takes a config through a plan, for the hook and for every command."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import dataclass, replace
from typing import Iterator, Sequence

from mmlabelcheck.core.observations import Crash, Observation, select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, WARNING, Report
from mmlabelcheck.core.user_rules import USER_RULES
from mmlabelcheck.engine.assembly import assemble_report
from mmlabelcheck.engine.baseline import Baseline
from mmlabelcheck.engine.fixes import FixChecker, name_changed_code
from mmlabelcheck.engine.plan import Depth, Part, Plan
from mmlabelcheck.engine.user_rules import UserRuleRunner
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.rules.judging import Judgement
from mmlabelcheck.rules.listing import listing_all

_FIRST_ROUND_SECONDS = 1
_LONGEST_ROUND_SECONDS = 30


@dataclass(frozen=True)
class Standing:
    """How far a check has come. Its report stands if it gets no further."""

    variant: Variant
    plan: Plan
    evidence: Evidence
    judgement: Judgement
    user_rules: UserRuleRunner
    pending: Sequence[Part]  # It is empty at the end.
    skipped: Sequence[Part]  # These wait until the errors are repaired.
    baseline: Baseline | None  # The report leaves out its warnings.

    def report(self) -> Report:
        return assemble_report(self)


def run_check(variant: Variant, plan: Plan) -> Iterator[Standing]:
    """Yield ever fuller results. A command takes the last, and a job each as it comes."""
    check = _Check(variant, plan)
    yield from check.read_labels()
    yield from check.rehearse()
    yield from check.conclude()


def run_on_labels(variant: Variant, plan: Plan) -> Iterator[Standing]:
    """Yield only the first results of ``run_check``, which need no torch."""
    return _Check(variant, plan).read_labels()


def finish_check(variant: Variant, plan: Plan | None = None) -> Standing:
    """Return the last result. Without a plan, the variant's options say how far to go."""
    return deque(run_check(variant, plan or Plan.from_options(variant.options)), maxlen=1)[0]


class _Check:
    """The state of one run. Each step is taken only if those before it show no error."""

    def __init__(self, variant: Variant, plan: Plan) -> None:
        self.variant, self.plan = variant, plan
        self.user_rules = UserRuleRunner(USER_RULES.values() if plan.applies_user_rules else ())
        self.baseline = Baseline(path) if (path := variant.options.baseline) else None
        self.todo = plan.list_parts(has_user_rules=not self.user_rules.is_done)
        self.images: list[Observation] | None = None  # It is None until they are compared.
        self.rehearsed: list[Observation] = []

    def read_labels(self) -> Iterator[Standing]:
        """A job gets them in rounds that grow, so that judging takes a small part of the time."""
        seconds = float(_FIRST_ROUND_SECONDS)
        while True:
            start = time.monotonic()
            if self.plan.is_for_a_job:
                self.variant = self.variant.read_on(seconds)
            self._judge()
            if self.variant.has_read_all:
                self.todo.remove(Part.LABELS)
            yield self._stand()
            if self.variant.has_read_all or (self._has_errors and ERROR in self.plan.stops_on):
                return
            judging = time.monotonic() - start - seconds
            seconds = min(2 * seconds, max(_LONGEST_ROUND_SECONDS, 4 * judging))

    def rehearse(self) -> Iterator[Standing]:
        plan = self.plan
        if plan.is_for_a_job and Part.USER_RULES in self.todo and not self._has_errors:
            self._apply_user_rules(_FIRST_ROUND_SECONDS)
            yield self._stand()
            if self._has_errors:
                return
        if Part.PIPELINES in self.todo:
            self.images = self.variant.compare_images(plan.decodes_all and not plan.is_for_a_job)
            if self.variant.is_worth_rehearsing:
                self.todo.remove(Part.PIPELINES)
            yield from self._add_trials(self.variant.rehearse_pipelines())
        if Part.MODEL in self.todo and not self._has_errors:
            results = self.variant.real_code.try_model(self.evidence)
            self.todo.remove(Part.MODEL)
            informed = self.variant.given(results)
            if informed is not self.variant:  # The labels are judged again, by what it has shown.
                self.variant = informed
                self.images = informed.compare_images(plan.decodes_all and not plan.is_for_a_job)
                self.rehearsed = self.rehearsed if informed.is_worth_rehearsing else []
                self._judge()
            yield from self._add_trials([] if self._has_errors else results)

    def _add_trials(self, found: Sequence[Observation]) -> Iterator[Standing]:
        """A job hears of a crash before its cause is searched for."""
        earlier, weigh = self.rehearsed, self.variant.real_code.weigh_crashes
        if self.plan.is_for_a_job and select_observations(found, Crash):
            self.rehearsed = [*earlier, *weigh(found, seconds=0)]
            self._judge()
            yield self._stand(Part.CAUSE)
        self.rehearsed = [*earlier, *weigh(found, self.plan.experiment_seconds)]
        self._judge()
        yield self._stand()

    def conclude(self) -> Iterator[Standing]:
        """Try the fixes, and then do what takes long and seldom finds a fault."""
        self.todo.remove(Part.FIXES)
        yield from self._check_fixes()
        seconds = _FIRST_ROUND_SECONDS
        # A command shows all samples that break a rule, where a job stops at the first.
        while Part.USER_RULES in self.todo and not self._is_over(self.plan.is_for_a_job):
            yield self._stand()
            self._apply_user_rules(seconds)
            seconds = min(2 * seconds, _LONGEST_ROUND_SECONDS)
        if Part.IMAGES in self.todo and not self._is_over(counts_user_rules=True):
            yield self._stand()
            self.images = self.variant.compare_images(decodes_all=True)
            self._judge()
            self.todo.remove(Part.IMAGES)
            yield from self._check_fixes()
        yield replace(self._stand(), pending=(), skipped=tuple(self.todo))

    def _judge(self) -> None:
        observed = None if self.images is None else [*self.images, *self.rehearsed]
        self.evidence, self.judgement = self.variant.judge(observed)

    def _check_fixes(self) -> Iterator[Standing]:
        """A job gets them before their trial too, since a large model may outlast its patience."""
        checker = FixChecker(self.variant, self.evidence, self.judgement, self.plan)
        if self.plan.is_for_a_job and self.plan.depth is Depth.MODEL:
            self.judgement = checker.check(with_model=False)
            fixes = [fix for finding in self.judgement.findings for fix in finding.fixes]
            if any(name_changed_code(fix.patch) for fix in fixes):
                yield self._stand(Part.TRIALS_OF_FIXES)
        self.judgement = checker.check()

    def _apply_user_rules(self, seconds: float) -> None:
        self.user_rules.advance(self.variant, seconds)
        if self.user_rules.is_done:
            self.todo.remove(Part.USER_RULES)

    def _judge_all(self) -> Judgement:
        options = self.variant.options
        with listing_all(options.needs_all_samples):
            return self.user_rules.add_to(self.judgement, options.ignored)

    def _drop_accepted(self, judgement: Judgement) -> Judgement:
        return self.baseline.apply(judgement) if self.baseline else judgement

    @property
    def _has_errors(self) -> bool:
        return self._judge_all().has_errors

    def _is_over(self, counts_user_rules: bool) -> bool:
        judgement = self._judge_all() if counts_user_rules else self.judgement
        if WARNING in self.plan.stops_on:
            judgement = self._drop_accepted(judgement)
        return any(one.severity in (ERROR, *self.plan.stops_on) for one in judgement.findings)

    def _stand(self, *also_pending: Part) -> Standing:
        judgement, pending, skipped = self._judge_all(), self.todo, []
        if judgement.has_errors:
            pending = [part for part in self.todo if part is Part.FIXES]
            skipped = [part for part in self.todo if part is not Part.FIXES]
        pending = [*also_pending, *pending] or [Part.FIXES]
        parts = self.variant, self.plan, self.evidence, judgement, self.user_rules
        return Standing(*parts, tuple(pending), tuple(skipped), self.baseline)
