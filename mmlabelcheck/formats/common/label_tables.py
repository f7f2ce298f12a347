"""What the CSV files of boxes and of masks have in common."""

from __future__ import annotations

import re
from typing import Collection, Iterator, Mapping, NamedTuple

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import ONLY_CLASS
from mmlabelcheck.core.sources import Split
from mmlabelcheck.formats.common.class_keys import choose_class_key
from mmlabelcheck.formats.common.entries import naming_faults
from mmlabelcheck.formats.common.export_folder import SPLIT_WORDS, ExportFolder, stem_of
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES
from mmlabelcheck.formats.common.tables import Header, read_rows
from mmlabelcheck.formats.common.text import MOST_EXPORT_BYTES, peek_at_ends, read_text, split_lines

IMAGE_TITLES = (
    '(image|img)?(filename|file|path)|(image|img)name '
    'or (image|img)(id)?|imageidclassid|imagelabel or id|frame'
)
CLASS_TITLES = (
    '(class|label|category)name or class|label|category or (class|category)id or name|(cell)?type'
)
# Spreadsheets, pandas and databases write these into an empty cell.
_NO_VALUE = re.compile(r'|nan|NaN|<NA>|#?N/A|#NV|null|NULL|#[A-Z/0]+[!?]')


class Row(NamedTuple):
    """One row of a table of labels."""

    place: str  # its file and its line
    cells: Mapping[str, str]  # of the columns that the header has found
    name: str | None  # of its class; None where the table has no column for that
    split: Split | None


def list_tables(folder: ExportFolder) -> Iterator[tuple[str, list[str]]]:
    """Each with its first lines. Kaggle's example of a submission has made-up labels."""
    for path in folder.labels('.csv', '.tsv'):
        if 'submission' not in stem_of(path).lower():
            yield path, split_lines(peek_at_ends(path).decode('ascii', 'ignore'))


def read_table(folder: ExportFolder, path: str, header: Header) -> list[Row]:
    with naming_faults(path):
        rows = read_rows(split_lines(read_text(path, MOST_EXPORT_BYTES)), header)
    columns = {title: [row[at] for _, row in rows] for at, title in enumerate(header.titles)}
    used = {header.titles[at] for at in header.places.values()}
    spare = {title: {*cells} - {''} for title, cells in columns.items() if title not in used}
    of_splits = next((title for title, words in spare.items() if _are_splits(words)), None)
    of_words = [t for t, words in spare.items() if t != of_splits and _are_names(words, len(rows))]
    likeliest = header.titles[header.places['class']] if 'class' in header.places else None
    of_classes = choose_class_key(folder, path, columns, likeliest, of_words)
    table = []
    for number, (line, row) in enumerate(rows):
        cells = {name: row[at] for name, at in header.places.items()}
        if not cells['image']:
            raise CannotRun(f'{path}:{line}: the row names no image')
        name = None if of_classes is None else columns[of_classes][number]
        split = None if of_splits is None else SPLIT_WORDS.get(columns[of_splits][number].lower())
        table.append(Row(f'{path}:{line}', cells, name, split))
    return table


def _are_splits(words: Collection[str]) -> bool:
    return bool(words) and all(word.lower() in SPLIT_WORDS for word in words)


def _are_names(words: Collection[str], rows: int) -> bool:
    """Return True for the values of a column in which a few words repeat."""
    are_words = all(re.search(r'[^\W\d]', word) for word in words)
    are_files = any(word.lower().endswith(IMAGE_SUFFIXES) for word in words)
    return 1 < len(words) < rows and are_words and not are_files


def name_class(row: Row) -> str:
    """Return the class of a row that has an object."""
    if row.name is not None and _NO_VALUE.fullmatch(row.name):
        instead = f', but only {row.name!r}' if row.name else ''
        raise CannotRun(f'{row.place}: the object has no class{instead}')
    return row.name or ONLY_CLASS


def list_image_names(cell: str) -> list[str]:
    """A table often leaves out the ending."""
    return [cell if cell.lower().endswith(IMAGE_SUFFIXES) else f'{cell}.jpg']
