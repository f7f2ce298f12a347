"""The table of every affected file, for whoever corrects the labels."""

from __future__ import annotations

import os

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.report import AffectedFile, Report
from mmlabelcheck.formats.common.output import write_atomically
from mmlabelcheck.formats.common.spreadsheet import keep_as_text, render_csv


def require_room_for_table(path: str) -> None:
    """Refuse to replace any file but an earlier table, to which nobody has added a column."""
    if os.path.isfile(path):
        with open(path, 'rb') as file:
            if file.readline(100) != render_csv([AffectedFile._fields]):
                raise CannotRun(f'{path} exists, and is not as a check left it; choose a new name')


def write_affected(path: str, report: Report) -> None:
    rows = ([keep_as_text(cell) for cell in row] for row in report.affected)
    write_atomically(path, render_csv([AffectedFile._fields, *rows]))
