"""Lines of output. Styles are kept beside the text, so users' names are never markup."""

from __future__ import annotations

import re
from typing import Iterable, Iterator, NamedTuple

from mmlabelcheck.core.report import Table
from mmlabelcheck.core.words import printable

LONGEST_LINE = 160
_PROSE_WIDTH = 100
# A command in backticks and a name in quotes are there to be copied, so they are never broken.
_WORD = re.compile(r"(?:`[^`]*`|(?<!\w)'[^']{0,60}'(?!\w)|[^ ])+")


class Line(NamedTuple):
    """A line of output, and its style in rich's words."""

    text: str = ''
    style: str = ''
    is_command: bool = False  # It has to stay whole, however long it is.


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


def wrap_text(text: str, indent: str = '  ') -> Iterator[Line]:
    return map(Line, _break_text(text, _PROSE_WIDTH, indent, indent))


def fit_lines(lines: Iterable[Line]) -> Iterator[Line]:
    """Break those that are too long. The rest of such a line is indented further."""
    for line in lines:
        if line.is_command or len(printable(line.text)) <= LONGEST_LINE:
            yield line
            continue
        indent = ' ' * (len(line.text) - len(line.text.lstrip(' ')))
        for text in _break_text(line.text, LONGEST_LINE, indent, indent + '    '):
            yield Line(text, line.style)


def _break_text(text: str, width: int, first_indent: str, indent: str) -> list[str]:
    rows: list[str] = []
    for word in _WORD.findall(printable(text)):
        if not rows:
            rows.append(first_indent + word)
        elif len(rows[-1]) + 1 + len(word) <= width:
            rows[-1] += ' ' + word
        else:
            rows.append(indent + word)
    return rows
