"""An MMDetection dataset as a BoxSource."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np

from mmlabelcheck.hosts.openmmlab.config.node import definer, is_stock, lineage, overrides
from mmlabelcheck.hosts.openmmlab.config.value_kinds import is_number
from mmlabelcheck.hosts.openmmlab.data.datasets import Builder, Leaf, class_list, data_infos, places
from mmlabelcheck.hosts.openmmlab.data.pipeline import Pipeline
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.parsing.lists import with_stem_list
from mmlabelcheck.model.census import Annotations, Category
from mmlabelcheck.model.errors import describe
from mmlabelcheck.model.setup import NO_NAMES, BoxSource, ClassList, Listing, MaskSource, ValueMap

# By the class that defines each of load_data_list and parse_data_info.
_RAW_FORMATS = {
    ('CocoDataset', 'CocoDataset'): 'coco',
    ('CocoDataset', 'CocoPanopticDataset'): 'panoptic',
    ('XMLDataset', 'XMLDataset'): 'voc',
}
_MODELLED_FILTERS = ('CocoDataset', 'CocoPanopticDataset', 'XMLDataset')


def raw_format(leaf: Leaf) -> str | None:
    owners = [definer(leaf.cls, method) for method in ('load_data_list', 'parse_data_info')]
    if not all(map(is_stock, owners)):
        return None
    if overrides(leaf.cls, '_parse_instance_info', 'get_data_info', 'full_init', 'COCOAPI'):
        return None
    return _RAW_FORMATS.get((owners[0].__name__, owners[1].__name__))


def box_source(
    leaf: Leaf, pipeline: Pipeline, builder: Builder | None
) -> tuple[BoxSource, list[str]]:
    """The source, and what it leaves unseen. ``builder`` is None where no data is looked at."""
    form, loader = raw_format(leaf), pipeline.loader
    needed = not form or leaf.failure(with_data=True)
    built, error = builder.build(leaf) if builder and needed else (None, None)
    classes = class_list(leaf, built, required=form == 'voc')
    with_masks = loader.setting('with_mask', False) if loader and form == 'coco' else None
    fields, file = pipeline.shared_fields(leaf), leaf.attribute('ann_file')
    file = os.fspath(file) if isinstance(file, os.PathLike) else file
    source = BoxSource(
        **fields,
        classes=classes,
        listing=Listing() if builder else None,
        places=places(leaf, 'img', 'sub_data_root'),
        failure=describe(error) if error else leaf.failure(with_data=False),
        loads_labels=bool(loader or fields['custom'] or leaf.split != 'train' or not form)
        or bool(pipeline.named('LoadEmptyAnnotations')),
        format=form or 'loaded',
        file=file if isinstance(file, str) else None,
        file_setting=leaf.node.setting('ann_file', ''),
        image_folder=(leaf.attribute('data_prefix') or {}).get('img') or '',
        with_masks=with_masks if with_masks and with_masks.value else None,
        without_masks=with_masks if with_masks and not with_masks.value else None,
        polygons_only=loader is not None and loader.node.get('poly2mask') is False,
        filters_boxes=bool(pipeline.named('FilterAnnotations')),
        own_names='BaseVideoDataset' in lineage(leaf.cls) or bool(leaf.node.get('return_classes')),
        semantic=_semantic(leaf, pipeline, fields, form),
    )
    unseen: list[str] = []
    if form:
        source = _with_filters(source, leaf, unseen)
    if builder and form == 'voc' and not source.failure:
        source = _with_voc_files(source, leaf)
    elif builder and form == 'panoptic':
        unseen.append('the pixels of its panoptic PNG files')
    elif builder and built is not None and not form:
        source = _with_loaded(source, leaf, built, builder, unseen)
    elif isinstance(error, ImportError):
        source = replace(source, listing=None, failure=None)
        unseen.append(f'its labels, since {leaf.node.type_name} fails with {describe(error)}')
    return source, unseen


def _with_filters(source: BoxSource, leaf: Leaf, unseen: list[str]) -> BoxSource:
    config, owner = leaf.node['filter_cfg'], definer(leaf.cls, 'filter_data')
    if source.format == 'voc' and is_number(config.get('bbox_min_size')):
        source = replace(source, min_box_size=config.setting('bbox_min_size'))
    if not is_stock(owner) or owner.__name__ not in _MODELLED_FILTERS:
        unseen.append(f'which images {owner.__name__}.filter_data leaves out')
        return source
    source = replace(source, indices=leaf.node.get('indices'))
    if leaf.attribute('test_mode'):
        return source
    return replace(
        source,
        drop_empty_images=bool(config.get('filter_empty_gt')),
        min_image_size=config.setting('min_size') if config['min_size'] else None,
    )


def _with_voc_files(source: BoxSource, leaf: Leaf) -> BoxSource:
    try:
        stems = require('mmengine.fileio').list_from_file(
            source.file, backend_args=leaf.node.get('backend_args')
        )
    except Exception as error:
        listing = with_stem_list(Listing(), source.file, '')
        return replace(source, failure=describe(error), listing=listing)
    root = (leaf.attribute('data_prefix') or {}).get('sub_data_root', '')
    images, labels = (
        [os.path.join(root, leaf.attribute(folder, usual), stem + suffix) for stem in stems]
        for folder, usual, suffix in (
            ('img_subdir', 'JPEGImages', '.jpg'),
            ('ann_subdir', 'Annotations', '.xml'),
        )
    )
    listing = with_stem_list(Listing(images, labels), source.file, '.jpg', strips=False)
    return replace(source, listing=listing, image_folder='')


def _with_loaded(
    source: BoxSource, leaf: Leaf, built: Any, builder: Builder, unseen: list[str]
) -> BoxSource:
    if leaf.identity() not in builder.derived:
        builder.derived[leaf.identity()] = _loaded(built, source.classes)
    data, maps = builder.derived[leaf.identity()]
    if data is None:
        unseen.append(f'its labels, since {leaf.node.type_name} lists no boxes with class labels')
        return replace(source, listing=None)
    unseen.append(
        f'whatever {leaf.node.type_name} drops or renames while it reads its files '
        '(only what it hands to the pipeline is seen)'
    )
    semantic = source.semantic
    if semantic and maps:
        semantic = replace(semantic, listing=Listing(data.image_names, maps))
    return replace(source, loaded=data, image_folder='', semantic=semantic)


def _loaded(dataset: Any, classes: ClassList) -> tuple[Annotations | None, list[str]]:
    if not hasattr(dataset, 'get_data_info'):
        return None, []
    names: list[str] = []
    sizes, maps, rows = [], [], []
    boxed = False
    for info in data_infos(dataset):
        if 'tokens_positive' in info or 'dataset_mode' in info:  # labels index a caption's phrases
            return None, []
        for frame in info.get('images') or [info]:  # a video lists its frames
            boxed |= 'instances' in frame
            for instance in frame.get('instances') or ():
                if 'bbox_label' in instance:
                    box = np.ravel(instance.get('bbox', ())).tolist()
                    box = box if len(box) == 4 else [0, 0, 1, 1]  # rotated: only its label counts
                    flag = bool(instance.get('ignore_flag'))
                    rows.append((len(names), int(instance['bbox_label']), flag, *box))
            names.append(str(frame.get('img_path')))
            sizes.append([frame.get(side) or np.inf for side in ('width', 'height')])
            maps += [frame['seg_map_path']] if frame.get('seg_map_path') else []
    if names and not boxed:
        return None, []
    table = np.array(rows, float).reshape(-1, 7)
    labels, category = np.unique(table[:, 1].astype(int), return_inverse=True)
    known = dict(enumerate(classes.names or ()))
    data = Annotations(
        categories=[Category(label, known.get(label, str(label))) for label in labels.tolist()],
        image_ids=range(len(names)),
        image_names=names,
        sizes=np.array(sizes, float).reshape(-1, 2),
        image=table[:, 0].astype(int),
        category=category,
        crowd=table[:, 2].astype(bool),
        numbers=table[:, 3:],
    )
    return data, maps if len(maps) == len(names) else []


def _semantic(
    leaf: Leaf, pipeline: Pipeline, fields: dict[str, Any], form: str | None
) -> MaskSource | None:
    """The semantic maps of an HTC-like model. A COCO file's images decide which are read."""
    loader = pipeline.loader
    if not loader or loader.is_a('LoadPanopticAnnotations') or not loader.node.get('with_seg'):
        return None
    if leaf.split != 'train' or fields['custom']:
        return None
    flag, void = loader.setting('reduce_zero_label', False), loader.setting('ignore_index', 255)
    decoder = loader.setting('imdecode_backend', 'cv2')
    folder = (leaf.attribute('data_prefix') or {}).get('seg')
    if form and not folder:
        return None
    fields = dict(fields, key=f'{leaf.node.key}.data_prefix.seg', early_check=None)
    return MaskSource(
        **fields,
        classes=NO_NAMES,
        places=places(leaf, 'seg'),
        values=ValueMap(reduce_zero=bool(flag.value), void=void.value),
        decoder='pillow' if decoder.value == 'pillow' else 'cv2',
        decoder_setting=decoder,
        reduce_zero=flag,
        sizes_must_match=False,
        label_folder=folder,
        label_folder_setting=leaf.node['data_prefix']['seg'].here(),
        label_suffix=leaf.setting('seg_map_suffix', '.png'),
    )
