"""Turn the rows of a COCO file into columns, keeping what a loader would discard."""

from __future__ import annotations

from array import array
from collections import Counter
from functools import cached_property
from itertools import chain, groupby, repeat
from operator import attrgetter
from typing import Any, Iterable, Iterator, MutableSequence, Sequence

import numpy as np

from mmlabelcheck.core.annotations import (
    MOST_FLAWS,
    Annotations,
    Category,
    Flaw,
    FlawKind,
    Id,
    Outline,
)
from mmlabelcheck.core.outlines import FATAL_REACH, reaches
from mmlabelcheck.core.words import brief
from mmlabelcheck.formats.coco.document import Document, Row, SafeRow, convert_rows
from mmlabelcheck.formats.coco.plain_rows import NO_ROWS
from mmlabelcheck.formats.coco.repair import parse_numbers

ROWS_AT_ONCE = 500  # So few stay in the cache of the CPU until they are freed again.
_NUMBER: frozenset[type] = frozenset([int, float, bool])
_KEY: frozenset[type] = _NUMBER | {str, type(None)}
_NO_BOX = (float('nan'),) * 4
_OUTLINES_MEASURED = 200
_SMALL_ID = 2**22
_OUTLINE_OF_A_PLAIN_ROW = np.array([Outline.ABSENT, Outline.POLYGON], np.uint8)


def make_columns(path: str, document: Document) -> Annotations:
    flaws = _Flaws()
    categories = _list_categories(document.categories, flaws)
    image_ids, names, sizes = _list_images(document.images, flaws)
    first = document.decode_rows(document.annotations[:1])
    is_panoptic = bool(first) and first[0].segments_info is not ...
    if is_panoptic:
        segments = _list_segments(document.decode_rows(document.annotations), flaws)
        document = document._replace(
            annotations=segments, decode_rows=convert_rows, scanned=NO_ROWS
        )

    table = _AnnotationTable(image_ids, sizes, [entry.id for entry in categories], flaws)
    for part, is_plain in _list_parts(document):
        if is_plain:
            table.add_plain(document.scanned[part])
        else:
            table.add(document.decode_rows(document.annotations[part]))
    columns: dict[str, Any] = table.join_parts()
    if not is_panoptic and not _have_rising_ids(document.scanned):
        ids = table.ids
        if table.images.unknown:
            ids = [ids[index] for index in np.flatnonzero(columns['image'] >= 0).tolist()]
        flaws.note_repeats(FlawKind.REPEATED_ANNOTATION_ID, 'annotation id', ids)
    return Annotations(
        encoding=document.encoding,
        categories=categories,
        flaws=flaws.list_all(path),
        has_info=document.has_info,
        image_ids=image_ids,
        image_names=names,
        sizes=sizes,
        ids=table.ids,
        outline_bounds=_measure_outlines(document, columns['outline']),
        unknown_categories=list(table.categories.unknown),
        unknown_images=list(table.images.unknown),
        **columns,
    )


def _list_parts(document: Document) -> Iterator[tuple[slice, bool]]:
    """Yield the annotations in parts, and whether all rows of a part are plain."""
    starts = range(0, len(document.annotations) or 1, ROWS_AT_ONCE)
    parts = [slice(start, start + ROWS_AT_ONCE) for start in starts]
    flags = document.scanned['is_plain']
    for are_plain, run in groupby(parts, lambda part: bool(len(flags) and flags[part].all())):
        own = list(run)
        if are_plain:
            yield slice(own[0].start, own[-1].stop), True
        else:
            yield from zip(own, repeat(False))


