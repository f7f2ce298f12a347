"""HRNet-Semantic-Segmentation: an experiment's YAML file, and .lst files."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial

from mmlabelcheck.core.cityscapes import train_ids
from mmlabelcheck.core.classes import NO_NAMES
from mmlabelcheck.core.heads import Head, Loss
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.pipeline import Pipeline
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup, Unread
from mmlabelcheck.core.sources import (
    BuildFailure,
    Listing,
    MaskDecoding,
    MaskMapping,
    MaskSource,
    Split,
    ValueMap,
)
from mmlabelcheck.hosts.base import Trainer, number_of_classes, whole_number
from mmlabelcheck.hosts.parsing.lists import read_pairs, try_listing
from mmlabelcheck.hosts.trainers.edited_sources import (
    UNREADABLE,
    DatasetSource,
    list_words,
    read_id_table,
)
from mmlabelcheck.hosts.trainers.file_project import class_mapping, make_fixed_setting, stock_note
from mmlabelcheck.hosts.trainers.yaml_project import YamlProject

_MINUS_ONE = ValueMap(reduce_zero=True, keeps_void=False)
_UNUSED_IN_COCO = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83, 91)
_COCO_IDS = {old: new for new, old in enumerate(i for i in range(183) if i not in _UNUSED_IN_COCO)}
_SETS: tuple[tuple[Split, str, str], ...] = (  # with their defaults
    ('train', 'TRAIN_SET', 'list/cityscapes/train.lst'),
    ('train', 'EXTRA_TRAIN_SET', ''),
    ('val', 'TEST_SET', 'list/cityscapes/val.lst'),
)
# Some branches put these folders between ROOT and the paths of a list.
_INSERTED = ('', 'cityscapes', 'lip/TrainVal_images', 'lip/TrainVal_parsing_annotations')


def _mapping(dataset: str, classes: int, ignore: int) -> ValueMap | None:
    return {
        'cityscapes': ValueMap(table=train_ids(ignore % 256)),  # written into a uint8 array
        'lip': ValueMap(),
        'ade20k': _MINUS_ONE,
        'cocostuff': replace(_MINUS_ONE, table={v: _COCO_IDS.get(v, 255) for v in range(256)}),
        'pascal_ctx': _MINUS_ONE if classes == 59 else ValueMap(),
    }.get(dataset)


def _is_map_applied(source: DatasetSource) -> bool:
    """Some users keep the map, and take out the call of convert_label that applies it."""
    is_defined = any(getattr(one, 'name', '') == 'convert_label' for one in source.statements)
    plain = [list_words(one) for one in source.statements if not hasattr(one, 'body')]
    return not is_defined or any('convert_label' in one and 'inverse' not in one for one in plain)


def _read_mapping(
    source: DatasetSource, dataset: Setting, stock: ValueMap | None
) -> tuple[MaskMapping, Pipeline]:
    """Return what the class does to stored values. Without its source, the original is assumed."""
    found = source.find('label_mapping')
    if found is None and not (source.statements and dataset.value == 'cityscapes'):
        return class_mapping(dataset, stock, 'label_mapping'), Pipeline()
    if found is None or not _is_map_applied(source):
        return MaskMapping(), Pipeline()
    if (table := read_id_table(found.value)) is None:
        return MaskMapping(), source.assume_nothing('label_mapping')
    place = Setting('label_mapping', table, source.path, found.line, editable=False)
    return class_mapping(place, ValueMap(table=table), 'label_mapping'), Pipeline()


def _read_losses(source: DatasetSource, dataset: Setting, unseen: list[str]) -> tuple[Loss, ...]:
    """Return the loss, if the class has weights for it. This adds to ``unseen``."""
    if not source.statements and dataset.value == 'cityscapes':
        weights = make_fixed_setting('class_weights', '19 weights', 'lib/datasets/cityscapes.py')
        return (Loss(dataset, 'softmax', weights, weight_count=19),)
    found = source.find('class_weights')
    if found and found.value is UNREADABLE:
        unseen.append(f'the class_weights of {source.path}, since they are computed')
    if not found or not isinstance(found.value, (list, tuple)):
        return ()
    weights = Setting('class_weights', found.value, source.path, found.line, editable=False)
    return (Loss(dataset, 'softmax', weights, weight_count=len(found.value)),)


class HRNet(YamlProject):
    """An HRNet experiment."""

    def _sample(self, entry: str) -> str:
        root = str(self.get('DATASET.ROOT', '').value or '')
        paths = (self.locate(os.path.join(root, folder, entry)) for folder in _INSERTED)
        return next(filter(os.path.exists, paths), None) or self.locate(os.path.join(root, entry))

    def _listing(self, file: Setting, dataset: str) -> tuple[Listing, BuildFailure | None]:
        root, name = str(self.get('DATASET.ROOT', '').value or ''), str(file.value)
        path = self.locate(root + name)
        if not os.path.exists(path) and os.path.exists(self.locate(os.path.join(root, name))):
            return Listing(), BuildFailure(
                f'DATASET.ROOT needs a trailing slash: HRNet opens {root + name}'
            )
        columns = (2, 3, 4) if dataset == 'lip' else (2,)
        return try_listing(partial(read_pairs, path, self._sample, None, columns))

    def declare(self, with_data: bool) -> Setup:
        dataset = self.get('DATASET.DATASET', 'cityscapes')
        size = number_of_classes(self.get('DATASET.NUM_CLASSES', 19))
        ignore = whole_number(self.get('TRAIN.IGNORE_LABEL', -1))
        name = str(dataset.value)
        stock, cityscapes = _mapping(name, size.value, ignore.value), name == 'cityscapes'
        code = DatasetSource(self.locate(f'lib/datasets/{name}.py'), {'ignore_label': ignore.value})
        mapping, pipeline = _read_mapping(code, dataset, stock)
        read = code.path if code.find('label_mapping') else ''
        sources, unseen = [], [stock_note('HRNet', name, stock is not None, read)]
        # An own class is mostly a copy of that for Cityscapes.
        is_grey = cityscapes or any(
            'IMREAD_GRAYSCALE' in list_words(one) for one in code.statements
        )
        unread = []
        for split, key, default in _SETS:
            file = self.get(f'DATASET.{key}', default)
            if not file.value:
                continue
            if cityscapes and 'test' in str(file.value):
                unseen.append(
                    f'{file.key}: HRNet loads no labels from a list with "test" in its path'
                )
                continue
            listing, failure = self._listing(file, name) if with_data else (None, None)
            if failure and name == 'pascal_ctx' and not str(file.value).endswith('.lst'):
                unseen.append(f'{file.key}: this branch of HRNet reads Pascal Context with no list')
                unread.append(Unread(file.key, split))
                continue
            sources.append(
                MaskSource(
                    key=file.key,
                    split=split,
                    kind=dataset,
                    classes=NO_NAMES,
                    listing=listing,
                    places=(file, self.get('DATASET.ROOT', '')),
                    failure=failure,
                    image_reader='exif',
                    pipeline=pipeline,
                    mapping=mapping,
                    decoding=MaskDecoding('cv2-grey' if is_grey else 'pillow-8bit'),
                )
            )
        head = Head(size, 'pixels', ignores=(ignore,), losses=_read_losses(code, dataset, unseen))
        return Setup(
            tuple(sources),
            heads=(head,),
            not_checked=tuple(map(NotChecked, unseen)),
            unread=tuple(unread),
        )


HRNET_TRAINER = Trainer(
    name='hrnet',
    suffixes=('.yaml', '.yml'),
    open=lambda path, options: HRNet(path, options.root),
    patterns=(r'^DATASET\s*:',),
)
