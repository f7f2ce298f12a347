"""Parse a COCO file: quickly with msgspec, or with Python's json, as pycocotools does.

msgspec refuses some files that json accepts, such as those with NaN. So only json decides that a
file is broken, and what is wrong with it.
"""

from __future__ import annotations

import json
import uuid
from contextlib import suppress
from typing import Any, BinaryIO, Callable, Dict, List, NamedTuple, Sequence, TypeVar, Union

import msgspec
import numpy as np
from typing_extensions import Annotated

from mmlabelcheck.core.outlines import FATAL_REACH
from mmlabelcheck.core.reading import Storage
from mmlabelcheck.formats.coco.plain_rows import NO_ROWS, scan_file
from mmlabelcheck.formats.coco.repair import NotCoco
from mmlabelcheck.formats.common.limits import MOST_DOCUMENT_BYTES, OverLimit
from mmlabelcheck.formats.common.storage import open_file
from mmlabelcheck.formats.common.text import decode_text, get_system_encoding, name_encoding_mark

Result = TypeVar('Result')
_Table = List[Dict[str, Any]]
_RawTable = List[msgspec.Raw]
_Coordinate = Annotated[float, msgspec.Meta(gt=-FATAL_REACH, lt=FATAL_REACH)]
_SafeMask = Union[List[List[_Coordinate]], Dict[str, Any], None]


class Row(msgspec.Struct, gc=False):
    """One annotation, with its values as they are stored. A missing key is ``...``."""

    id: Any = ...
    image_id: Any = ...
    category_id: Any = ...
    bbox: Any = ...
    area: Any = ...
    iscrowd: Any = ...
    ignore: Any = None
    segmentation: Any = None
    segments_info: Any = ...


class SafeRow(Row, gc=False):
    """An annotation whose polygons hold only numbers that pycocotools can draw."""

    segmentation: _SafeMask = None


class ImageRow(msgspec.Struct, gc=False):
    """One image, with its values as they are stored."""

    id: Any = ...
    file_name: Any = ...
    width: Any = ...
    height: Any = ...


class Document(NamedTuple):
    """The tables of a COCO file. The annotations are large, so they are decoded part by part."""

    categories: _Table
    images: Sequence[ImageRow] | _Table
    annotations: Sequence[Any]
    decode_rows: Callable[[Sequence[Any]], Sequence[Row]]  # It takes a part of the annotations.
    has_info: bool
    encoding: str  # It is named only if pycocotools fails on it.
    scanned: np.ndarray = NO_ROWS  # With the C extension, it has a row for each annotation.


_ImageTable = List[ImageRow]


class _Tables(msgspec.Struct):
    categories: _Table
    images: _ImageTable
    annotations: _RawTable = []
    info: Any = ...


def process_document(path: str, storage: Storage, process: Callable[[Document], Result]) -> Result:
    """``process`` is called again if msgspec refuses one of the annotations."""
    file, _ = open_file(path, storage, MOST_DOCUMENT_BYTES)
    with file:
        with suppress(msgspec.MsgspecError, OverflowError, RecursionError, UnicodeError):
            return process(parse_quickly(file))
        file.seek(0)
        return process(parse_plainly(file.read()))


def parse_quickly(file: BinaryIO) -> Document:
    """The document may still read from the file."""
    if scanned := scan_file(file):
        mark = b'["%s"]' % uuid.uuid4().hex.encode()  # It shows which list was scanned.
        document = _parse_tables(scanned.before + mark + scanned.after)
        if list(map(bytes, document.annotations[:2])) == [mark[1:-1]]:
            return document._replace(
                annotations=range(len(scanned.rows)),
                decode_rows=lambda indices: _decode_raw_rows(scanned.cut_out(indices)),
                scanned=scanned.rows,
            )
    file.seek(0)
    return _parse_tables(file.read())


def _parse_tables(data: bytes) -> Document:
    data, encoding = _convert_to_utf8(data)
    tables = msgspec.json.decode(data, type=_Tables)
    has_info = tables.info is not ...
    return Document(
        tables.categories, tables.images, tables.annotations, _decode_raw_rows, has_info, encoding
    )


def parse_plainly(data: bytes) -> Document:
    text, encoding = _decode(data)
    tables = parse(text)
    rows = tables.get('annotations', [])
    return Document(
        tables['categories'], tables['images'], rows, convert_rows, 'info' in tables, encoding
    )


def convert_rows(rows: Sequence[dict[str, Any]]) -> list[Row]:
    fields = set(Row.__struct_fields__)
    return [Row(**{key: row[key] for key in fields.intersection(row)}) for row in rows]


def _decode_raw_rows(rows: Sequence[Any]) -> Sequence[Row]:
    data = b'[' + b','.join(rows) + b']'
    try:
        return msgspec.json.decode(data, type=List[SafeRow])
    except msgspec.ValidationError:
        return msgspec.json.decode(data, type=List[Row])


def _convert_to_utf8(data: bytes) -> tuple[bytes, str]:
    if data.isascii():
        return data, ''
    text, encoding = _decode(data)
    return text.encode(), encoding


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
        raise NotCoco('not a COCO file: it holds no object with images and categories')
    for key in ('images', 'categories'):
        if key not in document:
            raise NotCoco(f'not a COCO file: the key {key!r} is missing')
    for key in ('images', 'categories', 'annotations'):
        rows = document.get(key, [])
        if not isinstance(rows, list) or any(type(row) is not dict for row in rows):
            raise NotCoco(f'not a COCO file: {key!r} is not a list of objects')
    return document
