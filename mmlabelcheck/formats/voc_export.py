"""Pascal VOC: one XML file for each image."""

from __future__ import annotations

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Export, Item, Shape
from mmlabelcheck.core.reading import ReadAs
from mmlabelcheck.formats.class_lists import exported_classes
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.formats.common.export_folder import ExportFolder, size_of
from mmlabelcheck.formats.common.per_image import names_in, refuse_twins, what_is_left_out
from mmlabelcheck.formats.voc import read_voc as read_file


def read_voc(folder: ExportFolder) -> Export | None:
    items, files, lost = [], [], []
    for path in folder.labels('.xml'):
        if image := folder.image_of(path):
            items.append(Item(image, folder.split_of(path), '', voc_shapes(path), size_of(image)))
            files.append(path)
        elif read_file(Job(ReadAs('voc'), path)).boxes:
            lost.append(path)
    if not lost and not any(item.shapes for item in items):
        return None
    refuse_twins(items, files)
    classes = names_in(items, exported_classes(folder))
    return Export('Pascal VOC', items, classes, notes=what_is_left_out(folder, items, lost))


def voc_shapes(path: str) -> list[Shape]:
    """A difficult object becomes a crowd, which training and the metric pass over."""
    file = read_file(Job(ReadAs('voc'), path))
    if file.error:
        raise CannotRun(f'cannot read {path}: {file.error}')
    for fault in file.faults:
        if '<width>' not in fault.cause and '<height>' not in fault.cause:  # the image is measured
            raise CannotRun(f'{path}:{fault.line}: {fault.cause}')
    shapes = []
    for box in file.boxes:
        left, right = sorted(box.numbers[::2])
        top, bottom = sorted(box.numbers[1::2])
        corners = left, top, right - left, bottom - top
        shapes.append(Shape(str(box.category).strip(), corners, crowd=box.difficult))
    return shapes
