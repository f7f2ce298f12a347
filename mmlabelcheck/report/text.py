"""Reports as lines of text."""

from __future__ import annotations

import sys
from typing import Iterable, Iterator, NamedTuple, Sequence

from mmlabelcheck.core.report import (
    ERROR,
    INFO,
    WARNING,
    Conversion,
    Finding,
    Fix,
    Repair,
    Report,
    Table,
)
from mmlabelcheck.core.setting import UNSET
from mmlabelcheck.core.spelling import Language, separator
from mmlabelcheck.core.words import listed, plural, printable
from mmlabelcheck.report.lines import LONGEST_LINE, Line, fit_lines, table_lines, wrap_text
from mmlabelcheck.report.settings import Row, edit_rows, merge_split_rows, setting_rows, summarise
from mmlabelcheck.report.verdict import verdict

_SCREEN_LINES = 36
_CLEAN_LINES = 5
_COLOURS = {ERROR: 'bold red', WARNING: 'bold yellow', INFO: 'bold cyan'}


class _Room(NamedTuple):
    """How many items of each kind a finding shows. The page and the JSON have them all."""

    settings: int
    rows: int
    samples: int
    notes: int
    edits: int
    later_edits: int  # These are the edits of the options after the first.


# A finding gets the first of these with which it fits on a screen.
_ROOMS = (_Room(6, 24, 5, 10, 10, 10), _Room(3, 8, 2, 5, 6, 0), _Room(2, 4, 1, 3, 3, 0))


def fix_status(fix: Fix) -> str:
    if not fix.verified:
        return f'this then shows {listed(fix.reveals)}'
    if fix.then_fails:
        return 'not enough alone'
    return f'not tried on {fix.untried}' if fix.untried else 'tested'


def fix_title(finding: Finding, number: int) -> str:
    if len(finding.fixes) > 1:
        return f'option {number}'
    return 'fix' if finding.fixes[0].automatic else 'possible fix'


def caution(repair: Repair, competes: bool = False) -> str | None:
    """What the user has to know before following it."""
    sentences = []
    if repair.doubt and not competes:
        sentences.append(f'Check this first: {repair.doubt}.')
    if isinstance(repair, Fix) and repair.then_fails:
        sentences.append(f'After it, {repair.then_fails}')
    if repair.from_sample:
        sentences.append('It rests on a sample, so check all labels before you follow it.')
    return ' '.join(sentences) or None


def _trains_lines(table: Table | None, most: int) -> Iterator[Line]:
    """On few lines, since every option has its own."""
    if not table:
        return
    entries = [
        f'{stored} {amount}' if meaning in ('', stored) else f'{stored} -> {meaning} {amount}'
        for stored, meaning, amount in table.rows
    ]
    if len(entries) > most + 1:
        entries[most:] = ['and more']
    # These spaces do not break, so that each entry stays on one line.
    text = 'then trains: ' + ', '.join(entry.replace(' ', '\xa0') for entry in entries)
    for line in wrap_text(text, '    '):
        yield Line(line.text.replace('\xa0', ' '))


def _aligned(rows: Sequence[Row], prefix: str, most: int, style: str) -> Iterator[Line]:
    shown = rows if len(rows) == most + 1 else rows[:most]
    width = max((len(left) for left, _ in shown), default=0)
    for left, right in shown:
        yield Line(f'{prefix}{left.ljust(width)}  {right}' if width else prefix + right, style)
    if len(rows) > len(shown):
        yield Line(f'{" " * len(prefix)}and {len(rows) - len(shown)} more', 'dim')


def _offer(text: str) -> list[Line]:
    """One more way to make the same repair, which is left out where it is long."""
    return [Line(text, is_command=True)] if len(text) <= LONGEST_LINE else []


