"""The fast path: the usual annotations of a COCO file, through the C extension.

A row is plain if it has whole numbers as its ids and its iscrowd, an area, a box of four numbers,
and either sound polygons or no outline. All others are left to msgspec, so no flaw is judged here.
"""

from __future__ import annotations

import os

import numpy as np

try:
    from mmlabelcheck.formats.coco import _rows

    AVAILABLE = not os.environ.get('MMLABELCHECK_NO_EXTENSION')
except ImportError:
    AVAILABLE = False

PLAIN_ROW = np.dtype(
    [
        *((name, np.int64) for name in ('start', 'id', 'image_id', 'category_id')),
        ('bbox', float, 4),
        ('area', float),
        *((name, bool) for name in ('is_plain', 'is_crowd', 'has_polygons')),
        ('padding', np.uint8, 5),
    ]
)
NO_ROWS = np.zeros(0, PLAIN_ROW)


class ScannedRows:
    """All annotations of a file. The result counts only if msgspec accepts that file."""

    def __init__(self, data: bytes, rows: np.ndarray) -> None:
        self._data, self._starts = data, rows['start']
        self.values = rows[:-1]  # Those of a row that is not plain mean nothing.

    def cut_out(self, index: int) -> bytes:
        """Return the text of one row. It ends before the comma or the bracket that follows it."""
        return self._data[self._starts[index] : self._starts[index + 1]].rstrip()[:-1]


def scan_rows(data: bytes) -> ScannedRows | None:
    """It releases the GIL. None means that msgspec has to read all rows."""
    scanned = _rows.scan_rows(data) if AVAILABLE else None
    return ScannedRows(data, np.frombuffer(scanned[0], PLAIN_ROW, scanned[1])) if scanned else None
