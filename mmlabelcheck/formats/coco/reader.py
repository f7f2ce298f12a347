"""Read a COCO file into columns, keeping what a loader would discard."""

from __future__ import annotations

import gc
import io
import json
from collections import Counter
from typing import Any, Iterable

import numpy as np

from mmlabelcheck.core.annotations import (
    UNKNOWN_ENCODING,
    Annotations,
    Category,
    Flaw,
    FlawKind,
    Id,
    Outline,
)
from mmlabelcheck.core.outlines import FATAL_REACH, reaches
from mmlabelcheck.core.reading import ReadFailure
from mmlabelcheck.core.report import MOST_SAMPLES
from mmlabelcheck.core.words import brief
from mmlabelcheck.formats.common.base import Job, Reader
from mmlabelcheck.formats.common.limits import MOST_DOCUMENT_BYTES, OverLimit
from mmlabelcheck.formats.common.storage import read_bytes, read_failure
from mmlabelcheck.formats.common.text import (
    NotUtf8,
    decode_text,
    get_system_encoding,
    name_encoding_mark,
)

_NUMBER = (int, float, bool)
_KEY = (int, float, str, bool, type(None))
_NO_BOX = (float('nan'),) * 4
_OUTLINES_MEASURED = 200


def read_coco(job: Job) -> Annotations:
    path, storage = job.path, job.storage
    collecting = gc.isenabled()
    gc.disable()  # it would walk millions of new objects again and again, and free none
    try:
        text, encoding = _decode(read_bytes(path, storage, MOST_DOCUMENT_BYTES))
        document = parse(text)
        del text
        return _Columns(path).of(document, encoding)
    except NotUtf8 as error:
        return Annotations(ReadFailure(str(error)), encoding=UNKNOWN_ENCODING)
    except ValueError as error:
        return Annotations(ReadFailure(str(error)))
    except Exception as error:
        return Annotations(read_failure(error, path))
    finally:
        if collecting:
            gc.enable()


def _decode(data: bytes) -> tuple[str, str]:
    """The text, and the name of its encoding if pycocotools fails on that."""
    if mark := name_encoding_mark(data):
        return decode_text(data), mark
    try:
        return data.decode(get_system_encoding()), ''  # This is how pycocotools opens it.
    except UnicodeDecodeError:
        return decode_text(data), 'UTF-8'


def parse(text: str) -> dict[str, Any]:
    """A COCO document whose three tables are lists of objects."""
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        if not text.strip():
            raise ValueError('empty file') from None
        place = f'line {error.lineno}, column {error.colno}'
        raise ValueError(f'not valid JSON: {error.msg} ({place})') from None
    except RecursionError:
        raise OverLimit('JSON nested more deeply than Python parses') from None
    if not isinstance(document, dict):
        raise ValueError('not a COCO file: it holds no object with images and categories')
    for key in ('images', 'categories'):
        if key not in document:
            raise ValueError(f'not a COCO file: the key {key!r} is missing')
    for key in ('images', 'categories', 'annotations'):
        rows = document.get(key, [])
        if not isinstance(rows, list) or any(type(row) is not dict for row in rows):
            raise ValueError(f'not a COCO file: {key!r} is not a list of objects')
    return document


