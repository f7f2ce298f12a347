"""Make the report of a check: its findings, what was checked, and what was not."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Iterator, Sequence

from mmlabelcheck.core.debugging import bug_text
from mmlabelcheck.core.observations import BestScore, NotChecked, Passed, Stage, select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import INFO, MOST_FILES, Report
from mmlabelcheck.core.user_rules import USER_RULES
from mmlabelcheck.core.words import agreeing, listed
from mmlabelcheck.engine.affected import list_affected
from mmlabelcheck.engine.coverage import (
    list_assumptions,
    list_gaps,
    list_unseen_parts,
    measure_coverage,
)
from mmlabelcheck.engine.plan import Part
from mmlabelcheck.engine.repair_commands import Commands
from mmlabelcheck.engine.user_rules import UserRuleRunner
from mmlabelcheck.labels.tally import tallies
from mmlabelcheck.rules.judging import Judgement
from mmlabelcheck.rules.registry import RULE_NAMES
from mmlabelcheck.rules.user_rules import suggest_rule
from mmlabelcheck.sandbox.refusals import list_refusals

if TYPE_CHECKING:
    from mmlabelcheck.engine.run import Standing

_STEPS_OF_THE_MODEL = (Stage.TRAINING, Stage.UPDATE, Stage.PREDICTION)


def assemble_report(standing: Standing) -> Report:
    if standing.baseline:
        standing = replace(standing, judgement=standing.baseline.apply(standing.judgement))
    project, options = standing.variant.project, standing.variant.options
    evidence, judgement, user_rules = standing.evidence, standing.judgement, standing.user_rules
    notes = list(_list_not_checked(standing))
    try:
        counts = tallies(evidence)
    except Exception as error:
        counts = {}
        notes.append(NotChecked('the counts per class', bug_text(error)))
    findings = [replace(one, samples=one.samples[:MOST_FILES]) for one in judgement.findings]
    acceptance = judgement.baseline
    if acceptance and (standing.pending or standing.skipped or options.config_only):
        acceptance = acceptance._replace(unmatched=())  # Their warnings may be yet to come.
    if Part.FIXES in standing.pending:
        findings = [replace(finding, fixes=(), conversions=()) for finding in findings]
    commands = Commands(project, options.ignored, options.config_only, options.writable_folders)
    fixable = any(finding.fixes for finding in findings if finding.severity != INFO)
    # Until the end, a silenced rule may still have something to say.
    unused = (
        () if standing.pending else _list_unused_ignores(options.ignored, judgement, user_rules)
    )
    return Report(
        findings=tuple(commands.spelled_out(finding) for finding in findings),
        coverage=measure_coverage(evidence),
        checked=tuple(_list_checked(evidence, user_rules.applied)),
        not_checked=tuple(dict.fromkeys(note.text for note in notes)),
        tallies=counts,
        unused_ignores=tuple(unused),
        silenced=len(judgement.silenced),
        subject=project.path or '',
        fix_command=commands.fix() if fixable else None,
        strict=options.strict,
        gaps=tuple(_list_gaps(standing, notes)),
        best_scores=tuple(select_observations(evidence.observed, BestScore)),
        baseline=acceptance,
        affected=tuple(list_affected(judgement.findings, evidence)) if options.lists_all else (),
    )


def _list_not_checked(standing: Standing) -> Iterator[NotChecked]:
    evidence = standing.evidence
    notes = [
        *evidence.setup.not_checked,
        *standing.judgement.not_checked,
        *map(NotChecked, list_assumptions(evidence)),
        *select_observations(evidence.observed, NotChecked),
    ]
    yield from notes
    for refusal in list_refusals():
        if not any(note.why == refusal.reason for note in notes):
            yield NotChecked(refusal.code, refusal.reason, is_gap=True)
    for missing in _list_missing_ticks(standing):
        if not any(note.is_gap or note.stage in (Stage.MODEL, Stage.METRIC) for note in notes):
            yield NotChecked(f'{missing.split}: {missing.what}', 'it did not run to its end')
    has_real_code = evidence.setup.config is not None or standing.plan.is_for_a_job
    if skipped := [one for one in standing.skipped if has_real_code or one is not Part.PIPELINES]:
        why = (
            'until the errors are repaired' if standing.judgement.has_errors else 'as the job stops'
        )
        yield NotChecked(f'{listed(part.value for part in skipped)}, {why}')
    if standing.variant.options.config_only:
        yield NotChecked('the labels', 'only the config was checked')
    else:
        yield from map(NotChecked, list_unseen_parts(evidence))


def _list_missing_ticks(standing: Standing) -> list[NotChecked]:
    """After an error, or while the real code has yet to run, the report says that instead."""
    is_unfinished = {Part.PIPELINES, Part.MODEL} & {*standing.pending, *standing.skipped}
    if is_unfinished or standing.judgement.has_errors:
        return []
    # A split without any label is a gap already.
    read = [split for split, one in measure_coverage(standing.evidence).items() if one.checked]
    return [one for one in standing.plan.list_missing_ticks(standing.evidence) if one.split in read]


def _list_gaps(standing: Standing, notes: Sequence[NotChecked]) -> Iterator[str]:
    """Yield all that forbids "no problems found". This function alone decides that."""
    if standing.variant.options.config_only:
        yield 'only the config was checked, and no labels were read'
    else:
        yield from list_gaps(standing.evidence)
    splits: dict[str, list[str]] = defaultdict(list)
    for missing in _list_missing_ticks(standing):
        splits[missing.what].append(str(missing.split))
    parts = [f'{what} ({", ".join(own)})' for what, own in splits.items()]
    # A stage or a dataset that is named already needs no second mention by its cause.
    unread = {one.key for one in standing.evidence.setup.unread}
    causes = [one for one in notes if one.what not in unread and not (splits and one.stage)]
    parts += [note.what for note in causes if note.is_gap]
    if not standing.judgement.has_errors:
        unfinished = [*standing.pending, *standing.skipped]
        parts += [one.value for one in unfinished if one is not Part.FIXES or len(unfinished) == 1]
    if parts:
        yield f'not checked: {listed(dict.fromkeys(parts), 4)}'


def _list_checked(evidence: Evidence, user_rules: Sequence[str]) -> Iterator[str]:
    """Each text completes "checked: ..."."""
    if any(source.split != 'files' for source in evidence.setup.sources) or evidence.setup.config:
        yield 'the config'
    if any(coverage.checked for coverage in measure_coverage(evidence).values()):
        yield 'the labels'
    if any(evidence.scanned.decoded(source) for source in evidence.setup.sources):
        yield 'the images'
    passed = select_observations(evidence.observed, Passed)
    if splits := [one.split for one in passed if one.stage is Stage.PIPELINE]:
        yield f'the {agreeing(len(splits), "pipeline", "pipelines")} ({", ".join(splits)})'
    if splits := [one.split for one in passed if one.stage in _STEPS_OF_THE_MODEL]:
        splits = list(dict.fromkeys(splits))
        yield f'the model ({", ".join(splits)})'
    if user_rules:
        yield f'your {agreeing(len(user_rules), "rule", "rules")} {listed(user_rules, 2)}'


def _list_unused_ignores(
    ignored: Sequence[str], judgement: Judgement, user_rules: UserRuleRunner
) -> Iterator[str]:
    used = {finding.rule for finding in judgement.silenced}
    for name in (name for name in ignored if name not in used):
        if name in RULE_NAMES or (name in user_rules.applied and user_rules.is_done):
            yield name
        elif name not in USER_RULES:
            yield f'{name} (no such rule; {suggest_rule(name, [*RULE_NAMES, *USER_RULES])})'
