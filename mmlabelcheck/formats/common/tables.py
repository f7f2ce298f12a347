"""A table, as a tool or a spreadsheet saves it."""

from __future__ import annotations

import csv
import re
from typing import Iterator, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.words import brief, listed
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES
from mmlabelcheck.formats.common.text import split_lines

_SEPARATORS = ',;\t|'
_TITLE_LINES = 10  # The header has to be among so many first lines.
_LONGEST_CELL = 2**31 - 1  # A cell may hold the run lengths of a large mask.


class Header(NamedTuple):
    """Where a table's columns are."""

    line: int  # This is the number of lines before the first row.
    separator: str
    places: Mapping[str, int]  # It has only the columns that the table has.
    titles: Sequence[str]  # These are all its titles, as they are written.


def find_header(
    lines: Sequence[str], columns: Mapping[str, str], required: Sequence[str]
) -> Header | None:
    """``columns`` has a pattern for each title. Of its alternatives, an earlier one is preferred.

    A title is compared in lower case, without its spaces, hyphens and underscores.
    """
    for number, line in enumerate(lines[:_TITLE_LINES], 1):
        for separator in _SEPARATORS:
            written = [title.strip() for title in _split_row(line, separator)]
            titles = [re.sub(r'[\s"_-]', '', title).lower() for title in written]
            places = {
                name: place
                for name, pattern in columns.items()
                for choice in reversed(pattern.split(' or '))
                for place, title in reversed(list(enumerate(titles)))
                if re.fullmatch(choice, title)
            }
            if all(name in places for name in required):
                return Header(number, separator, places, written)
    return None


def _split_row(line: str, separator: str) -> list[str]:
    csv.field_size_limit(_LONGEST_CELL)
    return next(
        csv.reader([line.replace('\0', '')], delimiter=separator, skipinitialspace=True), []
    )


def read_rows(lines: Sequence[str], header: Header) -> list[tuple[int, list[str]]]:
    """Return each row's first line and its cells, without empty rows and a row of totals."""
    csv.field_size_limit(_LONGEST_CELL)
    whole_lines = (f'{line}\n' for line in lines[header.line :])
    reader = csv.reader(whole_lines, delimiter=header.separator, skipinitialspace=True)
    rows, line, width = [], header.line + 1, len(header.titles)
    for row in reader:
        _require_sound_row(row, line, header)
        cells = [*(cell.strip() for cell in row), *[''] * (width - len(row))]
        if any(cells):
            rows.append((line, cells))
        line = header.line + reader.line_num + 1
    if rows and _is_total(rows[-1][1], rows[:-1]):
        rows.pop()
    return [(line, row) for line, row in rows if any(row[at] for at in header.places.values())]


def _require_sound_row(row: Sequence[str], line: int, header: Header) -> None:
    """A remark may have several lines, but a cell that holds other rows has an open quote."""
    width = len(header.titles)
    for cell in (cell for cell in row if '\n' in cell):
        if len(row) < width or cell.count(header.separator) >= width - 1:
            raise ValueError(f'line {line} has a quotation mark that is not closed')
    if any(cell.strip() for cell in row[width:]):
        raise ValueError(
            f'line {line} has {len(row)} cells for {width} columns. A cell with a '
            f'{header.separator!r} in it, such as a decimal comma, needs quotation marks'
        )


def _is_total(row: Sequence[str], earlier: Sequence[tuple[int, Sequence[str]]]) -> bool:
    """On receipts, 'total' is a class. It then occurs in other rows too, or beside a file name."""
    words = {cell for cell in row if re.fullmatch(r'(?i)(grand )?(total|sum)s?:?', cell)}
    names_a_file = any(cell.lower().endswith(IMAGE_SUFFIXES) for cell in row)
    return bool(words) and not names_a_file and all(words.isdisjoint(one) for _, one in earlier)


def named_numbers(
    text: str, name_title: str, number_titles: Mapping[str, str]
) -> Iterator[tuple[str, list[int]]]:
    """Each row's name and whole numbers."""
    columns, lines = {'name': name_title, **number_titles}, split_lines(text)
    header = find_header(lines, columns, list(columns))
    if header is None:
        raise ValueError(f'it does not start with the titles of the columns {listed(columns)}')
    for line, row in read_rows(lines, header):
        name, *numbers = (row[at] for at in header.places.values())
        if not name or not all(re.fullmatch(r'\d{1,9}(\.0*)?', number) for number in numbers):
            raise ValueError(
                f'line {line} has {brief((name, *numbers))}, where a name and whole numbers belong'
            )
        yield name, [int(float(number)) for number in numbers]
