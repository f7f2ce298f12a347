"""A small table, as a tool or a spreadsheet saves it."""

from __future__ import annotations

import csv
import re
from typing import Iterator, Sequence

from mmlabelcheck.core.words import brief, listed
from mmlabelcheck.formats.common.text import split_lines


def named_numbers(
    text: str, name_column: str, number_columns: Sequence[str]
) -> Iterator[tuple[str, list[int]]]:
    """Each row's name and whole numbers. Columns are found by their titles, which are patterns."""
    columns = [name_column, *number_columns]
    lines = split_lines(text)
    start, separator, places = _header(lines, columns)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [row[at].strip() if at < len(row) else '' for at in places]
        if not any(cells):
            continue
        name, *numbers = cells
        if not name or not all(re.fullmatch(r'\d{1,9}(\.0*)?', number) for number in numbers):
            raise ValueError(
                f'line {start + reader.line_num} has {brief(tuple(cells))}, '
                'where a name and whole numbers belong'
            )
        yield name, [int(float(number)) for number in numbers]


def _header(lines: Sequence[str], columns: Sequence[str]) -> tuple[int, str, list[int]]:
    """The number of its line, the separator, and the place of each column."""
    for number, line in enumerate(lines[:10], 1):
        for separator in ',;\t':
            titles = [title.strip(' "\xa0').lower() for title in line.split(separator)]
            found = [
                [at for at, title in enumerate(titles) if re.fullmatch(column, title)]
                for column in columns
            ]
            if all(found):
                return number, separator, [places[0] for places in found]
    wanted = listed(column.partition('|')[0] for column in columns)
    raise ValueError(f'it does not start with the titles of the columns {wanted}')
