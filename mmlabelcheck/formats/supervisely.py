"""Supervisely: a JSON file for each image, in a folder named ann."""

from __future__ import annotations

import base64
import math
import zlib
from functools import partial
from typing import Any, Mapping, Sequence

import numpy as np

from mmlabelcheck.core.exports import Export, Painting, Shape
from mmlabelcheck.formats.common import shapes
from mmlabelcheck.formats.common.base import Format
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
from mmlabelcheck.formats.common.export_folder import ExportFolder, name_own_image
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES
from mmlabelcheck.formats.common.outlines import region_of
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
    entries = list_own_entries(folder, paths, _read_entry)
    painting = Painting(is_in_order=True)
    return collect_entries(folder, SUPERVISELY.name, entries, lambda: names, painting)


def _read_entry(path: str) -> Entry:
    document = read_json(path)
    size = read_size(document['size']['width'], document['size']['height'])
    read = partial(_read_shapes, document['objects'])
    return Entry(path, name_own_image(path)[::-1], read, drawn_on=size)


def _read_shapes(figures: Sequence[_Json], size: Size) -> list[Shape | Skipped]:
    return [_read_shape(require_name(one['classTitle']), one, size) for one in figures]


def _read_shape(name: str, figure: _Json, size: Size) -> Shape | Skipped:
    """All its points are pixels, and those on a border are inside."""
    if figure.get('bitmap'):
        left, top = map(int, figure['bitmap']['origin'])
        patch = _decode_bitmap(figure['bitmap']['data'])
        return shapes.make_painted_shape(name, shapes.place_patch(patch, left, top, size))
    kind = str(figure.get('geometryType') or 'polygon').strip().lower()
    if kind == 'multipolygon':
        return _read_polygons(name, figure['parts'], size)
    if kind == 'oriented_bbox':
        return shapes.turn_box(_read_box(name, figure['points']), math.degrees(figure['angle']))
    if kind not in ('rectangle', 'polygon'):
        return Skipped(f'{kind} figure', is_understood=kind in ('point', 'line', 'graph'))
    points = figure['points']['exterior']
    if kind == 'rectangle' or len(points) == 2:
        return _read_box(name, points)
    if len(points) < 2:
        return Skipped('point figure')
    return _read_polygons(name, [figure['points']], size)


def _read_box(name: str, pixels: Any) -> Shape:
    points = shapes.read_points(pixels)
    return shapes.make_box_shape(name, [points.min(0), points.max(0) + 1])


def _read_polygons(name: str, parts: Sequence[_Json], size: Size) -> Shape:
    """A polygon of COCO can have no holes, so an object with holes is painted."""

    def outline(pixels: Any) -> np.ndarray:
        return shapes.outline_pixels(shapes.read_points(pixels))

    def paint(polygons: Sequence[Any]) -> np.ndarray:
        return region_of([outline(one).ravel() for one in polygons], size, with_border=False)

    if not any(part.get('interior') for part in parts):
        return shapes.make_outlined_shape(name, [outline(part['exterior']) for part in parts])
    region = np.zeros(size[::-1], bool)
    for part in parts:
        region |= paint([part['exterior']]) & ~paint(part.get('interior') or ())
    return shapes.make_painted_shape(name, region)


def _decode_bitmap(text: str) -> np.ndarray:
    """It is a PNG file, which is mostly compressed once more."""
    data = base64.b64decode(text)
    if not data.startswith(b'\x89PNG'):
        data = zlib.decompressobj().decompress(data, MOST_IMAGE_BYTES)
    return shapes.find_opaque(open_image(data))


SUPERVISELY = Format('Supervisely', read_export=_read_export)
