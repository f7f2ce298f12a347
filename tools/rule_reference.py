"""Print docs/rules.md."""

import textwrap

from mmlabelcheck.rules.registry import RULES

INTRODUCTION = """# Rules

`make docs` generates this page from the rules. `mmlabelcheck explain RULE` prints one entry.
A rule's severity depends on the evidence; see [Findings](findings.md#severity).
"""


def reference() -> str:
    sections = [
        f'## {name}\n\n**{rule.summary}**\n\n' + textwrap.fill(_escaped(rule.details), 100) + '\n'
        for name, rule in sorted(RULES.items())
    ]
    return '\n'.join([INTRODUCTION, *sections])


def _escaped(text: str) -> str:
    return text.replace('*', r'\*')


if __name__ == '__main__':
    print(reference(), end='')
