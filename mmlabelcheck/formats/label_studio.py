"""Label Studio's own JSON, in full or as JSON-MIN. Its positions are percentages."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any, Iterator, Mapping, Sequence

import numpy as np

from mmlabelcheck.core.exports import Export, Shape
from mmlabelcheck.core.words import plural
from mmlabelcheck.formats.common import shapes
from mmlabelcheck.formats.common.base import Format
from mmlabelcheck.formats.common.export_folder import ExportFolder, stem_of
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES
from mmlabelcheck.formats.common.one_file import Entry, Size, collect_entries, naming_faults
from mmlabelcheck.formats.common.text import peek_at_ends, read_json

_Json = Mapping[str, Any]
_MARKS = re.compile(rb'"(rectangle|polygon|ellipse|brush)labels"|"from_name"|"was_cancelled"')
_UPLOAD_PREFIX = re.compile(r'(?<=/)[0-9a-f]{8}-(?=[^/]+$)')


def _read_export(folder: ExportFolder) -> Export | None:
    entries, rivals = [], 0
    for path in folder.labels('.json'):
        if folder.has_image(stem_of(path)) or not _MARKS.search(peek_at_ends(path)):
            continue
        tasks = read_json(path)
        with naming_faults(path):
            for task in tasks if isinstance(tasks, list) else [tasks]:
                annotations = _list_annotations(task)
                rivals += len(annotations) > 1
                if annotations:
                    read = partial(_read_shapes, annotations[-1])
                    entries.append(Entry(path, _name_image(task), read))
    export = collect_entries(folder, LABEL_STUDIO.name, entries)
    if export and rivals:
        note = (
            f'{plural(rivals, "task")} had several annotations; took the ground truth or the last'
        )
        return replace(export, notes=[*export.notes, note])
    return export


def _name_image(task: _Json) -> list[str]:
    """An upload gets a prefix, which the user's own copy of the image lacks."""
    texts = [text for text in task.get('data', task).values() if isinstance(text, str)]
    paths = [text if '?d=' in text else text.partition('?')[0] for text in texts]
    for path in (path for path in paths if path.lower().endswith(IMAGE_SUFFIXES)):
        return [path.rpartition('?d=')[2], _UPLOAD_PREFIX.sub('', path)]
    raise ValueError(f'the task {task.get("id")} names no image')


def _list_annotations(task: _Json) -> list[Sequence[_Json]]:
    """Each is a list of regions. The one that counts comes last."""
    if 'data' not in task:  # JSON-MIN
        lists = [value for value in task.values() if isinstance(value, list)]
        regions = [region for one in lists for region in one if isinstance(region, dict)]
        return [regions] if regions or task.get('annotation_id') else []
    every = task.get('annotations') or task.get('completions') or []
    done = [one for one in every if not one.get('was_cancelled')]
    done.sort(key=lambda one: (bool(one.get('ground_truth')), one.get('updated_at') or ''))
    return [_join_regions(one['result']) for one in done]


def _join_regions(results: Sequence[_Json]) -> list[_Json]:
    """A shape and its class may be two results with one id."""
    regions: dict[object, dict[str, Any]] = defaultdict(dict)
    for number, result in enumerate(results):
        regions[result.get('id', number)].update(result.get('value') or {})
    return list(regions.values())


def _read_shapes(regions: Sequence[_Json], size: Size) -> Iterator[Shape | str]:
    for region in filter(None, regions):
        names = [name for key in region if key.endswith('labels') for name in region[key]]
        if not names:
            yield 'unnamed region' if {'x', 'points', 'rle'} & set(region) else 'answer'
        for name in names:
            yield _read_shape(str(name), region, size)


def _read_shape(name: str, region: _Json, size: Size) -> Shape | str:
    def scale(numbers: Any) -> np.ndarray:
        return shapes.read_points(numbers) * size / 100

    if 'rle' in region:
        return shapes.make_painted_shape(name, _decode_brush(region['rle'], size))
    if 'points' in region:
        return shapes.make_outlined_shape(name, [scale(region['points'])])
    if 'height' not in region and 'radiusX' not in region:
        return 'point'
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
