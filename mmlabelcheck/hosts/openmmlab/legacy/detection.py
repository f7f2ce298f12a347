"""A dataset of MMDetection 2.x as a BoxSource."""

from __future__ import annotations

import os
from dataclasses import replace

from mmlabelcheck.core.box_formats import ALREADY_LOADED, BoxFormat
from mmlabelcheck.core.classes import NO_NAMES
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.sources import AnnotationFiles, BoxFilters, BoxSource, InstanceMasks, Listing
from mmlabelcheck.formats.coco import COCO_BOXES
from mmlabelcheck.formats.voc import VOC_BOXES
from mmlabelcheck.hosts.openmmlab.legacy.datasets import OldDataset
from mmlabelcheck.hosts.parsing.lists import add_list_faults, lines_of, try_listing

_FORMATS = {
    'CocoDataset': COCO_BOXES,
    'XMLDataset': VOC_BOXES,
}  # by the class that loads the annotations
_LEAST_IMAGE_SIDE = 32


def format_of(dataset: OldDataset) -> BoxFormat | None:
    """A class whose source was not found is taken for one that reads its kind of file."""
    if loader := dataset.lineage.first_with('load_annotations'):
        return _FORMATS.get(loader)
    return COCO_BOXES if (dataset.path('ann_file') or '').endswith('.json') else None


def box_source(dataset: OldDataset, with_data: bool) -> BoxSource:
    node, form, loader = dataset.node, format_of(dataset), dataset.step('LoadAnnotations')
    file, folder = dataset.path('ann_file'), dataset.path('img_prefix') or ''
    listing, failure = Listing() if with_data and form else None, None
    if with_data and form is VOC_BOXES:
        listing, failure = try_listing(lambda: _voc_files(dataset, file or '', folder))
    masks = None
    if loader and form is COCO_BOXES:
        masks = InstanceMasks(loader.setting('with_mask', False), loader.get('poly2mask') is False)
    # Its list holds things and stuff, which different heads count.
    is_panoptic = 'CocoPanopticDataset' in dataset.lineage.entries
    return BoxSource(
        key=dataset.key,
        split=dataset.split,
        kind=node.setting('type'),
        classes=NO_NAMES if is_panoptic else dataset.class_list(required=form is VOC_BOXES),
        listing=listing,
        places=dataset.places,
        failure=failure,
        pipeline=dataset.pipeline(),
        image_reader=dataset.image_reader,
        repeats=dataset.repeats,
        format=form or ALREADY_LOADED,
        annotations=AnnotationFiles(
            file, dataset.place('ann_file'), '' if form is VOC_BOXES else folder
        ),
        filters=_filters(dataset, form),
        instance_masks=masks,
    )


def _filters(dataset: OldDataset, form: BoxFormat | None) -> BoxFilters:
    if dataset.split != 'train':
        return BoxFilters()
    node, origin = dataset.node, 'hard-wired in MMDetection 2.x'
    empty = node.setting('filter_empty_gt', True)
    least = Setting('min_size', _LEAST_IMAGE_SIDE, origin=origin, default=True, editable=False)
    filters = BoxFilters(empty if empty.value else None, least)
    if form is VOC_BOXES and isinstance(node.get('min_size'), (int, float)):
        return replace(filters, min_box_size=node.setting('min_size'))
    return filters


def _voc_files(dataset: OldDataset, file: str, root: str) -> Listing:
    stems = lines_of(file)[0]
    images, labels = (
        [os.path.join(root, str(dataset.node.get(name, usual)), stem + suffix) for stem in stems]
        for name, usual, suffix in (
            ('img_subdir', 'JPEGImages', '.jpg'),
            ('ann_subdir', 'Annotations', '.xml'),
        )
    )
    return add_list_faults(Listing(images, labels), file, '.jpg', strips=False)
