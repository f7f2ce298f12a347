"""Write the pages of the manual that are generated from the source."""

from __future__ import annotations

import argparse
import importlib
import inspect
import re
from pathlib import Path

from rule_reference import describe_rules

import mmlabelcheck
from mmlabelcheck.cli import COMMANDS

DOCS = Path(__file__).resolve().parents[1] / 'docs'
GUIDES = {
    'init': 'new-data.md',
    'update': 'new-data.md#a-later-delivery',
    'check': 'errors.md',
    'scan': 'new-data.md#check-labels-without-a-config',
    'fix': 'repair.md',
    'convert': 'repair.md#repair-the-label-files',
    'stats': 'class-weights.md',
    'audit': 'audit.md',
    'run': 'errors.md#the-loss-guard',
    'explain': 'findings.md',
    'demo': 'tutorial.md',
}
COMMANDS_INTRODUCTION = """# Commands

`make docs` generates this page from the source. `mmlabelcheck COMMAND --help` prints one section,
and `python -m mmlabelcheck` is the same program as `mmlabelcheck`. Results go to standard output.
Progress and the messages of other libraries go to standard error.

| Exit status | Meaning |
|---|---|
| 0 | There is no error |
| 1 | There are errors, or you have to choose between options. With `--strict`, warnings count too |
| 2 | The command could not run. The message says why |
| 130 | You have interrupted it |
"""
OPTIONS_INTRODUCTION = """# Options of the hook and the transform

`make docs` generates this page from the source. [Check every training run](hook.md) shows
how to use them.
"""


def describe_commands() -> str:
    return '\n'.join([COMMANDS_INTRODUCTION, *map(_describe_command, COMMANDS)])


def _describe_command(name: str) -> str:
    module = importlib.import_module(f'mmlabelcheck.cli.{name}')
    parser = argparse.ArgumentParser(add_help=False)
    module.add_arguments(parser)
    needed = [one for one in parser._actions if not one.option_strings or one.required]
    usage = ' '.join(['mmlabelcheck', name, *(_spell_usage(one) for one in needed)])
    lines = [f'## {name}', '', f'{module.__doc__} See [the guide]({GUIDES[name]}).', '']
    lines += ['```text', usage, '```', '']
    # argparse starts with two groups of its own: the positional arguments and the options.
    positional, general, *others = parser._action_groups
    lines += _make_table('Argument', [*positional._group_actions, *general._group_actions])
    for group in others:
        title = str(group.title)
        lines += _make_table(title[0].upper() + title[1:], group._group_actions)
    return '\n'.join(lines)


def _make_table(title: str, actions: list[argparse.Action]) -> list[str]:
    rows = []
    for action in actions:
        assert action.help, f'{action.dest} needs a help text'
        meaning = action.help[0].upper() + action.help[1:]
        if action.choices:
            meaning += '. The choices are ' + ', '.join(f'`{one}`' for one in action.choices)
        rows.append(f'| `{_spell(action, ", ".join(action.option_strings))}` | {meaning} |')
    return [f'| {title} | Meaning |', '|---|---|', *rows, '']


def _spell(action: argparse.Action, flags: str) -> str:
    value = '' if action.nargs == 0 else str(action.metavar or action.dest.upper())
    more = '...' if action.nargs in ('+', argparse.REMAINDER) else ''
    return ' '.join(filter(None, [flags, value, more]))


def _spell_usage(action: argparse.Action) -> str:
    text = _spell(action, ''.join(action.option_strings[:1]))
    return f'[{text}]' if action.nargs in ('?', argparse.REMAINDER) else text


def describe_options() -> str:
    classes = mmlabelcheck.LabelSanityHook, mmlabelcheck.CheckLabelRange
    return '\n'.join([OPTIONS_INTRODUCTION, *map(_describe_class, classes)])


def _describe_class(cls: type) -> str:
    summary, _, arguments = str(inspect.getdoc(cls)).replace('``', '`').partition('\n\nArgs:\n')
    meanings = dict(re.findall(r'^    (\w+): (.*(?:\n {8}.*)*)', arguments, re.MULTILINE))
    rows = [
        f'| `{name}` | `{parameter.default!r}` | {" ".join(meanings[name].split())} |'
        for name, parameter in inspect.signature(cls).parameters.items()
    ]
    header = ['| Option | Default | Meaning |', '|---|---|---|']
    return '\n'.join([f'## {cls.__name__}', '', summary, '', *header, *rows, ''])


PAGES = {
    'commands.md': describe_commands,
    'options.md': describe_options,
    'rules.md': describe_rules,
}

if __name__ == '__main__':
    for page, describe in PAGES.items():
        (DOCS / page).write_text(describe(), 'utf-8')
