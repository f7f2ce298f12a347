"""Label Studio's own JSON, in full or as JSON-MIN. Its positions are percentages."""

from __future__ import annotations

import base64
import os
import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any, Iterator, Mapping, NamedTuple, Sequence
from urllib.parse import unquote

import numpy as np

from mmlabelcheck.core.exports import Export, Shape
from mmlabelcheck.core.words import brief, plural
from mmlabelcheck.formats.common import shapes
from mmlabelcheck.formats.common.base import Format
from mmlabelcheck.formats.common.entries import (
    Entry,
    Size,
    Skipped,
    collect_entries,
    naming_faults,
    read_named_region,
    read_size,
    require_name,
)
from mmlabelcheck.formats.common.export_folder import ExportFolder, stem_of
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES
from mmlabelcheck.formats.common.text import peek_at_ends, read_json
from mmlabelcheck.formats.masks.reader import open_image

_Json = Mapping[str, Any]
_MARKS = re.compile(
    rb'"(rectangle|polygon|ellipse|brush)labels"|"from_name"|"was_cancelled"|"original_width"'
)
_UPLOAD_PREFIX = re.compile(r'(?<=/)[0-9a-f]{8}-(?=[^/]+$)')
_GEOMETRY = ('x', 'y', 'width', 'height', 'points', 'vertices', 'rle', 'imageDataURL')
_SIZE = ('original_width', 'original_height')


class _Annotation(NamedTuple):
    """One person's labels for a task."""

    regions: Sequence[_Json]
    author: str
    time: str
    is_ground_truth: bool = False


def _read_export(folder: ExportFolder) -> Export | None:
    entries, revised = [], 0
    originals = {_name_upload(name): name for name in map(os.path.basename, folder.images)}
    for path in folder.labels('.json'):
        if folder.has_image(stem_of(path)) or not _MARKS.search(peek_at_ends(path)):
            continue
        tasks = read_json(path)
        with naming_faults(path):
            # JSON-MIN has a record for each annotation, and an image may be in two tasks.
            by_image: dict[tuple[str, ...], list[_Annotation]] = defaultdict(list)
            for task in tasks if isinstance(tasks, list) else [tasks]:
                if annotations := _list_annotations(task):
                    by_image[_name_image(task, originals)] += annotations
            for names, annotations in by_image.items():
                current = _select_current(annotations)
                revised += len(current) < len(annotations)
                entries += [_make_entry(path, names, one.regions) for one in current]
    export = collect_entries(folder, LABEL_STUDIO.name, entries)
    if export and revised:
        note = (
            f'{plural(revised, "task")} had several annotations; took the ground truth or the last'
        )
        return replace(export, notes=[*export.notes, note])
    return export


def _name_upload(name: str) -> str:
    """Return the name that Label Studio gives to an uploaded file, without its prefix."""
    return re.sub(r'[^-\w.]', '', name.strip().replace(' ', '_'))


def _name_image(task: _Json, originals: Mapping[str, str]) -> tuple[str, ...]:
    """Return the names that its image may have. The user's own copy has its first name."""
    texts = [text for text in task.get('data', task).values() if isinstance(text, str)]
    paths = [text if '?d=' in text else text.partition('?')[0] for text in texts]
    for path in (path for path in paths if path.lower().endswith(IMAGE_SUFFIXES)):
        bare = _UPLOAD_PREFIX.sub('', path)
        original = originals.get(unquote(bare).rpartition('/')[2], bare)
        return path.rpartition('?d=')[2], bare, original
    raise ValueError(f'the task {task.get("id")} names no image')


def _list_annotations(task: _Json) -> list[_Annotation]:
    if 'data' not in task:  # JSON-MIN
        lists = [value for value in task.values() if isinstance(value, list)]
        regions = [region for one in lists for region in one if isinstance(region, dict)]
        # A shape and its class may be two results. Here, only their places link them.
        named = {_locate(region) for region in regions if _list_names(region)}
        regions = [one for one in regions if _list_names(one) or _locate(one) not in named]
        annotation = _Annotation(regions, str(task.get('annotator')), task.get('updated_at') or '')
        return [annotation] if regions or task.get('annotation_id') else []
    return [
        _Annotation(
            _join_regions(one['result']),
            str(one.get('completed_by')),
            one.get('updated_at') or '',
            bool(one.get('ground_truth')),
        )
        for one in task.get('annotations') or task.get('completions') or []
        if not one.get('was_cancelled') and not one.get('skipped')
    ]


