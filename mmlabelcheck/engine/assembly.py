"""Make the report of a check: its findings, what was checked, and what was not."""

from __future__ import annotations

from typing import Iterator, Sequence

from mmlabelcheck.core.debugging import bug_text
from mmlabelcheck.core.observations import BestScore, Passed, Stage, Unobserved, select_observations
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import INFO, Report
from mmlabelcheck.core.user_rules import USER_RULES
from mmlabelcheck.core.words import agreeing, listed
from mmlabelcheck.engine.coverage import (
    list_assumptions,
    list_gaps,
    list_unseen_parts,
    measure_coverage,
)
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.repair_commands import Commands
from mmlabelcheck.engine.user_rules import UserRuleRunner
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.labels.tally import tallies
from mmlabelcheck.rules.judging import Judgement
from mmlabelcheck.rules.registry import RULE_NAMES
from mmlabelcheck.rules.user_rules import suggest_rule


def assemble_report(
    project: Project,
    options: Options,
    evidence: Evidence,
    judgement: Judgement,
    user_rules: UserRuleRunner,
) -> Report:
    crashed = {**evidence.setup.crashed, **judgement.crashed}
    not_checked = [*evidence.setup.not_checked, *judgement.undecided, *list_assumptions(evidence)]
    not_checked += [one.what for one in select_observations(evidence.observed, Unobserved)]
    not_checked += [f'{subject}; {cause}' for subject, cause in crashed.items()]
    if options.config_only:
        not_checked.append('the labels, since only the config was checked')
        gaps = ['only the config was checked, and no labels were read']
    else:
        not_checked += list_unseen_parts(evidence)
        gaps = list_gaps(evidence)
    if crashed:
        gaps.append(f'not checked, through a bug in mmlabelcheck: {listed(crashed, 3)}')
    try:
        counts = tallies(evidence)
    except Exception as error:
        counts = {}
        not_checked.append(f'the counts per class; {bug_text(error)}')
    fixable = any(f.fixes for f in judgement.findings if f.severity != INFO)
    commands = Commands(project, options.ignored, options.config_only)
    return Report(
        findings=tuple(commands.spelled_out(finding) for finding in judgement.findings),
        coverage=measure_coverage(evidence),
        checked=tuple(_list_checked(evidence, user_rules.applied)),
        not_checked=tuple(dict.fromkeys(not_checked)),
        tallies=counts,
        unused_ignores=tuple(_list_unused_ignores(options.ignored, judgement, user_rules)),
        silenced=len(judgement.silenced),
        subject=project.path or '',
        fix_command=commands.fix() if fixable else None,
        strict=options.strict,
        gaps=tuple(gaps),
        best_scores=tuple(select_observations(evidence.observed, BestScore)),
        user_rules=tuple(user_rules.names),
    )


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
    if splits := [one.split for one in passed if one.stage is not Stage.PIPELINE]:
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
            yield f'{name} (no such rule; {suggest_rule(name)})'
