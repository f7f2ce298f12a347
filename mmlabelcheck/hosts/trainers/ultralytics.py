"""Ultralytics YOLO: data.yaml, with a label file for each image."""

from __future__ import annotations

import os
from functools import partial

from mmlabelcheck.hosts.base import number_of_classes, stock_note, whole_number
from mmlabelcheck.hosts.parsing.lists import IMAGE_SUFFIXES, files_under, lines_of, try_listing
from mmlabelcheck.hosts.trainers.yaml_project import YamlProject
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.setup import SPLITS, BoxSource, ClassList, Head, Listing, Setting, Setup


def label_path(image: str) -> str:
    before, found, after = (os.sep + image).rpartition(f'{os.sep}images{os.sep}')
    moved = f'{before}{os.sep}labels{os.sep}{after}'[1:] if found else image
    return os.path.splitext(moved)[0] + '.txt'


class Ultralytics(YamlProject):
    def _classes(self) -> tuple[ClassList, str | None]:
        """The classes, and why Ultralytics refuses them, if it does."""
        names, count = self.get('names'), self.get('nc')
        if names.value is None and count.value is None:
            raise CannotRun(f'{self.file} has neither names nor nc')
        if names.value is None:
            return ClassList(count, tuple(map(str, range(number_of_classes(count).value)))), None
        if isinstance(names.value, dict):
            by_id = {str(key): str(name) for key, name in names.value.items()}
            ids = [str(number) for number in range(len(by_id))]
            gap = (
                f'the keys of names have to be 0..{len(ids) - 1}'
                if set(ids) != set(by_id)
                else None
            )
            return ClassList(
                names, tuple(by_id.values() if gap else map(by_id.__getitem__, ids))
            ), gap
        if not isinstance(names.value, (list, tuple)):
            return ClassList(names, (str(names.value),), bare_string=True), None
        return ClassList(names, tuple(map(str, names.value))), None

    def _find(self, entry: str) -> str:
        base, folder = str(self.get('path').value or ''), os.path.dirname(self.file)
        # Ultralytics also tries a path without its leading ../, which Roboflow's exports rely on.
        entries = [entry, entry[3:]] if entry.startswith('../') else [entry]
        # And it looks for a relative `path` in its datasets folder.
        bases = [base, os.path.join('datasets', base)] if base else [base]
        paths = [
            os.path.normpath(
                self.locate(os.path.join(base, one))
                if base or self.root
                else os.path.join(folder, one)
            )
            for base in bases
            for one in entries
        ]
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
            faults, list_file = (problems, path) if problems else (faults, list_file)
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

    def declare(self, with_data: bool) -> Setup:
        if self.get('masks_dir').value:
            return Setup(
                not_checked=('semantic masks (masks_dir); use `mmlabelcheck scan` on them',)
            )
        classes, refusal = self._classes()
        count, shape = self.get('nc'), self.get('kpt_shape').value
        posed = isinstance(shape, list) and len(shape) == 2 and all(type(n) is int for n in shape)
        sources = []
        for split in SPLITS:
            place = self.get(split)
            if not place.value:
                if split != 'test':
                    raise CannotRun(f'{self.file} has no {split}; Ultralytics needs train and val')
                continue
            read = partial(self._listing, place.value)
            listing, failure = try_listing(read) if with_data else (None, None)
            sources.append(
                BoxSource(
                    split,
                    split,
                    Setting('', 'Ultralytics'),
                    classes,
                    listing,
                    (classes.setting,)
                    if refusal
                    else (place, *[self.get('path')] * ('path' in self.tree)),
                    refusal or failure,
                    image_reader='exif',
                    format='ultralytics',
                    keypoint_fields=shape[0] * shape[1] if posed else 0,
                )
            )
        heads = () if count.value is None else (Head(whole_number(count), 'boxes'),)
        note = stock_note('Ultralytics', 'YOLODataset', True)
        return Setup(tuple(sources), heads=heads, not_checked=(note,))
