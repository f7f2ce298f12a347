"""An MMSegmentation dataset as a MaskSource."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Mapping, NamedTuple, Sized

from mmlabelcheck.core.paths import shorten_path
from mmlabelcheck.core.pipeline import Pipeline
from mmlabelcheck.core.place import find_preprocessor
from mmlabelcheck.core.reading import Decoder
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.core.sources import (
    FileSet,
    LabelPlace,
    Listing,
    MaskDecoding,
    MaskMapping,
    MaskSource,
    ValueMap,
)
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES, files_under
from mmlabelcheck.hosts.openmmlab.code.classes import accepts, definer, is_stock, overrides
from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.value_kinds import is_number
from mmlabelcheck.hosts.openmmlab.data.builder import Builder, Built
from mmlabelcheck.hosts.openmmlab.data.class_lists import class_list
from mmlabelcheck.hosts.openmmlab.data.datasets import (
    LISTING_METHODS,
    Leaf,
    data_infos,
    places,
)
from mmlabelcheck.hosts.openmmlab.data.pipeline import CHECK, PipelineConfig, transforms_of
from mmlabelcheck.hosts.openmmlab.data.steps import batch_padding, steps_of
from mmlabelcheck.hosts.parsing.label_places import LABEL_SUFFIXES, label_places
from mmlabelcheck.hosts.parsing.lists import add_list_faults
from mmlabelcheck.hosts.parsing.origins import trace

if TYPE_CHECKING:
    from mmengine.dataset import BaseDataset


_NOT_CLASS_MASKS = {
    'LoadDepthAnnotation': 'its labels are depth maps',
    'LoadBiomedicalAnnotation': 'its labels are biomedical volumes',
    'LoadBiomedicalData': 'its labels are biomedical volumes',
}


class _SampleMapping(NamedTuple):
    """What a sample tells the loader to do with its mask."""

    reduce_zero: bool
    label_map: Mapping[int, int] | None


def explain_uncheckable(pipeline: PipelineConfig) -> str | None:
    return next((why for name, why in _NOT_CLASS_MASKS.items() if pipeline.named(name)), None)


def mask_source(
    leaf: Leaf, config: PipelineConfig, root: Node, builder: Builder | None
) -> MaskSource:
    """``builder`` is None where no data is looked at."""
    built, error, _ = builder.build(leaf) if builder else Built(None)
    own_listing = overrides(leaf.cls, *LISTING_METHODS)
    listing, per_sample = _listing(leaf, built, builder) if builder else (None, [])
    pipeline = _pipeline(leaf, config, root)
    lacks_masks = own_listing and listing and len(listing.labels) < len(listing.images)
    if len(per_sample) > 1 or (lacks_masks and len(per_sample) != 1):
        pipeline = replace(
            pipeline,
            custom=(*pipeline.custom, leaf.node.type_name),
            own_loader=True,
            loads_labels=True,
        )
    ignore = leaf.node.setting('ignore_index')
    described = built if own_listing or leaf.sketch is None else None
    image_folder, mask_folder = _folders(leaf)
    by_suffix = _lists_folders(leaf)
    return MaskSource(
        key=leaf.node.key,
        split=leaf.split,
        kind=leaf.node.setting('type'),
        classes=class_list(leaf, described, required=by_suffix and not own_listing),
        listing=listing,
        places=places(leaf, 'img_path', 'seg_map_path'),
        failure=leaf.failure(error),
        pipeline=pipeline,
        image_reader=config.image_reader(),
        storage=config.storage(),
        image_loading=config.image_loading(),
        images=FileSet(
            image_folder, suffix=leaf.setting('img_suffix', '.jpg') if by_suffix else None
        ),
        masks=FileSet(
            mask_folder,
            folder_setting=leaf.node['data_prefix']['seg_map_path'].here(),
            suffix=leaf.setting('seg_map_suffix', '.png') if by_suffix else None,
        ),
        sample_list=leaf.node.setting('ann_file', '') if by_suffix and not own_listing else None,
        decoding=_decoding(config),
        mapping=replace(
            _mapping(leaf, config, root, per_sample), switches=_switches(leaf, built, pipeline)
        ),
        ignore=ignore if is_number(ignore.value) else None,
        labels_nearby=_find_other_labels(mask_folder, listing),
    )


def _find_other_labels(folder: str | None, listing: Listing | None) -> tuple[LabelPlace, ...]:
    """Where a folder has no mask at all, it may hold the labels in another format."""
    if not folder or not listing or listing.other_labels or not os.path.isdir(folder):
        return ()
    if any(map(os.path.exists, listing.labels[:20])):
        return ()
    images = [*listing.images, *listing.other_images]
    return tuple(label_places(folder, images, files_under(folder, LABEL_SUFFIXES)))


def _pipeline(leaf: Leaf, config: PipelineConfig, root: Node) -> Pipeline:
    steps = [step for transform in config.list_from_loader() for step in steps_of(transform)]
    if leaf.split == 'train':
        steps += batch_padding(find_preprocessor(root))
    return replace(config.summary(), steps=tuple(steps), ignores=_other_ignores(config))


def _decoding(config: PipelineConfig) -> MaskDecoding:
    setting = config.loader.setting('imdecode_backend', 'pillow') if config.loader else None
    decoder: Decoder = 'pillow'
    if setting and setting.value in ('cv2', 'tifffile'):
        decoder = setting.value
    return MaskDecoding(decoder, setting, _pillow_limit())


def _mapping(
    leaf: Leaf, config: PipelineConfig, root: Node, per_sample: list[_SampleMapping]
) -> MaskMapping:
    own_listing = overrides(leaf.cls, *LISTING_METHODS)
    flag, label_map = leaf.setting('reduce_zero_label', False), leaf.attribute('label_map')
    unused = None
    if not leaf.lists_as_stock and len(per_sample) == 1:  # the samples count, not the attributes
        if isinstance(label_map, dict) and not per_sample[0].label_map and not config.custom:
            unused = None if leaf.own_loading else label_map
        reduces, label_map = per_sample[0]
        if reduces != flag.value:
            flag = replace(flag, value=reduces, editable=False)
    return MaskMapping(
        values=ValueMap(uint8=True, reduce_zero=bool(flag.value), label_map=label_map),
        reduce_zero=flag,
        reduce_zero_copies=_loader_flags(leaf, config, root),
        reduce_zero_inherited=bool(flag.value) and _is_inherited(flag, leaf),
        remap=leaf.node.setting('type') if label_map and not own_listing else None,
        without_remap=_switch_to_base_dataset(leaf),
        unused_label_map=unused,
    )


def _switches(leaf: Leaf, built: BaseDataset, pipeline: Pipeline) -> tuple[Setting, ...]:
    """The arguments that are on, and that a sample carries, as Open-CD's format_seg_map."""
    if not pipeline.custom or not hasattr(built, 'get_data_info') or not len(built):
        return ()
    entry = built.get_data_info(0)
    names = [name for name in entry if accepts(leaf.cls, name)]
    settings = [leaf.setting(name, None) for name in names]
    return tuple(one for one in settings if one.value and isinstance(one.value, (bool, str)))


