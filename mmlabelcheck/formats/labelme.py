"""labelme: a JSON file of shapes for each image."""

from __future__ import annotations

import base64
import json
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.exports import Export, Item, Shape
from mmlabelcheck.core.words import plural
from mmlabelcheck.formats.coco.outlines import run_lengths
from mmlabelcheck.formats.common.base import Format
from mmlabelcheck.formats.common.export_folder import ExportFolder, size_of, stem_of
from mmlabelcheck.formats.common.per_image import collect_export, make_outlined_shape
from mmlabelcheck.formats.common.text import read_text
from mmlabelcheck.formats.masks.reader import decode

_MOST_BYTES = 2**29  # it may hold its image
_CORNERS_OF_A_CIRCLE = 48
_WITHOUT_AREA = ('point', 'points', 'line', 'linestrip')


def _read_export(folder: ExportFolder) -> Export | None:
    labelled, lost = [], []
    skipped: Counter[str] = Counter()
    for path in filter(_is_labelme, folder.labels('.json')):
        document = _load(path)
        # People rename both files, and the recorded path keeps the old name.
        names = stem_of(path) + '.jpg', str(document.get('imagePath'))
        own = names[stem_of(names[1].replace('\\', '/')) == stem_of(path)]
        if image := folder.image_for(own, path) or folder.image_for(names[1], path):
            size = size_of(image)
            shapes = _parse_shapes(path, document, size, skipped)
            labelled.append((path, Item(image, folder.split_of(path), '', shapes, size)))
        else:
            lost.append(path)
    if not labelled and not lost:
        return None
    export = collect_export(folder, LABELME.name, labelled, lost)
    notes = [f'left out {plural(n, kind)} without an area' for kind, n in skipped.items()]
    return replace(export, notes=[*export.notes, *notes])


def _read_shapes(path: str) -> list[Shape] | None:
    if not _is_labelme(path):
        return None
    document = _load(path)
    return _parse_shapes(path, document, _get_recorded_size(document), Counter())


def _is_labelme(path: str) -> bool:
    """Its shapes come before or after its image, so both ends are looked at."""
    try:
        with open(path, 'rb') as file:
            start = file.read(2**16)
            file.seek(max(0, file.seek(0, 2) - 2**16))
            ends = (start + file.read()).replace(b'\0', b'')
    except OSError:
        return False
    return b'"shapes"' in ends or b'"shape_type"' in ends


def _load(path: str) -> dict[str, Any]:
    try:
        document = json.loads(read_text(path, _MOST_BYTES))
    except CannotRun:
        raise
    except (ValueError, RecursionError) as error:
        raise CannotRun(f'cannot read {path}: {error}') from None
    if not isinstance(document, dict) or not isinstance(document.get('shapes'), list):
        raise CannotRun(f'cannot read {path}: it has no list of shapes')
    return document


def _get_recorded_size(document: dict[str, Any]) -> tuple[int, int]:
    """0 for a side that it does not give."""
    width, height = (str(document.get(key)) for key in ('imageWidth', 'imageHeight'))
    return int(width) if width.isdecimal() else 0, int(height) if height.isdecimal() else 0


def _parse_shapes(
    path: str, document: dict[str, Any], size: tuple[int, int], skipped: Counter[str]
) -> list[Shape]:
    """Shapes of one label and one group are the parts of one object."""
    recorded = _get_recorded_size(document)
    if all(recorded) and recorded != size:
        raise CannotRun(
            '{} was drawn on {} x {} pixels, but its image has {} x {}'.format(
                path, *recorded, *size
            )
        )
    parts: dict[tuple[str, object], list[Any]] = defaultdict(list)
    for number, entry in enumerate(document['shapes']):
        try:
            kind, group = entry.get('shape_type') or 'polygon', entry.get('group_id')
            if kind in _WITHOUT_AREA or (kind == 'polygon' and len(entry['points']) < 3):
                skipped[kind] += 1
            elif kind == 'mask':
                parts[str(entry['label']), ('alone', number)].append(_painted(entry, size))
            else:
                key = str(entry['label']), ('alone', number) if group is None else str(group)
                parts[key].append(_polygon(kind, np.array(entry['points'], float)))
        except Exception as error:  # any value can stand anywhere, and decoders raise all kinds
            raise CannotRun(f'{path}: cannot read shapes[{number}]: {describe(error)}') from None
    return [
        own[0] if isinstance(own[0], Shape) else make_outlined_shape(name, own)
        for (name, _), own in parts.items()
    ]


def _polygon(kind: str, points: np.ndarray) -> np.ndarray:
    if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
        raise ValueError('its points are not pairs of numbers')
    if kind == 'rectangle':
        (left, top), (right, bottom) = points.min(0), points.max(0)
        return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    if kind == 'circle':
        angles = np.linspace(0, 2 * np.pi, _CORNERS_OF_A_CIRCLE, endpoint=False)
        radius = np.linalg.norm(points[1] - points[0])
        return points[0] + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    if len(points) < 3:
        raise ValueError(f'the shape type {kind!r} is unknown')
    return points


def _painted(entry: dict[str, Any], size: tuple[int, int]) -> Shape:
    patch = np.atleast_3d(decode(base64.b64decode(entry['mask']), 'pillow'))[..., 0] > 0
    left, top = (max(0, int(number)) for number in entry['points'][0])
    region = np.zeros(size[::-1], bool)
    window = region[top : top + patch.shape[0], left : left + patch.shape[1]]
    window[:] = patch[: window.shape[0], : window.shape[1]]
    box = left, top, window.shape[1], window.shape[0]
    return Shape(str(entry['label']), box, run_lengths(region))


LABELME = Format('labelme', read_export=_read_export, suffix='.json', read_shapes=_read_shapes)