def _select_current(annotations: Sequence[_Annotation]) -> list[_Annotation]:
    """Return the ground truth, or else the last annotation of each person. The latest is last."""
    in_order = sorted(annotations, key=lambda one: one.time)
    truths = [one for one in in_order if one.is_ground_truth]
    by_author = {one.author: one for one in in_order}
    return truths[-1:] or [one for one in in_order if by_author[one.author] is one]


def _join_regions(results: Sequence[_Json]) -> list[_Json]:
    """A shape and its class may be two results with one id."""
    regions: dict[object, dict[str, Any]] = defaultdict(dict)
    for number, result in enumerate(results):
        size = {key: result[key] for key in _SIZE if key in result}
        regions[result.get('id', number)].update(result.get('value') or {}, **size)
    shapes = [result for result in results if _locate(result.get('value') or {})]
    if len({(one.get('to_name'), one.get('item_index')) for one in shapes}) > 1:
        raise ValueError('a task has labels on several images, and only one is read')
    return list(regions.values())


def _locate(region: _Json) -> str:
    """Return its geometry as a text, which is empty for an answer about the whole image."""
    return ' '.join(str(region[key]) for key in _GEOMETRY if key in region)


def _list_names(region: _Json) -> list[str]:
    lists = [value for key, value in region.items() if key.endswith('labels')]
    if not all(isinstance(one, list) for one in lists):
        raise ValueError(f'an object has {brief(lists[0])} where a list of classes belongs')
    return [require_name(name) for one in lists for name in one]


def _make_entry(path: str, names: Sequence[str], regions: Sequence[_Json]) -> Entry:
    size = max((read_size(*map(region.get, _SIZE)) for region in regions), default=(0, 0))
    return Entry(path, names, partial(_read_shapes, regions), drawn_on=size, is_relative=True)


def _read_shapes(regions: Sequence[_Json], size: Size) -> Iterator[Shape | Skipped]:
    for region in filter(None, regions):
        names = _list_names(region)
        if not _locate(region):
            yield Skipped('answer', is_understood=not names)
        else:
            yield from read_named_region(names, partial(_read_shape, region=region, size=size))


def _read_shape(name: str, region: _Json, size: Size) -> Shape | Skipped:
    def scale(numbers: Any) -> np.ndarray:
        return shapes.read_points(numbers) * size / 100

    if 'rle' in region:
        return shapes.make_painted_shape(name, _decode_brush(region['rle'], size))
    if 'imageDataURL' in region:
        return shapes.make_painted_shape(name, _decode_bitmask(region['imageDataURL'], size))
    if 'points' in region:
        return shapes.make_outlined_shape(name, [scale(region['points'])])
    if 'vertices' in region:
        return Skipped('vector', is_understood=False)
    if 'height' not in region and 'radiusX' not in region:
        return Skipped('point', is_understood='rectanglelabels' not in region)
    # Both kinds of shape turn around their x and y, which is a corner or the centre.
    pivot, degrees = scale([region['x'], region['y']]), region.get('rotation') or 0
    if 'radiusX' in region:
        points = shapes.outline_ellipse(pivot, scale([region['radiusX'], region['radiusY']]))
    else:
        points = shapes.outline_rectangle(
            [pivot, pivot + scale([region['width'], region['height']])]
        )
        if not degrees:
            return shapes.make_box_shape(name, points)
    return shapes.make_outlined_shape(name, [shapes.rotate_points(points, degrees, pivot)])


def _decode_bitmask(url: str, size: Size) -> np.ndarray:
    """It is a PNG file of the whole image, whose opaque pixels are the object."""
    image = open_image(base64.b64decode(url.partition(',')[2]))
    if image.size != size:
        raise ValueError(
            'a bitmask has {} x {} pixels, which the image has not'.format(*image.size)
        )
    return shapes.find_opaque(image)


def _decode_brush(data: Sequence[int], size: Size) -> np.ndarray:
    """The bytes are a stream of bits, with runs over the red, green, blue and alpha of each pixel.

    Its head has the number of values, their width, and four widths for the lengths of runs.
    """
    bits, place = ''.join(f'{byte:08b}' for byte in bytes(map(int, data))), 0

    def take(count: int) -> int:
        nonlocal place
        place += count
        return int(bits[place - count : place], 2)

    total, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1]:
        raise ValueError(f'a brush mask has {total // 4:,} pixels, which the image has not')
    values, filled = np.zeros(total, np.uint8), 0
    while filled < total:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        run = take(value_bits) if repeats else [take(value_bits) for _ in range(length)]
        values[filled : filled + length] = run
        filled += length
    return values[3::4].reshape(size[::-1]) > 127


LABEL_STUDIO = Format('Label Studio JSON', read_export=_read_export)
