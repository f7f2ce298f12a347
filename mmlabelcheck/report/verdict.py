"""A report's result in one line."""

from __future__ import annotations

from typing import Literal, NamedTuple

from mmlabelcheck.core.report import ERROR, WARNING, Report
from mmlabelcheck.core.words import agreeing, listed, plural


def coverage_text(report: Report) -> str | None:
    """None where no label was read."""
    parts = []
    for split, (read, total) in report.coverage.items():
        if not read:
            continue
        amount = f'all {total:,}' if read == total else f'{read:,} of {total:,}'
        part = amount if split == 'files' else f'{split} {amount}'
        tally = report.tallies.get(split)
        if tally and tally.images_dropped:
            part += f' ({plural(tally.images_dropped, "image")} dropped)'
        parts.append(part)
    return f'labels read: {", ".join(parts)}' if parts else None


def verdict(report: Report) -> str:
    """It says "no problems found" only if the labels of every split in use were read and judged."""
    counts = [plural(len(found), s) for s in (ERROR, WARNING) if (found := report.at(s))]
    result = listed(counts) or report.spell_no_alarms()
    if report.silenced:
        result += f' ({report.silenced} silenced)'
    if report.baseline and report.baseline.accepted:
        result += f' ({report.baseline.accepted:,} in the baseline)'
    return '; '.join(filter(None, [*report.gaps, result, coverage_text(report)]))


class Banner(NamedTuple):
    """The verdict as the page opens with it."""

    tone: Literal['error', 'warning', 'good']
    headline: str


def make_banner(report: Report) -> Banner:
    errors, warnings = report.at(ERROR), report.at(WARNING)
    if errors:
        them = agreeing(len(errors), 'it', 'them')
        return Banner('error', f'{plural(len(errors), "error")}: repair {them} before you train')
    if warnings:
        them = agreeing(len(warnings), 'it', 'them')
        return Banner(
            'warning', f'{plural(len(warnings), "warning")}: read {them} before you train'
        )
    if report.gaps:
        return Banner('warning', 'Not everything was checked')
    return Banner('good', report.spell_no_alarms().capitalize())
