"""Turn the rows of a COCO file into columns, keeping what a loader would discard."""

from __future__ import annotations

from collections import Counter
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, Iterable, Sequence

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
from mmlabelcheck.formats.coco.repair import parse_numbers

ROWS_AT_ONCE = 500  # So few stay in the cache of the CPU until they are freed again.
_NUMBER: frozenset[type] = frozenset([int, float, bool])
_KEY: frozenset[type] = _NUMBER | {str, type(None)}
_NO_BOX = (float('nan'),) * 4
_OUTLINES_MEASURED = 200


def make_columns(path: str, document: Document) -> Annotations:
    flaws = _Flaws()
    categories = _list_categories(document.categories, flaws)
    image_ids, names, sizes = _list_images(document.images, flaws)
    first = document.decode_rows(document.annotations[:1])
    is_panoptic = bool(first) and first[0].segments_info is not ...
    if is_panoptic:
        segments = _list_segments(document.decode_rows(document.annotations), flaws)
        document = document._replace(annotations=segments, decode_rows=convert_rows)

    table = _AnnotationTable(image_ids, sizes, [entry.id for entry in categories], flaws)
    for start in range(0, len(document.annotations) or 1, ROWS_AT_ONCE):
        table.add(document.decode_rows(document.annotations[start : start + ROWS_AT_ONCE]))
    columns: dict[str, Any] = table.join_parts()
    if not is_panoptic:
        ids = table.ids
        if table.images.unknown:
            ids = [ids[index] for index in np.flatnonzero(columns['image'] >= 0)]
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

    def note_repeats(self, kind: FlawKind, what: str, values: list[Id]) -> None:
        if len(set(values)) < len(values):
            for value, count in Counter(values).items():
                if count > 1 and value is not None:
                    self.note(kind, f'{what} {value!r} occurs {count} times')

    def take_column(
        self,
        table: str,
        rows: Sequence[Row] | Sequence[dict[str, Any]],
        key: str,
        types: frozenset[type] = _KEY,
        stand_in: object = None,
        first_index: int = 0,
    ) -> list[Any]:
        """A value of another type is noted, and replaced with ``stand_in``."""
        if rows and isinstance(rows[0], Row):
            values = list(map(attrgetter(key), rows))
        else:
            values = [row.get(key, ...) for row in rows]  # type: ignore[union-attr]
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


class _AnnotationTable:
    """The columns of the annotations, which are added part by part."""

    def __init__(
        self, image_ids: list[Id], sizes: np.ndarray, category_ids: list[Id], flaws: _Flaws
    ) -> None:
        self.images, self.categories = _Index(image_ids), _Index(category_ids)
        self.sizes, self.flaws = sizes, flaws
        self.ids: list[Id] = []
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
        self.ids += ids

    def join_parts(self) -> dict[str, np.ndarray]:
        names = list(self.parts[0])
        return {name: np.concatenate([part.pop(name) for part in self.parts]) for name in names}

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


def _is_box(value: object) -> bool:
    return type(value) is list and len(value) == 4 and _NUMBER.issuperset(map(type, value))


def _list_categories(rows: list[dict[str, Any]], flaws: _Flaws) -> list[Category]:
    ids, names = (flaws.take_column('categories', rows, key) for key in ('id', 'name'))
    return [
        Category(number, name, bool(row.get('isthing', True)))
        for number, name, row in zip(ids, names, rows)
    ]


def _list_images(
    rows: list[dict[str, Any]], flaws: _Flaws
) -> tuple[list[Id], list[str], np.ndarray]:
    """The ids, the names and the sizes."""
    ids = flaws.take_column('images', rows, 'id')
    names = flaws.take_column('images', rows, 'file_name', frozenset([str]), '')
    sides = [flaws.take_column('images', rows, key, _NUMBER, np.inf) for key in ('width', 'height')]
    flaws.note_repeats(FlawKind.REPEATED_IMAGE_ID, 'image id', ids)
    # A repeated id keeps its first place and its last entry, as in a dict.
    last = {number: index for index, number in enumerate(ids)}
    kept = list(last.values())
    return list(last), [names[index] for index in kept], np.array(sides, float).T[kept]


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
