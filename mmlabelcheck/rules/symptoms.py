"""One cause is one finding, so the findings that only follow from it are left out."""

from __future__ import annotations

from dataclasses import replace
from typing import Mapping, Sequence

from mmlabelcheck.core.report import ERROR, WARNING, Finding
from mmlabelcheck.rules.rule import Rule

# These rules fire where the labels cannot be read, and where the dataset drops boxes.
LOADING_FAILS = ('pipeline-fails', 'dataset-empty', 'dataset-build-failed')
BOXES_ARE_LOST = ('dataset-empty', 'images-dropped', 'class-lost')


def hide_symptoms(findings: Sequence[Finding], rules: Mapping[str, Rule]) -> list[Finding]:
    """A warning that hides an error becomes an error, so that the run still stops."""
    kept = []
    for finding in findings:
        if any(_explains(other, finding, rules[other.rule]) for other in findings):
            continue
        symptoms = [other for other in findings if _explains(finding, other, rules[finding.rule])]
        hides_an_error = any(symptom.severity == ERROR for symptom in symptoms)
        kept.append(replace(finding, severity=ERROR) if hides_an_error else finding)
    return kept


def _explains(cause: Finding, symptom: Finding, rule: Rule) -> bool:
    # A cause that rests on an assumption ends as a warning, and must not hide a certain error.
    if cause.assumes and not symptom.assumes and symptom.severity == ERROR:
        return False
    if symptom.rule in rule.hides_if:
        return rule.hides_if[symptom.rule](cause, symptom)
    # A finding without splits is about the model, and so about all of them.
    apart = cause.splits and symptom.splits and not set(cause.splits) & set(symptom.splits)
    return symptom.rule in rule.hides and cause.severity == ERROR and not apart


def has_no_other_cause(cause: Finding, symptom: Finding) -> bool:
    """This is a condition for ``hides_if``. An error, or a warning with a fix, knows its cause."""
    return symptom.severity == WARNING and not symptom.fixes


def join_findings(findings: Sequence[Finding], rules: Mapping[str, Rule]) -> list[Finding]:
    """Make a finding a part of its effects, where its rule has a ``join``."""
    kept = list(findings)
    for finding in findings:
        if join := rules[finding.rule].join:
            joined = [
                join(other, finding) if other.rule != finding.rule else None for other in kept
            ]
            if any(joined):
                kept = [new or old for new, old in zip(joined, kept) if old is not finding]
    return kept