class _Flaws:
    """The malformed entries of one file, counted by kind and by key."""

    def __init__(self) -> None:
        self.details: dict[tuple[FlawKind, str], list[str]] = {}
        self.totals: Counter[tuple[FlawKind, str]] = Counter()

    def note(self, kind: FlawKind, detail: str, key: str = '') -> None:
        self.totals[kind, key] += 1
        if self.totals[kind, key] <= MOST_FLAWS:
            self.details.setdefault((kind, key), []).append(detail)

    def note_malformed(
        self, table: str, index: int, key: str, value: object, is_text: bool
    ) -> None:
        """``is_text`` says that the value is valid once its text is read as numbers."""
        if value is ...:
            kind, fault = FlawKind.MISSING_KEY, f'has no {key!r}'
        else:
            kind = FlawKind.NUMBER_IS_TEXT if is_text else FlawKind.WRONG_TYPE
            fault = f'has {key} = {brief(value)}'
        self.note(kind, f'{table}[{index}] {fault}', f'{table}.{key}')

    def note_repeats(self, kind: FlawKind, what: str, values: Sequence[Id]) -> None:
        if len(set(values)) < len(values):
            for value, count in Counter(values).items():
                if count > 1 and value is not None:
                    self.note(kind, f'{what} {value!r} occurs {count} times')

    def take_column(
        self,
        table: str,
        rows: Sequence[Any],
        key: str,
        types: frozenset[type] = _KEY,
        stand_in: object = None,
        first_index: int = 0,
    ) -> list[Any]:
        """A value of another type is noted, and replaced with ``stand_in``."""
        if rows and not isinstance(rows[0], dict):
            values = list(map(attrgetter(key), rows))
        else:
            values = [row.get(key, ...) for row in rows]
        if not types.issuperset(map(type, values)):
            for index, value in enumerate(values):
                if type(value) not in types:
                    is_text = type(parse_numbers(value)) in types
                    self.note_malformed(table, first_index + index, key, value, is_text)
                    values[index] = stand_in
        return values

    def list_all(self, path: str) -> list[Flaw]:
        return [
            Flaw(kind, self.totals[kind, key], [(path, text) for text in details], key)
            for (kind, key), details in self.details.items()
        ]


class _Index:
    """The position of each id in its table, and the ids that were looked for in vain."""

    def __init__(self, ids: Iterable[Id]) -> None:
        self.positions = {one: position for position, one in enumerate(ids)}
        self.unknown: dict[Id, None] = {}

    def look_up(self, ids: list[Id]) -> np.ndarray:
        """An unknown id gets -1."""
        positions = np.fromiter(map(self.positions.get, ids, repeat(-1)), np.int32, len(ids))
        unknown = (ids[index] for index in np.flatnonzero(positions < 0))
        self.unknown.update((one, None) for one in unknown if one is not None)
        return positions

    def look_up_numbers(self, ids: np.ndarray) -> np.ndarray:
        """Do the same for an array of whole numbers, through a table of the usual ids."""
        table = self._table_of_small_ids
        positions = table[np.clip(ids, -1, len(table) - 1)]
        others = np.flatnonzero(positions < 0)
        positions[others] = self.look_up(ids[others].tolist())
        return positions

    @cached_property
    def _table_of_small_ids(self) -> np.ndarray:
        """It holds -1 for an unknown id, and in its last place."""
        ids = [one for one in self.positions if type(one) is int and 0 <= one < _SMALL_ID]
        table = np.full(max(ids, default=0) + 2, -1, np.int32)
        table[ids] = [self.positions[one] for one in ids]
        return table


