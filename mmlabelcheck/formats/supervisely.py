"""Supervisely: a JSON file for each image, in a folder named ann."""

from __future__ import annotations

import base64
import zlib
from functools import partial
from typing import Any, Iterator, Mapping

import numpy as np

from mmlabelcheck.core.exports import Export, Shape
from mmlabelcheck.formats.coco.outlines import region_of
from mmlabelcheck.formats.common import shapes
from mmlabelcheck.formats.common.base import Format
from mmlabelcheck.formats.common.export_folder import ExportFolder, stem_of
from mmlabelcheck.formats.common.label_tables import list_image_names
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES
from mmlabelcheck.formats.common.one_file import Entry, Size, collect_entries, naming_faults
from mmlabelcheck.formats.common.per_image import require_same_size
from mmlabelcheck.formats.common.text import peek_at_ends, read_json
from mmlabelcheck.formats.masks.reader import open_image

_Json = Mapping[str, Any]


def _read_export(folder: ExportFolder) -> Export | None:
    paths = [path for path in folder.labels('.json') if folder.folders_of(path)[-1:] == ['ann']]
    if not any(b'"classTitle"' in peek_at_ends(path) for path in paths):
        return None
    names = []
    for path in folder.named('meta.json')[:1]:
        with naming_faults(path):
            names = [str(one['title']) for one in read_json(path)['classes']]
    # Both a.jpg.json and the older a.json belong to a.jpg.
    entries = [Entry(p, list_image_names(stem_of(p)), partial(_read_shapes, p)) for p in paths]
    return collect_entries(folder, SUPERVISELY.name, entries, names)


def _read_shapes(path: str, size: Size) -> Iterator[Shape | str]:
    document = read_json(path)
    require_same_size(path, (int(document['size']['width']), int(document['size']['height'])), size)
    return (_read_shape(one, size) for one in document['objects'])


def _read_shape(entry: _Json, size: Size) -> Shape | str:
    name = str(entry['classTitle'] or '')
    if not name.strip():
        raise ValueError('an object has no classTitle, so its class is unknown')
    if entry.get('bitmap'):
        left, top = map(int, entry['bitmap']['origin'])
        patch = _decode_bitmap(entry['bitmap']['data'])
        return shapes.make_painted_shape(name, shapes.place_patch(patch, left, top, size))
    kind = str(entry.get('geometryType') or 'polygon').strip().lower()
    if kind in ('point', 'line', 'graph'):
        return kind
    if kind not in ('rectangle', 'polygon'):
        raise ValueError(f'an object is a {kind!r}; only rectangles, polygons and bitmaps are read')
    points = shapes.read_points(entry['points']['exterior'])
    if kind == 'rectangle' or len(points) == 2:  # Its second corner is the last pixel inside.
        return shapes.make_box_shape(name, [points.min(0), points.max(0) + 1])
    if len(points) < 3:
        return 'point'
    if not (holes := entry['points'].get('interior')):
        return shapes.make_outlined_shape(name, [points])
    inside, outside = (
        region_of([shapes.read_points(one).ravel() for one in part], size, with_border=False)
        for part in ([points], holes)
    )
    return shapes.make_painted_shape(name, inside & ~outside)


def _decode_bitmap(text: str) -> np.ndarray:
    """It is a PNG file that is compressed once more. Its opaque pixels are the object."""
    image = open_image(zlib.decompressobj().decompress(base64.b64decode(text), MOST_IMAGE_BYTES))
    if image.mode in ('LA', 'RGBA') or 'transparency' in image.info:
        return np.asarray(image.convert('RGBA'))[..., 3] > 0
    return np.asarray(image.convert('L')) > 0


SUPERVISELY = Format('Supervisely', read_export=_read_export)
