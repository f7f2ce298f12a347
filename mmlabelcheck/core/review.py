"""What a reviewer has said about a suspect, and how that is found again in the labels."""

from __future__ import annotations

import os
import re
import zlib
from collections import defaultdict
from typing import Iterable, Literal, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.words import printable

SuspectKind = Literal['wrong-class', 'missing', 'spurious', 'misplaced']
Corners = Sequence[int]  # These are x1, y1, x2 and y2, in whole pixels of the image.
# Two boxes show one place from this IoU. The page has the same rule, in review.js.
_SAME_LABEL, _SAME_OBJECT = 0.85, 0.5


class ReviewRow(NamedTuple):
    """One row of a review. Its names are printable, and an empty one means that there is none."""

    image: str
    split: str
    kind: SuspectKind
    score: str
    given: str
    suggested: str
    box: Corners
    reason: str = ''
    verdict: Literal['', 'wrong', 'fine'] = ''
    correct_class: str = ''
    note: str = ''
    new_box: Corners = ()  # The model sees the object there.
    fingerprint: str = ''  # It shows whether a region of a mask has changed.
    line: int = 0  # This is where the row stands in its file.

    def is_at(self, other: ReviewRow) -> bool:
        """Return True if both are about the same label, or the same missing object, of an image.

        Another model draws another box around a region or a missing object, but not around a label.
        """
        if self.given != other.given or (not self.given and self.kind != other.kind):
            return False
        is_exact = self.given and not (self.fingerprint or other.fingerprint)
        return measure_overlap(self.box, other.box) >= (_SAME_LABEL if is_exact else _SAME_OBJECT)

    def describe_result(self) -> ReviewRow | None:
        """Return the label as it is once this row is carried out, or None if it leaves none."""
        if self.verdict != 'wrong':
            return None
        if not self.given or (self.kind == 'misplaced' and self.new_box):
            name = self.correct_class or self.given or self.suggested
            return self._replace(given=name, box=self.new_box or self.box) if name else None
        return self._replace(given=self.correct_class) if self.correct_class else None


def round_corners(box: Iterable[float]) -> tuple[int, ...]:
    """Whole numbers survive a spreadsheet in any language, where 12.5 may become a date."""
    return tuple(round(round(corner, 1)) for corner in box)


def measure_overlap(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the IoU of two boxes. A side of 0 counts as one pixel."""
    shared, areas = 1.0, [1.0, 1.0]
    for start, end in ((0, 2), (1, 3)):
        shared *= max(0, min(first[end], second[end]) - max(first[start], second[start]) + 1)
        areas = [a * (box[end] - box[start] + 1) for a, box in zip(areas, (first, second))]
    return shared / max(sum(areas) - shared, 1)


def cut_box(pixels: np.ndarray, box: Corners) -> np.ndarray:
    left, top, right, bottom = (max(0, corner) for corner in box)
    return pixels[top:bottom, left:right]


def take_fingerprint(labels: np.ndarray, label: int, box: Corners) -> int:
    """Return a checksum of the pixels in this box that have this label."""
    return zlib.crc32(np.packbits(cut_box(labels, box) == label).tobytes())


def spell_fingerprint(checksum: int) -> str:
    return f'm{checksum:08x}'  # The letter keeps it from being read as a number.


class ImageIndex:
    """Finds the image that a review names, also if the audit ran in another folder or clone."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_name: dict[str, dict[str, None]] = defaultdict(dict)
        for path in paths:
            self._by_name[_split_path(path)[-1]][path] = None

    def find(self, name: str) -> str | None:
        """Return the one path that is this name, or ends with it, or with which the name ends."""
        parts = _split_path(name)
        paths = list(self._by_name.get(parts[-1], ()))
        same = [path for path in paths if os.path.abspath(path) == os.path.abspath(name)]
        alike = [
            path
            for path in paths
            if _split_path(os.path.abspath(path))[-len(parts) :] == parts
            or parts[-len(_split_path(path)) :] == _split_path(path)
        ]
        return same[0] if same else alike[0] if len(alike) == 1 else None


def _split_path(path: str) -> list[str]:
    parts = re.split(r'[/\\]', printable(path))
    return [part for part in parts if part not in ('', '.', '..')] or ['']
