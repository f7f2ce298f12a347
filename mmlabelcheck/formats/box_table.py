"""A CSV file with a row for each box."""

from __future__ import annotations

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.box_formats import BoxLayout
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Export, Shape
from mmlabelcheck.core.words import brief
from mmlabelcheck.formats.common.base import Format
from mmlabelcheck.formats.common.export_folder import ExportFolder
from mmlabelcheck.formats.common.label_tables import (
    CLASS_TITLES,
    IMAGE_TITLES,
    ONLY_CLASS,
    list_image_names,
    list_tables,
    read_table,
)
from mmlabelcheck.formats.common.one_file import Entry, Size, collect_entries
from mmlabelcheck.formats.common.shapes import make_box_shape
from mmlabelcheck.formats.common.tables import Header, find_header


class _Layout(NamedTuple):
    """One way to write a box."""

    titles: Sequence[str]
    numbers: BoxLayout
    assumption: str = ''


_WIDTH, _HEIGHT = '(b?box)(w|width) or w or width', '(b?box)(h|height) or h or height'
_ASSUMPTION = 'took x and y for the top left corner of each box, and the next two for its size'
_CORNERS = 'xmin|x1|left|xtl', 'ymin|y1|top|ytl', 'xmax|x2|right|xbr', 'ymax|y2|bottom|ybr'
_CENTRE = 'xcent(er|re)|cent(er|re)x|cx|xc', 'ycent(er|re)|cent(er|re)y|cy|yc'
# A table with two corners often has the width and the height of the image too, so it comes first.
_LAYOUTS = (
    _Layout(_CORNERS, BoxLayout.XYXY),
    _Layout((*_CENTRE, _WIDTH, _HEIGHT), BoxLayout.CXCYWH),
    _Layout(('xmin|x1|left', 'ymin|y1|top', _WIDTH, _HEIGHT), BoxLayout.XYWH),
    _Layout(('(b?box)?x', '(b?box)?y', _WIDTH, _HEIGHT), BoxLayout.XYWH, _ASSUMPTION),
    _Layout(('b?box',), BoxLayout.XYWH, _ASSUMPTION),
)
# Keras-RetinaNet's table has no header.
_BARE_ROW = re.compile(r'[^,]+\.\w{3,4}(,\s*[\d.]*){4},[^,]*')
_BARE_HEADER = Header(0, ',', {'image': 0, '0': 1, '1': 2, '2': 3, '3': 4, 'class': 5})


def _read_export(folder: ExportFolder) -> Export | None:
    entries: list[Entry] = []
    notes = set()
    for path, first_lines in list_tables(folder):
        if found := _recognise(first_lines):
            entries += _list_entries(path, *found)
            notes.add(found[1].assumption)
    export = collect_entries(folder, BOX_TABLE.name, entries)
    return export and replace(export, notes=[*export.notes, *filter(None, notes)])


def _recognise(lines: Sequence[str]) -> tuple[Header, _Layout] | None:
    for layout in _LAYOUTS:
        columns = {'image': IMAGE_TITLES, **{str(n): t for n, t in enumerate(layout.titles)}}
        if header := find_header(lines, {**columns, 'class': CLASS_TITLES}, list(columns)):
            return header, layout
    return (_BARE_HEADER, _LAYOUTS[0]) if _BARE_ROW.fullmatch(lines[0]) else None


def _list_entries(path: str, header: Header, layout: _Layout) -> Iterator[Entry]:
    by_image: dict[str, list[tuple[str, np.ndarray]]] = defaultdict(list)
    for line, cells in read_table(path, header):
        boxes = by_image[cells['image']]
        if numbers := _read_numbers(f'{path}:{line}', cells, layout, header.separator):
            if not (name := cells.get('class', ONLY_CLASS)):
                raise CannotRun(f'{path}:{line}: the box has no class')
            boxes.append((name, layout.numbers.corners(np.array([numbers])).reshape(2, 2)))
    # Some tables have fractions of the image, which may stray a little past its edge.
    are_fractions = all(corners.max() < 1.5 for own in by_image.values() for _, corners in own)
    for image, boxes in by_image.items():
        yield Entry(path, list_image_names(image), partial(_make_shapes, boxes, are_fractions))


def _read_numbers(
    place: str, cells: Mapping[str, str], layout: _Layout, separator: str
) -> list[float]:
    """Empty for a row that only names an image without objects."""
    texts = [cells[str(column)] for column in range(len(layout.titles))]
    if len(texts) == 1:
        texts = texts[0].strip('[]()').replace(',', ' ').split()
    elif separator != ',':
        texts = [text.replace(',', '.') for text in texts]
    if not any(text and text.lower() != 'nan' for text in texts):
        return []
    with suppress(ValueError):
        numbers = [float(text) for text in texts]
        if len(numbers) == 4 and np.isfinite(numbers).all():
            return numbers
    raise CannotRun(f'{place}: {brief(tuple(texts))} are not the four numbers of a box')


def _make_shapes(
    boxes: Sequence[tuple[str, np.ndarray]], are_fractions: bool, size: Size
) -> list[Shape]:
    return [
        make_box_shape(name, corners * (size if are_fractions else 1)) for name, corners in boxes
    ]


BOX_TABLE = Format('box table', read_export=_read_export)
