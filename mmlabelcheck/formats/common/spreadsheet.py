"""Tables as CSV files, in which a spreadsheet takes each name for text."""

from __future__ import annotations

import csv
import io
import re
from typing import Iterable, Sequence

from mmlabelcheck.core.words import printable

# A spreadsheet would take these for a formula, a number, a date or a truth value.
NOT_READ_AS_TEXT = re.compile(r'\s*([=+@-].*|[\d.(][\d\s.,:/e%()+-]*|true|false)', re.I | re.S)


def keep_as_text(name: str | None) -> str:
    text = printable(name or '')
    return f"'{text}" if NOT_READ_AS_TEXT.fullmatch(text) else text


def restore_text(cell: str) -> str:
    """Undo ``keep_as_text``, unless the spreadsheet has done that."""
    return cell[1:] if cell.startswith("'") and NOT_READ_AS_TEXT.fullmatch(cell[1:]) else cell


def render_csv(rows: Iterable[Sequence[object]]) -> bytes:
    """Return the file. Excel needs its byte order mark to read UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode('utf-8-sig')
