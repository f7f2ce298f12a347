"""Ultralytics YOLO: data.yaml, with a label file for each image."""

from __future__ import annotations

import os
from functools import partial

from mmlabelcheck.hosts.base import Trainer, number_of_classes, whole_number
from mmlabelcheck.hosts.parsing.lists import IMAGE_SUFFIXES, files_under, lines_of, try_listing
from mmlabelcheck.hosts.trainers.file_project import stock_note
from mmlabelcheck.hosts.trainers.yaml_project import YamlProject
from mmlabelcheck.model.box_formats import ULTRALYTICS
from mmlabelcheck.model.classes import ClassList
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.heads import Head
from mmlabelcheck.model.setting import Setting
from mmlabelcheck.model.setup import Setup, Unread
from mmlabelcheck.model.sources import (
    SPLITS,
    AnnotationFiles,
    BoxSource,
    BuildFailure,
    Listing,
    Split,
)

_READ_AS = 'it was read as a config of Ultralytics, which needs that. --trainer chooses another'


def label_path(image: str) -> str:
    before, found, after = (os.sep + image).rpartition(f'{os.sep}images{os.sep}')
    moved = f'{before}{os.sep}labels{os.sep}{after}'[1:] if found else image
    return os.path.splitext(moved)[0] + '.txt'


class Ultralytics(YamlProject):
    """A data.yaml."""

    def _classes(self) -> tuple[ClassList, BuildFailure | None]:
        """The classes, and why Ultralytics refuses them, if it does."""
        names, count = self.get('names'), self.get('nc')
        if names.value is None and count.value is None:
            raise CannotRun(f'{self.file} has neither names nor nc; {_READ_AS}')
        if names.value is None:
            return ClassList(count, tuple(map(str, range(number_of_classes(count).value)))), None
        if isinstance(names.value, dict):
            by_id = {str(key): str(name) for key, name in names.value.items()}
            ids = [str(number) for number in range(len(by_id))]
            if set(ids) != set(by_id):
                refusal = BuildFailure(f'the keys of names have to be 0..{len(ids) - 1}')
                return ClassList(names, tuple(by_id.values())), refusal
            return ClassList(names, tuple(by_id[number] for number in ids)), None
        if not isinstance(names.value, (list, tuple)):
            return ClassList(names, (str(names.value),), bare_string=True), None
        return ClassList(names, tuple(map(str, names.value))), None

    def _find(self, entry: str) -> str:
        base = str(self.get('path').value or '')
        # Ultralytics also tries a path without its leading ../, which Roboflow's exports rely on.
        entries = [entry, entry[3:]] if entry.startswith('../') else [entry]
        if base:  # it also looks for a relative `path` in its datasets folder
            bases = [base, os.path.join('datasets', base)]
            paths = [self.locate(os.path.join(folder, one)) for folder in bases for one in entries]
        elif self.root:
            paths = [self.locate(one) for one in entries]
        else:
            paths = [os.path.join(os.path.dirname(self.file), one) for one in entries]
        paths = [os.path.normpath(path) for path in paths]
        return next(filter(os.path.exists, paths), paths[0])

    def _listing(self, entries: object) -> Listing:
        images: list[str] = []
        faults: list[tuple[int, str]] = []
        list_file = None
        for entry in entries if isinstance(entries, list) else [entries]:
            path = self._find(str(entry))
            if os.path.isdir(path):
                images += files_under(path, IMAGE_SUFFIXES)
                continue
            if not os.path.exists(path):
                raise CannotRun(f'{path} does not exist; --root says where the data lies')
            lines, problems = lines_of(path)
            if problems:
                faults, list_file = problems, path
            beside = os.path.join(os.path.dirname(path), '')
            named = [
                line.replace('/', os.sep) for line in lines if line.lower().endswith(IMAGE_SUFFIXES)
            ]
            images += [
                beside + one[2:] if one.startswith('.' + os.sep) else self.locate(one)
                for one in named
            ]
        labels = [label_path(image) for image in images]
        return Listing(images, labels, list_file=list_file, list_faults=faults)

    def _keypoint_fields(self) -> int:
        shape = self.get('kpt_shape').value
        if isinstance(shape, list) and len(shape) == 2 and all(type(n) is int for n in shape):
            return int(shape[0] * shape[1])
        return 0

    def _source(self, split: Split, with_data: bool) -> BoxSource:
        classes, refusal = self._classes()
        place = self.get(split)
        read = partial(self._listing, place.value)
        listing, failure = try_listing(read) if with_data else (None, None)
        places = (place, self.get('path')) if 'path' in self.tree else (place,)
        return BoxSource(
            key=split,
            split=split,
            kind=Setting('', 'Ultralytics'),
            classes=classes,
            listing=listing,
            places=(classes.setting,) if refusal else places,
            failure=refusal or failure,
            image_reader='exif',
            format=ULTRALYTICS,
            annotations=AnnotationFiles(reader_option=str(self._keypoint_fields())),
        )

    def declare(self, with_data: bool) -> Setup:
        if self.get('masks_dir').value:
            return Setup(
                unread=tuple(Unread(split, split) for split in SPLITS if self.get(split).value),
                not_checked=('semantic masks (masks_dir); use `mmlabelcheck scan` on them',),
            )
        sources = []
        for split in SPLITS:
            if self.get(split).value:
                sources.append(self._source(split, with_data))
            elif split != 'test':
                raise CannotRun(f'{self.file} has no {split}; {_READ_AS}')
        count = self.get('nc')
        heads = () if count.value is None else (Head(whole_number(count), 'boxes', exact=True),)
        note = stock_note('Ultralytics', 'YOLODataset', known=True)
        return Setup(tuple(sources), heads=heads, not_checked=(note,))


ULTRALYTICS_TRAINER = Trainer(
    name='ultralytics',
    suffixes=('.yaml', '.yml'),
    open=lambda path, options: Ultralytics(path, options.root),
    patterns=(r"""(^|[{,]\s*)["']?(names|nc|train)["']?\s*:""",),
)
