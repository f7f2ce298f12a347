"""One check of one project: read, judge, and verify the fixes."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from enum import IntEnum
from functools import partial
from itertools import islice
from typing import Iterable, Sequence

from mmlabelcheck.core.debugging import bug_text
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.observations import (
    Crash,
    Observation,
    ScoredLabels,
    Unobserved,
    select_observations,
)
from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.report import ERROR, SEVERITIES, Finding, Report
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.user_rules import USER_RULES
from mmlabelcheck.engine import scan_plan
from mmlabelcheck.engine.assembly import assemble_report
from mmlabelcheck.engine.content_plan import decode_jobs
from mmlabelcheck.engine.contents import can_decode
from mmlabelcheck.engine.fix_trials import FixTrial, judge_trial, name_changed_code, try_fixes
from mmlabelcheck.engine.observations import Observations
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.region_plan import level_jobs, needs_regions, probe_jobs
from mmlabelcheck.engine.user_rules import UserRuleRunner
from mmlabelcheck.engine.user_samples import (
    DatasetEntry,
    list_entries,
    needs_real_pipeline,
    select_outcomes,
)
from mmlabelcheck.engine.verify import Diagnosis, combine_patches, verify
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.parsing.export_changes import add_export_changes
from mmlabelcheck.hosts.parsing.exported_names import add_exported_names
from mmlabelcheck.labels.boxes import box_outcome
from mmlabelcheck.labels.conversions import join_conversions
from mmlabelcheck.labels.masks import mask_outcome, masks_read
from mmlabelcheck.labels.observed_losses import (
    SeenLosses,
    apply_observed_losses,
    apply_scored_labels,
    seen_losses,
)
from mmlabelcheck.probe.trials import Trials
from mmlabelcheck.rules.boxes.geometry import BOXES_INVALID
from mmlabelcheck.rules.boxes.image_sizes import IMAGE_SIZE_DIFFERS
from mmlabelcheck.rules.judging import Judgement, judge
from mmlabelcheck.rules.masks.encodings import BLENDED_EDGES
from mmlabelcheck.rules.masks.out_of_range import LABEL_OUT_OF_RANGE
from mmlabelcheck.rules.masks.sizes import MASK_SIZE_DIFFERS
from mmlabelcheck.rules.registry import REGISTRY
from mmlabelcheck.rules.trains import ignored_share, tabulate_training
from mmlabelcheck.scan.scanner import Scanner


class Depth(IntEnum):
    """How far a check goes. Each step is taken only if those before it show no error."""

    FILES = 0
    PIPELINES = 1
    MODEL = 2


class Session:
    """Holds what was read, so that many patches can be judged against it."""

    def __init__(
        self,
        project: Project,
        options: Options,
        scanner: Scanner | None = None,
        trials: Trials | None = None,
    ) -> None:
        self.project, self.options = project, options
        self.scanner = scanner or Scanner(options.workers, options.use_cache, options.progress)
        self._setups: dict[str, Setup] = {}
        self._evidence: Evidence | None = None
        self._seen_losses: SeenLosses | None = None
        self._scored_labels: list[ScoredLabels] = []
        self._file_judgements: dict[str, tuple[Evidence, Judgement]] = {}
        self.observations = Observations(
            project, self.scanner, trials or Trials(), options.deep, options.max_samples
        )
        self.depth = Depth.MODEL if options.deep else Depth.PIPELINES
        if options.config_only:
            self.depth = Depth.FILES
        self._seconds: float | None = None  # for each scan of labels
        self.has_read_all = False
        self.experiments = True  # A job hears of a crash before its cause is searched for.
        self.tries_fixes_on_the_model = options.deep
        self.user_rules = UserRuleRunner(() if options.config_only else USER_RULES.values())
        self._unseen_by_user_rules: list[str] = []

    def read_for(self, seconds: float) -> None:
        """Let the next report read on for so long, and judge all that has been read by then."""
        self._seconds = seconds
        self._evidence, self._file_judgements = None, {}

    def declare(self, patch: Patch) -> Setup:
        """The patched config, with its lists of samples."""
        if repr(patch) not in self._setups:
            setup = self.project.setup(patch, not self.options.config_only)
            self.scanner.scan(scan_plan.document_jobs(setup))
            setup = scan_plan.add_semantic_maps(setup, self.scanner.snapshot())
            setup = add_exported_names(setup)
            self._setups[repr(patch)] = setup if patch else add_export_changes(setup)
        return self._setups[repr(patch)]

    def read(self, patch: Patch, rank: int = 0, ranks: int = 1) -> Setup:
        """Read the files that the patched config selects, or one rank's share of them."""
        setup = self.declare(patch)
        is_timed = self._seconds is not None
        jobs = scan_plan.file_jobs(
            setup, self.scanner.snapshot(), self.options.max_samples, is_timed
        )
        if patch and is_timed and not self.has_read_all:
            # A fix is judged on the same sample. Only files that it newly selects are read.
            unpatched = scan_plan.file_jobs(self.declare({}), self.scanner.snapshot(), None)
            old = {(job.read_as, job.key) for job in unpatched}
            jobs = (job for job in jobs if (job.read_as, job.key) not in old)
        is_complete = self.scanner.scan(islice(jobs, rank, None, ranks), self._seconds)
        if not patch:
            self.has_read_all = is_complete
        if ranks > 1 and self.options.deep and can_decode():
            images = decode_jobs(setup, self.scanner.snapshot())
            self.scanner.scan(islice(images, rank, self.options.max_samples, ranks))
        return setup

    def evidence(self, patch: Patch | None = None) -> Evidence:
        if not patch and self._evidence:
            return self._evidence
        setup = self.read(patch or {})
        scanned = self.scanner.snapshot()
        setup = scan_plan.drop_empty_test(setup, scanned)
        samples, crashed = {}, dict(setup.crashed)
        for source in setup.sources:
            try:
                samples[source.key] = self.observations.label_samples(patch or {}, source, scanned)
            except Exception as error:
                crashed[f'samples of the pipeline of {source.key}'] = bug_text(error)
        scanned = replace(scanned, pipeline_samples=samples)
        evidence = Evidence(
            replace(setup, crashed=crashed),
            scanned,
            masks=tuple(
                self._add_regions(mask_outcome(source, scanned), setup) for source in setup.masks
            ),
            boxes=tuple(box_outcome(source, scanned) for source in setup.boxes),
        )
        if self._seen_losses:
            evidence = apply_observed_losses(evidence, self._seen_losses)
        if self._scored_labels:
            evidence = apply_scored_labels(evidence, self._scored_labels)
        if not patch:
            self._evidence = evidence
        return evidence

    def _add_regions(self, outcome: MaskOutcome, setup: Setup) -> MaskOutcome:
        """Only masks with faulty values are read a second time."""
        source, scanned = outcome.source, self.scanner.snapshot()
        if not needs_regions(outcome, setup, scanned):
            return outcome
        files = masks_read(source, scanned)
        self.scanner.scan(probe_jobs(source, files), self._seconds)
        self.scanner.scan(level_jobs(source, files, scanned.regions(source)), self._seconds)
        measured = scanned.regions(source)
        regions = {p: measured[p] for p in files if p in measured and not measured[p].error}
        return replace(outcome, regions=regions)

    def _judge(self, patch: Patch, depth: Depth) -> tuple[Evidence, Judgement]:
        ignored = self.options.ignored
        if repr(patch) not in self._file_judgements:
            evidence = self.evidence(patch)
            # That of a fix is seldom asked for twice, and can be large.
            self._file_judgements = {
                k: v for k, v in self._file_judgements.items() if k == repr({})
            }
            self._file_judgements[repr(patch)] = evidence, judge(evidence, REGISTRY, ignored)
        evidence, file_judgement = self._file_judgements[repr(patch)]
        runs_code = _is_worth_observing(evidence, file_judgement)
        if depth is Depth.FILES or not (runs_code or _pixels_may_explain(file_judgement)):
            return evidence, file_judgement.copy()
        observed = self.observations.observe_contents(evidence)
        if runs_code:
            observed = [*observed, *self.observations.observe_pipelines(patch, evidence)]
        weigh = partial(self.observations.weigh_crashes, experiments=self.experiments and not patch)
        evidence = replace(evidence, observed=tuple(weigh(observed)))
        judgement = judge(evidence, REGISTRY, ignored, file_judgement)
        if depth is Depth.MODEL and not patch and not judgement.has_errors:
            model_results = self.observations.observe_model(evidence)
            if self._learn_from(model_results, evidence.setup):
                return self._judge(patch, depth)
            evidence = replace(evidence, observed=(*evidence.observed, *weigh(model_results)))
            judgement = judge(evidence, REGISTRY, ignored, file_judgement)
        return evidence, judgement

    def _learn_from(self, model_results: Sequence[Observation], setup: Setup) -> bool:
        """Whether to judge the labels again, against what the losses and metrics were given."""
        if self._seen_losses or self._scored_labels:
            return False
        self._seen_losses = seen_losses(model_results, setup)
        self._scored_labels = select_observations(model_results, ScoredLabels)
        if not self._seen_losses and not self._scored_labels:
            return False
        self._evidence, self._file_judgements = None, {}
        return True

    def judgement(self, patch: Patch | None = None) -> Judgement:
        """What the rules say about the patched config, with each fix verified."""
        base = patch or {}
        before, judgement = self._judge(base, self.depth)
        known_crashes = {*judgement.crashed, *before.setup.crashed}
        file_judgement = self._judge(base, Depth.FILES)[1].findings
        observed = any(f.fixes and f not in file_judgement for f in judgement.findings)

        def diagnose(more: Patch) -> Diagnosis | None:
            try:
                depth = Depth.PIPELINES if observed else Depth.FILES
                evidence, after = self._judge(combine_patches(base, more), depth)
            except CannotRun:
                return None
            except Exception as error:
                judgement.undecided.append(f'a fix, which is left out; {bug_text(error)}')
                return None
            # A finding that is gone only because we could not look is not repaired.
            unseen = _list_unobserved(evidence) - _list_unobserved(before)
            if unseen or {*after.crashed, *evidence.setup.crashed} - known_crashes:
                return None
            return _make_diagnosis(after.findings, evidence)

        hiding = [name for name, rule in REGISTRY.rules.items() if rule.blocks_checks]
        judgement.findings = join_conversions(judgement.findings)
        if any(finding.fixes for finding in judgement.findings):
            judgement.findings = verify(
                _make_diagnosis(judgement.findings, before), diagnose, hiding
            )
            trial = partial(self.try_patch, base=base)
            judgement.findings = try_fixes(judgement.findings, trial)
        return judgement

    def try_patch(self, patch: Patch, base: Patch | None = None) -> FixTrial:
        """Run the real code with a change of the model or of a pipeline, where that can be done."""
        part = name_changed_code(patch)
        with_model = self.tries_fixes_on_the_model or self.depth is Depth.MODEL
        if not self.observations.prober:
            return FixTrial('the trainer', 'only MMEngine configs can be run')
        if not part:
            return FixTrial()
        if self.depth is Depth.FILES or (part == 'the model' and not with_model):
            return FixTrial(part, 'this check does not run it')
        whole = combine_patches(base or {}, patch)
        evidence, judgement = self._judge(whole, Depth.FILES)
        if judgement.has_errors:
            return FixTrial(part, 'other errors remain')
        found = self.observations.try_fix(whole, evidence, with_model)
        trial = judge_trial(part, found)
        evidence, judgement = self._judge(base or {}, Depth.FILES)
        if select_observations(found, Crash) and not judgement.has_errors:
            control = self.observations.try_fix(base or {}, evidence, with_model)
            return trial._replace(does_harm=not judge_trial(part, control).untried)
        return trial

    def apply_user_rules(self, seconds: float = math.inf) -> None:
        """Go on with them for so long. The next report has what they have found by then."""
        if self.user_rules.is_done:
            return
        if not self.user_rules.has_started:
            evidence = self.evidence()
            self.user_rules.start([self._list_entries(one) for one in select_outcomes(evidence)])
        self.user_rules.advance(seconds)

    def _list_entries(self, outcome: MaskOutcome | BoxOutcome) -> Iterable[DatasetEntry]:
        """Own code may treat a few samples apart, so it runs on each one wherever it can."""
        source = outcome.source
        if source.pipeline.custom and self.observations.prober:
            try:
                return islice(self.observations.list_real_entries(source), self.options.max_samples)
            except Exception as error:
                if needs_real_pipeline(outcome):
                    self._unseen_by_user_rules.append(f'{source.key}: your rules, since {error}')
                    return ()
        return list_entries(outcome, self.evidence().scanned)

    def report(self, with_fixes: bool = True) -> Report:
        """Without the fixes it is quicker, since each one has to be tried."""
        evidence, judgement = self._judge({}, self.depth)
        if with_fixes:
            judgement = self.judgement()
        else:
            judgement.findings = [replace(f, fixes=(), conversions=()) for f in judgement.findings]
        if self.options.deep and self.observations.model_results is None:
            judgement.undecided.append(_explain_missing_model(judgement))
        self._add_user_findings(judgement)
        return assemble_report(self.project, self.options, evidence, judgement, self.user_rules)

    def _add_user_findings(self, judgement: Judgement) -> None:
        """After an error the labels are not yet those that will train, so these rules wait."""
        runner = self.user_rules
        if judgement.has_errors and not runner.has_started and runner.names:
            judgement.undecided.append('your own rules, until the errors are repaired')
            return
        if self._seconds is None:  # A check with a time limit applies them step by step.
            self.apply_user_rules()
        for finding in runner.list_findings():
            is_silenced = finding.rule in self.options.ignored
            (judgement.silenced if is_silenced else judgement.findings).append(finding)
        judgement.findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
        judgement.undecided += [*self._unseen_by_user_rules, *runner.list_unchecked()]


