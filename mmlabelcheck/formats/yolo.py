"""Read one YOLO label file: a class id and normalised numbers on each line."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Callable, NamedTuple

from mmlabelcheck.core.annotations import BoxFile, LineFault, StoredBox
from mmlabelcheck.formats.common.base import Job, Reader, dump_box_file, load_box_file
from mmlabelcheck.formats.common.fields import number
from mmlabelcheck.formats.common.limits import MOST_LABEL_TEXT_BYTES
from mmlabelcheck.formats.common.storage import read_bytes, read_failure
from mmlabelcheck.formats.common.text import decode_text, encoding_name


class _Keypoints(NamedTuple):
    """Those after each box: x, y, and perhaps a flag for visibility."""

    amount: int
    fields: int


_NO_KEYPOINTS = _Keypoints(0, 2)


def read_darknet(job: Job) -> BoxFile:
    return _read(job, _scanned_id, knows_polygons=False)


def read_ultralytics(job: Job) -> BoxFile:
    """The job's option is the kpt_shape, as in '17x3'."""
    keypoints = _Keypoints(*map(int, (job.read_as.option or '0x2').split('x')))
    return _read(
        job, _class_id, not keypoints.amount, keypoints, fine_codec='utf-8-sig', drops_repeats=True
    )


def _read(
    job: Job,
    class_id: Callable[[str], int],
    knows_polygons: bool,
    keypoints: _Keypoints = _NO_KEYPOINTS,
    fine_codec: str = '',
    drops_repeats: bool = False,
) -> BoxFile:
    try:
        text, codec = decode_text(read_bytes(job.path, job.storage, MOST_LABEL_TEXT_BYTES))
    except Exception as error:
        return BoxFile(read_failure(error, job.path))
    boxes: list[StoredBox] = []
    faults: list[LineFault] = []
    if codec and codec != fine_codec:
        faults.append(LineFault(1, f'saved as {encoding_name(codec)}, so this line is unreadable'))
    rows = [(n, line.split()) for n, line in enumerate(re.split(r'\r\n|\r|\n', text), 1)]
    rows = [(line, fields) for line, fields in rows if fields]
    polygons = knows_polygons and any(len(fields) > 6 for _, fields in rows)
    seen = set()
    for line, fields in rows:
        try:
            label, numbers = class_id(fields[0]), [number(field) for field in fields[1:]]
            box = _box(numbers, polygons, keypoints)
            if not (drops_repeats and (label, *numbers) in seen):
                boxes.append(StoredBox(label, box, difficult=False, line=line))
            seen.add((label, *numbers))
        except ValueError as error:
            faults.append(LineFault(line, str(error)))
    return BoxFile(boxes=boxes, faults=faults)


def _class_id(field: str) -> int:
    """Ultralytics reads every field as a float."""
    value = number(field)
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


def _box(numbers: list[float], polygons: bool, keypoints: _Keypoints) -> list[float]:
    """Centre, width and height."""
    fields = len(numbers) + 1
    if not polygons:
        if fields != (expected := 5 + keypoints.amount * keypoints.fields):
            raise ValueError(f'{fields} fields, where {expected} are expected')
        places = [*numbers[4 :: keypoints.fields], *numbers[5 :: keypoints.fields]]
        if max(places, default=0) > 2:
            raise ValueError('keypoints are in pixels, where 0..1 is expected')
        if not all(place <= 1.01 for place in places) or min(numbers[4:], default=0) < -0.01:
            raise ValueError('a keypoint lies outside 0..1, so the image is dropped')
        return numbers[:4]
    if len(numbers) == 4:
        raise ValueError('a box among polygons, so the image is dropped')
    if len(numbers) % 2 or len(numbers) < 6:
        raise ValueError(f'{fields} fields, but a polygon is a class id and pairs of x and y')
    xs, ys = numbers[::2], numbers[1::2]
    left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
    return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]


DARKNET_READER = Reader(
    'darknet', version=1, read=read_darknet, dump=dump_box_file, load=load_box_file
)
ULTRALYTICS_READER = replace(DARKNET_READER, name='ultralytics', version=2, read=read_ultralytics)
