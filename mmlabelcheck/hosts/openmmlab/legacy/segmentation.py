"""A dataset of MMSegmentation 0.x as a MaskSource."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Iterator

from mmlabelcheck.core.classes import ClassList
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.pipeline import Step
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.setup import Evaluator
from mmlabelcheck.core.sources import (
    FileSet,
    Listing,
    MaskDecoding,
    MaskMapping,
    MaskSource,
    ValueMap,
)
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES, files_under
from mmlabelcheck.hosts.base import whole_number
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.steps import NO_SIZE, size_pair
from mmlabelcheck.hosts.openmmlab.legacy.datasets import OldDataset
from mmlabelcheck.hosts.parsing.lists import add_list_faults, lines_of, try_listing

_ISAID_MASKS = '_instance_color_RGB'  # iSAIDDataset puts this before the suffix
_KEEP_THE_SIZE = (
    'LoadImageFromFile',
    'LoadAnnotations',
    'RandomFlip',
    'RandomRotate',
    'PhotoMetricDistortion',
    'Normalize',
    'DefaultFormatBundle',
    'Collect',
)


def mask_source(dataset: OldDataset, with_data: bool) -> MaskSource:
    node, trains = dataset.node, dataset.split == 'train'
    loader = dataset.step('LoadAnnotations') if trains else None
    images = FileSet(dataset.path('img_dir'), dataset.place('img_dir'))
    masks = FileSet(dataset.path('ann_dir'), dataset.place('ann_dir'))
    images = replace(images, suffix=_suffix(dataset, 'img_suffix', '.jpg', images, with_data))
    masks = replace(masks, suffix=_suffix(dataset, 'seg_map_suffix', '.png', masks, with_data))
    listing, failure = None, dataset.refusal
    if with_data and not failure:
        listing, failure = try_listing(lambda: _listing(dataset, images, masks))
    decoder = (loader or node['gt_seg_map_loader_cfg']).setting('imdecode_backend', 'pillow')
    classes = _classes(dataset)
    crops = [step for step in dataset.steps if step.type_name == 'RandomCrop']
    return MaskSource(
        key=dataset.key,
        split=dataset.split,
        kind=node.setting('type'),
        classes=classes,
        listing=listing,
        places=dataset.places,
        failure=failure,
        pipeline=replace(
            dataset.pipeline(),
            steps=tuple(step for one in dataset.steps if trains for step in _steps(one)),
            ignores=tuple(crop.setting('ignore_index', 255) for crop in crops),
        ),
        image_reader=dataset.image_reader,
        repeats=dataset.repeats,
        images=images,
        masks=masks,
        decoding=MaskDecoding('cv2' if decoder.value == 'cv2' else 'pillow', decoder),
        mapping=_mapping(dataset, loader, classes),
        ignore=whole_number(node.setting('ignore_index'))
        if trains and node['ignore_index']
        else None,
    )


def evaluator(dataset: OldDataset) -> Evaluator:
    """The dataset scores the predictions itself."""
    ignore = whole_number(dataset.argument('ignore_index', 255))
    return Evaluator(dataset.split, dataset.node.setting('type'), ignore=ignore)


def _classes(dataset: OldDataset) -> ClassList:
    classes, owner = dataset.class_list(required=True), dataset.lineage.named_by
    return replace(classes, superset=tuple(owner.classes) if owner and owner.classes else None)


def _mapping(dataset: OldDataset, loader: Node | None, classes: ClassList) -> MaskMapping:
    """Training goes by the loader's reduce_zero_label, and evaluation by the dataset's."""
    flag = dataset.argument('reduce_zero_label', False)
    if loader:
        flag = loader.setting('reduce_zero_label', False)
    table, every, names = None, classes.superset, classes.names
    if every and names and names != every and not classes.broken:
        table = {old: names.index(name) if name in names else 255 for old, name in enumerate(every)}
    kind = dataset.node.setting('type')
    return MaskMapping(
        values=ValueMap(uint8=True, table=table, reduce_zero=bool(flag.value)),
        reduce_zero=flag,
        remap=kind if table else None,
        without_remap={} if dataset.lineage.own_code else _switch_to_custom_dataset(dataset),
    )


def _switch_to_custom_dataset(dataset: OldDataset) -> Patch:
    patch = dataset.node.setting('type').to('CustomDataset')
    for name, plain in (('img_suffix', '.jpg'), ('seg_map_suffix', '.png')):
        suffix = dataset.argument(name, plain)
        if suffix.default and suffix.value != plain:
            patch[suffix.key] = suffix.value
    return patch


def _suffix(dataset: OldDataset, name: str, plain: str, files: FileSet, looks: bool) -> Setting:
    """For a class whose source was not found, it is the commonest one in the folder."""
    suffix = dataset.argument(name, plain)
    if not isinstance(suffix.value, str):
        raise CannotRun(f'{suffix.key} is {suffix.value!r}, not a text')
    if (
        name == 'seg_map_suffix'
        and dataset.lineage.first_with('load_annotations') == 'iSAIDDataset'
    ):
        return replace(suffix, value=_ISAID_MASKS + suffix.value)
    if dataset.lineage.is_known or not suffix.default or not looks or not files.folder:
        return suffix
    endings = Counter(os.path.splitext(p)[1] for p in files_under(files.folder, IMAGE_SUFFIXES))
    return replace(
        suffix, value=max(endings, key=endings.__getitem__, default=plain), editable=False
    )


def _listing(dataset: OldDataset, images: FileSet, masks: FileSet) -> Listing:
    assert images.suffix and masks.suffix
    if images.folder is None:
        raise CannotRun('it has no img_dir')
    image_suffix, mask_suffix, file = images.suffix.value, masks.suffix.value, dataset.path('split')
    if file is not None:
        stems = [line.strip() for line in lines_of(file)[0]]
        pairs = [(stem + image_suffix, stem + mask_suffix) for stem in stems]
    elif os.path.isdir(images.folder):
        start = len(os.path.join(images.folder, ''))
        names = [path[start:] for path in files_under(images.folder, ('',))]
        names = [name for name in names if name.endswith(image_suffix)]
        pairs = [(name, name.replace(image_suffix, mask_suffix)) for name in names]
    else:
        raise CannotRun(f'{images.folder} is not a folder')
    listing = Listing([os.path.join(images.folder, image) for image, _ in pairs])
    if masks.folder is not None:
        listing = replace(listing, labels=[os.path.join(masks.folder, mask) for _, mask in pairs])
    used = {*listing.images, *listing.labels}
    other_images, other_labels = (
        [path for path in files_under(folder, IMAGE_SUFFIXES) if path not in used] if folder else []
        for folder in (images.folder, masks.folder)
    )
    listing = replace(listing, other_images=other_images, other_labels=other_labels)
    return add_list_faults(listing, file, image_suffix)


def _steps(node: Node) -> Iterator[Step]:
    """Those that change a mask's size, or paint into it."""
    name, fill = node.type_name, node.setting('seg_pad_val', 255)
    fills = fill if type(fill.value) is int else None
    if name in ('RandomRotate', 'RandomMosaic') and fills:
        yield Step('paint', fill=fills)
    with suppress(*NO_SIZE):
        if name == 'RandomCrop':
            yield Step('crop', (size_pair(node.get('crop_size'))[::-1],))
            return
        if name == 'Pad' and fills:
            yield Step('pad', (size_pair(node.get('size'))[::-1],), fills)
            return
        if name == 'Resize':
            width, height = size_pair(node.get('img_scale'))
            sizes = tuple((width * r, height * r) for r in node.get('ratio_range') or [1])
            yield Step('fit' if node.get('keep_ratio', True) else 'resize', sizes)
            return
    if name not in _KEEP_THE_SIZE:
        yield Step('unknown', fill=fills if name == 'Pad' else None)
