"""CVAT's own XML, "for images" and "for video"."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from functools import partial
from typing import Iterator, Mapping, NamedTuple, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from mmlabelcheck.core.exports import Export, Painting, Shape
from mmlabelcheck.formats.common import shapes
from mmlabelcheck.formats.common.base import Format
from mmlabelcheck.formats.common.entries import (
    Entry,
    Size,
    Skipped,
    collect_entries,
    naming_faults,
    read_size,
    require_name,
)
from mmlabelcheck.formats.common.export_folder import SPLIT_WORDS, ExportFolder, stem_of
from mmlabelcheck.formats.common.text import MOST_EXPORT_BYTES, peek_at_ends, read_file
from mmlabelcheck.formats.common.xml_tree import parse_xml

_WITHOUT_AREA = ('points', 'polyline', 'skeleton', 'tag')
_FRAME = re.compile(r'frame_(\d{6,})')  # CVAT names the frames of a video so.


class _Label(NamedTuple):
    """A shape, and the element that has its class and its group. That is its track, or itself."""

    shape: Element
    owner: Element


def _read_export(folder: ExportFolder) -> Export | None:
    entries: list[Entry] = []
    names: list[str] = []
    for path in folder.labels('.xml'):
        if not folder.has_image(stem_of(path)) and b'<annotations>' in peek_at_ends(path):
            with naming_faults(path):
                root, _ = parse_xml(read_file(path, MOST_EXPORT_BYTES))
                entries += [*_list_images(path, root), *_list_frames(folder, path, root)]
            names += [name.text or '' for name in root.iterfind('meta/*/labels/label/name')]
    painting = Painting(is_in_order=True)
    return collect_entries(folder, CVAT.name, entries, lambda: [*dict.fromkeys(names)], painting)


def _make_entry(path: str, subset: str, name: str, labels: Sequence[_Label], size: Size) -> Entry:
    """A name is unique only within its subset, whose images lie in a folder of that name."""
    names = [f'{subset}/{name}' if subset else name]
    return Entry(path, names, partial(_read_shapes, labels), SPLIT_WORDS.get(subset.lower()), size)


def _list_images(path: str, root: Element) -> Iterator[Entry]:
    for image in root.iterfind('image'):
        labels = [_Label(node, node) for node in image]
        size = read_size(image.get('width'), image.get('height'))
        yield _make_entry(path, image.get('subset', ''), image.attrib['name'], labels, size)


def _list_frames(folder: ExportFolder, path: str, root: Element) -> Iterator[Entry]:
    """A track has a shape for every frame, and one that is "outside" where the object leaves."""
    subsets: dict[str, dict[int, list[_Label]]] = defaultdict(lambda: defaultdict(list))
    for track in root.iterfind('track'):
        for node in (node for node in track if node.get('outside') != '1'):
            subsets[track.get('subset', '')][int(node.attrib['frame'])].append(_Label(node, track))
    tasks = [
        *root.iterfind('meta/task'),
        *root.iterfind('meta/job'),
        *root.iterfind('meta//tasks/*'),
    ]
    for subset, frames in subsets.items():
        own = [task for task in tasks if not subset or task.findtext('subset') in (subset, '')]
        known = _name_frames(own, _list_files(folder, path, subset))
        size = (0, 0)
        if len(own) == 1:  # The videos of a project may differ in size.
            size = read_size(*(own[0].findtext(f'original_size/{s}') for s in ('width', 'height')))
        for number in sorted({*frames, *known}):
            name = known.get(number, f'frame_{number:06}.png')
            yield _make_entry(path, subset, name, frames.get(number, ()), size)


def _list_files(folder: ExportFolder, path: str, subset: str) -> list[str]:
    """Return the images of one subset that lie beside or below this XML file."""
    start = os.path.join(os.path.dirname(path), '')
    images = [image for image in folder.images if image.startswith(start)]
    inside = [image for image in images if subset in folder.folders_of(image)]
    return [image[len(start) :].replace(os.sep, '/') for image in inside or images]


def _name_frames(tasks: Sequence[Element], files: Sequence[str]) -> Mapping[int, str]:
    """Return the file of each frame that the tasks have. One without a track has no objects."""
    ranges = [_read_range(task) for task in tasks]
    if any(task.findtext('mode') == 'annotation' for task in tasks):
        # Uploaded images keep their names, and a frame is only a place in their order.
        by_number = sorted(files, key=lambda name: re.sub(r'\d+', lambda n: n[0].zfill(20), name))
        if len(tasks) > 1 or len(ranges[0]) != len(files) or by_number != sorted(files):
            raise ValueError(
                'its tracks count uploaded images, and nothing says which file is which frame. '
                'Export it as "CVAT for images"'
            )
        return dict(zip(ranges[0], by_number))
    numbers = {int(m[1]): name for name in files if (m := _FRAME.fullmatch(stem_of(name)))}
    # In a project, the frames of each task follow those of the one before.
    wanted = ranges[0] if len(ranges) == 1 else range(sum(one.stop for one in ranges))
    return {number: name for number, name in numbers.items() if number in wanted}


def _read_range(task: Element) -> range:
    start, size = (int(task.findtext(tag) or 0) for tag in ('start_frame', 'size'))
    step = int((task.findtext('frame_filter') or '').partition('=')[2] or 1)
    return range(start, start + size * step, step)


def _read_shapes(labels: Sequence[_Label], size: Size) -> Iterator[Shape | Skipped]:
    for node, owner in sorted(labels, key=lambda label: int(label.shape.get('z_order', 0))):
        shape = _read_shape(require_name(owner.get('label')), node, size)
        group = owner.get('group_id', '0')
        yield shape._replace(group=group) if isinstance(shape, Shape) and group != '0' else shape


def _read_shape(name: str, node: Element, size: Size) -> Shape | Skipped:
    def read(*keys: str) -> list[float]:
        return [float(node.attrib[key]) for key in keys]

    degrees = float(node.get('rotation', 0))
    if node.tag == 'mask':
        left, top, width, height = map(int, read('left', 'top', 'width', 'height'))
        counts = [int(count) for count in node.attrib['rle'].split(',')]
        if sum(counts) != width * height or width > size[0] + 1 or height > size[1] + 1:
            raise ValueError('the run lengths of a mask do not fit its size')
        patch = np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(height, width)
        return shapes.make_painted_shape(name, shapes.place_patch(patch, left, top, size))
    if node.tag == 'box':
        box = shapes.make_box_shape(name, read('xtl', 'ytl', 'xbr', 'ybr'))
        return shapes.turn_box(box, degrees)
    if node.tag == 'ellipse':
        points = shapes.outline_ellipse(read('cx', 'cy'), read('rx', 'ry'))
    elif node.tag == 'polygon':
        points = shapes.read_points(node.attrib['points'].replace(';', ',').split(','))
    else:
        return Skipped(f'{node.tag} label', is_understood=node.tag in _WITHOUT_AREA)
    return shapes.make_outlined_shape(name, [shapes.rotate_points(points, degrees, points.mean(0))])


CVAT = Format('CVAT XML', read_export=_read_export)
