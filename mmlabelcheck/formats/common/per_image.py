"""What the formats with one label file for each image have in common."""

from __future__ import annotations

import os
from typing import Sequence

import numpy as np

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import VOID_NAME, Item, NamedClasses, Shape
from mmlabelcheck.formats.common.export_folder import ExportFolder, left_out


def outlined(name: str, polygons: Sequence[np.ndarray]) -> Shape:
    """Each polygon has a row of x and y for each corner."""
    points = np.concatenate(polygons)
    box = [*points.min(0).tolist(), *np.ptp(points, axis=0).tolist()]
    return Shape(name, box, [polygon.round(2).ravel().tolist() for polygon in polygons])


def unlabelled(folder: ExportFolder, items: Sequence[Item]) -> list[str]:
    """The images without a label file that lie beside labelled ones."""
    used = {item.image for item in items}
    folders = set(map(os.path.dirname, used))
    return [p for p in folder.images if p not in used and os.path.dirname(p) in folders]


def what_is_left_out(folder: ExportFolder, items: Sequence[Item], lost: Sequence[str]) -> list[str]:
    return [
        *left_out('label file', 'without an image', lost),
        *left_out('image', 'without a label file', unlabelled(folder, items)),
    ]


def refuse_twins(items: Sequence[Item], files: Sequence[str]) -> None:
    first: dict[str, str] = {}
    for item, file in zip(items, files):
        if first.setdefault(item.image, file) != file:
            raise CannotRun(
                f'{first[item.image]} and {file} both have labels for {item.image}; '
                'choose by a part of their path, with --labels'
            )


def names_in(items: Sequence[Item], listed: NamedClasses | None) -> NamedClasses:
    """In the order of the export's own list, and then by the alphabet."""
    used = {shape.name for item in items for shape in item.shapes} - {VOID_NAME}
    known = [name for name in listed.names if name in used] if listed else []
    return NamedClasses([*known, *sorted(used - set(known))], origin='the label files')
