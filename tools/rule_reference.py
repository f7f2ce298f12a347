"""The text of docs/rules.md."""

import textwrap

from mmlabelcheck.auditing.rules.registry import ALL_RULES
from mmlabelcheck.rules.rule import Rule

INTRODUCTION = """# Rules

`make docs` generates this page from the rules. `mmlabelcheck explain RULE` prints one entry.
A rule's severity depends on the evidence; see [Findings](findings.md#severity). That page also
explains [the words](findings.md#words) that the rules use, such as "void".
To "convert" is to run [`mmlabelcheck convert`](repair.md#repair-the-label-files).
A finding prints the whole command for your data.
"""


def describe_rules() -> str:
    return '\n'.join([INTRODUCTION, *(_section(rule) for _, rule in sorted(ALL_RULES.items()))])


def _section(rule: Rule) -> str:
    details = textwrap.fill(_escaped(rule.details), 100)
    example = f'- Example: {rule.example}\n- Repair: {rule.repair}'
    return f'## {rule.name}\n\n**{rule.summary}**\n\n{details}\n\n{example}\n'


def _escaped(text: str) -> str:
    return text.replace('*', r'\*')
