"""Decide what becomes of a reviewed box. `box_files` writes that into each format."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from mmlabelcheck.commands.fix.review.box_files import CocoEditor, VocEditor
from mmlabelcheck.commands.fix.review.outcomes import (
    ALREADY_DONE,
    HAS_CHANGED,
    Done,
    Refused,
    find_correct_label,
    find_label,
)
from mmlabelcheck.core.annotations import Outline
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.review import ReviewRow, measure_overlap
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.labels.conversions import locate_voc_folder, moved_file, moved_voc_folder

_TOLERANCE = 1  # A review has whole pixels.
_SAME_OBJECT = 0.5  # This is an IoU.


class BoxCorrector:
    """It collects the corrections of one COCO file, or of one folder of VOC files."""

    def __init__(self, evidence: Evidence, outcome: BoxOutcome) -> None:
        self._setup, self._outcome, source = evidence.setup, outcome, outcome.source
        self._names = source.classes.names or outcome.label_names
        self._images = {path: index for index, path in enumerate(outcome.image_paths)}
        self._voc_folder = locate_voc_folder(evidence.setup, source)
        self.source = self._voc_folder or source.annotations.file or ''
        is_coco = source.format.in_document and source.format.convertible
        if outcome.relabelled or outcome.reshaped or not (is_coco or self._voc_folder):
            raise Refused('only COCO and VOC files that no code of yours changes can be corrected')
        self._editor = VocEditor(outcome) if self._voc_folder else CocoEditor(outcome)
        self._used: set[int] = set()
        self._added: list[tuple[int, Sequence[float]]] = []

    @property
    def files(self) -> dict[str, bytes]:
        return self._editor.render()

    def make_patch(self, destination: str) -> Patch:
        move = moved_voc_folder if self._voc_folder else moved_file
        return move(self._setup, self.source, destination)

    def correct(self, image: str, row: ReviewRow) -> Done:
        position, correct = self._images[image], find_correct_label(row, self._names)
        if not row.given or (row.kind == 'misplaced' and row.new_box):
            self._require_inside(position, row.new_box or row.box)
        own = np.flatnonzero(self._outcome.data.image == position)
        index = self._find_annotation(own, row) if row.given else None
        if index is None and self._is_done(own, row):
            return ALREADY_DONE
        if not row.given:
            return self._add(position, own, row, correct)
        if index is None:
            raise Refused(f'{HAS_CHANGED}, or an earlier row is about the same label')
        self._used.add(index)
        is_renamed = correct is not None and correct != self._outcome.label[index]
        if is_renamed:
            assert correct is not None
            self._editor.rename(index, self._name_in_file(correct))
        change = 'box given its class' if is_renamed else ''
        if row.kind == 'misplaced':
            if self._has_outline(index) or not row.new_box:
                return Done(change, 'draw this object again')
            self._editor.move(index, row.new_box)
            return Done('box moved')
        if row.kind == 'spurious' and correct is None:
            self._editor.remove(index)
            return Done('box removed')
        return Done(change, '' if is_renamed else 'enter the correct_class of this object')

    def _require_inside(self, position: int, box: Sequence[int]) -> None:
        """Refuse a new box of which nothing lies in the image."""
        left, top, right, bottom = self._clip(position, box)
        if right <= left or bottom <= top:
            raise Refused(f'the new box {list(box)} is inverted, empty or outside the image')

    def _clip(self, position: int, box: Sequence[float]) -> np.ndarray:
        size = np.nan_to_num(self._outcome.data.sizes[position], nan=np.inf)
        return np.asarray(np.clip(box, 0, np.tile(size, 2)))

    def _is_done(self, own: np.ndarray, row: ReviewRow) -> bool:
        if result := row.describe_result():
            return self._find_annotation(own, result) is not None
        overlaps = (measure_overlap(row.box, box) for box in self._outcome.corners[own])
        return row.kind == 'spurious' and max(overlaps, default=0) < _SAME_OBJECT

    def _add(self, position: int, own: np.ndarray, row: ReviewRow, correct: int | None) -> Done:
        box = row.new_box or row.box
        present = [*self._outcome.corners[own], *(b for n, b in self._added if n == position)]
        if any(measure_overlap(box, other) >= _SAME_OBJECT for other in present):
            raise Refused('there is a label in that place by now')
        label = find_label(row.suggested, self._names) if correct is None else correct
        if label is None:
            return Done(task='enter the correct_class of this object')
        if self._outcome.source.loads_instance_masks:
            return Done(task=f'draw the outline of this {self._names[label]!r}')
        self._editor.add(position, self._name_in_file(label), box)
        self._added.append((position, box))
        return Done('box added')

    def _find_annotation(self, own: np.ndarray, row: ReviewRow) -> int | None:
        """An audit may have cut the box at the edges of its image."""
        outcome, label = self._outcome, find_label(row.given, self._names)
        for index in own[outcome.label[own] == label].tolist():
            position = outcome.data.image[index]
            corners, reviewed = (self._clip(position, b) for b in (outcome.corners[index], row.box))
            if np.abs(corners - reviewed).max() <= _TOLERANCE and index not in self._used:
                return int(index)
        return None

    def _has_outline(self, index: int) -> bool:
        states = self._outcome.data.outline
        return bool(len(states) and states[index] in (Outline.POLYGON, Outline.RLE))

    def _name_in_file(self, label: int) -> str:
        names = self._outcome.label_names
        if label >= len(names):
            raise Refused(f'{self.source} has no category for {self._names[label]!r}')
        return names[label]