class _AnnotationTable:
    """The columns of the annotations, which are added part by part."""

    def __init__(
        self, image_ids: list[Id], sizes: np.ndarray, category_ids: list[Id], flaws: _Flaws
    ) -> None:
        self.images, self.categories = _Index(image_ids), _Index(category_ids)
        self.sizes, self.flaws = sizes, flaws
        self.ids: MutableSequence[Any] = array('q')  # It is a list once a row is not plain.
        self.parts: list[dict[str, np.ndarray]] = []

    def add(self, rows: Sequence[Row]) -> None:
        ids = self._take(rows, 'id')
        image = self.images.look_up(self._take(rows, 'image_id'))
        self.parts.append(
            dict(
                image=image,
                category=self.categories.look_up(self._take(rows, 'category_id')),
                crowd=self._take_crowd_flags(rows),
                outline=self._judge_outlines(rows, image),
                area=np.array(self._take(rows, 'area', _NUMBER, 1), float),
                numbers=self._take_boxes(rows),
                skipped=np.array([bool(row.ignore) for row in rows], bool),
            )
        )
        self.ids = list(self.ids) if isinstance(self.ids, array) else self.ids
        self.ids += ids

    def add_plain(self, rows: np.ndarray) -> None:
        """Add rows that the C extension has read. They have no flaw."""
        self.parts.append(
            dict(
                image=self.images.look_up_numbers(rows['image_id']),
                category=self.categories.look_up_numbers(rows['category_id']),
                crowd=rows['is_crowd'],
                outline=_OUTLINE_OF_A_PLAIN_ROW[rows['has_polygons'].view(np.uint8)],
                area=rows['area'],
                numbers=rows['bbox'],
                skipped=np.zeros(len(rows), bool),
            )
        )
        self.ids += array('q', rows['id'].tobytes())

    def join_parts(self) -> dict[str, np.ndarray]:
        """Each of the four numbers lies in one piece, which makes the rules far quicker."""
        columns = {}
        for name, first in dict(self.parts[0]).items():
            whole = np.empty((len(self.ids), *first.shape[1:]), first.dtype, order='F')
            columns[name] = np.concatenate([part.pop(name) for part in self.parts], out=whole)
        return columns

    def _take(
        self, rows: Sequence[Row], key: str, types: frozenset[type] = _KEY, stand_in: object = None
    ) -> list[Any]:
        return self.flaws.take_column('annotations', rows, key, types, stand_in, len(self.ids))

    def _take_boxes(self, rows: Sequence[Row]) -> np.ndarray:
        boxes = [row.bbox for row in rows]
        are_fours = set(map(type, boxes)) <= {list} and set(map(len, boxes)) <= {4}
        if not are_fours or not _NUMBER.issuperset(map(type, chain.from_iterable(boxes))):
            for index, box in enumerate(boxes):
                if not _is_box(box):
                    place, is_text = len(self.ids) + index, _is_box(parse_numbers(box))
                    self.flaws.note_malformed('annotations', place, 'bbox', box, is_text)
                    boxes[index] = _NO_BOX
        return np.fromiter(chain.from_iterable(boxes), float, 4 * len(boxes)).reshape(-1, 4)

    def _take_crowd_flags(self, rows: Sequence[Row]) -> np.ndarray:
        flags = [row.iscrowd for row in rows]
        if set(map(type, flags)) & {type(...), str}:
            for index, flag in enumerate(flags, len(self.ids)):
                if flag is ...:
                    self.flaws.note(FlawKind.NO_ISCROWD, f"annotations[{index}] has no 'iscrowd'")
                elif isinstance(flag, str) and flag.lower() in ('0', 'false'):
                    detail = f'annotations[{index}] has iscrowd = {flag!r}'
                    self.flaws.note(FlawKind.ISCROWD_IS_TEXT, detail)
        return np.array([flag is not ... and bool(flag) for flag in flags], bool)

    def _judge_outlines(self, rows: Sequence[Row], image: np.ndarray) -> np.ndarray:
        if _have_only_good_polygons(rows):
            return np.full(len(rows), Outline.POLYGON, np.uint8)
        states = np.frombuffer(bytearray(map(_judge_outline, rows)), np.uint8)
        for index in np.flatnonzero((states == Outline.RLE) & (image >= 0)).tolist():
            if rows[index].segmentation['size'] != self.sizes[image[index], ::-1].tolist():
                states[index] = Outline.MALFORMED
        return states


