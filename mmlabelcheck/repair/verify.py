"""Try each fix on the config, and keep the ones that work."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Collection, Optional, Sequence

from mmlabelcheck.model.keys import is_within
from mmlabelcheck.model.report import ERROR, INFO, Finding, Fix
from mmlabelcheck.model.setting import Patch

Diagnose = Callable[[Patch], Optional[Sequence[Finding]]]  # None where it cannot be judged
_MOST_FOLLOW_UPS = 4


def combined(first: Patch, second: Patch) -> Patch:
    """Both in turn. A later key replaces the earlier ones that it contains."""
    kept = {
        key: value for key, value in first.items() if not any(is_within(key, k) for k in second)
    }
    return {**kept, **second}


def verify(
    findings: Sequence[Finding], diagnose: Diagnose, hiding: Collection[str]
) -> list[Finding]:
    """``hiding`` names the rules whose faults keep others from being seen."""

    def working(finding: Finding) -> tuple[Fix, ...]:
        tried = (_attempt(fix, finding, findings, diagnose) for fix in finding.fixes)
        return tuple(fix for fix in tried if fix and (fix.verified or finding.rule in hiding))

    return [replace(finding, fixes=working(finding)) for finding in findings]


def _same(one: Finding, other: Finding) -> bool:
    keys = {setting.key for setting in one.config}
    return one.rule == other.rule and (not keys or any(s.key in keys for s in other.config))


def _new(before: Sequence[Finding], after: Sequence[Finding]) -> list[Finding]:
    return [
        finding
        for finding in after
        if finding.severity != INFO
        and not any(
            _same(old, finding) and old.severity in (finding.severity, ERROR) for old in before
        )
    ]


def _attempt(
    fix: Fix, target: Finding, before: Sequence[Finding], diagnose: Diagnose
) -> Fix | None:
    """The fix with all that it entails; None if it does not even remove its own finding."""
    plain: Fix | None = None
    seen, summaries = [target], [fix.summary]
    for _ in range(_MOST_FOLLOW_UPS + 1):
        after = diagnose(fix.patch)
        if after is None:
            break
        if any(
            _same(old, finding) for old in seen for finding in after if finding.severity != INFO
        ):
            break
        new = _new(before, after)
        if not new:
            return replace(fix, verified=True)
        plain = replace(fix, reveals=tuple(dict.fromkeys(finding.rule for finding in new)))
        follow_up = next((finding for finding in new if len(finding.fixes) == 1), None)
        if follow_up is None:
            break
        seen.append(follow_up)
        step = follow_up.fixes[0]
        summaries.append(step.summary)
        summary = ', and '.join(dict.fromkeys(summaries))
        fix = replace(fix, summary=summary, patch=combined(fix.patch, step.patch))
    return plain
