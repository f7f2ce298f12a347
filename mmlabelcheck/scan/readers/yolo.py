"""Read one YOLO label file: a class id and normalised numbers on each line."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Callable

from mmlabelcheck.model.annotations import BoxFile, LineFault, StoredBox
from mmlabelcheck.model.text import decode_text, encoding_name
from mmlabelcheck.scan.limits import MOST_LABEL_TEXT_BYTES
from mmlabelcheck.scan.readers.base import Job, Reader, dump_box_file, load_box_file
from mmlabelcheck.scan.storage import read_bytes, read_failure


def read_darknet(job: Job) -> BoxFile:
    return _read(job, _scanned_id, knows_polygons=False, keypoints=0)


def read_ultralytics(job: Job) -> BoxFile:
    """The job's option is the number of keypoint fields after each box."""
    keypoints = int(job.read_as.option or 0)
    return _read(job, _class_id, knows_polygons=not keypoints, keypoints=keypoints)


def _read(
    job: Job, class_id: Callable[[str], int], knows_polygons: bool, keypoints: int
) -> BoxFile:
    try:
        text, codec = decode_text(read_bytes(job.path, job.storage, MOST_LABEL_TEXT_BYTES))
    except Exception as error:
        return BoxFile(read_failure(error, job.path))
    boxes: list[StoredBox] = []
    faults: list[LineFault] = []
    if codec:
        faults.append(LineFault(1, f'saved as {encoding_name(codec)}, so this line is unreadable'))
    rows = [(n, line.split()) for n, line in enumerate(re.split(r'\r\n|\r|\n', text), 1)]
    rows = [(line, fields) for line, fields in rows if fields]
    polygons = knows_polygons and any(len(fields) > 6 for _, fields in rows)
    for line, fields in rows:
        try:
            label = class_id(fields[0])
            box = _box([_number(field) for field in fields[1:]], polygons, keypoints)
            boxes.append(StoredBox(label, box, difficult=False, line=line))
        except ValueError as error:
            faults.append(LineFault(line, str(error)))
    return BoxFile(boxes=boxes, faults=faults)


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


def _class_id(field: str) -> int:
    """Ultralytics reads every field as a float."""
    value = _number(field)
    if not value.is_integer() or abs(value) >= 2**31:
        raise _no_class_id(field)
    return int(value)


def _scanned_id(field: str) -> int:
    """Darknet scans the id with %d, so 1.0 will not do."""
    value = _class_id(field)
    if not re.fullmatch(r'[+-]?\d+', field):
        raise _no_class_id(field)
    return value


def _no_class_id(field: str) -> ValueError:
    return ValueError(f'the class id {field[:40]!r} is not a whole number')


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


DARKNET_READER = Reader(
    'darknet', version=1, read=read_darknet, dump=dump_box_file, load=load_box_file
)
ULTRALYTICS_READER = replace(DARKNET_READER, name='ultralytics', read=read_ultralytics)
