"""The objects of a labelling tool's export, with no config: its own names are the classes."""

from __future__ import annotations

import math
from typing import Sequence

import numpy as np

from mmlabelcheck.core.annotations import Annotations, Category
from mmlabelcheck.core.box_formats import BoxFormat, BoxLayout, KeptIn, LabelledBy
from mmlabelcheck.core.classes import ClassList
from mmlabelcheck.core.exports import VOID_NAME, Export, Item
from mmlabelcheck.core.heads import Head
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import AnnotationFiles, BoxSource, Listing, Split
from mmlabelcheck.formats.common.shapes import join_parts
from mmlabelcheck.hosts.base import number_of_classes
from mmlabelcheck.hosts.trainers.file_project import FileProject

_OBJECTS = BoxFormat('', KeptIn.EXPORT, BoxLayout.XYWH, LabelledBy.NAME)


class ObjectExport(FileProject):
    """The objects of `mmlabelcheck scan`. One label file alone comes without its image."""

    def __init__(self, path: str, export: Export, classes: int | None, has_images: bool) -> None:
        super().__init__(path)
        used = (shape.name for item in export.items for shape in item.shapes)
        names = dict.fromkeys([*(export.classes.names if export.classes else ()), *used])
        self.names = tuple(name for name in names if name != VOID_NAME)
        self.classes = classes or len(self.names) or 1
        self.sources = tuple(
            self._make_source(split, items, has_images)
            for split, items in export.by_split().items()
        )

    def _make_source(self, split: Split, items: Sequence[Item], has_images: bool) -> BoxSource:
        return BoxSource(
            key=split,
            split=split,
            kind=Setting('', 'scan'),
            classes=ClassList(Setting('', self.names, editable=False), self.names),
            listing=Listing(),
            image_reader='exif' if has_images else None,
            format=_OBJECTS,
            annotations=AnnotationFiles(loaded=_tabulate(items, self.names), has_config=has_images),
        )

    def declare(self, with_data: bool) -> Setup:
        size = number_of_classes(self.setting('--num-classes', self.classes, None))
        return Setup(self.sources, heads=(Head(Setting(size.key, size.value), 'boxes'),))


def _tabulate(items: Sequence[Item], names: Sequence[str]) -> Annotations:
    labels = {name: label for label, name in enumerate(names)}
    rows = [(at, one) for at, item in enumerate(items) for one in join_parts(item)]
    rows = [(at, shape) for at, shape in rows if shape.name in labels]
    return Annotations(
        categories=[Category(label, name) for name, label in labels.items()],
        image_ids=range(len(items)),
        image_names=[item.image for item in items],
        sizes=np.array([[side or math.inf for side in item.size] for item in items], float),
        ids=range(1, len(rows) + 1),
        image=np.array([at for at, _ in rows], int),
        category=np.array([labels[shape.name] for _, shape in rows], int),
        numbers=np.array([shape.box for _, shape in rows], float).reshape(-1, 4),
        crowd=np.array([shape.crowd for _, shape in rows], bool),
        outlines=[shape.outline for _, shape in rows],
    )
