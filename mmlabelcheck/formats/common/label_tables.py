"""What the CSV files of boxes and of masks have in common."""

from __future__ import annotations

from typing import Iterator

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.formats.common.export_folder import ExportFolder, stem_of
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES
from mmlabelcheck.formats.common.one_file import naming_faults
from mmlabelcheck.formats.common.tables import Header, read_rows
from mmlabelcheck.formats.common.text import MOST_EXPORT_BYTES, peek_at_ends, read_text, split_lines

IMAGE_TITLES = (
    '(image|img)?(filename|file|path)|(image|img)name or (image|img)(id)?|imageidclassid '
    'or id|frame'
)
CLASS_TITLES = (
    '(class|label|category)name or class|label|category or (class|category)id or name|type'
)
ONLY_CLASS = 'object'  # A table without a column of classes has this one.


def list_tables(folder: ExportFolder) -> Iterator[tuple[str, list[str]]]:
    """Each with its first lines. Kaggle's example of a submission has made-up labels."""
    for path in folder.labels('.csv', '.tsv'):
        if 'submission' not in stem_of(path).lower():
            yield path, split_lines(peek_at_ends(path).decode('ascii', 'ignore'))


def read_table(path: str, header: Header) -> list[tuple[int, dict[str, str]]]:
    with naming_faults(path):
        rows = list(read_rows(split_lines(read_text(path, MOST_EXPORT_BYTES)), header))
    for line, cells in rows:
        if not cells['image']:
            raise CannotRun(f'{path}:{line}: the row names no image')
    return rows


def list_image_names(cell: str) -> list[str]:
    """A table often leaves out the ending."""
    return [cell if cell.lower().endswith(IMAGE_SUFFIXES) else f'{cell}.jpg']
