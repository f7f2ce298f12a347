"""YOLO: a text file for each image, with a class id and a box or a polygon on each line."""

from __future__ import annotations

import os
import re
from dataclasses import replace

import numpy as np

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Export, Item, NamedClasses, Shape
from mmlabelcheck.core.words import plural
from mmlabelcheck.formats.class_lists import exported_classes, yolo_settings
from mmlabelcheck.formats.common.export_folder import ExportFolder, left_out, size_of
from mmlabelcheck.formats.common.per_image import outlined, refuse_twins, unlabelled
from mmlabelcheck.hosts.parsing.text_files import read_text, split_lines

_A_LINE = re.compile(r'\s*\d+(\.0*)?([\s,]+[-+\d.eE]+){4,}')
_MOST_CLASSES = 100_000


def read_yolo(folder: ExportFolder) -> Export | None:
    """Its shapes are named by their ids, until ``with_names`` has been applied."""
    texts = {path: read_text(path)[0].lstrip('\ufeff') for path in folder.labels('.txt')}
    if not any(map(_A_LINE.match, texts.values())):
        return None
    settings = [read_text(path)[0] for path in yolo_settings(folder)]
    has_keypoints = any('kpt_shape' in text for text in settings)
    items, files, lost = [], [], []
    for path, text in texts.items():
        if image := folder.image_of(path):
            size = size_of(image)
            shapes = yolo_shapes(path, text, size, has_keypoints)
            items.append(Item(image, folder.split_of(image), '', shapes, size))
            files.append(path)
        elif _A_LINE.match(text):
            lost.append(path)
    refuse_twins(items, files)
    notes = left_out('label file', 'without an image', lost)
    empty = unlabelled(folder, items)
    if lost:  # they may be the labels of those images, under other names
        notes += left_out('image', 'without a label file', empty)
    elif empty:
        notes.append(f'took {plural(len(empty), "image")} without a label file as background')
        items += [Item(image, folder.split_of(image), size=size_of(image)) for image in empty]
    return Export('YOLO', items, exported_classes(folder), notes=notes)


def yolo_shapes(path: str, text: str, size: tuple[int, int], has_keypoints: bool) -> list[Shape]:
    shapes = []
    for number, line in enumerate(split_lines(text), 1):
        try:
            if fields := line.split():
                shapes.append(_shape(fields[:5] if has_keypoints else fields, size))
        except ValueError as error:
            raise CannotRun(f'{path}:{number}: {error}') from None
    return shapes


def _shape(fields: list[str], size: tuple[int, int]) -> Shape:
    try:
        label, *numbers = map(float, fields)
    except ValueError:
        raise ValueError(f'{" ".join(fields)[:60]!r} is not a class id and numbers') from None
    if not label.is_integer() or not 0 <= label < _MOST_CLASSES:
        raise ValueError(f'{fields[0]} is no class id')
    if len(numbers) < 4 or len(numbers) % 2:
        raise ValueError(f'{len(fields)} fields, where a box has 5 and a polygon 7, 9 or more')
    if not all(-0.5 <= number <= 1.5 for number in numbers):
        raise ValueError('its numbers are not fractions of the image')
    points = np.reshape(numbers, (-1, 2)) * size
    if len(points) > 2:
        return outlined(str(int(label)), [points])
    centre, sides = points
    return Shape(str(int(label)), np.r_[centre - sides / 2, sides].round(2).tolist())


def with_names(export: Export, classes: NamedClasses | None) -> Export:
    highest = max((int(shape.name) for item in export.items for shape in item.shapes), default=0)
    notes = list(export.notes)
    if classes is None:
        classes = NamedClasses([f'class_{label}' for label in range(highest + 1)], origin='ids')
        notes.append('the export names no classes; give their names with --classes')
    names = classes.names
    if list(classes.values) not in ([], list(range(len(names)))):
        raise CannotRun(
            f'the ids in {classes.origin} do not count from 0, as those of YOLO do; '
            'give the names with --classes'
        )
    if highest >= len(names):
        holder = next(i for i in export.items if any(int(s.name) == highest for s in i.shapes))
        raise CannotRun(
            f'{os.path.basename(holder.image)} has the class id {highest}, but {classes.origin} '
            f'names only {plural(len(names), "class")}, which count from 0'
        )
    items = [
        item._replace(shapes=[shape._replace(name=names[int(shape.name)]) for shape in item.shapes])
        for item in export.items
    ]
    unique = classes._replace(names=list(dict.fromkeys(names)))
    return replace(export, items=items, classes=unique, notes=notes)
