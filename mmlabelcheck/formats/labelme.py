"""labelme: a JSON file of shapes for each image."""

from __future__ import annotations

import base64
import os
from functools import partial
from typing import Any, Iterator, Mapping, Sequence

import numpy as np

from mmlabelcheck.core.exports import Export, Painting, Shape
from mmlabelcheck.formats.common import shapes
from mmlabelcheck.formats.common.base import Format
from mmlabelcheck.formats.common.class_lists import list_exported_names
from mmlabelcheck.formats.common.entries import (
    Entry,
    Size,
    Skipped,
    collect_entries,
    list_own_entries,
    naming_faults,
    read_size,
    require_name,
)
from mmlabelcheck.formats.common.export_folder import ExportFolder, name_own_image, stem_of
from mmlabelcheck.formats.common.text import peek_at_ends, read_json
from mmlabelcheck.formats.masks.reader import decode, open_image

_Json = Mapping[str, Any]
_WITHOUT_AREA = ('point', 'points', 'line', 'linestrip')
_POLYGONS = ('polygon', 'oriented_rectangle', 'rotation')  # X-AnyLabeling writes the last.


def _read_export(folder: ExportFolder) -> Export | None:
    paths = list(filter(_is_labelme, folder.labels('.json')))
    if not paths:
        return None
    for other in filter(folder.image_of, sorted({*folder.labels('.json')} - {*paths})):
        read_json(other)  # A file that was cut short may show no sign of its format.
    entries = list_own_entries(folder, paths, _read_entry)
    names = partial(list_exported_names, folder)
    return collect_entries(folder, LABELME.name, entries, names, Painting(True, has_borders=True))


def _is_labelme(path: str) -> bool:
    ends = peek_at_ends(path)  # Its shapes come before or after its image.
    return b'"shapes"' in ends or b'"shape_type"' in ends


def _read_entry(path: str) -> Entry | None:
    if not _is_labelme(path):
        return None
    document = read_json(path)
    if not isinstance(document['shapes'], list):
        raise ValueError('it has no list of shapes')
    # People rename both files, and the recorded path keeps the old name.
    recorded = str(document.get('imagePath'))
    is_current = stem_of(recorded.replace('\\', '/')) == stem_of(path)
    names = [recorded] if is_current else [*name_own_image(path), recorded]
    size = read_size(document.get('imageWidth'), document.get('imageHeight'))
    return Entry(path, names, partial(_read_shapes, path, document['shapes']), drawn_on=size)


def list_inner_images(folder: ExportFolder) -> Iterator[tuple[str, bytes]]:
    """Yield the images that exist only inside their label files, each with a path for it."""
    for path in folder.labels('.json'):
        if folder.has_image(stem_of(path)) or not _is_labelme(path):
            continue
        with naming_faults(path):
            document = read_json(path)
            if not document.get('imageData') or folder.image_for(document['imagePath'], path):
                continue
            data = base64.b64decode(document['imageData'])
            ending = '.jpg' if open_image(data).format in ('JPEG', 'MPO') else '.png'
        yield os.path.splitext(path)[0] + ending, data


def _read_shapes(path: str, entries: Sequence[_Json], size: Size) -> Iterator[Shape | Skipped]:
    for number, entry in enumerate(entries):
        with naming_faults(f'shapes[{number}] of {path}'):
            shape, group = _read_shape(entry, size), entry.get('group_id')
        if isinstance(shape, Shape) and group is not None:
            shape = shape._replace(group=str(group))
        yield shape


def _read_shape(entry: _Json, size: Size) -> Shape | Skipped:
    name, kind = require_name(entry['label']), entry.get('shape_type') or 'polygon'
    if kind in _WITHOUT_AREA or (kind == 'polygon' and len(entry['points']) < 3):
        return Skipped(kind)
    if kind not in ('mask', 'rectangle', 'circle', *_POLYGONS):
        return Skipped(f'{kind} shape', is_understood=False)
    if np.shape(entry['points'])[1:] != (2,):
        raise ValueError('its points are not pairs of numbers')
    points = shapes.read_points(entry['points'])
    if kind == 'mask':
        patch = np.atleast_3d(decode(base64.b64decode(entry['mask']), 'pillow'))[..., 0] > 0
        left, top = map(round, points[0].tolist())
        return shapes.make_painted_shape(name, shapes.place_patch(patch, left, top, size))
    if kind == 'rectangle':
        points = shapes.outline_rectangle(points)
    elif kind == 'circle':
        points = shapes.outline_ellipse(points[0], [np.linalg.norm(points[1] - points[0])] * 2)
    return shapes.make_outlined_shape(name, [points])


LABELME = Format('labelme', read_export=_read_export, suffix='.json', read_entry=_read_entry)