def _have_rising_ids(rows: np.ndarray) -> bool:
    """Return True if the rows show that no id is repeated. That saves a set of all ids."""
    return bool(len(rows) and rows['is_plain'].all() and (np.diff(rows['id']) > 0).all())


def _is_box(value: object) -> bool:
    return type(value) is list and len(value) == 4 and _NUMBER.issuperset(map(type, value))


def _list_categories(rows: list[dict[str, Any]], flaws: _Flaws) -> list[Category]:
    ids, names = (flaws.take_column('categories', rows, key) for key in ('id', 'name'))
    return [
        Category(number, name, bool(row.get('isthing', True)))
        for number, name, row in zip(ids, names, rows)
    ]


def _list_images(rows: Sequence[Any], flaws: _Flaws) -> tuple[list[Id], list[str], np.ndarray]:
    """The ids, the names and the sizes."""
    ids = flaws.take_column('images', rows, 'id')
    names = flaws.take_column('images', rows, 'file_name', frozenset([str]), '')
    sides = [flaws.take_column('images', rows, key, _NUMBER, np.inf) for key in ('width', 'height')]
    sizes = np.array(sides, float).T
    if len(set(ids)) == len(ids):
        return ids, names, sizes
    flaws.note_repeats(FlawKind.REPEATED_IMAGE_ID, 'image id', ids)
    # A repeated id keeps its first place and its last entry, as in a dict.
    last = {number: index for index, number in enumerate(ids)}
    kept = list(last.values())
    return list(last), [names[index] for index in kept], sizes[kept]


def _list_segments(rows: Sequence[Row], flaws: _Flaws) -> list[dict[str, Any]]:
    """In a panoptic file, each annotation lists the objects of one image."""
    lists = flaws.take_column('annotations', rows, 'segments_info', frozenset([list]), [])
    owners = flaws.take_column('annotations', rows, 'image_id')
    return [
        {**segment, 'image_id': owner}
        for owner, segments in zip(owners, lists)
        for segment in segments
        if isinstance(segment, dict)
    ]


def _have_only_good_polygons(rows: Sequence[Row]) -> bool:
    """This is the usual case, and it is told without a call for each row."""
    masks = [row.segmentation for row in rows]
    if not rows or type(rows[0]) is not SafeRow or set(map(type, masks)) != {list}:
        return False
    return all(masks) and all(map(_is_usable_length, set(map(len, chain.from_iterable(masks)))))


def _is_usable_length(numbers: int) -> bool:
    return numbers >= 6 and not numbers % 2


def _judge_outline(row: Row) -> Outline:
    mask = row.segmentation
    if not mask:
        return Outline.ABSENT
    if type(mask) is list:
        is_usable = False
        for polygon in mask:
            if type(polygon) is not list:
                return Outline.MALFORMED
            if _is_usable_length(len(polygon)):
                if type(row) is not SafeRow and reaches(polygon, FATAL_REACH):
                    return Outline.WILD_POINT
                is_usable = True
        return Outline.POLYGON if is_usable else Outline.TOO_SHORT
    if type(mask) is not dict:
        return Outline.MALFORMED
    is_usable = isinstance(mask.get('counts'), (list, str)) and mask.get('size') is not None
    return Outline.RLE if is_usable else Outline.NO_COUNTS


def _measure_outlines(document: Document, states: np.ndarray) -> np.ndarray:
    """Polygons are independent evidence of what the four numbers of a box mean."""
    indices = np.flatnonzero(states == Outline.POLYGON)
    chosen = indices[:: max(1, len(indices) // _OUTLINES_MEASURED)]
    rows = document.decode_rows([document.annotations[index] for index in chosen])
    bounds = []
    for index, row in zip(chosen, rows):
        try:
            points = np.concatenate(row.segmentation).astype(float).reshape(-1, 2)
        except (TypeError, ValueError, OverflowError):
            continue
        bounds.append([index, *points.min(0), *points.max(0)])
    return np.array(bounds, float).reshape(-1, 5)
