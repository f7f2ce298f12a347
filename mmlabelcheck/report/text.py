"""Reports as lines of text. Styles are kept beside the text, so users' names are never markup."""

from __future__ import annotations

import textwrap
from typing import Iterable, Iterator, NamedTuple, Sequence

from mmlabelcheck.core.report import ERROR, INFO, WARNING, Conversion, Finding, Fix, Report, Table
from mmlabelcheck.core.setting import UNSET
from mmlabelcheck.core.spelling import Language, separator, spelled
from mmlabelcheck.core.words import listed, plural, printable
from mmlabelcheck.report.settings import Row, edit_rows, once_for_all_splits, setting_rows
from mmlabelcheck.report.verdict import verdict

_LONGEST_OPTIONS = 1000  # characters; the command below it is then the easier way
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


def fix_title(finding: Finding, number: int) -> str:
    if len(finding.fixes) > 1:
        return f'reading {number}'
    return 'fix' if finding.fixes[0].automatic else 'possible fix'


def caution(repair: Fix | Conversion, competes: bool = False) -> str | None:
    """What the user has to know before following it."""
    sentences = []
    if repair.doubt and not competes:
        sentences.append(f'Check this first: {repair.doubt}.')
    if repair.from_sample:
        sentences.append('It rests on a sample, so check all labels before you follow it.')
    return ' '.join(sentences) or None


def _trains_lines(table: Table | None) -> Iterator[Line]:
    """On few lines, since every reading has its own."""
    if table:
        # These spaces do not break, so that each entry stays on one line.
        entries = [
            f'{stored} -> {meaning} {amount}' if meaning else f'{stored} {amount}'
            for stored, meaning, amount in table.rows
        ]
        text = 'then trains: ' + ', '.join(entry.replace(' ', '\xa0') for entry in entries)
        for line in wrap_text(text, '    '):
            yield Line(line.text.replace('\xa0', ' '))


def _aligned(rows: Sequence[Row], prefix: str, most: int, style: str) -> Iterator[Line]:
    width = max((len(left) for left, _ in rows[:most]), default=0)
    for left, right in rows[:most]:
        yield Line(f'{prefix}{left.ljust(width)}  {right}' if width else prefix + right, style)
    if len(rows) > most:
        yield Line(f'{" " * len(prefix)}and {len(rows) - most} more', 'dim')


def wrap_text(text: str, indent: str = '  ') -> Iterator[Line]:
    if any(
        words in text for words in ('classes=(', 'names: [', '`mmlabelcheck scan ')
    ):  # to be pasted, so it stays whole
        yield Line(indent + text)
        return
    for line in textwrap.wrap(
        printable(text), WIDTH - len(indent), break_long_words=False, break_on_hyphens=False
    ):
        yield Line(indent + line)


def _fix_lines(finding: Finding) -> Iterator[Line]:
    several = len(finding.fixes) > 1
    for number, fix in enumerate(finding.fixes, 1):
        title = fix_title(finding, number)
        yield Line(f'  {title} ({fix_status(fix)}): {fix.summary}', 'bold green')
        if several:
            yield from wrap_text(f'It {fix.cost}.', '    ')
        yield from wrap_text(caution(fix, several) or '', '    ')
        yield from _aligned(edit_rows(fix), '    ', _EDITS, 'green')
        yield from _trains_lines(fix.trains)
        if fix.cfg_options and len(fix.cfg_options) <= _LONGEST_OPTIONS:
            yield Line(f'    or add: {fix.cfg_options}')
        if fix.command:
            yield Line(f'    or run: {fix.command}')


def change_lines(
    patch: dict, cfg_options: str | None, indent: str, language: Language = 'python'
) -> Iterator[Line]:
    for key, value in patch.items():
        change = f'remove {key}'
        if value is not UNSET:
            change = f'{key}{separator(language)}{spelled(value, language)}'
        yield Line(indent + change, 'green')
    if cfg_options:
        yield Line(f'{indent}or add: {cfg_options}')


def conversion_title(conversions: Sequence[Conversion]) -> str:
    changes = '; '.join(dict.fromkeys(one.recipe.summary for one in conversions))
    return f'write repaired labels, and keep the originals ({changes})'


def _conversion_lines(conversions: Sequence[Conversion]) -> Iterator[Line]:
    if not conversions:
        return
    first, tables = conversions[0], {repr(one.trains) for one in conversions}
    title = 'fix' if first.automatic else 'possible fix'
    yield Line(f'  {title}: {conversion_title(conversions)}', 'bold green')
    yield from wrap_text(caution(first) or '', '    ')
    for conversion in conversions:
        yield Line(f'    {conversion.command}')
        if conversion.patch:
            yield Line('    then set:')
            yield from change_lines(conversion.patch, conversion.cfg_options, '      ')
        else:
            yield Line(
                f'    then point your config, or your list of samples, at {conversion.destination}'
            )
        if len(tables) > 1:
            yield from _trains_lines(conversion.trains)
    if len(tables) == 1:
        yield from _trains_lines(first.trains)
    if first.fix_command:
        yield Line(f'    or run: {first.fix_command}')


def finding_lines(finding: Finding, silence: str) -> Iterator[Line]:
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
        yield from wrap_text(note)
    yield from _fix_lines(finding)
    yield from _conversion_lines(finding.conversions)
    if finding.severity != INFO:
        yield Line(f'  to silence: {silence.format(finding.rule)}', 'dim')


def best_scores(report: Report) -> list[str]:
    return [
        f'{best.split}: a perfect model would score {best.value:g} {best.metric} '
        f'on {plural(best.samples, "sample")}'
        for best in report.best_scores
    ]


def unseen(report: Report) -> list[str]:
    rows = once_for_all_splits(Row('', text) for text in report.not_checked)
    notes = [f'not checked: {row.text}' for row in rows]
    return notes + [f'nothing to silence for {name}' for name in report.unused_ignores]


def report_lines(
    report: Report, show_info: bool = False, silence: str = '--ignore {}'
) -> Iterator[Line]:
    for finding in report.findings:
        if show_info or finding.severity != INFO:
            yield from finding_lines(finding, silence)
            yield Line()
    for note in (*best_scores(report), *unseen(report)):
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
