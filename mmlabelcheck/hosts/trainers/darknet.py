"""Darknet YOLO: the .data file, its .names and image lists, and the model's .cfg."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from mmlabelcheck.hosts.base import MOST_CLASSES, Trainer
from mmlabelcheck.hosts.parsing.lists import lines_of, read_pairs, try_listing
from mmlabelcheck.hosts.parsing.text_files import read_text, shown, split_lines
from mmlabelcheck.hosts.trainers.file_project import FileProject, stock_note
from mmlabelcheck.model.box_formats import DARKNET
from mmlabelcheck.model.classes import ClassList
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.heads import Head, Tied
from mmlabelcheck.model.setting import Setting
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import BoxSource, Listing, Split
from mmlabelcheck.model.text import encoding_name

_LABEL_FOLDERS = re.compile(r'(^|/)(?:images/((?:train|val)201[47])|JPEGImages)/')
_BOX_FIELDS = {'yolo': 5, 'Gaussian_yolo': 9}


class Section(NamedTuple):
    """A [section] of a .cfg file, or a whole .data file."""

    name: str
    line: int
    options: dict[str, tuple[str, int]]  # value and line


def sections(path: str) -> list[Section]:
    """Darknet takes the first of repeated keys, and removes all white space from a line."""
    text, codec = read_text(path)
    if codec.startswith('utf'):
        raise CannotRun(f'{path}:1: saved as {encoding_name(codec)}, so Darknet misreads this line')
    found = [Section('', 1, {})]
    for number, raw in enumerate(split_lines(text), 1):
        line = re.sub(r'\s', '', raw)
        if line.startswith('['):
            found.append(Section(line.strip('[]'), number, {}))
        elif '=' in line and line[0] not in '#;':
            key, _, value = line.partition('=')
            found[-1].options.setdefault(key, (value, number))
    return found


def label_path(image: str) -> str:
    moved = _LABEL_FOLDERS.sub(lambda m: f'{m[1]}labels/{m[2] + "/" if m[2] else ""}', image, 1)
    return os.path.splitext(moved)[0] + '.txt'


class Darknet(FileProject):
    """A .data file, with the .cfg if one is given."""

    def __init__(self, path: str, root: str | None = None, model: str | None = None) -> None:
        super().__init__(path, root)
        self.data = sections(path)[0]
        self.model = shown(model) if model else None
        self.layers = sections(model) if model else []
        if 'train' not in self.data.options:
            raise CannotRun(f'{path} has no line train = ...')

    def _number(self, section: Section, name: str, default: int, prefix: str = '') -> Setting:
        text, line = section.options.get(name, (str(default), section.line))
        digits = re.match(r'[+-]?\d{1,9}', text)  # as atoi reads it
        file, absent = self.model if prefix else self.file, name not in section.options
        return self.setting(prefix + name, int(digits.group()) if digits else 0, line, file, absent)

    def _heads(self) -> list[Head]:
        heads = [Head(self._number(self.data, 'classes', 20), 'boxes', exact=True)]
        for index, layer in enumerate(self.layers):
            if layer.name not in (*_BOX_FIELDS, 'region'):
                continue
            prefix = f'[{layer.name}]#{len(heads)} '
            anchors = self._number(layer, 'num', 1, prefix).value
            if 'mask' in layer.options and layer.name != 'region':
                anchors = len(layer.options['mask'][0].split(','))
            fields = (
                _BOX_FIELDS.get(layer.name) or self._number(layer, 'coords', 4, prefix).value + 1
            )
            before, tied = self.layers[index - 1], []
            if before.name in ('convolutional', 'conv'):
                filters = self._number(before, 'filters', 1, f'[convolutional] before {prefix}')
                tied = [Tied(filters, anchors, anchors * fields)]
            heads.append(
                Head(
                    self._number(layer, 'classes', 20, prefix),
                    'boxes',
                    tied=tuple(tied),
                    exact=True,
                )
            )
        if self.model and len(heads) == 1:
            raise CannotRun(f'{self.model} has no [yolo] or [region] layer')
        return heads

    def _classes(self, count: Setting) -> ClassList:
        if 'names' not in self.data.options:
            return ClassList(count, tuple(map(str, range(min(count.value, MOST_CLASSES)))))
        path = self.locate(self.data.options['names'][0])
        names = [line.strip() for line in lines_of(path)[0]]
        while names and not names[-1]:
            names.pop()
        return ClassList(
            Setting('names', tuple(names), shown(path), 1, editable=False), tuple(names)
        )

    def _listing(self, file: str) -> Listing:
        listing = read_pairs(self.locate(file), self.locate, '\n', (1,), blank_lines_ok=True)
        return replace(listing, labels=[label_path(image) for image in listing.images])

    def _source(self, split: Split, key: str, classes: ClassList, with_data: bool) -> BoxSource:
        file = self.setting(key, *self.data.options[key])
        read = partial(self._listing, file.value)
        listing, failure = try_listing(read) if with_data else (None, None)
        return BoxSource(
            key=key,
            split=split,
            kind=Setting('', 'Darknet'),
            classes=classes,
            listing=listing,
            places=(file,),
            failure=failure,
            image_reader='raw',
            format=DARKNET,
        )

    def declare(self, with_data: bool) -> Setup:
        heads = self._heads()
        classes = self._classes(heads[0].size)
        sources = [self._source('train', 'train', classes, with_data)]
        if 'valid' in self.data.options:
            sources.append(self._source('val', 'valid', classes, with_data))
        unseen = [stock_note('Darknet', 'detector', known=True)]
        if not self.model:
            unseen.append("the model's classes and filters; give its .cfg as --model-cfg")
        return Setup(tuple(sources), heads=tuple(heads), not_checked=tuple(unseen))


DARKNET_TRAINER = Trainer(
    name='darknet',
    suffixes=('.data',),
    open=lambda path, options: Darknet(path, options.root, options.model_cfg),
    options=('root', 'model_cfg'),
)
