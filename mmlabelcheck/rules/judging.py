"""Run the checks, and keep one finding for each cause.

A check lists the causes that compete for one piece of evidence in a ``FirstCause``. A rule says
which other rules are only its symptoms.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from typing import Callable, Collection, Iterable, Iterator, Sequence, Union

from mmlabelcheck.core.named import index_by_name
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, SEVERITIES, Acceptance, Finding
from mmlabelcheck.core.words import listed
from mmlabelcheck.rules.assumptions import add_assumption, soften_if_assumed
from mmlabelcheck.rules.doubts import add_doubts
from mmlabelcheck.rules.rule import Rule
from mmlabelcheck.rules.sampling import FileKind, add_sample_size
from mmlabelcheck.rules.symptoms import hide_symptoms, join_findings


@dataclass(frozen=True)
class Cause:
    """A candidate of ``FirstCause`` that says more than its finding."""

    finding: Finding | None  # None where the cause fits, but is nothing to report
    # What else is wrong, beside the evidence that it explains. Asked for when it is silenced.
    rest: Callable[[], Results] | None = None
    settles: bool = True  # False where the next cause that fits is reported as well


@dataclass(frozen=True)
class FirstCause:
    """Causes that compete, the most specific first. The first that fits is reported.

    A candidate is None where it does not fit. Those after the reported one are not computed.
    Where the user has silenced it, its ``rest`` is judged, or else the next candidate.
    """

    candidates: Iterable[Finding | Cause | None]
    otherwise: Callable[[], Results] | None = None  # asked for where none fits


Results = Iterator[Union[Finding, FirstCause, NotChecked]]


@dataclass(frozen=True)
class Check:
    """A function from evidence to findings, with the rules that it may emit."""

    run: Callable[[Evidence], Results]
    subject: str  # what it looks at; completes "not checked: ..."
    emits: Sequence[Rule]
    reads: Sequence[FileKind] = ()  # if only a sample of these was read, its findings say so
    observes: bool = (
        False  # it judges observations, which are made once no other check has an error
    )


def check(
    subject: str, *, emits: Sequence[Rule], reads: Sequence[FileKind] = (), observes: bool = False
) -> Callable[[Callable[[Evidence], Results]], Check]:
    """Make a function a Check. It runs once its module is listed in registry.py."""
    return lambda function: Check(function, subject, emits, reads, observes)


class Registry:
    """The checks in the order that they run, and the rules that they emit."""

    def __init__(self, checks: Sequence[Check]) -> None:
        self.checks = checks
        self.rules = index_by_name('rules', (rule for one in checks for rule in one.emits))
        for rule in self.rules.values():
            self._require_sound_symptoms([rule.name])

    def _require_sound_symptoms(self, chain: list[str]) -> None:
        """Rules that hid each other in a circle would all vanish from a report."""
        rule = self.rules[chain[-1]]
        for name in (*rule.hides, *rule.hides_if):
            if name not in self.rules:
                raise ValueError(f'{rule.name} hides {name!r}, which no check emits')
            if name in chain:
                raise ValueError(f'these rules hide each other: {listed(chain)}')
            self._require_sound_symptoms([*chain, name])


@dataclass
class Judgement:
    """All that the checks say about one piece of evidence."""

    findings: list[Finding] = field(default_factory=list)  # one per cause, the gravest first
    silenced: list[Finding] = field(default_factory=list)
    not_checked: list[NotChecked] = field(default_factory=list)
    baseline: Acceptance | None = None

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == ERROR for finding in self.findings)

    def copy(self) -> Judgement:
        return Judgement(*map(copy.copy, vars(self).values()))


def judge(
    evidence: Evidence,
    registry: Registry,
    silenced: Collection[str] = (),
    file_judgement: Judgement | None = None,
) -> Judgement:
    """A silenced finding hides no other, and a check that crashes costs only itself.

    Given the judgement ``file_judgement``, this adds that of the observations to a copy of it.
    """
    judgement = file_judgement.copy() if file_judgement else Judgement()
    for one in (one for one in registry.checks if one.observes == bool(file_judgement)):
        try:
            _run(one, evidence, silenced, judgement)
        except Exception as error:
            judgement.not_checked.append(NotChecked.through_a_bug(one.subject, error))
    findings = [
        add_assumption(finding, evidence, registry.rules[finding.rule].assumes)
        for finding in judgement.findings
    ]
    findings = join_findings(hide_symptoms(findings, registry.rules), registry.rules)
    judgement.findings = [soften_if_assumed(finding) for finding in findings]
    judgement.findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    return judgement


def _run(one: Check, evidence: Evidence, silenced: Collection[str], judgement: Judgement) -> None:
    for result in _resolve(one.run(evidence), silenced):
        if isinstance(result, NotChecked):
            judgement.not_checked.append(result)
        elif result.rule not in [rule.name for rule in one.emits]:
            raise ValueError(f'{one.run.__name__} emits {result.rule}, which it does not declare')
        elif result.rule in silenced:
            judgement.silenced.append(result)
        else:
            finding = add_doubts(result, evidence, 'labels' in one.reads)
            judgement.findings.append(add_sample_size(finding, evidence, one.reads))


def _resolve(results: Results, silenced: Collection[str]) -> Iterator[Finding | NotChecked]:
    for result in results:
        if isinstance(result, FirstCause):
            yield from _pick_first_cause(result, silenced)
        else:
            yield result


def _pick_first_cause(
    causes: FirstCause, silenced: Collection[str]
) -> Iterator[Finding | NotChecked]:
    for candidate in filter(None, causes.candidates):
        cause = candidate if isinstance(candidate, Cause) else Cause(candidate)
        if cause.finding:
            yield cause.finding
        if not cause.settles:
            continue
        if cause.finding is None or cause.finding.rule not in silenced:
            return
        if cause.rest:
            yield from map(_drop_repairs, _resolve(cause.rest(), silenced))
            return
    if causes.otherwise:
        yield from _resolve(causes.otherwise(), silenced)


def _drop_repairs(result: Finding | NotChecked) -> Finding | NotChecked:
    """A repair that knows only a part of the evidence could damage what the user has silenced."""
    return replace(result, fixes=(), conversions=()) if isinstance(result, Finding) else result
