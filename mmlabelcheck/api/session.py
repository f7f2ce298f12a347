"""One check of one project: read, judge, and verify the fixes."""

from __future__ import annotations

import difflib
import time
from dataclasses import dataclass, replace
from itertools import islice
from typing import Sequence

from mmlabelcheck.api import scan_plan
from mmlabelcheck.api.commands import Commands
from mmlabelcheck.api.coverage import coverage_of, unjudged_labels, unseen_parts
from mmlabelcheck.api.region_plan import level_jobs, needs_regions, probe_jobs
from mmlabelcheck.effects.boxes import box_outcome, images_with_each_label
from mmlabelcheck.effects.masks import (
    files_with_each_value,
    mask_outcome,
    masks_read,
    stored_outcome,
)
from mmlabelcheck.effects.tally import tallies
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.inference.conversions import with_joint_conversions
from mmlabelcheck.model.census import Census
from mmlabelcheck.model.debugging import bug_text
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.outcome import Evidence, MaskOutcome
from mmlabelcheck.model.pipeline import PipelineSample
from mmlabelcheck.model.report import INFO, Finding, Report
from mmlabelcheck.model.setting import Patch
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import BoxSource, MaskSource, Source
from mmlabelcheck.model.words import listed
from mmlabelcheck.repair.verify import Diagnosis, combined, verify
from mmlabelcheck.rules.engine import Judgement, judge
from mmlabelcheck.rules.registry import REGISTRY, RULES
from mmlabelcheck.rules.trains import ignored_share, what_trains
from mmlabelcheck.scan.scanner import Progress, Scanner

_SCAN_SHARE = 0.9  # of the time budget; the rest is for pipeline samples and rules
_SECONDS_FOR_A_FIX = 0.5
_SECONDS_FOR_REGIONS = 1.0


def rule_names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    given = [names] if isinstance(names, str) else names or ()
    return tuple(name.strip() for entry in given for name in entry.split(',') if name.strip())


def nearest_rule(name: str) -> str:
    near = difflib.get_close_matches(name, RULES, 1)
    return f'did you mean {near[0]}?' if near else '`mmlabelcheck explain` lists the rules'


@dataclass(frozen=True)
class Options:
    """How much to read, and how to judge it."""

    config_only: bool = False
    ignore: str | Sequence[str] = ()
    strict: bool = False
    max_samples: int | None = None
    workers: int | None = None
    use_cache: bool = True
    time_budget: float | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        for name, least in (('max_samples', 1), ('workers', 1), ('time_budget', 0)):
            value = getattr(self, name)
            types = (int, float) if name == 'time_budget' else (int,)
            if value is not None and (type(value) not in types or not value >= least):
                raise CannotRun(f'{name} must be a number of at least {least}, not {value!r}')


