"""YOLO: a text file for each image, with a class id and a box or a polygon on each line."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Iterable, NamedTuple

import numpy as np

from mmlabelcheck.core.annotations import BoxFile, LineFault, StoredBox
from mmlabelcheck.core.box_formats import BoxFormat, BoxLayout, Fate, KeptIn, LabelledBy
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Export, Item, Shape
from mmlabelcheck.core.words import plural
from mmlabelcheck.formats.common.base import Format, Job, make_box_reader
from mmlabelcheck.formats.common.class_lists import read_exported_classes, yolo_settings
from mmlabelcheck.formats.common.export_folder import ExportFolder, left_out, size_of
from mmlabelcheck.formats.common.fields import number, read_lines
from mmlabelcheck.formats.common.items import drop_rivals, list_unlabelled
from mmlabelcheck.formats.common.shapes import make_outlined_shape
from mmlabelcheck.formats.common.storage import read_failure
from mmlabelcheck.formats.common.text import MARKED_UTF_8, read_text, split_lines

DARKNET_BOXES = BoxFormat(
    reader='darknet',
    kept_in=KeptIn.FILE_PER_IMAGE,
    layout=BoxLayout.CXCYWH,
    labelled_by=LabelledBy.STORED_ID,
    drops=(Fate.NO_SUCH_CATEGORY,),
    relative=True,
    optional_files=True,
    may_skip_bad_boxes=True,
)
ULTRALYTICS_BOXES = replace(DARKNET_BOXES, reader='ultralytics', least_image_side=10)
_A_LINE = re.compile(r'\s*\d+(\.0*)?([\s,]+[-+\d.eE]+){4,}')
_MOST_CLASSES = 100_000


class _Keypoints(NamedTuple):
    """Those after each box: x, y, and perhaps a flag for visibility."""

    amount: int
    fields: int


def read_yolo(job: Job) -> BoxFile:
    """Read a file as Darknet or Ultralytics does. The job's option is the kpt_shape: '17x3'."""
    is_ultralytics = job.read_as.reader == ULTRALYTICS_BOXES.reader
    keypoints = _Keypoints(*map(int, (job.read_as.option or '0x2').split('x')))
    class_id = _class_id if is_ultralytics else _scanned_id
    try:
        lines, faults = read_lines(job, accepted_mark=MARKED_UTF_8 if is_ultralytics else '')
    except Exception as error:
        return BoxFile(read_failure(error, job.path))
    boxes: list[StoredBox] = []
    rows = [(n, line.split()) for n, line in enumerate(lines, 1)]
    rows = [(line, fields) for line, fields in rows if fields]
    knows_polygons = is_ultralytics and not keypoints.amount
    polygons = knows_polygons and any(len(fields) > 6 for _, fields in rows)
    seen = set()
    for line, fields in rows:
        try:
            label, numbers = class_id(fields[0]), [number(field) for field in fields[1:]]
            box = _box(numbers, polygons, keypoints)
            if not (is_ultralytics and (label, *numbers) in seen):  # It drops repeated lines.
                boxes.append(StoredBox(label, box, difficult=False, line=line))
            seen.add((label, *numbers))
        except ValueError as error:
            faults.append(LineFault(line, str(error)))
    return BoxFile(boxes=boxes, faults=faults)


def _class_id(field: str) -> int:
    """Ultralytics reads every field as a float."""
    value = number(field)
    if not value.is_integer() or abs(value) >= 2**31:
        raise _explain_bad_class_id(field)
    return int(value)


def _scanned_id(field: str) -> int:
    """Darknet scans the id with %d, so 1.0 will not do."""
    value = _class_id(field)
    if not re.fullmatch(r'[+-]?\d+', field):
        raise _explain_bad_class_id(field)
    return value


def _explain_bad_class_id(field: str) -> ValueError:
    return ValueError(f'the class id {field[:40]!r} is not a whole number')


