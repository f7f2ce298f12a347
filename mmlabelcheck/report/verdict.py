"""The last line of a report."""

from __future__ import annotations

from mmlabelcheck.core.report import ERROR, WARNING, Report
from mmlabelcheck.core.words import listed, plural


def coverage_text(report: Report) -> str | None:
    """None where no label was read."""
    parts = []
    for split, (read, total) in report.coverage.items():
        if not read:
            continue
        part = f'{split} all {total:,}' if read == total else f'{split} {read:,} of {total:,}'
        tally = report.tallies.get(split)
        if tally and tally.images_dropped:
            part += f' ({plural(tally.images_dropped, "image")} dropped)'
        parts.append(part)
    return f'labels read: {", ".join(parts)}' if parts else None


def verdict(report: Report) -> str:
    """It says "no problems found" only if the labels of every split in use were read and judged."""
    counts = [plural(len(found), s) for s in (ERROR, WARNING) if (found := report.at(s))]
    if counts:
        result = listed(counts)
    else:
        result = 'nothing found in what was checked' if report.gaps else 'no problems found'
    if report.silenced:
        result += f' ({report.silenced} silenced)'
    return '; '.join(filter(None, [*report.gaps, result, coverage_text(report)]))