class _Columns:
    """Turns a document's rows into columns, and notes the flaws on the way."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.flaws: dict[tuple[FlawKind, str], list[str]] = {}
        self.totals: Counter[tuple[FlawKind, str]] = Counter()

    def note(self, kind: FlawKind, detail: str, key: str = '') -> None:
        self.totals[kind, key] += 1
        if self.totals[kind, key] <= MOST_SAMPLES:
            self.flaws.setdefault((kind, key), []).append(detail)

    def column(
        self, table: str, rows: list[dict], key: str, types: tuple[type, ...], stand_in: object
    ) -> list[Any]:
        values = [row.get(key, ...) for row in rows]
        if not set(map(type, values)) <= set(types):
            for index, value in enumerate(values):
                if type(value) not in types:
                    self.malformed(table, index, key, value)
                    values[index] = stand_in
        return values

    def malformed(self, table: str, index: int, key: str, value: object) -> None:
        if value is ...:
            kind, fault = FlawKind.MISSING_KEY, f'has no {key!r}'
        else:
            kind, fault = FlawKind.WRONG_TYPE, f'has {key} = {brief(value)}'
        self.note(kind, f'{table}[{index}] {fault}', f'{table}.{key}')

    def repeats(self, kind: FlawKind, what: str, values: list[Id]) -> None:
        if len(set(values)) < len(values):
            for value, count in Counter(values).items():
                if count > 1 and value is not None:
                    self.note(kind, f'{what} {value!r} occurs {count} times')

    def of(self, document: dict[str, Any], encoding: str) -> Annotations:
        categories = self.categories(document['categories'])
        image_ids, names, sizes = self.images(document['images'])
        rows = document.get('annotations', [])
        panoptic = bool(rows) and 'segments_info' in rows[0]
        if panoptic:
            rows = self.segments(rows)

        ids = self.column('annotations', rows, 'id', _KEY, None)
        owners = self.column('annotations', rows, 'image_id', _KEY, None)
        category_ids = self.column('annotations', rows, 'category_id', _KEY, None)
        image, unknown_images = _positions(owners, image_ids)
        category, unknown_categories = _positions(category_ids, (entry.id for entry in categories))
        if not panoptic:
            listed = ids if not unknown_images else [ids[i] for i in np.flatnonzero(image >= 0)]
            self.repeats(FlawKind.REPEATED_ANNOTATION_ID, 'annotation id', listed)
        crowd = [row.get('iscrowd', ...) for row in rows]
        self.crowd_flags(crowd)
        outline = np.array([_outline(row.get('segmentation')) for row in rows], np.uint8)
        self.rle_sizes(rows, outline, image, sizes)
        area = np.array(self.column('annotations', rows, 'area', _NUMBER, 1), float)
        numbers = self.boxes(rows)
        return Annotations(
            encoding=encoding,
            categories=categories,
            flaws=[
                Flaw(kind, self.totals[kind, key], [(self.path, text) for text in details], key)
                for (kind, key), details in self.flaws.items()
            ],
            has_info='info' in document,
            image_ids=image_ids,
            image_names=names,
            sizes=sizes,
            ids=ids,
            image=image,
            category=category,
            numbers=numbers,
            area=area,
            crowd=np.array([flag is not ... and bool(flag) for flag in crowd], bool),
            skipped=np.array([bool(row.get('ignore')) for row in rows], bool),
            outline=outline,
            outline_bounds=_outline_bounds(rows, outline),
            unknown_categories=unknown_categories,
            unknown_images=unknown_images,
        )

    def categories(self, rows: list[dict]) -> list[Category]:
        ids = self.column('categories', rows, 'id', _KEY, None)
        names = self.column('categories', rows, 'name', _KEY, None)
        return [
            Category(number, name, bool(row.get('isthing', True)))
            for number, name, row in zip(ids, names, rows)
        ]

    def images(self, rows: list[dict]) -> tuple[list[Id], list[str], np.ndarray]:
        ids = self.column('images', rows, 'id', _KEY, None)
        names = self.column('images', rows, 'file_name', (str,), '')
        sides = [self.column('images', rows, key, _NUMBER, np.inf) for key in ('width', 'height')]
        self.repeats(FlawKind.REPEATED_IMAGE_ID, 'image id', ids)
        # A repeated id keeps its first place and its last entry, as in a dict.
        last = {number: index for index, number in enumerate(ids)}
        kept = list(last.values())
        return list(last), [names[index] for index in kept], np.array(sides, float).T[kept]

    def segments(self, rows: list[dict]) -> list[dict]:
        lists = self.column('annotations', rows, 'segments_info', (list,), [])
        owners = self.column('annotations', rows, 'image_id', _KEY, None)
        return [
            {**segment, 'image_id': owner}
            for owner, segments in zip(owners, lists)
            for segment in segments
            if isinstance(segment, dict)
        ]

    def boxes(self, rows: list[dict]) -> np.ndarray:
        boxes = [row.get('bbox', ...) for row in rows]
        try:
            array = np.array(boxes)
            if array.shape == (len(rows), 4) and array.dtype.kind in 'iuf':
                return array.astype(float)
        except ValueError:  # boxes of different lengths
            pass
        for index, box in enumerate(boxes):
            if type(box) is not list or len(box) != 4 or any(type(v) not in _NUMBER for v in box):
                self.malformed('annotations', index, 'bbox', box)
                boxes[index] = _NO_BOX
        return np.array(boxes, float).reshape(-1, 4)

    def crowd_flags(self, flags: list[object]) -> None:
        if set(map(type, flags)) & {type(...), str}:
            for index, flag in enumerate(flags):
                if flag is ...:
                    self.note(FlawKind.NO_ISCROWD, f"annotations[{index}] has no 'iscrowd'")
                elif isinstance(flag, str) and flag.lower() in ('0', 'false'):
                    self.note(
                        FlawKind.ISCROWD_IS_TEXT, f'annotations[{index}] has iscrowd = {flag!r}'
                    )

    def rle_sizes(
        self, rows: list[dict], outline: np.ndarray, image: np.ndarray, sizes: np.ndarray
    ) -> None:
        for index in np.flatnonzero((outline == Outline.RLE) & (image >= 0)):
            if rows[index]['segmentation']['size'] != sizes[image[index], ::-1].tolist():
                outline[index] = Outline.MALFORMED


def _positions(values: list[Id], keys: Iterable[Id]) -> tuple[np.ndarray, list[Id]]:
    """Each value's index among the keys, or -1; and the distinct values that are no key."""
    index = {key: position for position, key in enumerate(keys)}
    positions = np.array([index.get(value, -1) for value in values], np.int32)
    unknown = dict.fromkeys(values[at] for at in np.flatnonzero(positions < 0))
    return positions, [value for value in unknown if value is not None]


