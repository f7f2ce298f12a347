"""The suspects as a CSV file for a spreadsheet."""

from __future__ import annotations

import csv
import io
import re
from typing import Iterable, Sequence

from mmlabelcheck.auditing.results import Suspect
from mmlabelcheck.core.words import printable

COLUMNS = 'image split kind score given suggested x1 y1 x2 y2 reason verdict'.split()
# A spreadsheet would take these for a formula, a number, a date or a truth value.
_NOT_READ_AS_TEXT = re.compile(r'\s*([=+@-].*|[\d.(][\d\s.,:/e%()+-]*|true|false)', re.I | re.S)


def _keep_as_text(name: str | None) -> str:
    text = printable(name or '')
    return f"'{text}" if _NOT_READ_AS_TEXT.fullmatch(text) else text


def spell_row(cells: Iterable[object]) -> str:
    """It has no end of line."""
    line = io.StringIO()
    csv.writer(line, lineterminator='').writerow(cells)
    return line.getvalue()


def spell_suspect(one: Suspect) -> str:
    """The row ends with an empty verdict, to which the page adds the reviewer's."""
    image, given, suggested = map(_keep_as_text, (one.image, one.given, one.suggested))
    reason = printable(one.reason)
    return spell_row(
        [image, one.split, one.kind, one.score, given, suggested, *one.box, reason, '']
    )


def render_table(suspects: Sequence[Suspect]) -> bytes:
    """Excel needs the byte order mark to read UTF-8."""
    lines = [spell_row(COLUMNS), *map(spell_suspect, suspects), '']
    return '\r\n'.join(lines).encode('utf-8-sig')


def is_unreviewed_table(content: bytes) -> bool:
    """Whether we wrote this file, and nobody has entered a verdict."""
    header, *rows = content.splitlines() or [b'']
    return header == render_table([]).strip() and all(row.endswith(b',') for row in rows)