def _fix_lines(finding: Finding, room: _Room) -> Iterator[Line]:
    several = len(finding.fixes) > 1
    for number, fix in enumerate(finding.fixes, 1):
        title = fix_title(finding, number)
        yield Line(f'  {title} ({fix_status(fix)}): {fix.summary}', 'bold green')
        if several:
            yield from wrap_text(f'It {fix.cost}.', '    ')
        yield from wrap_text(caution(fix, several) or '', '    ')
        edits = edit_rows(fix)
        if fix.command:
            yield Line(f'    run: {fix.command}', is_command=True)
            most = room.edits if number == 1 else room.later_edits
        else:  # Without a command, the user needs every edit.
            most = len(edits)
        if most:
            yield Line('    or edit:' if fix.command else '    edit:')
            yield from _aligned(edits, '      ', most, 'green')
            yield from _offer(f'    or add: {fix.cfg_options}') if fix.cfg_options else ()
            yield from _trains_lines(fix.trains, room.rows)


def change_lines(
    patch: dict, cfg_options: str | None, indent: str, language: Language = 'python'
) -> Iterator[Line]:
    for key, value in patch.items():
        change = f'remove {key}'
        if value is not UNSET:
            change = f'{key}{separator(language)}{summarise(key, value, sys.maxsize, language)}'
        yield Line(indent + change, 'green')
    if cfg_options:
        yield Line(f'{indent}or add: {cfg_options}', is_command=True)


def conversion_title(conversions: Sequence[Conversion]) -> str:
    changes = '; '.join(dict.fromkeys(one.recipe.summary for one in conversions))
    return f'write repaired labels, and keep the originals ({changes})'


def _conversion_lines(conversions: Sequence[Conversion], room: _Room) -> Iterator[Line]:
    if not conversions:
        return
    first, tables = conversions[0], {repr(one.trains): one.trains for one in conversions}
    title = 'fix' if first.automatic else 'possible fix'
    yield Line(f'  {title}: {conversion_title(conversions)}', 'bold green')
    yield from wrap_text(caution(first) or '', '    ')
    by_hand = [line for one in conversions for line in _list_steps(one)]
    if first.fix_command:
        yield Line(f'    run: {first.fix_command}', is_command=True)
        # A doubtful conversion may need other options, which only its own command takes.
        is_short = all(len(line.text) <= LONGEST_LINE for line in by_hand) and room.later_edits
        by_hand = by_hand if is_short or first.doubt else []
    if by_hand:
        yield Line('    or, step by step:' if first.fix_command else '    run:')
        yield from by_hand
    for table in tables.values():
        yield from _trains_lines(table, room.rows)


def _rival_lines(conversions: Sequence[Conversion]) -> Iterator[Line]:
    first = conversions[0]
    yield from wrap_text(f'or: {describe_meaning(first)}', '  ')
    for command in (
        [first.fix_command] if first.fix_command else [one.command for one in conversions]
    ):
        yield Line(f'    run: {command}', is_command=True)


def describe_meaning(conversion: Conversion) -> str:
    rows = conversion.trains.rows if conversion.trains else ()
    return listed((f'{stored} is {meaning}' for stored, meaning, _ in rows), 8)


def _list_steps(conversion: Conversion) -> Iterator[Line]:
    yield Line(f'      {conversion.command}', is_command=True)
    if not conversion.patch:
        target = conversion.destination
        yield Line(f'      then point your config, or your list of samples, at {target}')
        return
    yield Line('      then set:')
    yield from change_lines(conversion.patch, None, '        ')
    if conversion.cfg_options:
        yield from _offer(f'      or add: {conversion.cfg_options}')


def finding_lines(finding: Finding, silence: str) -> list[Line]:
    """``silence`` says how to silence a rule, with {} for its name."""
    for room in _ROOMS:
        lines = list(fit_lines(_lay_out(finding, silence, room)))
        if len(lines) <= _SCREEN_LINES:
            break
    return lines


