"""Reports as lines of text. Styles are kept beside the text, so users' names are never markup."""

from __future__ import annotations

import textwrap
from typing import Iterable, Iterator, NamedTuple, Sequence

from mmlabelcheck.model.report import ERROR, INFO, WARNING, Conversion, Finding, Fix, Report, Table
from mmlabelcheck.model.setting import UNSET
from mmlabelcheck.model.words import listed, plural, printable
from mmlabelcheck.render.settings import Row, edit_rows, once_for_all_splits, setting_rows
from mmlabelcheck.render.verdict import verdict

WIDTH = 100
_SETTINGS, _SAMPLES, _EDITS = 6, 5, 10
_COLOURS = {ERROR: 'bold red', WARNING: 'bold yellow', INFO: 'bold cyan'}


class Line(NamedTuple):
    """A line of output, and its style in rich's words."""

    text: str = ''
    style: str = ''


def plain_text(lines: Iterable[Line]) -> str:
    return '\n'.join(printable(line.text).rstrip() for line in lines)


def table_lines(table: Table, indent: str = '  ') -> Iterator[Line]:
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(len(cell) for cell in column) for column in zip(*rows)]
    numeric = [
        all(cell[:1] in '<-0123456789' or cell == 'never' for cell in column[1:]) and position > 0
        for position, column in enumerate(zip(*rows))
    ]
    for number, row in enumerate(rows):
        cells = (c.rjust(w) if right else c.ljust(w) for c, w, right in zip(row, widths, numeric))
        yield Line(indent + '   '.join(cells), 'dim' if number == 0 else '')


def fix_status(fix: Fix) -> str:
    return 'checked again' if fix.verified else f'this then shows {listed(fix.reveals)}'


def _aligned(rows: Sequence[Row], prefix: str, most: int, style: str) -> Iterator[Line]:
    width = max((len(left) for left, _ in rows[:most]), default=0)
    for left, right in rows[:most]:
        yield Line(f'{prefix}{left.ljust(width)}  {right}' if width else prefix + right, style)
    if len(rows) > most:
        yield Line(f'{" " * len(prefix)}and {len(rows) - most} more', 'dim')


def _wrapped(text: str, indent: str = '  ') -> Iterator[Line]:
    if 'classes=(' in text:  # to be pasted, so it stays in one piece
        yield Line(indent + text)
        return
    for line in textwrap.wrap(
        printable(text), WIDTH - len(indent), break_long_words=False, break_on_hyphens=False
    ):
        yield Line(indent + line)


def _fix_lines(finding: Finding, fix_command: str | None) -> Iterator[Line]:
    several = len(finding.fixes) > 1
    for number, fix in enumerate(finding.fixes, 1):
        title = f'reading {number}' if several else 'fix'
        yield Line(f'  {title} ({fix_status(fix)}): {fix.summary}', 'bold green')
        if several:
            yield from _wrapped(f'It {fix.cost}.', '    ')
        yield from _aligned(edit_rows(fix), '    ', _EDITS, 'green')
        if fix.cfg_options:
            yield Line(f'    or add: {fix.cfg_options}')
        if fix_command:
            command, flag, rest = fix_command.partition(' --cfg-options ')
            if several:
                command += f' --choose {fix.name}'
            yield Line(f'    or run: {command}{flag}{rest}')


def change_lines(patch: dict, cfg_options: str | None, indent: str) -> Iterator[Line]:
    for key, value in patch.items():
        yield Line(indent + (f'remove {key}' if value is UNSET else f'{key} = {value!r}'), 'green')
    if cfg_options:
        yield Line(f'{indent}or add: {cfg_options}')


def _conversion_lines(conversions: Sequence[Conversion]) -> Iterator[Line]:
    if conversions:
        yield Line('  fix: write repaired labels (the originals stay as they are)', 'bold green')
    for conversion in conversions:
        yield Line(f'    {conversion.command}')
        if conversion.patch:
            yield Line('    then set:')
            yield from change_lines(conversion.patch, conversion.cfg_options, '      ')


def finding_lines(finding: Finding, fix_command: str | None, silence: str) -> Iterator[Line]:
    """``silence`` says how to silence a rule, with {} for its name."""
    yield Line(f'{finding.severity}[{finding.rule}]: {finding.message}', _COLOURS[finding.severity])
    yield from _aligned(setting_rows(finding.config), '  --> ', _SETTINGS, 'blue')
    if finding.table:
        yield Line()
        yield from table_lines(finding.table)
    if finding.samples or finding.notes:
        yield Line()
    for sample in finding.samples[:_SAMPLES]:
        yield Line(f'  {sample.path}: {sample.detail}')
    if finding.samples and finding.count > min(_SAMPLES, len(finding.samples)):
        yield Line(f'  and {finding.count - min(_SAMPLES, len(finding.samples)):,} more', 'dim')
    for note in finding.notes[:10]:
        yield from _wrapped(note)
    yield from _fix_lines(finding, fix_command)
    yield from _conversion_lines(finding.conversions)
    if finding.severity != INFO:
        yield Line(f'  to silence: {silence.format(finding.rule)}', 'dim')


def unseen(report: Report) -> list[str]:
    rows = once_for_all_splits(Row('', text) for text in report.not_checked)
    notes = [f'not checked: {row.text}' for row in rows]
    return notes + [f'nothing to silence for {name}' for name in report.unused_ignores]


def report_lines(
    report: Report, show_info: bool = False, silence: str = '--ignore {}'
) -> Iterator[Line]:
    for finding in report.findings:
        if show_info or finding.severity != INFO:
            yield from finding_lines(finding, report.fix_command, silence)
            yield Line()
    for note in unseen(report):
        yield Line(note, 'dim')
    hidden = 0 if show_info else len(report.at(INFO))
    more = f'; --info shows {plural(hidden, "remark")}' if hidden and silence[0] == '-' else ''
    yield Line(verdict(report) + more, 'bold green' if report.ok and not report.gaps else 'bold')


def sample_text(finding: Finding) -> str:
    """A finding about one sample, as the text of an exception."""
    return '\n  '.join(map(printable, [finding.message, *finding.notes]))


def summary_lines(findings: Iterable[Finding]) -> Iterator[Line]:
    """Each finding with one place and one file, for a rank that does not give the whole report."""
    for finding in findings:
        yield Line(f'{finding.severity}[{finding.rule}]: {finding.message}')
        yield from _aligned(setting_rows(finding.config)[:1], '  --> ', 1, '')
        for sample in finding.samples[:1]:
            yield Line(f'  {sample.path}: {sample.detail}')
