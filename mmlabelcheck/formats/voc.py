"""Pascal VOC: an XML file for each image, read as strictly as MMDetection's XMLDataset does."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Mapping
from xml.etree.ElementTree import Element, tostring
from xml.parsers import expat

from mmlabelcheck.core.annotations import BoxFile, LineFault, StoredBox
from mmlabelcheck.core.box_formats import BoxFormat, BoxLayout, Fate, KeptIn, LabelledBy
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Export, Shape
from mmlabelcheck.core.reading import ReadFailure
from mmlabelcheck.formats.common.base import Format, Job, make_box_reader
from mmlabelcheck.formats.common.class_lists import list_exported_names
from mmlabelcheck.formats.common.entries import (
    Entry,
    collect_entries,
    list_own_entries,
    naming_faults,
    read_size,
)
from mmlabelcheck.formats.common.export_folder import ExportFolder, name_own_image
from mmlabelcheck.formats.common.limits import MOST_LABEL_TEXT_BYTES
from mmlabelcheck.formats.common.shapes import turn_box
from mmlabelcheck.formats.common.storage import read_bytes, read_failure
from mmlabelcheck.formats.common.text import read_file
from mmlabelcheck.formats.common.xml_tree import parse_xml

VOC_BOXES = BoxFormat(
    reader='voc',
    kept_in=KeptIn.FILE_PER_IMAGE,
    layout=BoxLayout.XYXY,
    labelled_by=LabelledBy.NAME,
    drops=(Fate.CLASS_NOT_LISTED,),
    counts_from_one=True,
    size_only_filters=True,
)
_CORNERS = ('xmin', 'ymin', 'xmax', 'ymax')
_FLAGS = {'': False, 'unspecified': False, 'false': False, 'true': True}  # Tools write these too.


class _Fault(Exception):
    """An element that the loader fails on."""

    def __init__(self, element: Element, text: str) -> None:
        self.element, self.text = element, text


def read_voc(job: Job) -> BoxFile:
    try:
        data = read_bytes(job.path, job.storage, MOST_LABEL_TEXT_BYTES)
        if not data:
            return BoxFile(ReadFailure('empty file'))
        root, lines = parse_xml(data)
    except expat.ExpatError as error:
        hint = '' if data.isascii() else '; if it is not saved as UTF-8, save it as UTF-8'
        return BoxFile(ReadFailure(f'not valid XML: {error}{hint}'))
    except (ValueError, LookupError) as error:
        text = f"Python's XML parser cannot read its encoding ({error}); save it as UTF-8"
        return BoxFile(ReadFailure(text))
    except Exception as error:
        return BoxFile(read_failure(error, job.path))

    boxes: list[StoredBox] = []
    faults: list[LineFault] = []
    width = height = float('inf')  # without <size>, the loader measures the image
    try:
        if (size := root.find('size')) is not None:
            width, height = (float(_number(size, tag, whole=True)) for tag in ('width', 'height'))
    except _Fault as fault:
        faults.append(LineFault(lines[fault.element], fault.text))
    for item in root.findall('object'):
        name = None
        try:
            name = _child(item, 'name').text or ''
            hard = item.find('difficult') is not None and _number(item, 'difficult', whole=True)
            box = _child(item, 'bndbox')
            corners = [_number(box, tag) for tag in _CORNERS]
            boxes.append(StoredBox(name, corners, difficult=bool(hard), line=lines[item]))
        except _Fault as fault:
            faults.append(LineFault(lines[fault.element], fault.text, name))
    return BoxFile(width=width, height=height, boxes=boxes, faults=faults)


def _child(parent: Element, tag: str) -> Element:
    child = parent.find(tag)
    if child is None:
        near = [other.tag for other in parent if other.tag.lower() == tag]
        hint = f', only <{near[0]}>' if near else ''
        raise _Fault(parent, f'<{parent.tag}> has no <{tag}>{hint}')
    return child


def _number(parent: Element, tag: str, whole: bool = False) -> float:
    child = _child(parent, tag)
    text = child.text or ''
    try:
        value = float(int(text)) if whole else float(text)
        int(value)  # the loader does this, which fails on NaN and infinity
    except (ValueError, OverflowError):
        wanted = 'a whole number' if whole else 'a finite number'
        hint = ' (decimal comma)' if ',' in text else ''
        raise _Fault(child, f'<{tag}> is {text[:40]!r}, not {wanted}{hint}') from None
    return value


def _read_entry(path: str) -> Entry | None:
    """Read a file as leniently as labelling tools need it. Return None for other XML."""
    root, lines = parse_xml(read_file(path, MOST_LABEL_TEXT_BYTES))
    if root.tag != 'annotation' and root.find('object') is None:
        return None
    try:
        shapes = [_read_object(item) for item in root.findall('object')]
    except _Fault as fault:
        raise CannotRun(f'{path}:{lines[fault.element]}: {fault.text}') from None
    size = read_size(root.findtext('size/width'), root.findtext('size/height'))
    return Entry(path, name_own_image(path), lambda _: shapes, drawn_on=size)


def _read_object(item: Element) -> Shape:
    """A difficult object becomes a crowd, which training and the metric pass over."""
    name, box = (_child(item, 'name').text or '').strip(), _child(item, 'bndbox')
    if not name:
        raise _Fault(item, 'the <name> of an object is empty')
    left, top, right, bottom = (_number(box, tag) for tag in _CORNERS)
    flag = (item.findtext('difficult') or '').strip().lower()
    is_hard = _FLAGS[flag] if flag in _FLAGS else bool(_number(item, 'difficult'))
    shape = Shape(name, (left, top, right - left, bottom - top), crowd=is_hard)
    # CVAT writes a turned box without its turn, and the angle beside it.
    angle = item.findtext("attributes/attribute[name='rotation']/value")
    return turn_box(shape, float(angle or 0))


def rename_objects(path: str, renames: Mapping[str, str]) -> tuple[bytes, int]:
    """The new file, and the number of objects that it changes. Without any, it is a plain copy."""
    data = read_file(path, MOST_LABEL_TEXT_BYTES)
    with naming_faults(path):
        root, _ = parse_xml(data)
    names = [name for name in root.iterfind('object/name') if name.text in renames]
    for name in names:
        name.text = renames[name.text or '']
    return tostring(root, encoding='utf-8') if names else data, len(names)


def _read_export(folder: ExportFolder) -> Export | None:
    entries = list(list_own_entries(folder, folder.labels(VOC.suffix), _read_entry))
    if not any(entry.read_shapes(entry.drawn_on) for entry in entries):
        return None
    export = collect_entries(folder, VOC.name, entries, partial(list_exported_names, folder))
    return export and replace(export, crowds_are_difficult=True)


VOC = Format(
    'Pascal VOC',
    readers=[make_box_reader('voc', version=3, read=read_voc)],
    read_export=_read_export,
    suffix='.xml',
    read_entry=_read_entry,
)