def _lay_out(finding: Finding, silence: str, room: _Room) -> Iterator[Line]:
    yield Line(f'{finding.severity}[{finding.rule}]: {finding.message}', _COLOURS[finding.severity])
    yield from _aligned(setting_rows(finding.config), '  --> ', room.settings, 'blue')
    if table := finding.table:
        yield Line()
        yield from table_lines(table._replace(rows=table.rows[: room.rows]))
        if len(table.rows) > room.rows:
            yield Line(f'  and {plural(len(table.rows) - room.rows, "more row")}', 'dim')
    if finding.samples or finding.notes:
        yield Line()
    samples = finding.samples[: room.samples]
    for sample in samples:
        yield Line(f'  {sample.path}: {sample.detail}')
    if samples and finding.count > len(samples):
        yield Line(f'  and {finding.count - len(samples):,} more', 'dim')
    # The last note often says what to do, or what the finding assumes.
    for note in (*finding.notes[:-1][: room.notes - 1], *finding.notes[-1:]):
        yield from wrap_text(note)
    first, *rivals = finding.group_conversions().values() or [[]]
    repairs = [
        _fix_lines(finding, room),
        _conversion_lines(first, room),
        *map(_rival_lines, rivals),
    ]
    # Where a change of the config is only one more possibility, the conversion suits the headline.
    for lines in repairs if any(fix.automatic for fix in finding.fixes) else reversed(repairs):
        yield from lines
    if finding.severity != INFO:
        yield Line(f'  to silence: {silence.format(finding.rule)}', 'dim')


def best_scores(report: Report) -> list[str]:
    return [
        f'{best.split}: a perfect model would score {best.value:g} {best.metric} '
        f'on {plural(best.samples, "sample")}'
        for best in report.best_scores
    ]


def unseen(report: Report) -> list[str]:
    rows = merge_split_rows(Row('', text) for text in report.not_checked)
    notes = [f'not checked: {row.text}' for row in rows]
    if report.baseline and (unmatched := report.baseline.unmatched):
        notes.insert(0, f'in the baseline, but not found this time: {listed(unmatched, 3)}')
    return [*(f'nothing to silence for {name}' for name in report.unused_ignores), *notes]


def describe_checked(report: Report) -> list[str]:
    """Nothing where the verdict says it all."""
    return [f'checked: {listed(report.checked)}'] if len(report.checked) > 1 else []


def report_lines(
    report: Report, show_info: bool = False, silence: str = '--ignore {}'
) -> Iterator[Line]:
    for finding in report.findings:
        if show_info or finding.severity != INFO:
            yield from finding_lines(finding, silence)
            yield Line()
    has_info_flag = silence.startswith('--')
    hidden = 0 if show_info else len(report.at(INFO))
    more = f'; --info shows {plural(hidden, "remark")}' if hidden and has_info_flag else ''
    style = 'bold green' if report.ok and not report.gaps else 'bold'
    last = [Line(verdict(report) + more, style)]  # Scripts read the last line, so it stays whole.
    ran = _dim([*(best_scores(report) if show_info else ()), *describe_checked(report)])
    notes = unseen(report)
    if has_info_flag and not (show_info or report.alarms or report.gaps):
        notes = shorten_notes(notes, _CLEAN_LINES - len(ran) - len(last), '--info')
    yield from (*ran, *_dim(notes), *last)


def _dim(texts: Iterable[str]) -> list[Line]:
    return list(fit_lines(Line(text, 'dim') for text in texts))


def shorten_notes(notes: Sequence[str], most_lines: int, lister: str) -> list[str]:
    """The first notes, and then one that counts the others and names what lists them."""
    shortened = list(notes)
    for kept in reversed(range(len(notes))):
        if len(_dim(shortened)) <= most_lines:
            break
        rest = plural(len(notes) - kept, 'more part' if kept else 'part')
        shortened = [*notes[:kept], f'not checked: {rest}, which {lister} lists']
    return shortened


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
