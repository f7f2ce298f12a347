"""The table of suspects, which a reviewer fills in on the page or in a spreadsheet."""

from __future__ import annotations

import csv
import io
from typing import Any, Iterable, Mapping, Sequence, get_args

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.review import ReviewRow, SuspectKind, round_corners
from mmlabelcheck.core.words import alternatives, listed
from mmlabelcheck.formats.common.spreadsheet import keep_as_text, render_csv, restore_text
from mmlabelcheck.formats.common.tables import find_header, read_rows
from mmlabelcheck.formats.common.text import read_text, split_lines

_BOX = 'x1', 'y1', 'x2', 'y2'
_NEW_BOX = tuple(f'new_{corner}' for corner in _BOX)
_ANSWERS = 'verdict', 'correct_class', 'note'
COLUMNS = (
    *('image', 'split', 'kind', 'score', 'given', 'suggested', *_BOX, 'reason'),
    *(*_ANSWERS, *_NEW_BOX, 'fingerprint'),
)
_REQUIRED = 'image', 'kind', 'given', *_BOX, 'verdict'
TEXTS = 'image', 'given', 'suggested', 'reason', 'correct_class', 'note'


def name_cells(row: ReviewRow) -> dict[str, Any]:
    """Return the value of each column."""
    new_box: Sequence[object] = row.new_box or [''] * len(_NEW_BOX)
    cells = {**row._asdict(), **dict(zip(_BOX, row.box)), **dict(zip(_NEW_BOX, new_box))}
    return {column: cells[column] for column in COLUMNS}


def render_review(rows: Iterable[ReviewRow]) -> bytes:
    lines = (
        [keep_as_text(cell) if name in TEXTS else cell for name, cell in name_cells(row).items()]
        for row in rows
    )
    return render_csv([COLUMNS, *lines])


def is_unreviewed(content: bytes) -> bool:
    """Return True if an audit wrote this file, and nobody has entered anything."""
    table = csv.DictReader(io.StringIO(content.decode('utf-8-sig', 'replace'), newline=''))
    try:
        titles = tuple(table.fieldnames or ())
        is_ours = 'verdict' in titles and titles == COLUMNS[: len(titles)]
        return is_ours and not any(row.get(name) for row in table for name in (*_ANSWERS, None))
    except csv.Error:
        return False


def read_review(path: str) -> list[ReviewRow]:
    """Return the rows in which the reviewer has entered something."""
    if path.lower().endswith(('.xlsx', '.xls', '.ods', '.html')):
        raise CannotRun(f'{path} is no CSV file; save the review as CSV, in UTF-8')
    lines = split_lines(read_text(path))
    header = find_header(lines, {name: name.replace('_', '') for name in COLUMNS}, _REQUIRED)
    if header is None:
        raise CannotRun(
            f'{path} is no review, since it lacks one of the columns {listed(_REQUIRED)}'
        )
    try:
        table = [
            (line, {name: cells[place] for name, place in header.places.items()})
            for line, cells in read_rows(lines, header)
        ]
        return [_read_row(line, row) for line, row in table if any(map(row.get, _ANSWERS))]
    except (ValueError, csv.Error) as error:
        raise CannotRun(f'cannot read {path}: {error}') from None


def _read_row(line: int, cells: Mapping[str, str]) -> ReviewRow:
    def choose(column: str, allowed: Sequence[str]) -> Any:
        if (word := cells[column].lower()) not in allowed:
            choices = alternatives(filter(None, allowed))
            raise ValueError(f'line {line} has the {column} {cells[column]!r}; write {choices}')
        return word

    def read_box(columns: Sequence[str]) -> Sequence[int]:
        written = [cells.get(column, '') for column in columns]
        try:
            return round_corners(float(cell.replace(',', '.')) for cell in written)
        except (ValueError, OverflowError):
            raise ValueError(f'line {line} has {written}, where {listed(columns)} belong') from None

    texts: Any = {name: restore_text(cells.get(name, '')) for name in TEXTS}
    verdict, correct = choose('verdict', ('', 'wrong', 'fine')), texts['correct_class']
    if correct and correct.lower() != texts['given'].lower():
        if verdict == 'fine':
            raise ValueError(f'line {line} is marked fine, but has the correct_class {correct!r}')
        verdict = 'wrong'
    return ReviewRow(
        **texts,
        split=cells.get('split', ''),
        kind=choose('kind', get_args(SuspectKind)),
        score=cells.get('score', ''),
        box=read_box(_BOX),
        verdict=verdict,
        new_box=read_box(_NEW_BOX) if any(map(cells.get, _NEW_BOX)) else (),
        fingerprint=cells.get('fingerprint', '').lower(),
        line=line,
    )
