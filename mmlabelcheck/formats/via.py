"""The VGG Image Annotator, versions 1 and 2: a project file or its JSON export."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import partial
from typing import Any, Iterator, Mapping, Sequence

import numpy as np

from mmlabelcheck.core.exports import ONLY_CLASS, Export, Shape
from mmlabelcheck.formats.common import shapes
from mmlabelcheck.formats.common.base import Format
from mmlabelcheck.formats.common.class_keys import choose_class_key
from mmlabelcheck.formats.common.entries import (
    Entry,
    Size,
    Skipped,
    collect_entries,
    naming_faults,
    read_named_region,
)
from mmlabelcheck.formats.common.export_folder import ExportFolder, stem_of
from mmlabelcheck.formats.common.text import peek_at_ends, read_json

_Json = Mapping[str, Any]
_MARKS = (b'"shape_attributes"', b'"_via_img_metadata"', b'"file_attributes"')
_CLASS_ATTRIBUTES = ('class', 'label', 'category')
_LIKELY_ATTRIBUTES = ('name', 'names', 'type', 'object')
_WIDEST_GAP = 0.1  # The ends of a closed line lie within this share of its extent.


def _read_export(folder: ExportFolder) -> Export | None:
    entries = []
    for path in folder.labels('.json'):
        if folder.has_image(stem_of(path)) or not any(map(peek_at_ends(path).__contains__, _MARKS)):
            continue
        document = read_json(path)
        with naming_faults(path):
            images = list(document.get('_via_img_metadata', document).values())
            regions = [_list_regions(image) for image in images]
            attribute = _choose_attribute(folder, path, [one for own in regions for one in own])
            # A project also lists the images that nobody has looked at yet.
            entries += [
                Entry(path, [image['filename']], partial(_read_shapes, own, attribute))
                for image, own in zip(images, regions)
                if own
            ]
    return collect_entries(folder, VIA.name, entries)


def _list_regions(image: _Json) -> list[_Json]:
    regions = image['regions']
    return list(regions.values() if isinstance(regions, dict) else regions)


def _read_choices(value: object) -> list[str]:
    """A group of checkboxes is stored as a dict."""
    chosen = [key for key, is_on in value.items() if is_on] if isinstance(value, dict) else [value]
    return [str(one).strip() for one in chosen if one is not None and str(one).strip()]


def _choose_attribute(folder: ExportFolder, path: str, regions: Sequence[_Json]) -> str | None:
    """The user names the attributes, so nothing says which of them is the class."""
    values: dict[str, list[str]] = defaultdict(list)
    for region in regions:
        for key, value in region.get('region_attributes', {}).items():
            values[key] += _read_choices(value)
    used = [key for key in values if values[key]]
    # An attribute that differs for most regions is the name of one object, or a remark.
    repeated = [key for key in used if 2 * len(set(values[key])) <= len(values[key])]
    sure = [key for name in _CLASS_ATTRIBUTES for key in used if key.lower() == name][:1]
    likely = [key for key in repeated or used if key.lower() in _LIKELY_ATTRIBUTES]
    candidates = sure or likely or used
    chosen = candidates[0] if len(candidates) == 1 else None
    return choose_class_key(folder, path, values, chosen, candidates)


def _read_shapes(
    regions: Sequence[_Json], attribute: str | None, size: Size
) -> Iterator[Shape | Skipped]:
    for region in regions:
        names = [ONLY_CLASS]
        if attribute:
            names = _read_choices(region.get('region_attributes', {}).get(attribute))
        yield from read_named_region(names, partial(_read_shape, shape=region['shape_attributes']))


def _read_shape(name: str, shape: _Json) -> Shape | Skipped:
    kind = str(shape['name']).strip().lower()
    if kind == 'rect':
        x, y = shape['x'], shape['y']
        return shapes.make_box_shape(name, [x, y, x + shape['width'], y + shape['height']])
    if kind in ('circle', 'ellipse'):
        centre = shapes.read_points([shape['cx'], shape['cy']])
        radii = [shape['r']] * 2 if kind == 'circle' else [shape['rx'], shape['ry']]
        degrees = math.degrees(shape.get('theta', 0))
        points = shapes.rotate_points(shapes.outline_ellipse(centre, radii), degrees, centre)
    elif kind in ('polygon', 'polyline'):
        points = shapes.read_points(np.column_stack([shape['all_points_x'], shape['all_points_y']]))
        if len(points) < 3 or (kind == 'polyline' and not _is_closed(points)):
            return Skipped('line')
    else:
        return Skipped(f'{kind} region', is_understood=kind == 'point')
    return shapes.make_outlined_shape(name, [points])


def _is_closed(points: np.ndarray) -> bool:
    """People often draw an outline with the tool for lines, and end it where it began."""
    gap, extent = (np.linalg.norm(one) for one in (points[-1] - points[0], np.ptp(points, 0)))
    return len(points) > 3 and bool(gap <= _WIDEST_GAP * extent)


VIA = Format('VIA', read_export=_read_export)
