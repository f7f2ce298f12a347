"""Change single boxes of COCO and VOC files, and keep all else as it is.

An annotation or an image is named by its index in the outcome, and a box by its corners as the
trainer loads them.
"""

from __future__ import annotations

import json
from typing import Any, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from mmlabelcheck.commands.fix.review.outcomes import Refused
from mmlabelcheck.core.outcome import BoxOutcome
from mmlabelcheck.formats.coco import repair
from mmlabelcheck.formats.common.text import read_file
from mmlabelcheck.formats.common.xml_tree import parse_xml

_VOC_CORNERS = 'xmin', 'ymin', 'xmax', 'ymax'


class CocoEditor:
    """The edits of one COCO file."""

    def __init__(self, outcome: BoxOutcome) -> None:
        self._data, self._path = outcome.data, outcome.source.annotations.file or ''
        self._document = repair.load(self._path)
        self._rows: list[Any] = self._document['annotations']
        if [row.get('id') for row in self._rows] != list(self._data.ids):
            raise Refused(f'{self._path} has malformed annotations; repair those first')
        self._last_id = max((one for one in self._data.ids if isinstance(one, int)), default=0)

    def _find_category(self, name: str) -> object:
        ids = [category.id for category in self._data.categories if category.name == name]
        if not ids:
            raise Refused(f'{self._path} has no category {name!r}')
        return ids[0]

    def rename(self, index: int, name: str) -> None:
        self._rows[index]['category_id'] = self._find_category(name)

    def move(self, index: int, box: Sequence[int]) -> None:
        width, height = box[2] - box[0], box[3] - box[1]
        self._rows[index].update(bbox=[box[0], box[1], width, height], area=width * height)

    def remove(self, index: int) -> None:
        self._rows[index] = None

    def add(self, image: int, name: str, box: Sequence[int]) -> None:
        self._last_id += 1
        ids = dict(image_id=self._data.image_ids[image], category_id=self._find_category(name))
        self._rows.append(dict(id=self._last_id, **ids, iscrowd=0, segmentation=[]))
        self.move(-1, box)

    def render(self) -> dict[str, bytes]:
        rows = [row for row in self._rows if row is not None]
        return {self._path: json.dumps({**self._document, 'annotations': rows}).encode()}


class VocEditor:
    """The edits of the VOC files of one dataset."""

    def __init__(self, outcome: BoxOutcome) -> None:
        self._data, self._offset = outcome.data, int(outcome.source.format.counts_from_one)
        self._trees: dict[int, tuple[Element, list[Element]]] = {}  # The list has the old objects.

    def _open(self, image: int) -> tuple[Element, list[Element]]:
        if image not in self._trees:
            root = parse_xml(read_file(self._data.label_files[image]))[0]
            if len(root.findall('object')) != (self._data.image == image).sum():
                raise Refused('its label file has faulty objects; repair those first')
            self._trees[image] = root, root.findall('object')
        return self._trees[image]

    def _find_object(self, index: int) -> Element:
        image = int(self._data.image[index])
        return self._open(image)[1][int((self._data.image[:index] == image).sum())]

    def rename(self, index: int, name: str) -> None:
        _set_text(self._find_object(index), 'name', name)

    def move(self, index: int, box: Sequence[int]) -> None:
        self._set_box(self._find_object(index), box)

    def remove(self, index: int) -> None:
        self._open(int(self._data.image[index]))[0].remove(self._find_object(index))

    def add(self, image: int, name: str, box: Sequence[int]) -> None:
        new = SubElement(self._open(image)[0], 'object')
        _set_text(new, 'name', name)
        _set_text(new, 'difficult', '0')
        self._set_box(new, box)

    def _set_box(self, item: Element, box: Sequence[int]) -> None:
        for tag, corner in zip(_VOC_CORNERS, box):
            _set_text(_find_child(item, 'bndbox'), tag, str(corner + self._offset))

    def render(self) -> dict[str, bytes]:
        files = self._data.label_files
        return {files[n]: tostring(root, encoding='utf-8') for n, (root, _) in self._trees.items()}


def _find_child(parent: Element, tag: str) -> Element:
    """Return the child, which is added if it is not there."""
    child = parent.find(tag)
    return SubElement(parent, tag) if child is None else child


def _set_text(parent: Element, tag: str, text: str) -> None:
    _find_child(parent, tag).text = text