class Session:
    """Holds what was read, so that many patches can be judged against it."""

    def __init__(self, project: Project, options: Options) -> None:
        self.project, self.options = project, options
        self.scanner = Scanner(options.workers, options.use_cache, options.progress)
        self._setups: dict[str, Setup] = {}
        self._evidence: Evidence | None = None
        self._started: float | None = None
        self._regions_deadline: float | None = None

    @property
    def setup(self) -> Setup | None:
        """The unpatched config, once it has been read."""
        return self._setups.get(repr({}))

    def _deadline(self, share: float = 1) -> float | None:
        """The clock starts with the first file of a single sample."""
        if self.options.time_budget is None:
            return None
        self._started = self._started or time.monotonic()
        return self._started + share * self.options.time_budget

    def read(self, patch: Patch, rank: int = 0, ranks: int = 1) -> Setup:
        """Read the files that the patched config selects, or one rank's share of them."""
        if repr(patch) not in self._setups:
            setup = self.project.setup(patch, not self.options.config_only)
            self.scanner.scan(scan_plan.document_jobs(setup))
            self._setups[repr(patch)] = scan_plan.with_semantic_maps(setup, self.scanner.census())
        setup = self._setups[repr(patch)]
        deadline = self._deadline(_SCAN_SHARE)
        jobs = scan_plan.file_jobs(
            setup, self.scanner.census(), self.options.max_samples, bool(deadline)
        )
        if patch and deadline:
            # A fix is judged on the same sample. Only files that it newly selects get more time.
            unpatched = scan_plan.file_jobs(self._setups[repr({})], self.scanner.census(), None)
            old = {(job.read_as, job.key) for job in unpatched}
            jobs = (job for job in jobs if (job.read_as, job.key) not in old)
            deadline = max(deadline, time.monotonic() + _SECONDS_FOR_A_FIX)
        self.scanner.scan(islice(jobs, rank, None, ranks), deadline)
        return setup

    def evidence(self, patch: Patch | None = None) -> Evidence:
        if not patch and self._evidence:
            return self._evidence
        setup = self.read(patch or {})
        census = self.scanner.census()
        setup = scan_plan.without_empty_test(setup, census)
        samples, crashed = {}, dict(setup.crashed)
        for source in setup.sources:
            try:
                samples[source.key] = self._pipeline_samples(patch or {}, source, census)
            except Exception as error:
                crashed[f'samples of the pipeline of {source.key}'] = bug_text(error)
        census = replace(census, pipeline_samples=samples)
        evidence = Evidence(
            replace(setup, crashed=crashed),
            census,
            masks=tuple(
                self._with_regions(mask_outcome(source, census), setup) for source in setup.masks
            ),
            boxes=tuple(box_outcome(source, census) for source in setup.boxes),
        )
        if not patch:
            self._evidence = evidence
        return evidence

    def _with_regions(self, outcome: MaskOutcome, setup: Setup) -> MaskOutcome:
        """Only masks with faulty values are read a second time."""
        source, census = outcome.source, self.scanner.census()
        if not needs_regions(outcome, setup, census):
            return outcome
        deadline = self._deadline()
        if deadline:
            self._regions_deadline = (
                self._regions_deadline or time.monotonic() + _SECONDS_FOR_REGIONS
            )
            deadline = max(deadline, self._regions_deadline)
        files = masks_read(source, census)
        self.scanner.scan(probe_jobs(source, files), deadline)
        self.scanner.scan(level_jobs(source, files, census.regions(source)), deadline)
        measured = census.regions(source)
        regions = {p: measured[p] for p in files if p in measured and not measured[p].error}
        return replace(outcome, regions=regions)

    def _pipeline_samples(
        self, patch: Patch, source: Source, census: Census
    ) -> Sequence[PipelineSample]:
        if not source.listing or not source.pipeline.loads_labels:
            return ()
        first_paths: list[str] = []
        if source.pipeline.custom and isinstance(source, MaskSource):
            read = masks_read(source, census)
            odd = [path for path, file in read.items() if file.error or file.channels > 1]
            first_paths = odd[:8] + files_with_each_value(stored_outcome(source, read))
        elif source.pipeline.custom and isinstance(source, BoxSource):
            first_paths = images_with_each_label(box_outcome(source, census))
        return self.project.pipeline_samples(patch, source, first_paths, self._deadline())

    def judgement(self, patch: Patch | None = None) -> Judgement:
        """What the rules say about the patched config, with each fix verified."""
        base, ignored = patch or {}, rule_names(self.options.ignore)
        before = self.evidence(base)
        judgement = judge(before, REGISTRY, ignored)
        known_crashes = {*judgement.crashed, *before.setup.crashed}

        def diagnose(more: Patch) -> Diagnosis | None:
            try:
                evidence = self.evidence(combined(base, more))
            except CannotRun:
                return None
            except Exception as error:
                judgement.undecided.append(f'a fix, which is left out; {bug_text(error)}')
                return None
            after = judge(evidence, REGISTRY, ignored)
            # A finding that is gone only because its check has crashed is not repaired.
            if {*after.crashed, *evidence.setup.crashed} - known_crashes:
                return None
            return _diagnosis(after.findings, evidence)

        hiding = [name for name, rule in RULES.items() if rule.hides]
        judgement.findings = with_joint_conversions(judgement.findings)
        if any(finding.fixes for finding in judgement.findings):
            judgement.findings = verify(_diagnosis(judgement.findings, before), diagnose, hiding)
        return judgement

    def report(self) -> Report:
        judgement, evidence = self.judgement(), self.evidence()
        options, ignored = self.options, rule_names(self.options.ignore)
        crashed = {**evidence.setup.crashed, **judgement.crashed}
        not_checked = [*evidence.setup.not_checked, *judgement.undecided]
        not_checked += [f'{subject}; {cause}' for subject, cause in crashed.items()]
        if options.config_only:
            not_checked.append('the labels, since only the config was checked')
            gaps = ['only the config was checked, and no labels were read']
        else:
            not_checked += unseen_parts(evidence)
            gaps = unjudged_labels(evidence)
        if crashed:
            gaps.append(f'not checked, through a bug in mmlabelcheck: {listed(crashed, 3)}')
        try:
            counts = tallies(evidence)
        except Exception as error:
            counts = {}
            not_checked.append(f'the counts per class; {bug_text(error)}')
        fixable = any(f.fixes for f in judgement.findings if f.severity != INFO)
        commands = Commands(self.project, ignored, options.config_only)
        used = {finding.rule for finding in judgement.silenced}
        return Report(
            findings=tuple(commands.spelled_out(finding) for finding in judgement.findings),
            coverage=coverage_of(evidence),
            not_checked=tuple(dict.fromkeys(not_checked)),
            tallies=counts,
            unused_ignores=tuple(_unused(name) for name in ignored if name not in used),
            silenced=len(judgement.silenced),
            subject=self.project.path or '',
            fix_command=commands.fix() if fixable else None,
            strict=options.strict,
            gaps=tuple(gaps),
        )


def _diagnosis(findings: Sequence[Finding], evidence: Evidence) -> Diagnosis:
    return Diagnosis(findings, what_trains(evidence), ignored_share(evidence))


def _unused(name: str) -> str:
    return name if name in RULES else f'{name} (no such rule; {nearest_rule(name)})'