def _explain_missing_model(judgement: Judgement) -> str:
    if judgement.has_errors:
        return 'the model, until the errors are repaired'
    return 'the model, since only that of an MMEngine config can be built'


def _list_unobserved(evidence: Evidence) -> set[str]:
    """Without the numbers, which a fix may change."""
    return {
        re.sub(r'[\d,]+', '', one.what)
        for one in select_observations(evidence.observed, Unobserved)
    }


def _is_worth_observing(evidence: Evidence, file_judgement: Judgement) -> bool:
    """After an error, only if own code makes faulty mask values: the tracer may name the step."""
    errors = {finding.rule for finding in file_judgement.findings if finding.severity == ERROR}
    if any(outcome.observed for outcome in evidence.masks):
        errors -= {LABEL_OUT_OF_RANGE.name, BLENDED_EDGES.name}
    return not errors


def _pixels_may_explain(file_judgement: Judgement) -> bool:
    """A turned mask has another size than its image, and boxes of another scale lie outside."""
    errors = {finding.rule for finding in file_judgement.findings if finding.severity == ERROR}
    return errors <= {MASK_SIZE_DIFFERS.name, BOXES_INVALID.name, IMAGE_SIZE_DIFFERS.name}


def _make_diagnosis(findings: Sequence[Finding], evidence: Evidence) -> Diagnosis:
    return Diagnosis(findings, tabulate_training(evidence), ignored_share(evidence))
