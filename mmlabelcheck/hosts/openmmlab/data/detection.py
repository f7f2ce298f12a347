"""An MMDetection dataset as a BoxSource."""

from __future__ import annotations

import glob
import os
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mmlabelcheck.core.annotations import Annotations, Category
from mmlabelcheck.core.box_formats import ALREADY_LOADED, LOADED_ROTATED, BoxFormat
from mmlabelcheck.core.classes import NO_NAMES, ClassList
from mmlabelcheck.core.errors import describe
from mmlabelcheck.core.sources import (
    AnnotationFiles,
    BoxFilters,
    BoxSource,
    FileSet,
    ImageLoading,
    InstanceMasks,
    Listing,
    MaskDecoding,
    MaskMapping,
    MaskSource,
    ValueMap,
)
from mmlabelcheck.formats.coco import COCO_BOXES, PANOPTIC_BOXES
from mmlabelcheck.formats.dota import DOTA_BOXES
from mmlabelcheck.formats.voc import VOC_BOXES
from mmlabelcheck.hosts.openmmlab.code.classes import definer, lineage, overrides
from mmlabelcheck.hosts.openmmlab.config.value_kinds import is_number
from mmlabelcheck.hosts.openmmlab.data.builder import Builder, Built
from mmlabelcheck.hosts.openmmlab.data.class_lists import class_list
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, data_infos, places
from mmlabelcheck.hosts.openmmlab.data.detection_formats import raw_format
from mmlabelcheck.hosts.openmmlab.data.pipeline import PipelineConfig
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.parsing.label_places import find_labels_near
from mmlabelcheck.hosts.parsing.lists import add_list_faults

if TYPE_CHECKING:
    from mmengine.dataset import BaseDataset


_MODELLED_FILTERS = ('CocoDataset', 'CocoPanopticDataset', 'XMLDataset', 'DOTADataset')


def box_source(
    leaf: Leaf, config: PipelineConfig, builder: Builder | None
) -> tuple[BoxSource, list[str]]:
    """The source, and what it leaves unseen. ``builder`` is None where no data is looked at."""
    raw = raw_format(leaf)
    must_build = not raw or leaf.constructor_error(with_data=True)
    built, error, _ = builder.build(leaf) if builder and must_build else Built(None)
    tracks = 'BaseVideoDataset' in lineage(leaf.cls)
    classes = class_list(leaf, built, required=raw is VOC_BOXES)
    pipeline = config.summary()
    if leaf.split != 'train' or not raw or config.named('LoadEmptyAnnotations'):
        pipeline = replace(pipeline, loads_labels=True)  # it needs no loader
    source = BoxSource(
        key=leaf.node.key,
        split=leaf.split,
        kind=leaf.node.setting('type'),
        classes=replace(classes, may_differ=tracks or bool(leaf.node.get('return_classes'))),
        listing=Listing() if builder else None,
        places=places(leaf, 'img', 'img_path', 'sub_data_root'),
        failure=leaf.failure(error),
        pipeline=pipeline,
        image_reader=config.image_reader(),
        storage=config.storage(),
        image_loading=config.image_loading(),
        format=raw or ALREADY_LOADED,
        annotations=_annotation_files(leaf),
        instance_masks=_instance_masks(config) if raw is COCO_BOXES else None,
        sample_list=leaf.node.setting('ann_file') if raw in (COCO_BOXES, VOC_BOXES) else None,
        taken_for=_taken_for(leaf),
    )
    source = replace(source, semantic=_semantic(leaf, config, source))
    file = source.annotations.file
    if builder and file and not source.storage and not os.path.exists(file):
        source = replace(source, labels_nearby=tuple(find_labels_near(file)))
    unseen: list[str] = []
    if raw:
        source = replace(source, filters=_filters(leaf, raw, unseen))
    if builder and raw is VOC_BOXES and not source.failure:
        source = _list_voc_files(source, leaf)
    elif builder and raw is DOTA_BOXES and not source.failure:
        source = _list_dota_files(source, leaf)
    elif builder and raw is PANOPTIC_BOXES:
        unseen.append('the pixels of its panoptic PNG files')
    elif builder and built is not None and not raw:
        source = _list_loaded_boxes(source, leaf, built, builder, unseen)
    elif isinstance(error, ImportError):
        source = replace(source, listing=None, failure=None)
        unseen.append(f'its labels, since {leaf.node.type_name} fails with {describe(error)}')
    return source, unseen


