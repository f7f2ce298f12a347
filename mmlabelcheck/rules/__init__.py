"""Pure functions from evidence to findings, one file per topic."""

from __future__ import annotations

from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.report import ERROR, SEVERITIES, Finding

# isort: off
import mmlabelcheck.rules.boxes.conventions  # noqa: F401
import mmlabelcheck.rules.boxes.geometry  # noqa: F401
import mmlabelcheck.rules.boxes.ids  # noqa: F401
import mmlabelcheck.rules.boxes.dropped_boxes  # noqa: F401
import mmlabelcheck.rules.classes.class_lists  # noqa: F401
import mmlabelcheck.rules.classes.coco_names  # noqa: F401
import mmlabelcheck.rules.boxes.evaluation  # noqa: F401
import mmlabelcheck.rules.files.unreadable  # noqa: F401
import mmlabelcheck.rules.heads.sizes  # noqa: F401
import mmlabelcheck.rules.masks.ignore_values  # noqa: F401
import mmlabelcheck.rules.boxes.image_sizes  # noqa: F401
import mmlabelcheck.rules.mmengine.value_kinds  # noqa: F401
import mmlabelcheck.rules.masks.channels  # noqa: F401
import mmlabelcheck.rules.masks.mapping  # noqa: F401
import mmlabelcheck.rules.masks.values  # noqa: F401
import mmlabelcheck.rules.mmengine.pipelines  # noqa: F401
import mmlabelcheck.rules.files.suffixes  # noqa: F401
import mmlabelcheck.rules.classes.voc_names  # noqa: F401
import mmlabelcheck.rules.heads.weights  # noqa: F401

# isort: on
from mmlabelcheck.rules.conversions import with_joint_conversions
from mmlabelcheck.rules.mmengine.variables import with_dead_variables
from mmlabelcheck.rules.rule import CHECKS, RULES, Rule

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
