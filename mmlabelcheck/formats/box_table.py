"""A CSV file with a row for each box."""

from __future__ import annotations

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.box_formats import BoxLayout
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Export, Shape
from mmlabelcheck.core.words import brief
from mmlabelcheck.formats.common.base import Format
from mmlabelcheck.formats.common.entries import Entry, Size, collect_entries, read_size
from mmlabelcheck.formats.common.export_folder import ExportFolder
from mmlabelcheck.formats.common.label_tables import (
    CLASS_TITLES,
    IMAGE_TITLES,
    Row,
    list_image_names,
    list_tables,
    name_class,
    read_table,
)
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
_BARE_TITLES = ('image', '0', '1', '2', '3', 'class')
_BARE_HEADER = Header(0, ',', {title: at for at, title in enumerate(_BARE_TITLES)}, _BARE_TITLES)
_IMAGE_SIZE = {'width': '(image|img)?width', 'height': '(image|img)?height'}


def _read_export(folder: ExportFolder) -> Export | None:
    entries: list[Entry] = []
    notes = set()
    for path, first_lines in list_tables(folder):
        if found := _recognise(first_lines):
            entries += _list_entries(folder, path, *found)
            notes.add(found[1].assumption)
    export = collect_entries(folder, BOX_TABLE.name, entries)
    return export and replace(export, notes=[*export.notes, *filter(None, notes)])


def _recognise(lines: Sequence[str]) -> tuple[Header, _Layout] | None:
    for layout in _LAYOUTS:
        columns = {'image': IMAGE_TITLES, **{str(n): t for n, t in enumerate(layout.titles)}}
        if header := find_header(
            lines, {**columns, **_IMAGE_SIZE, 'class': CLASS_TITLES}, list(columns)
        ):
            return header, layout
    return (_BARE_HEADER, _LAYOUTS[0]) if _BARE_ROW.fullmatch(lines[0]) else None


def _list_entries(
    folder: ExportFolder, path: str, header: Header, layout: _Layout
) -> Iterator[Entry]:
    by_image: dict[str, list[tuple[str, np.ndarray]]] = defaultdict(list)
    last_rows: dict[str, Row] = {}
    sizes: dict[str, Size] = {}
    for row in read_table(folder, path, header):
        image = row.cells['image']
        boxes, last_rows[image] = by_image[image], row
        if numbers := _read_numbers(row, layout, header.separator):
            corners = layout.numbers.corners(np.array([numbers])).reshape(2, 2)
            boxes.append((name_class(row), corners))
            size = read_size(*map(row.cells.get, _IMAGE_SIZE))
            if not np.allclose(size, corners[1] - corners[0], atol=1.5):  # It may be the box's.
                sizes[image] = size
    # Some tables have fractions of the image, which may stray a little past its edge.
    are_fractions = all(corners.max() < 1.5 for own in by_image.values() for _, corners in own)
    for image, boxes in by_image.items():
        read, size = partial(_make_shapes, boxes, are_fractions), sizes.get(image, (0, 0))
        yield Entry(
            path, list_image_names(image), read, last_rows[image].split, size, are_fractions
        )


def _read_numbers(row: Row, layout: _Layout, separator: str) -> list[float]:
    """Return the numbers of its box, or none for a row that only names an image without objects."""
    texts = [row.cells[str(column)] for column in range(len(layout.titles))]
    if len(texts) == 1:
        texts = texts[0].strip('[]()').replace(',', ' ').split()
    if not any(text and text.lower() != 'nan' for text in texts):
        return []
    if separator == ',' and any(re.fullmatch(r'[1-9]\d?,\d{3}', text) for text in texts):
        raise CannotRun(
            f'{row.place}: in {brief(tuple(texts))}, a comma may mark thousands or decimals'
        )
    with suppress(ValueError):
        numbers = [float(text.replace(',', '.')) for text in texts]
        if len(numbers) == 4 and np.isfinite(numbers).all():
            return numbers
    raise CannotRun(f'{row.place}: {brief(tuple(texts))} are not the four numbers of a box')


def _make_shapes(
    boxes: Sequence[tuple[str, np.ndarray]], are_fractions: bool, size: Size
) -> Iterator[Shape]:
    for name, corners in boxes:
        first, second = corners * (size if are_fractions else 1)
        yield Shape(name, np.r_[first, second - first].round(2).tolist())


BOX_TABLE = Format('box table', read_export=_read_export)
