"""BiSeNet: a Python file with a `cfg` dict, and lists of `image,label`."""

from __future__ import annotations

import os
import runpy
from contextlib import suppress
from dataclasses import replace
from functools import partial

from mmlabelcheck.core.cityscapes import train_ids
from mmlabelcheck.core.classes import NO_NAMES
from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.heads import Head
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.pipeline import Pipeline
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskDecoding, MaskSource, Split, ValueMap
from mmlabelcheck.hosts.base import Trainer, number_of_classes
from mmlabelcheck.hosts.parsing.lists import read_pairs, try_listing
from mmlabelcheck.hosts.parsing.origins import trace
from mmlabelcheck.hosts.trainers.edited_sources import DatasetSource, read_id_table
from mmlabelcheck.hosts.trainers.file_project import (
    FileProject,
    class_mapping,
    make_fixed_setting,
    stock_note,
)

_UNUSED_IN_COCO = (11, 25, 28, 29, 44, 65, 67, 68, 70, 82, 90)
_COCO_IDS = [label for label in range(182) if label not in _UNUSED_IN_COCO]
_MAPS = {
    'CustomerDataset': ValueMap(),
    'CityScapes': ValueMap(table=train_ids()),
    'CocoStuff': ValueMap(table={old: new for new, old in enumerate(_COCO_IDS)}),
    'ADE20k': ValueMap(reduce_zero=True, keeps_void=False),
}
_FILES = {
    'CustomerDataset': 'customer_dataset',
    'CityScapes': 'cityscapes_cv2',
    'CocoStuff': 'coco',
    'ADE20k': 'ade20k',
}
# Any map is made with these words. The original classes that compute theirs add the others.
_PLAIN_WORDS = {'self', 'lb_map', 'lb_ignore', 'np', 'arange', 'astype', 'uint8', 256, 'el'}
_COMPUTED = {'CocoStuff': {'ind', 'remain', 'index'}, 'ADE20k': {200, 1, 0, 255}}


def _read_map(source: DatasetSource, dataset: str) -> ValueMap | None:
    """Return the map that the source of a class builds, or None if that cannot be read."""
    changes = source.list_changes('lb_map')
    if {word for one in changes for word in one.words} - _PLAIN_WORDS == _COMPUTED.get(dataset):
        return _MAPS[dataset]
    table: dict[int, int] = {}
    for change in changes:
        own, value = change.words - _PLAIN_WORDS, change.value
        if own and own <= {'id', 'trainId'}:
            value = _read_labels_info(source)
        elif change.item is not None:
            value = {change.item: value} if type(change.item) is int else None
        else:  # The map starts anew. With None, or with np.arange(256), each value stays.
            table, value = {}, {} if value is None or not own else value
        if (entries := read_id_table(value)) is None:
            return None
        table.update(entries)
    return ValueMap(table=table or None)


def _read_labels_info(source: DatasetSource) -> dict[object, object] | None:
    found = source.find('labels_info')
    with suppress(TypeError, KeyError):
        return found and {entry['id']: entry['trainId'] for entry in found.value}
    return None


class BiSeNet(FileProject):
    """A BiSeNet config."""

    def __init__(self, path: str, root: str | None = None) -> None:
        super().__init__(path, root)
        try:
            self.cfg = dict(runpy.run_path(path)['cfg'])
        except KeyError:
            raise CannotRun(f'{path} defines no cfg') from None
        except (Exception, SystemExit) as error:
            raise CannotRun(f'cannot load {path}: {describe(error)}') from error
        self.origins = trace(path, lambda name, path: name).root

    def _get(self, name: str) -> Setting:
        if name not in self.cfg:
            raise CannotRun(f'{self.file}: cfg has no {name}')
        return self.setting(name, self.cfg[name], self.origins.find(f'cfg.{name}')[0].line)

    def _source(self, split: Split, with_data: bool, code: DatasetSource) -> MaskSource:
        dataset, root, file = (
            self._get('dataset'),
            self._get('im_root'),
            self._get(f'{split}_im_anns'),
        )

        def locate(entry: str) -> str:
            return self.locate(os.path.join(str(root.value), entry))

        read = partial(read_pairs, self.locate(str(file.value)), locate, ',')
        listing, failure = try_listing(read) if with_data else (None, None)
        name, pipeline = str(dataset.value), Pipeline()
        values = _read_map(code, name) if code.statements else _MAPS.get(name)
        if code.statements and values is None:
            values, pipeline = ValueMap(), code.assume_nothing('lb_map')
        mapping = class_mapping(dataset, values, 'lb_map')
        return MaskSource(
            key=file.key,
            split=split,
            kind=dataset,
            classes=NO_NAMES,
            listing=listing,
            places=(file, root),
            failure=failure,
            pipeline=pipeline,
            image_reader='exif',
            decoding=MaskDecoding('cv2-grey'),
            mapping=replace(mapping, without_remap=dataset.to('CustomerDataset')),
        )

    def declare(self, with_data: bool) -> Setup:
        dataset = str(self._get('dataset').value)
        paths = (
            f'{folder}/{_FILES.get(dataset, dataset.lower())}.py' for folder in ('lib/data', 'lib')
        )
        code = DatasetSource(next(filter(os.path.isfile, map(self.locate, paths)), ''), {})
        sources = [self._source('train', with_data, code)]
        if 'val_im_anns' in self.cfg:
            sources.append(self._source('val', with_data, code))
        ignore = make_fixed_setting('lb_ignore', 255, f'the class {dataset}')
        if (own := code.find('lb_ignore')) and type(own.value) is int:
            ignore = Setting('lb_ignore', own.value, code.path, own.line, editable=False)
        head = Head(number_of_classes(self._get('n_cats')), 'pixels', ignores=(ignore,))
        note = stock_note('BiSeNet', dataset, dataset in _MAPS, code.path)
        return Setup(tuple(sources), heads=(head,), not_checked=(NotChecked(note),))


BISENET_TRAINER = Trainer(
    name='bisenet',
    suffixes=('.py',),
    open=lambda path, options: BiSeNet(path, options.root),
    patterns=(r'^cfg\s*=', r'\btrain_im_anns\b'),
    runs_code=True,
)
