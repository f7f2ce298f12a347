"""CVAT's own XML, "for images" and "for video"."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from typing import Iterator, Sequence, Tuple
from xml.etree.ElementTree import Element

import numpy as np

from mmlabelcheck.core.exports import Export, Shape
from mmlabelcheck.formats.common import shapes
from mmlabelcheck.formats.common.base import Format
from mmlabelcheck.formats.common.export_folder import SPLIT_WORDS, ExportFolder, stem_of
from mmlabelcheck.formats.common.one_file import Entry, Size, collect_entries, naming_faults
from mmlabelcheck.formats.common.per_image import require_same_size
from mmlabelcheck.formats.common.text import MOST_EXPORT_BYTES, peek_at_ends, read_file
from mmlabelcheck.formats.common.xml_tree import parse_xml

_Labelled = Sequence[Tuple[str, Element]]  # Each is a class name and a shape.


def _read_export(folder: ExportFolder) -> Export | None:
    entries: list[Entry] = []
    names: list[str] = []
    for path in folder.labels('.xml'):
        if not folder.has_image(stem_of(path)) and b'<annotations>' in peek_at_ends(path):
            with naming_faults(path):
                root, _ = parse_xml(read_file(path, MOST_EXPORT_BYTES))
                entries += [*_list_images(path, root), *_list_frames(path, root)]
            names += [name.text or '' for name in root.iterfind('meta/*/labels/label/name')]
    return collect_entries(folder, CVAT.name, entries, list(dict.fromkeys(names)))


def _list_images(path: str, root: Element) -> Iterator[Entry]:
    for image in root.iterfind('image'):
        name = image.attrib['name']
        recorded = int(image.get('width', 0)), int(image.get('height', 0))
        labelled = [(node.get('label', ''), node) for node in image]
        read = partial(_read_shapes, f'{name} in {path}', recorded, labelled)
        yield Entry(path, [name], read, SPLIT_WORDS.get(image.get('subset', '').lower()))


def _list_frames(path: str, root: Element) -> Iterator[Entry]:
    """A track has a shape for every frame, and one that is "outside" where the object leaves."""
    frames = defaultdict(list)
    for track in root.iterfind('track'):
        for node in (node for node in track if node.get('outside') != '1'):
            frames[int(node.attrib['frame'])].append((track.attrib['label'], node))
    for number, labelled in sorted(frames.items()):
        yield Entry(path, [f'frame_{number:06}.png'], partial(_read_shapes, path, (0, 0), labelled))


def _read_shapes(
    place: str, recorded: Size, labelled: _Labelled, size: Size
) -> Iterator[Shape | str]:
    """Polygons of one class and one group are the parts of one object."""
    require_same_size(place, recorded, size)
    groups = defaultdict(list)
    for name, node in labelled:
        if node.tag == 'polygon' and node.get('group_id', '0') != '0':
            groups[name, node.get('group_id')].append(_read_polygon(node))
        else:
            yield _read_shape(name, node, size)
    yield from (shapes.make_outlined_shape(name, parts) for (name, _), parts in groups.items())


def _read_polygon(node: Element) -> np.ndarray:
    return shapes.read_points(node.attrib['points'].replace(';', ',').split(','))


def _read_shape(name: str, node: Element, size: Size) -> Shape | str:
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
    if node.tag == 'box' and not degrees:
        return shapes.make_box_shape(name, read('xtl', 'ytl', 'xbr', 'ybr'))
    if node.tag == 'box':
        points = shapes.outline_rectangle(read('xtl', 'ytl', 'xbr', 'ybr'))
    elif node.tag == 'ellipse':
        points = shapes.outline_ellipse(read('cx', 'cy'), read('rx', 'ry'))
    elif node.tag == 'polygon':
        points = _read_polygon(node)
    else:
        return f'{node.tag} label'
    return shapes.make_outlined_shape(name, [shapes.rotate_points(points, degrees, points.mean(0))])


CVAT = Format('CVAT XML', read_export=_read_export)