def _taken_for(leaf: Leaf) -> str | None:
    name = (getattr(leaf.sketch, '_metainfo', None) or {}).get('dataset_type')
    return name if name in ('VOC2007', 'VOC2012') else None


def _annotation_files(leaf: Leaf) -> AnnotationFiles:
    file = leaf.attribute('ann_file')
    return AnnotationFiles(
        file=os.fspath(file) if isinstance(file, (str, os.PathLike)) else None,
        setting=leaf.node.setting('ann_file', ''),
        image_folder=(leaf.attribute('data_prefix') or {}).get('img') or '',
    )


def _instance_masks(config: PipelineConfig) -> InstanceMasks | None:
    loader = config.loader
    if loader is None:
        return None
    return InstanceMasks(
        loader.setting('with_mask', False), polygons_only=loader.node.get('poly2mask') is False
    )


def _filters(leaf: Leaf, raw: BoxFormat, unseen: list[str]) -> BoxFilters:
    config, owner = leaf.node['filter_cfg'], definer(leaf.cls, 'filter_data')
    filters = BoxFilters()
    if raw is VOC_BOXES and is_number(config.get('bbox_min_size')):
        filters = replace(filters, min_box_size=config.setting('bbox_min_size'))
    if overrides(leaf.cls, 'filter_data') or owner.__name__ not in _MODELLED_FILTERS:
        unseen.append(f'which images {owner.__name__}.filter_data leaves out')
        return filters
    if leaf.node['indices']:
        filters = replace(filters, indices=leaf.node.setting('indices'))
    if leaf.attribute('test_mode'):
        return filters
    if config.get('filter_empty_gt'):
        filters = replace(filters, drop_empty_images=config.setting('filter_empty_gt'))
    if config['min_size'] and raw is not DOTA_BOXES:
        filters = replace(filters, min_image_size=config.setting('min_size'))
    return filters


def _list_voc_files(source: BoxSource, leaf: Leaf) -> BoxSource:
    try:
        stems = require('mmengine.fileio').list_from_file(
            source.annotations.file, backend_args=leaf.node.get('backend_args')
        )
    except Exception as error:
        listing = add_list_faults(Listing(), source.annotations.file, '')
        return replace(source, failure=leaf.failure(error), listing=listing)
    root = (leaf.attribute('data_prefix') or {}).get('sub_data_root', '')
    images, labels = (
        [os.path.join(root, leaf.attribute(folder, usual), stem + suffix) for stem in stems]
        for folder, usual, suffix in (
            ('img_subdir', 'JPEGImages', '.jpg'),
            ('ann_subdir', 'Annotations', '.xml'),
        )
    )
    listing = add_list_faults(
        Listing(images, labels), source.annotations.file, '.jpg', strips=False
    )
    return replace(
        source, listing=listing, annotations=replace(source.annotations, image_folder='')
    )


def _list_dota_files(source: BoxSource, leaf: Leaf) -> BoxSource:
    """In the dataset's own order, which is that of the file system."""
    folder, prefix = source.annotations.file or '', leaf.attribute('data_prefix') or {}
    labels = glob.glob(os.path.join(folder, '*.txt'))
    stems = [os.path.basename(path)[: -len('.txt')] for path in labels]
    images = [os.path.join(prefix.get('img_path') or '', f'{stem}.png') for stem in stems]
    hardest = leaf.attribute('diff_thr', 100)
    option = str(hardest if is_number(hardest) else 100)
    failure = None if labels else leaf.failure(ValueError(f'There is no txt file in {folder}'))
    return replace(
        source,
        listing=Listing(images, labels),
        failure=failure,
        annotations=replace(source.annotations, image_folder='', reader_option=option),
    )


