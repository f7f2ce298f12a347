"""Write a child config that repairs what `check` finds."""

from __future__ import annotations

import argparse

from mmlabelcheck.cli import options
from mmlabelcheck.cli.terminal import show, working
from mmlabelcheck.core.report import Report
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.report.lines import Line, table_lines
from mmlabelcheck.report.text import change_lines, report_lines

_WIDEST, _MOST_LINES = 156, 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('config', help='the config to repair; it is not changed')
    parser.add_argument('-o', '--output', required=True, metavar='NEW.py', help='the new config')
    parser.add_argument(
        '--choose',
        action='append',
        default=[],
        metavar='OPTION',
        help='take this option or possible fix, by its name; an option also by its number',
    )
    parser.add_argument(
        '--convert', action='store_true', help='also convert labels, into the new folder NEW_labels'
    )
    parser.add_argument(
        '--reviewed',
        metavar='FILE',
        help='also correct what this review of `audit` marks as wrong, in copies of the labels',
    )
    parser.add_argument('--force', action='store_true', help='replace the output if it exists')
    parser.add_argument('--deep', action='store_true', help='also repair what `check --deep` finds')
    parser.add_argument(
        '--config-only',
        action='store_true',
        help='repair only what the config shows, and read no data',
    )
    options.add_loading(parser)
    options.add_writable(parser)
    options.add_ignore(parser)
    options.add_speed(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mmlabelcheck.commands.fix.steps import fix

    with working() as progress:
        fixed = fix(
            arguments.config,
            arguments.output,
            options.options_from(arguments, progress),
            arguments.cfg_options,
            arguments.choose,
            arguments.force,
            arguments.convert,
            arguments.imports,
            arguments.reviewed,
        )
    notes = [Line(note) for note in fixed.notes]
    if not fixed.written:
        why = (
            'no row of the review could be applied'
            if arguments.reviewed
            else 'the conversion failed'
        )
        if not fixed.failed:
            why = _explain_what_is_needed(fixed.report, arguments.convert)
        show([*report_lines(fixed.report), *notes, Line(f'nothing was written: {why}', 'bold')])
        return 1
    lines = []
    for change in fixed.changes:
        lines += [Line(change.comment, 'bold green'), *_shortened(change.patch)]
    wrote = f'wrote {arguments.output}'
    lines += [*notes, Line(wrote if fixed.changes else f'{wrote}, with no change', 'bold')]
    if fixed.trains:
        lines += [Line(), *table_lines(fixed.trains)]
    show([*lines, Line(), *report_lines(fixed.report)])
    return int(not fixed.report.ok or fixed.awaits_a_choice or fixed.failed)


def _shortened(patch: Patch) -> list[Line]:
    """The new config has them whole."""
    lines = list(change_lines(patch, None, '  '))
    shown = [
        Line(f'{line.text[:_WIDEST]} ...', line.style) if len(line.text) > _WIDEST else line
        for line in lines[:_MOST_LINES]
    ]
    if len(lines) > _MOST_LINES:
        shown.append(Line(f'  and {len(lines) - _MOST_LINES:,} more', 'dim'))
    return shown


def _explain_what_is_needed(report: Report, converts: bool) -> str:
    findings = report.alarms
    fixes = [fix for finding in findings for fix in finding.fixes]
    conversions = [one for finding in findings for one in finding.conversions if one.patch]
    if any(repair.from_sample and not repair.doubt for repair in (*fixes, *conversions)):
        return 'the repair rests on a sample, so run fix without --max-samples'
    if fixes:
        return 'choose an option with --choose'
    if conversions and not converts:
        return 'the labels have to be converted, which --convert allows'
    if any(one.doubt for one in conversions):
        return 'confirm the conversion with --choose'
    return 'no config can repair this'
