"""List the rules, or describe one."""

from __future__ import annotations

import argparse
import textwrap

from mmlabelcheck.cli.terminal import show
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.engine.session import nearest_rule
from mmlabelcheck.report.text import WIDTH, Line
from mmlabelcheck.rules.registry import RULES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('rule', nargs='?')


def execute(arguments: argparse.Namespace) -> int:
    if not arguments.rule:
        width = max(map(len, RULES))
        show(Line(f'{name.ljust(width)}  {RULES[name].summary}') for name in sorted(RULES))
        return 0
    if arguments.rule not in RULES:
        raise CannotRun(f'there is no rule {arguments.rule!r}; {nearest_rule(arguments.rule)}')
    rule = RULES[arguments.rule]
    silence = f"To silence it: --ignore {rule.name}, or ignore=['{rule.name}'] on the hook."
    details = map(Line, textwrap.wrap(rule.details, WIDTH))
    show(
        [
            Line(f'{rule.name}: {rule.summary}', 'bold'),
            Line(),
            *details,
            Line(),
            Line(f'Example: {rule.example}'),
            Line(f'Repair: {rule.repair}'),
            Line(),
            Line(silence, 'dim'),
        ]
    )
    return 0
