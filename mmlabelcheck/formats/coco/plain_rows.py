"""The fast path: the usual annotations of a COCO file, through the C extension.

A row is plain if it has whole numbers as its ids and its iscrowd, an area, a box of four numbers,
and either sound polygons or no outline. All others are left to msgspec, so no flaw is judged here.

The file is read in blocks, so it is never in memory as a whole. The start of the list and the ends
of the blocks are guessed from the text, and each guess is proved before the result counts.
"""

from __future__ import annotations

import os
import re
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO, Iterator, NamedTuple, Sequence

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
BLOCK_BYTES = 2**20
_THREADS = 2
_START_OF_THE_LIST = re.compile(rb'"annotations"\s{0,20}:\s{0,20}(?=\[)')
_BETWEEN_ROWS = re.compile(rb'}\s*(?=,\s*{)')


class ScannedFile(NamedTuple):
    """A file whose list of annotations was read."""

    file: BinaryIO
    rows: np.ndarray  # The values of a row that is not plain mean nothing.
    before: (
        bytes  # This is the text up to the list. Only a parser can tell if that is the right one.
    )
    after: bytes
    end: int  # of the last row

    def cut_out(self, indices: Sequence[int]) -> list[bytes]:
        """Return the texts of these rows. Those of a range come as one, with commas between."""
        is_range = isinstance(indices, range) and indices
        spans = [(indices[0], indices[-1])] if is_range else zip(indices, indices)
        texts, starts = [], self.rows['start']
        for first, last in spans:
            end = starts[last + 1] if last + 1 < len(starts) else self.end
            self.file.seek(starts[first])
            texts.append(self.file.read(end - starts[first]).rstrip(b', \t\r\n'))
        return texts


def scan_file(file: BinaryIO) -> ScannedFile | None:
    """None means that msgspec has to read all rows."""
    before = _read_up_to_the_list(file) if AVAILABLE else None
    if before is None:
        return None
    parts, start = bytearray(), len(before)
    for block, scanned in _scan_blocks(file, start):
        packed, used = scanned or (b'', 0)
        # Only the decoding of the whole file tells whether pycocotools can read other characters.
        if not packed or not block[:used].isascii():
            return None
        parts += packed
        np.frombuffer(parts, PLAIN_ROW, offset=len(parts) - len(packed))['start'] += start
        start += used
        if block[used : used + 1] == b']':
            file.seek(start + 1)
            return ScannedFile(file, np.frombuffer(parts, PLAIN_ROW), before, file.read(), start)
        if used < len(block):
            return None
    return None


def _read_up_to_the_list(file: BinaryIO) -> bytes | None:
    text = bytearray()
    while block := file.read(BLOCK_BYTES):
        searched = max(0, len(text) - 60)  # The key may begin in the last block.
        text += block
        if found := _START_OF_THE_LIST.search(text, searched):
            return bytes(text[: found.end()])
    return None


def _scan_blocks(file: BinaryIO, start: int) -> Iterator[tuple[bytes, Any]]:
    """Yield each block with the result of the extension, which releases the GIL."""
    waiting: deque[tuple[bytes, Future[Any]]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for block in _read_blocks(file, start):
            waiting.append((block, pool.submit(_rows.scan_rows, block)))
            if len(waiting) > 2 * _THREADS:
                block, scanning = waiting.popleft()
                yield block, scanning.result()
        for block, scanning in waiting:
            yield block, scanning.result()


def _read_blocks(file: BinaryIO, start: int) -> Iterator[bytes]:
    """Each block seems to end with a row. If it does not, the extension finds that row cut off."""
    size = BLOCK_BYTES
    while True:
        file.seek(start + size)
        ahead = file.read(size // 16 + 1)
        gap = _BETWEEN_ROWS.search(ahead)
        if ahead and not gap:
            size *= 2
            continue
        file.seek(start)
        yield file.read(size + gap.end() if gap else size)
        if not gap:
            return
        start, size = start + size + gap.end(), BLOCK_BYTES