def _is_inherited(flag: Setting, leaf: Leaf) -> bool:
    """Whether the flag was set before the user gave the dataset other classes and other files."""
    if flag.key in leaf.node.provenance.patched or not flag.editable:
        return False
    if flag.default:  # of a public dataset's class, from which the user's own class derives
        return not overrides(leaf.cls, '__init__') and overrides(leaf.cls, 'METAINFO')

    def comes_later(setting: Setting) -> bool:
        if not flag.file or setting.default or setting.file == flag.file:
            return False
        if not setting.file:
            return setting.origin == 'command line'
        return flag.file in map(shorten_path, trace(setting.file, loading.find_base).files)

    names = leaf.node['metainfo']['classes'].here()
    return comes_later(names) and any(map(comes_later, places(leaf, 'img_path', 'seg_map_path')))


def _other_ignores(pipeline: PipelineConfig) -> tuple[Setting, ...]:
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


def _loader_flags(leaf: Leaf, pipeline: PipelineConfig, root: Node) -> tuple[Setting, ...]:
    loaders = [step for step in pipeline.transforms if step.loads_labels and not step.custom]
    if leaf.split == 'test' and root['tta_pipeline']:
        loaders += [s for s in transforms_of(root['tta_pipeline'], False) if s.loads_labels]
    return tuple(
        step.setting('reduce_zero_label') for step in loaders if step.node['reduce_zero_label']
    )


