"""labelme: a JSON file of shapes for each image."""

from __future__ import annotations

import base64
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.exports import Export, Item, Shape
from mmlabelcheck.core.words import plural
from mmlabelcheck.formats.common.base import Format
from mmlabelcheck.formats.common.export_folder import ExportFolder, size_of, stem_of
from mmlabelcheck.formats.common.per_image import collect_export, require_same_size
from mmlabelcheck.formats.common.shapes import (
    make_outlined_shape,
    make_painted_shape,
    outline_ellipse,
    outline_rectangle,
    place_patch,
)
from mmlabelcheck.formats.common.text import peek_at_ends, read_json
from mmlabelcheck.formats.masks.reader import decode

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
    ends = peek_at_ends(path)  # Its shapes come before or after its image.
    return b'"shapes"' in ends or b'"shape_type"' in ends


def _load(path: str) -> dict[str, Any]:
    document = read_json(path)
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
    require_same_size(path, _get_recorded_size(document), size)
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
        return outline_rectangle(points)
    if kind == 'circle':
        return outline_ellipse(points[0], [np.linalg.norm(points[1] - points[0])] * 2)
    if len(points) < 3:
        raise ValueError(f'the shape type {kind!r} is unknown')
    return points


def _painted(entry: dict[str, Any], size: tuple[int, int]) -> Shape:
    patch = np.atleast_3d(decode(base64.b64decode(entry['mask']), 'pillow'))[..., 0] > 0
    left, top = map(int, entry['points'][0])
    return make_painted_shape(str(entry['label']), place_patch(patch, left, top, size))


LABELME = Format('labelme', read_export=_read_export, suffix='.json', read_shapes=_read_shapes)
