"""List the rules, or describe one."""

from __future__ import annotations

import argparse
from functools import partial
from typing import Any, Iterator, Sequence

from mmlabelcheck.auditing.rules.registry import ALL_RULES
from mmlabelcheck.cli import options
from mmlabelcheck.cli.terminal import show, working
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.user_rules import USER_RULES
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.workplace import Subject, open_workplace
from mmlabelcheck.hosts.imports import import_modules, loading_user_code
from mmlabelcheck.report.lines import Line, wrap_text
from mmlabelcheck.rules.rule import Rule
from mmlabelcheck.rules.user_rules import document_user_rule, suggest_rule


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'rule', nargs='?', help='the name of a rule; without it, all rules are listed'
    )
    options.add_imports(parser)


def execute(arguments: argparse.Namespace) -> int:
    with working(), open_workplace() as workplace:
        modules = Subject(partial(_import_modules, arguments.imports), bool(arguments.imports))
        rules = {**ALL_RULES, **workplace.run(modules, _document_user_rules, Options())}
    if not arguments.rule:
        width = max(map(len, rules))
        show(Line(f'{name.ljust(width)}  {rules[name].summary}') for name in sorted(rules))
    elif arguments.rule in rules:
        show(_describe_rule(rules[arguments.rule]))
    else:
        raise CannotRun(
            f'there is no rule {arguments.rule!r}; {suggest_rule(arguments.rule, rules)} '
            '(a rule of your own needs --import)'
        )
    return 0


def _import_modules(names: Sequence[str]) -> Any:
    with loading_user_code():
        import_modules(names)


def _document_user_rules(project: object, options: Options) -> dict[str, Rule]:
    return {name: document_user_rule(own) for name, own in USER_RULES.items()}


def _describe_rule(rule: Rule) -> Iterator[Line]:
    yield Line(f'{rule.name}: {rule.summary or "Its function has no docstring."}', 'bold')
    yield Line()
    if rule.details:
        yield from wrap_text(rule.details, indent='')
        yield Line()
    if rule.example:
        yield from wrap_text(f'Example: {rule.example}', indent='')
        yield from wrap_text(f'Repair: {rule.repair}', indent='')
        yield Line()
    yield Line(
        f"To silence it: --ignore {rule.name}, or ignore=['{rule.name}'] on the hook.", 'dim'
    )
