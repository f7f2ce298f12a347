"""Darknet YOLO: the .data file, its .names and image lists, and the model's .cfg."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from mmlabelcheck.core.classes import NO_NAMES, ClassList
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.heads import Head, Loss, Tied
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.paths import shorten_path
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup, Unread
from mmlabelcheck.core.sources import BoxSource, Listing, Split
from mmlabelcheck.formats.common.text import read_unmarked_text, split_lines
from mmlabelcheck.formats.yolo import DARKNET_BOXES
from mmlabelcheck.hosts.base import MOST_CLASSES, Trainer
from mmlabelcheck.hosts.parsing.lists import lines_of, read_pairs, try_listing
from mmlabelcheck.hosts.trainers.file_project import FileProject, stock_note

_LABEL_FOLDERS = re.compile(r'/(?:images/((?:train|val)201[47])|JPEGImages)/')
_PROBED = 50  # images, to tell where the labels lie
_IN_A_LABELS_FOLDER = (
    "which trainer you use: the labels lie where PyTorch-YOLOv3 and pjreddie's Darknet look for "
    "them. AlexeyAB's Darknet looks beside the images, and would find none"
)
_BOX_FIELDS = {'yolo': 5, 'Gaussian_yolo': 9}


class Section(NamedTuple):
    """A [section] of a .cfg file, or a whole .data file."""

    name: str
    line: int
    options: dict[str, tuple[str, int]]  # value and line


def sections(path: str) -> list[Section]:
    """Darknet takes the first of repeated keys, and removes all white space from a line."""
    # Darknet reads bytes, so a comment may be in any encoding.
    text = read_unmarked_text(path, 'Darknet', errors='surrogateescape')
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
    """As in AlexeyAB's Darknet."""
    moved = _LABEL_FOLDERS.sub(lambda m: f'/labels/{m[1] + "/" if m[1] else ""}', image, 1)
    return os.path.splitext(moved)[0] + '.txt'


def label_in_its_folder(image: str) -> str:
    """As in PyTorch-YOLOv3 and pjreddie's Darknet."""
    folder, name = os.path.split(image)
    moved = re.sub(r'(.*)(images|JPEGImages)', r'\1labels', folder)
    return os.path.join(moved, os.path.splitext(name)[0] + '.txt')


class Darknet(FileProject):
    """A .data file, with the .cfg if one is given."""

    language = 'darknet'

    def __init__(self, path: str, root: str | None = None, model: str | None = None) -> None:
        super().__init__(path, root)
        self.data = sections(path)[0]
        self.model = shorten_path(model) if model else None
        self.layers = sections(model) if model else []
        self._notes: list[str] = []
        if 'train' not in self.data.options:
            raise CannotRun(f'{path} has no line train = ...')

    def _number(self, section: Section, name: str, default: int, prefix: str = '') -> Setting:
        text, line = section.options.get(name, (str(default), section.line))
        digits = re.match(r'[+-]?\d{1,9}', text)  # as atoi reads it
        file, absent = self.model if prefix else self.file, name not in section.options
        return self.setting(prefix + name, int(digits.group()) if digits else 0, line, file, absent)

    def _heads(self) -> list[Head]:
        heads: list[Head] = []
        for index, layer in enumerate(self.layers):
            if layer.name not in (*_BOX_FIELDS, 'region'):
                continue
            prefix = f'[{layer.name}]#{len(heads) + 1} '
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
                    losses=self._counters(layer, prefix),
                    must_be='no more',
                )
            )
        if self.model and not heads:
            raise CannotRun(f'{self.model} has no [yolo] or [region] layer')
        if 'classes' in self.data.options:
            heads.append(Head(self._number(self.data, 'classes', 20), 'boxes', must_be='anything'))
        return heads

    def _counters(self, layer: Section, prefix: str) -> tuple[Loss, ...]:
        if 'counters_per_class' not in layer.options:
            return ()
        text, line = layer.options['counters_per_class']
        counters = self.setting(f'{prefix}counters_per_class', text.split(','), line, self.model)
        count = len(counters.value) if counters.value else None
        return (Loss(counters, 'other', counters, weight_count=count),)

    def _classes(self, heads: list[Head]) -> ClassList:
        if 'names' not in self.data.options and not heads:
            return NO_NAMES
        if 'names' not in self.data.options:
            count = heads[0].size
            return ClassList(count, tuple(map(str, range(min(count.value, MOST_CLASSES)))))
        path = self.locate(self.data.options['names'][0])
        names = [line.strip() for line in lines_of(path)[0]]
        while names and not names[-1]:
            names.pop()
        return ClassList(
            Setting(
                'names', tuple(names), shorten_path(path), 1, editable=False, language='darknet'
            ),
            tuple(names),
        )

    def _listing(self, file: str) -> Listing:
        listing = read_pairs(self.locate(file), self.locate, '\n', (1,), blank_lines_ok=True)
        probes = listing.images[:: max(1, len(listing.images) // _PROBED)]
        beside, apart = (
            sum(os.path.isfile(place(image)) for image in probes)
            for place in (label_path, label_in_its_folder)
        )
        if apart and not beside:
            self._notes.append(_IN_A_LABELS_FOLDER)
            return replace(listing, labels=[label_in_its_folder(one) for one in listing.images])
        unlabelled = [
            (number, 'Darknet finds no label file for a .jfif image; rename it to .jpg')
            for number, line in enumerate(lines_of(self.locate(file))[0], 1)
            if line.lower().endswith('.jfif')
        ]
        labels = [label_path(image) for image in listing.images]
        return replace(listing, labels=labels, list_faults=[*listing.list_faults, *unlabelled])

    def _is_a_classifier(self) -> bool:
        kinds = {layer.name for layer in self.layers}
        if kinds:
            return 'softmax' in kinds and not kinds & {*_BOX_FIELDS, 'region'}
        return bool({'labels', 'top'} & set(self.data.options))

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
            format=DARKNET_BOXES,
        )

    def declare(self, with_data: bool) -> Setup:
        if self._is_a_classifier():
            note = 'the labels, since this is a classifier, which has no boxes'
            return Setup(unread=(Unread('train', 'train'),), not_checked=(NotChecked(note),))
        heads, self._notes = self._heads(), []
        classes = self._classes(heads)
        sources = [self._source('train', 'train', classes, with_data)]
        if 'valid' in self.data.options:
            sources.append(self._source('val', 'valid', classes, with_data))
        unseen = [stock_note('Darknet', 'detector', known=True), *self._notes]
        if not self.model:
            unseen.append("the model's classes and filters; give its .cfg as --model-cfg")
        return Setup(tuple(sources), heads=tuple(heads), not_checked=tuple(map(NotChecked, unseen)))


DARKNET_TRAINER = Trainer(
    name='darknet',
    suffixes=('.data',),
    open=lambda path, options: Darknet(path, options.root, options.model_cfg),
    options=('root', 'model_cfg'),
)