def _box(numbers: list[float], polygons: bool, keypoints: _Keypoints) -> list[float]:
    """Centre, width and height."""
    fields = len(numbers) + 1
    if not polygons:
        if fields != (expected := 5 + keypoints.amount * keypoints.fields):
            raise ValueError(f'{plural(fields, "field")}, where {expected} are expected')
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


def _read_export(folder: ExportFolder) -> Export | None:
    # Labels are plain numbers, and a README beside them may have any encoding.
    texts = {path: read_text(path, errors='replace') for path in folder.labels('.txt')}
    if not any(map(_A_LINE.match, texts.values())):
        return None
    settings = [read_text(path) for path in yolo_settings(folder)]
    has_keypoints = any('kpt_shape' in text for text in settings) or _show_keypoints(texts.values())
    labelled, lost = [], []
    for path, text in texts.items():
        if image := folder.image_of(path):
            size = size_of(image)
            shapes = _parse_shapes(path, text, size, has_keypoints)
            labelled.append(Item(image, folder.split_of(image), '', shapes, size, path))
        elif _A_LINE.match(text):
            lost.append(path)
    items, _ = drop_rivals(labelled)
    notes = left_out('label file', 'without an image', lost)
    if has_keypoints:
        notes.append('used the boxes, and not the keypoints that follow them')
    empty = list_unlabelled(folder, items)
    if lost:  # they may be the labels of those images, under other names
        notes += left_out('image', 'without a label file', empty)
    elif empty:
        notes.append(f'took {plural(len(empty), "image")} without a label file as background')
        items += [Item(image, folder.split_of(image), size=size_of(image)) for image in empty]
    return Export(YOLO.name, items, read_exported_classes(folder), notes=notes, stores_ids=True)


def _show_keypoints(texts: Iterable[str]) -> bool:
    """Return True if every third number after a box is a flag for visibility: 0, 1 or 2."""
    is_visible = False
    for text in filter(_A_LINE.match, texts):
        for fields in map(str.split, split_lines(text)):
            flags = {flag.rstrip('0').rstrip('.') or '0' for flag in fields[7::3]}
            if len(fields[5:]) % 3 or not flags <= {'0', '1', '2'}:
                return False
            is_visible |= '2' in flags  # No polygon has that number.
    return is_visible


def _parse_shapes(path: str, text: str, size: tuple[int, int], has_keypoints: bool) -> list[Shape]:
    shapes = []
    for line, content in enumerate(split_lines(text), 1):
        try:
            if fields := content.split():
                shapes.append(_shape(fields[:5] if has_keypoints else fields, size))
        except ValueError as error:
            raise CannotRun(f'{path}:{line}: {error}') from None
    return shapes


def _shape(fields: list[str], size: tuple[int, int]) -> Shape:
    try:
        label, *numbers = map(float, fields)
    except ValueError:
        raise ValueError(f'{" ".join(fields)[:60]!r} is not a class id and numbers') from None
    if not label.is_integer() or not 0 <= label < _MOST_CLASSES:
        raise ValueError(f'{fields[0]} is no class id')
    if len(numbers) < 4 or len(numbers) % 2:
        raise ValueError(
            f'{plural(len(fields), "field")}, where a box has 5 and a polygon 7, 9 or more'
        )
    if not all(-0.5 <= number <= 1.5 for number in numbers):
        raise ValueError('its numbers are not fractions of the image')
    points = np.reshape(numbers, (-1, 2)) * size
    if len(points) > 2:
        return make_outlined_shape(str(int(label)), [points])
    centre, sides = points
    return Shape(str(int(label)), np.r_[centre - sides / 2, sides].round(2).tolist())


YOLO = Format(
    'YOLO',
    readers=[
        make_box_reader('darknet', version=3, read=read_yolo),
        make_box_reader('ultralytics', version=4, read=read_yolo),
    ],
    read_export=_read_export,
    suffix='.txt',
)