def _list_loaded_boxes(
    source: BoxSource, leaf: Leaf, built: BaseDataset, builder: Builder, unseen: list[str]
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
    annotations = replace(source.annotations, loaded=data, image_folder='')
    if 'CocoDataset' in lineage(leaf.cls) and isinstance(vars(built).get('cat2label'), dict):
        annotations = replace(annotations, matched_labels=built.cat2label)
    form = LOADED_ROTATED if data.numbers.shape[1] == 8 else ALREADY_LOADED
    return replace(source, format=form, annotations=annotations, semantic=semantic)


def _loaded(dataset: BaseDataset, classes: ClassList) -> tuple[Annotations | None, list[str]]:
    if not hasattr(dataset, 'get_data_info'):
        return None, []
    names: list[str] = []
    maps, rows, boxes = [], [], []
    boxed = False
    for info in data_infos(dataset):
        if 'tokens_positive' in info or 'dataset_mode' in info:  # labels index a caption's phrases
            return None, []
        for frame in info.get('images') or [info]:  # a video lists its frames
            boxed |= 'instances' in frame
            for instance in frame.get('instances') or ():
                # An unlabelled sample may carry one instance whose label is an empty list.
                if np.size(instance.get('bbox_label', ())) == 1:
                    boxes.append(np.ravel(instance.get('bbox', ())).tolist())
                    flag = bool(instance.get('ignore_flag'))
                    rows.append((len(names), int(instance['bbox_label']), flag))
            names.append(str(frame.get('img_path')))
            if frame.get('seg_map_path'):
                maps.append(frame['seg_map_path'])
    if names and not boxed:
        return None, []
    table = np.array(rows, float).reshape(-1, 3)
    if not boxes or any(len(box) != 8 for box in boxes):
        # Of a box in another form, such as one with an angle, only the label counts.
        boxes = [box if len(box) == 4 else [0, 0, 1, 1] for box in boxes]
    labels, category = np.unique(table[:, 1].astype(int), return_inverse=True)
    known = dict(enumerate(classes.names or ()))
    data = Annotations(
        categories=[Category(label, known.get(label, str(label))) for label in labels.tolist()],
        image_ids=range(len(names)),
        image_names=names,
        sizes=np.full((len(names), 2), np.inf),
        image=table[:, 0].astype(int),
        category=category,
        crowd=table[:, 2].astype(bool),
        numbers=np.array(boxes, float).reshape(-1, len(boxes[0]) if boxes else 4),
    )
    return data, maps if len(maps) == len(names) else []


def _semantic(leaf: Leaf, config: PipelineConfig, boxes: BoxSource) -> MaskSource | None:
    """The semantic maps of an HTC-like model. A COCO file's images decide which are read."""
    loader = config.loader
    if not loader or loader.is_a('LoadPanopticAnnotations') or not loader.node.get('with_seg'):
        return None
    if leaf.split != 'train' or boxes.pipeline.custom:
        return None
    flag, void = loader.setting('reduce_zero_label', False), loader.setting('ignore_index', 255)
    decoder = loader.setting('imdecode_backend', 'cv2')
    folder = (leaf.attribute('data_prefix') or {}).get('seg')
    if not folder and not boxes.format.in_memory:
        return None
    return MaskSource(
        key=f'{leaf.node.key}.data_prefix.seg',
        split=leaf.split,
        kind=boxes.kind,
        classes=NO_NAMES,
        places=places(leaf, 'seg'),
        pipeline=boxes.pipeline,
        storage=loader.node.get('backend_args'),
        image_loading=ImageLoading(boxes.image_loading.storage),
        masks=FileSet(
            folder,
            folder_setting=leaf.node['data_prefix']['seg'].here(),
            suffix=leaf.setting('seg_map_suffix', '.png'),
        ),
        decoding=MaskDecoding('pillow' if decoder.value == 'pillow' else 'cv2', decoder),
        mapping=MaskMapping(ValueMap(reduce_zero=bool(flag.value), void=void.value), flag),
        is_semantic_map=True,
    )
