"""Protobuf's text format, with line numbers. The protobuf package would need Caffe's schema."""

from __future__ import annotations

import re
from typing import Any, Iterator, NamedTuple

from mmlabelcheck.core.errors import CannotRun

MOST_DEPTH = 100
_TOKEN = re.compile(
    r"""\s+|#.*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[{}:\[\],;<>]|[^\s{}:\[\],;<>#"']+|."""
)
_CLOSES = {'{': '}', '<': '>'}


class Field(NamedTuple):
    """A name with its value or its block."""

    name: str
    value: Any  # a number, a bool, a string, or a list of fields
    line: int

    def all(self, name: str) -> list[Field]:
        inner = self.value if isinstance(self.value, list) else []
        return [field for field in inner if field.name == name]

    def get(self, *names: str) -> Field:
        """The field at this path; if there is none, an empty one on its parent's line."""
        found = next(iter(self.all(names[0])), Field(names[0], None, self.line))
        return found.get(*names[1:]) if names[1:] else found


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for match in _TOKEN.finditer(text):
        token = match.group()
        if not token.isspace() and token[0] != '#' and token not in ',;':
            yield token, line
        line += token.count('\n')


def _scalar(token: str) -> str | float | bool:
    if token[0] in '"\'':
        return re.sub(r'\\([\\"\'])', r'\1', token[1:-1])
    for kind in (int, float):
        try:
            return kind(token)
        except ValueError:
            continue
    return {'true': True, 'false': False}.get(token.lower(), token)


def parse(text: str, file: str) -> Field:
    root = Field('', [], 1)
    stack: list[tuple[Field, str]] = [(root, '')]
    tokens = _tokens(text)

    def fail(line: int, problem: str) -> CannotRun:
        return CannotRun(f'{file}:{line}: {problem}')

    def following(name: str, line: int) -> str:
        token, _ = next(tokens, ('}', line))
        if token in ('}', '>', '"', "'"):
            raise fail(line, f'{name} has no complete value')
        return token

    for name, line in tokens:
        fields = stack[-1][0].value
        if name == stack[-1][1]:
            stack.pop()
            continue
        if not re.fullmatch(r'[A-Za-z_]\w*', name):
            hint = ' (a decimal comma?)' if name[0].isdigit() else ''
            raise fail(line, f'expected a field name, not {name[:40]!r}{hint}')
        token = following(name, line)
        token = following(name, line) if token == ':' else token
        if token in _CLOSES:
            fields.append(Field(name, [], line))
            stack.append((fields[-1], _CLOSES[token]))
            if len(stack) > MOST_DEPTH:
                raise fail(line, f'nested more than {MOST_DEPTH} deep')
        elif token == '[':
            while (token := following(name, line)) != ']':
                fields.append(Field(name, _scalar(token), line))
        else:
            fields.append(Field(name, _scalar(token), line))
    if len(stack) > 1:
        raise fail(stack[-1][0].line, f'{stack[-1][0].name} is never closed')
    return root
