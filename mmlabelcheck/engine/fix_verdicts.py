"""Decide from the findings before and after a fix whether it works, and what else it entails."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Mapping, NamedTuple, Optional, Sequence

from mmlabelcheck.core.keys import combine_patches
from mmlabelcheck.core.report import ERROR, INFO, Finding, Fix, Table
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.sources import Split


class Diagnosis(NamedTuple):
    """A config, as the rules see it."""

    findings: Sequence[Finding]
    trains: Mapping[Split, Table] = {}
    ignored: float = 0  # the share of the pixels


Diagnose = Callable[[Patch], Optional[Diagnosis]]  # None where it cannot be judged
_MOST_FOLLOW_UPS = 4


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


def verify(fix: Fix, target: Finding, before: Diagnosis, diagnose: Diagnose) -> Fix | None:
    """The fix with all that it entails; None if it does not even remove its own finding."""
    plain: Fix | None = None
    seen, summaries = [target], [fix.summary]
    for _ in range(_MOST_FOLLOW_UPS + 1):
        after = diagnose(fix.patch)
        if after is None:
            break
        alarms = [finding for finding in after.findings if finding.severity != INFO]
        if any(_same(old, finding) for old in seen for finding in alarms):
            break
        fix = _add_effect(fix, target, before, after)
        new = _new(before.findings, after.findings)
        if not new:
            return replace(fix, verified=True)
        plain = replace(
            fix,
            reveals=tuple(dict.fromkeys(finding.rule for finding in new)),
            reveals_an_error=any(finding.severity == ERROR for finding in new),
        )
        follow_up = next((finding for finding in new if _follows(finding, fix)), None)
        if follow_up is None:
            break
        seen.append(follow_up)
        step = follow_up.fixes[0]
        summaries.append(step.summary)
        fix = replace(
            fix,
            summary='; '.join(dict.fromkeys(summaries)),
            patch=combine_patches(fix.patch, step.patch),
            from_sample=fix.from_sample or step.from_sample,
        )
    return plain


def _follows(finding: Finding, fix: Fix) -> bool:
    """Whether its own fix can join this one. A choice that is the user's never does."""
    return len(finding.fixes) == 1 and finding.fixes[0].doubt in ('', fix.doubt)


def _add_effect(fix: Fix, target: Finding, before: Diagnosis, after: Diagnosis) -> Fix:
    changed = [split for split, table in after.trains.items() if table != before.trains.get(split)]
    splits = changed or [split for split in after.trains if split in target.splits]
    split = next(iter(splits or after.trains), None)
    fix = replace(fix, trains=after.trains[split] if split else None)
    if before.trains and after.ignored > max(0.5, before.ignored) and not fix.doubt:
        return replace(fix, doubt='it ignores most of the pixels')
    return fix