def _outline(mask: object) -> int:
    if not mask:
        return Outline.ABSENT
    if type(mask) is list:
        state = Outline.TOO_SHORT
        for polygon in mask:
            if type(polygon) is not list:
                return Outline.MALFORMED
            if len(polygon) >= 6 and not len(polygon) % 2:
                if reaches(polygon, FATAL_REACH):
                    return Outline.WILD_POINT
                state = Outline.POLYGON
        return state
    if type(mask) is not dict:
        return Outline.MALFORMED
    usable = isinstance(mask.get('counts'), (list, str)) and mask.get('size') is not None
    return Outline.RLE if usable else Outline.NO_COUNTS


def _outline_bounds(rows: list[dict], outline: np.ndarray) -> np.ndarray:
    """Polygons are independent evidence of what the four numbers of a box mean."""
    indices = np.flatnonzero(outline == Outline.POLYGON)
    bounds = []
    for index in indices[:: max(1, len(indices) // _OUTLINES_MEASURED)]:
        try:
            points = np.concatenate(rows[index]['segmentation']).astype(float).reshape(-1, 2)
        except (TypeError, ValueError, OverflowError):
            continue
        bounds.append([index, *points.min(0), *points.max(0)])
    return np.array(bounds, float).reshape(-1, 5)


def _dump(data: Annotations) -> bytes:
    arrays: dict[str, Any] = {k: v for k, v in vars(data).items() if isinstance(v, np.ndarray)}
    file = io.BytesIO()
    np.savez(file, **arrays)
    rest = {name: value for name, value in vars(data).items() if name not in arrays}
    return json.dumps(rest).encode() + b'\n' + file.getvalue()


def _load(data: bytes) -> Annotations:
    rest, _, arrays = data.partition(b'\n')
    fields = json.loads(rest)
    fields['categories'] = [Category(*entry) for entry in fields['categories']]
    fields['flaws'] = [Flaw(FlawKind(kind), *details) for kind, *details in fields['flaws']]
    return Annotations(**fields, **np.load(io.BytesIO(arrays)))


COCO_READER = Reader(
    'coco', version=2, read=read_coco, dump=_dump, load=_load, reads_documents=True
)
