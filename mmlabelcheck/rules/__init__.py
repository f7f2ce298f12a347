"""Pure functions from evidence to findings, one file per topic."""

from __future__ import annotations

from ..model.outcome import Evidence
from ..model.report import ERROR, SEVERITIES, Finding
from . import (  # noqa: F401 - importing a topic registers its rules
    box_conventions,
    box_geometry,
    box_ids,
    box_losses,
    class_lists,
    coco_names,
    evaluation,
    files,
    heads,
    ignore_values,
    image_sizes,
    kinds,
    mask_files,
    mask_mapping,
    mask_values,
    pipelines,
    suffixes,
    voc_names,
    weights,
)
from .conversions import with_joint_conversions
from .inheritance import with_dead_variables
from .rule import CHECKS, RULES, Rule

__all__ = ['RULES', 'Rule', 'judge']


def judge(evidence: Evidence) -> tuple[list[Finding], list[str]]:
    """The findings, one per cause and the gravest first; and what could not be decided."""
    results = [result for check in CHECKS for result in check(evidence)]
    found = [result for result in results if isinstance(result, Finding)]
    causes = [f for f in found if not any(_explains(other, f) for other in found)]
    causes = with_dead_variables(evidence.setup, causes)
    causes = with_joint_conversions(causes)
    causes.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    return causes, [result for result in results if isinstance(result, str)]


def _explains(cause: Finding, symptom: Finding) -> bool:
    if cause.severity != ERROR or cause.rule == symptom.rule:
        return False
    if cause.splits and symptom.splits and not set(cause.splits) & set(symptom.splits):
        return False
    rule = RULES[cause.rule]
    if RULES[symptom.rule].last_resort and not rule.last_resort:
        return bool(cause.splits)
    return symptom.rule in rule.explains
