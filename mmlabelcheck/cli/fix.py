"""Write a child config with the verified repairs."""

from __future__ import annotations

import argparse

from mmlabelcheck.cli import options
from mmlabelcheck.cli.terminal import show, working
from mmlabelcheck.render.text import Line, change_lines, report_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('config')
    parser.add_argument('-o', '--output', required=True, metavar='NEW.py')
    parser.add_argument(
        '--choose',
        action='append',
        default=[],
        metavar='READING',
        help='where several readings fit: the name or number of the one to take',
    )
    parser.add_argument('--force', action='store_true', help='replace the output if it exists')
    parser.add_argument('--config-only', action='store_true', help='read no data')
    options.add_cfg_options(parser)
    options.add_ignore(parser)
    options.add_speed(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mmlabelcheck.api.fixing import fix

    with working() as progress:
        fixed = fix(
            arguments.config,
            arguments.output,
            options.options_from(arguments, progress),
            arguments.cfg_options,
            arguments.choose,
            arguments.force,
        )
    lines = []
    for change in fixed.changes:
        lines += [Line(change.comment, 'bold green'), *change_lines(change.patch, None, '  ')]
    if not fixed.written:
        undecided = any(len(finding.fixes) > 1 for finding in fixed.report.findings)
        why = 'choose a reading with --choose' if undecided else 'no config can repair this'
        show([*report_lines(fixed.report), Line(f'nothing was written: {why}', 'bold')])
        return 1
    wrote = f'wrote {arguments.output}'
    lines.append(Line(wrote if fixed.changes else f'{wrote}, with no change', 'bold'))
    show([*lines, Line(), *report_lines(fixed.report)])
    return int(not fixed.report.ok)
