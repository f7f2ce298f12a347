"""Read one YOLO label file: a class id and normalised numbers on each line."""

from __future__ import annotations

import re
from typing import Any

from mmlabelcheck.model.census import BoxFile
from mmlabelcheck.model.text import decode_text, encoding_name
from mmlabelcheck.scan.limits import MOST_LABEL_TEXT_BYTES
from mmlabelcheck.scan.storage import Storage, cause, read_bytes


def read_yolo(path: str, dialect: str, storage: Storage = None) -> BoxFile:
    """``dialect`` is 'darknet', or 'ultralytics:N' with N keypoint fields after each box."""
    try:
        text, codec = decode_text(read_bytes(path, storage, MOST_LABEL_TEXT_BYTES))
    except Exception as error:
        return BoxFile(cause(error, path))
    trainer, _, keypoints = dialect.partition(':')
    boxes: list[list[Any]] = []
    faults: list[list[Any]] = []
    if codec:
        faults.append([1, f'saved as {encoding_name(codec)}, so this line is unreadable', None])
    rows = [(n, line.split()) for n, line in enumerate(re.split(r'\r\n|\r|\n', text), 1)]
    rows = [(number, fields) for number, fields in rows if fields]
    extra = int(keypoints or 0)
    polygons = trainer == 'ultralytics' and not extra and any(len(row) > 6 for _, row in rows)
    for number, fields in rows:
        try:
            label = _class_id(fields[0], trainer)
            numbers = [_number(field) for field in fields[1:]]
            boxes.append([label, *_box(numbers, polygons, extra), False, number])
        except ValueError as error:
            faults.append([number, str(error), None])
    return BoxFile('', 1, 1, boxes, faults)


def _number(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        hint = ''
        if re.fullmatch(r'-?\d+,\d+', field):
            hint = ' (decimal comma)'
        elif re.search('[,;]', field):
            hint = ' (fields are separated by spaces)'
        raise ValueError(f'{field[:40]!r} is not a number{hint}') from None


def _class_id(field: str, trainer: str) -> int:
    value = _number(field)
    # Darknet scans the id with %d; Ultralytics reads every field as a float.
    whole = re.fullmatch(r'[+-]?\d+', field) if trainer == 'darknet' else value.is_integer()
    if not whole or abs(value) >= 2**31:
        raise ValueError(f'the class id {field[:40]!r} is not a whole number')
    return int(value)


def _box(numbers: list[float], polygons: bool, keypoints: int) -> list[float]:
    """Centre, width and height."""
    fields = len(numbers) + 1
    if not polygons:
        if len(numbers) != 4 + keypoints:
            raise ValueError(f'{fields} fields, where {5 + keypoints} are expected')
        if max(numbers[4:], default=0) > 2:  # 2 is the highest visibility flag
            raise ValueError('keypoints are in pixels, where 0..1 is expected')
        return numbers[:4]
    if len(numbers) == 4:
        raise ValueError('a box among polygons, which is read as a polygon of two points')
    if len(numbers) % 2 or len(numbers) < 6:
        raise ValueError(f'{fields} fields, but a polygon is a class id and pairs of x and y')
    xs, ys = numbers[::2], numbers[1::2]
    left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
    return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