def _switch_to_base_dataset(leaf: Leaf) -> Patch:
    """The same files through BaseSegDataset, which maps no ids and reduces no 0 by default."""
    if not _lists_folders(leaf) or leaf.own_loading:
        return {}
    patch: Patch = {leaf.node['type'].key: 'mmseg.BaseSegDataset'}
    for name, plain in (('img_suffix', '.jpg'), ('seg_map_suffix', '.png')):
        if not leaf.node[name] and leaf.attribute(name, plain) != plain:
            patch[leaf.node[name].key] = leaf.attribute(name)
    return patch


def _listing(
    leaf: Leaf, built: BaseDataset, builder: Builder
) -> tuple[Listing, list[_SampleMapping]]:
    """The samples, and up to two of their different mappings."""
    if built is None or not hasattr(built, 'get_data_info'):
        file = leaf.attribute('ann_file') if _lists_folders(leaf) else None
        listing = Listing(unnamed=len(built) if isinstance(built, Sized) else 0)
        return add_list_faults(listing, file, ''), []
    if leaf.identity() not in builder.derived:
        images, seconds, labels = [], [], []
        further: dict[str, list[str]] = {}
        mappings: list[_SampleMapping] = []
        positions = builder.sampling.positions(len(built)) if builder.sampling else None
        for info in data_infos(built, positions):
            first, *others = _image_paths(info)
            images.append(first)
            seconds += others
            if info.get('seg_map_path') is not None:
                labels.append(str(info['seg_map_path']))
            for name in (name for name in info if name != 'seg_map_path' and 'seg_map' in name):
                if isinstance(info[name], str) and info[name].lower().endswith(IMAGE_SUFFIXES):
                    further.setdefault(name, []).append(info[name])
            mapping = _SampleMapping(bool(info.get('reduce_zero_label')), info.get('label_map'))
            if len(mappings) < 2 and mapping not in mappings:
                mappings.append(mapping)
        listing = Listing(images, labels if len(labels) == len(images) else (), seconds, further)
        listing = replace(listing, partial=leaf.node.get('indices') is not None)
        if positions:
            listing = replace(listing, positions=positions, unlisted=len(built) - len(positions))
        elif _lists_folders(leaf):
            listing = _add_other_files(leaf, listing)
        builder.derived[leaf.identity()] = listing, mappings
    return builder.derived[leaf.identity()]


def _image_paths(info: Mapping[str, object]) -> list[str]:
    """Change detection has two, as a list or under two keys."""
    given = info.get('img_path')
    paths = list(given) if isinstance(given, (list, tuple)) and given else [given]
    return [str(path) for path in (*paths, *filter(None, [info.get('img_path2')]))]


def _add_other_files(leaf: Leaf, listing: Listing) -> Listing:
    used = {*listing.images, *listing.second_images, *listing.labels}
    images, labels = (
        [p for p in files_under(folder, IMAGE_SUFFIXES) if p not in used] if folder else []
        for folder in _folders(leaf)
    )
    listing = replace(listing, other_images=images, other_labels=labels)
    suffix, file = leaf.attribute('img_suffix'), leaf.attribute('ann_file')
    if listing.partial and not file:
        listing = replace(listing, left_out=sum(path.endswith(suffix) for path in images))
    return add_list_faults(listing, file, suffix)
