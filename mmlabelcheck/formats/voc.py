"""Pascal VOC: an XML file for each image, read as strictly as MMDetection's XMLDataset does."""

from __future__ import annotations

from dataclasses import replace
from typing import Mapping
from xml.etree.ElementTree import Element, tostring
from xml.parsers import expat

from mmlabelcheck.core.annotations import BoxFile, LineFault, StoredBox
from mmlabelcheck.core.box_formats import BoxFormat, BoxLayout, Fate, KeptIn, LabelledBy
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Export, Shape
from mmlabelcheck.core.reading import ReadAs, ReadFailure
from mmlabelcheck.formats.common.base import Format, Job, make_box_reader
from mmlabelcheck.formats.common.export_folder import ExportFolder
from mmlabelcheck.formats.common.limits import MOST_LABEL_TEXT_BYTES
from mmlabelcheck.formats.common.one_file import naming_faults
from mmlabelcheck.formats.common.per_image import read_label_files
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
        faults.append(LineFault(lines[fault.element], fault.text, is_in_the_size=True))
    for item in root.findall('object'):
        name = None
        try:
            name = _child(item, 'name').text or ''
            hard = item.find('difficult') is not None and _number(item, 'difficult', whole=True)
            box = _child(item, 'bndbox')
            corners = [_number(box, tag) for tag in ('xmin', 'ymin', 'xmax', 'ymax')]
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


def _read_shapes(path: str) -> list[Shape]:
    """A difficult object becomes a crowd, which training and the metric pass over."""
    file = read_voc(Job(ReadAs('voc'), path))
    if file.error:
        raise CannotRun(f'cannot read {path}: {file.error}')
    for fault in file.faults:
        # A wrong size does no harm here, since the image is measured.
        if not fault.is_in_the_size:
            raise CannotRun(f'{path}:{fault.line}: {fault.cause}')
    shapes = []
    for box in file.boxes:
        left, right = sorted(box.numbers[::2])
        top, bottom = sorted(box.numbers[1::2])
        corners = left, top, right - left, bottom - top
        shapes.append(Shape(str(box.category).strip(), corners, crowd=box.difficult))
    return shapes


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
    export = read_label_files(folder, VOC.name, VOC.suffix, _read_shapes)
    return export and replace(export, crowds_are_difficult=True)


VOC = Format(
    'Pascal VOC',
    readers=[make_box_reader('voc', version=2, read=read_voc)],
    read_export=_read_export,
    suffix='.xml',
    read_shapes=_read_shapes,
)
