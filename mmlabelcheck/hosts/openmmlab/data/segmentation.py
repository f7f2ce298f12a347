"""An MMSegmentation dataset as a MaskSource."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mmlabelcheck.hosts.openmmlab.config.node import Node, definer, is_stock, overrides
from mmlabelcheck.hosts.openmmlab.config.value_kinds import is_number
from mmlabelcheck.hosts.openmmlab.data.datasets import (
    LISTING_METHODS,
    Builder,
    Leaf,
    class_list,
    data_infos,
    places,
)
from mmlabelcheck.hosts.openmmlab.data.pipeline import CHECK, Pipeline, transforms_of
from mmlabelcheck.hosts.parsing.lists import IMAGE_SUFFIXES, files_under, with_stem_list
from mmlabelcheck.model.errors import describe
from mmlabelcheck.model.setup import Listing, MaskSource, Patch, Setting, Step, ValueMap

_NOT_CLASS_MASKS = {
    'LoadDepthAnnotation': 'its labels are depth maps',
    'LoadBiomedicalAnnotation': 'its labels are biomedical volumes',
    'LoadBiomedicalData': 'its labels are biomedical volumes',
}


def not_checkable(pipeline: Pipeline) -> str | None:
    return next((why for name, why in _NOT_CLASS_MASKS.items() if pipeline.named(name)), None)


def mask_source(
    leaf: Leaf, pipeline: Pipeline, root: Node, padding: list[Step], builder: Builder | None
) -> MaskSource:
    """``builder`` is None where no data is looked at."""
    built, error = builder.build(leaf) if builder else (None, None)
    own_listing = overrides(leaf.cls, *LISTING_METHODS)
    fields = pipeline.shared_fields(leaf)
    reduce_zero = leaf.setting('reduce_zero_label', False)
    label_map = leaf.attribute('label_map')
    listing = None
    if builder:
        listing, mappings = _listing(leaf, built, builder)
        if own_listing and len(mappings) == 1:
            flag, label_map = mappings[0]
            if flag != reduce_zero.value:
                reduce_zero = replace(reduce_zero, value=flag, editable=False)
        elif len(mappings) > 1 or len(listing.labels) < len(listing.images) and own_listing:
            fields['custom'] += (leaf.node.type_name,)
    ignore = leaf.node.setting('ignore_index')
    described = built if own_listing or leaf.sketch is None else None
    folders = _folders(leaf)
    loader = pipeline.loader
    decoder = loader.setting('imdecode_backend', 'pillow') if loader else None
    return MaskSource(
        **fields,
        classes=class_list(leaf, described, required=_lists_folders(leaf) and not own_listing),
        listing=listing,
        places=places(leaf, 'img_path', 'seg_map_path'),
        failure=describe(error) if error else leaf.failure(with_data=False),
        loads_labels=bool(loader or fields['custom']),
        values=ValueMap(uint8=True, reduce_zero=bool(reduce_zero.value), label_map=label_map),
        decoder=decoder.value if decoder and decoder.value in ('cv2', 'tifffile') else 'pillow',
        decoder_setting=decoder,
        pixel_limit=_pillow_limit(),
        reduce_zero=reduce_zero,
        reduce_zero_copies=_loader_flags(leaf, pipeline, root),
        remap=leaf.node.setting('type') if label_map and not own_listing else None,
        without_remap=_as_base_dataset(leaf),
        inert_ignore=ignore if is_number(ignore.value) else None,
        other_ignores=_other_ignores(pipeline),
        steps=(*pipeline.steps(), *(padding if leaf.split == 'train' else ())),
        image_folder=folders[0],
        label_folder=folders[1],
        label_folder_setting=leaf.node['data_prefix']['seg_map_path'].here(),
        image_suffix=leaf.setting('img_suffix', '.jpg') if _lists_folders(leaf) else None,
        label_suffix=leaf.setting('seg_map_suffix', '.png') if _lists_folders(leaf) else None,
    )


def _other_ignores(pipeline: Pipeline) -> tuple[Setting, ...]:
    steps = [step for step in pipeline.named('RandomCrop', 'GenerateEdge') if not step.custom]
    settings = [step.setting('ignore_index') for step in (*steps, *pipeline.named(CHECK))]
    return tuple(setting for setting in settings if is_number(setting.value))


def _lists_folders(leaf: Leaf) -> bool:
    owner = definer(leaf.cls, 'load_data_list')
    return is_stock(owner) and owner.__name__ in ('BaseSegDataset', 'BaseCDDataset')


def _folders(leaf: Leaf) -> tuple[str | None, str | None]:
    prefix = leaf.attribute('data_prefix') or {}
    return prefix.get('img_path'), prefix.get('seg_map_path')


def _pillow_limit() -> int | None:
    from PIL import Image

    return Image.MAX_IMAGE_PIXELS and 2 * Image.MAX_IMAGE_PIXELS


def _loader_flags(leaf: Leaf, pipeline: Pipeline, root: Node) -> tuple[Setting, ...]:
    loaders = [step for step in pipeline.transforms if step.loads_labels and not step.custom]
    if leaf.split == 'test' and root['tta_pipeline']:
        loaders += [s for s in transforms_of(root['tta_pipeline'], False) if s.loads_labels]
    return tuple(
        step.setting('reduce_zero_label') for step in loaders if step.node['reduce_zero_label']
    )


def _as_base_dataset(leaf: Leaf) -> Patch:
    """The same files through BaseSegDataset, which maps no ids."""
    if not _lists_folders(leaf) or leaf.own_loading:
        return {}
    patch: Patch = {leaf.node['type'].key: 'mmseg.BaseSegDataset'}
    for name, plain in (('img_suffix', '.jpg'), ('seg_map_suffix', '.png')):
        if not leaf.node[name] and leaf.attribute(name, plain) != plain:
            patch[leaf.node[name].key] = leaf.attribute(name)
    if not leaf.node['reduce_zero_label'] and leaf.attribute('reduce_zero_label'):
        patch[leaf.node['reduce_zero_label'].key] = True
    return patch


def _listing(leaf: Leaf, built: Any, builder: Builder) -> tuple[Listing, list[tuple[bool, Any]]]:
    """The samples, and each distinct pair of reduce_zero_label and label_map among them."""
    if built is None or not hasattr(built, 'get_data_info'):
        file = leaf.attribute('ann_file') if _lists_folders(leaf) else None
        return with_stem_list(Listing(), file, ''), []
    if leaf.identity() not in builder.derived:
        images, labels = [], []
        mappings: list[tuple[bool, Any]] = []
        for info in data_infos(built):
            images.append(str(info.get('img_path')))
            if info.get('seg_map_path') is not None:
                labels.append(str(info['seg_map_path']))
            mapping = bool(info.get('reduce_zero_label')), info.get('label_map')
            if len(mappings) < 2 and mapping not in mappings:
                mappings.append(mapping)
        listing = Listing(images, labels if len(labels) == len(images) else ())
        listing = replace(listing, partial=leaf.node.get('indices') is not None)
        if _lists_folders(leaf):
            listing = _with_surroundings(leaf, listing)
        builder.derived[leaf.identity()] = listing, mappings
    return builder.derived[leaf.identity()]


def _with_surroundings(leaf: Leaf, listing: Listing) -> Listing:
    used = {*listing.images, *listing.labels}
    images, labels = (
        [p for p in files_under(folder, IMAGE_SUFFIXES) if p not in used] if folder else []
        for folder in _folders(leaf)
    )
    listing = replace(listing, other_images=images, other_labels=labels)
    return with_stem_list(listing, leaf.attribute('ann_file'), leaf.attribute('img_suffix'))
