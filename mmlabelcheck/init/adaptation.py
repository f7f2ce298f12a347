"""Point a base config's datasets and evaluators at new data."""

from __future__ import annotations

import os
from typing import Any

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import NewData, NewDataset, Task
from mmlabelcheck.core.paths import make_relative
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.sources import SPLITS, Split
from mmlabelcheck.hosts.openmmlab.code.classes import lineage
from mmlabelcheck.hosts.openmmlab.config.evaluators import metrics
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, leaves_of_split

# The arguments of a dataset that say nothing about its files.
_KEPT = ('pipeline', 'test_mode', 'filter_cfg', 'return_classes', 'batch_shapes_cfg')
HOOK = dict(type='LabelSanityHook')


def plugin_patch(root: Node) -> Patch:
    listed = root['custom_imports'].get('imports') or []
    imports = [listed] if isinstance(listed, str) else list(listed)
    patch: Patch = {'custom_imports.imports': list(dict.fromkeys([*imports, 'mmlabelcheck']))}
    return (
        patch
        if root['default_hooks']['label_sanity']
        else {**patch, 'default_hooks.label_sanity': HOOK}
    )


def data_patch(root: Node, data: NewData, task: Task, data_root: str) -> Patch:
    """``data_root`` is used if all paths lie in it. A test split without data repeats val."""
    paths = [
        path
        for one in data.datasets.values()
        for path in (one.images, one.labels, one.sample_list)
        if path
    ]
    inside = os.path.join(os.path.abspath(data_root), '')
    common = (
        data_root
        if all(f'{os.path.abspath(p)}{os.sep}'.startswith(inside) for p in paths)
        else None
    )
    patch: Patch = {}
    for split in (split for split in SPLITS if root[f'{split}_dataloader']):
        files = data.datasets.get(split) or data.datasets['val']
        leaf = _first_leaf(root, split)
        arguments = (_configure_masks if task == 'masks' else _configure_boxes)(
            leaf, files, data, common
        )
        patch[f'{split}_dataloader.dataset'] = _wrapped(leaf, {**arguments, **_kept(leaf)})
        if split != 'train':
            patch[f'{split}_evaluator'] = _evaluator(root[f'{split}_evaluator'], files, task)
    best = root['default_hooks']['checkpoint']['save_best']
    if best and patch['val_evaluator']['type'] != root['val_evaluator'].type_name:
        patch[best.key] = 'auto'
    return patch


def accept_painted_objects(root: Node) -> Patch:
    """With poly2mask=False, the loader ignores each object that is not a polygon."""
    sections = [*(f'{split}_dataloader' for split in SPLITS), 'custom_hooks']
    steps = [node for name in sections for node in root[name].walk()]
    loaders = [step for step in steps if step.get('with_mask') and step.get('poly2mask') is False]
    return {loader['poly2mask'].key: True for loader in loaders}


def _first_leaf(root: Node, split: Split) -> Leaf:
    loader, leaves = root[f'{split}_dataloader'], leaves_of_split(root, split)
    if not leaves or not isinstance(loader.value, dict) or loader['sampler']['source_ratio']:
        raise CannotRun(f'its {loader.key} is not for one dataset')
    return leaves[0]


def _kept(leaf: Leaf) -> dict[str, Any]:
    names = [name for name in _KEPT if name in leaf.node.value]
    storage = {'backend_args': None} if 'backend_args' in leaf.node.value else {}
    return {**{name: leaf.node.get(name) for name in names}, **storage}


def _wrapped(leaf: Leaf, dataset: dict[str, Any]) -> dict[str, Any]:
    """In the wrappers of the base, apart from those that join several datasets."""
    for wrapper in (one for one in leaf.wrappers if not one['datasets']):
        dataset = {**wrapper.value, 'dataset': dataset}
    return dataset


def _strip_root(path: str, data_root: str | None) -> str:
    relative = make_relative(path, data_root) if path and data_root else path
    return relative.replace(os.sep, '/')


def _configure_masks(
    leaf: Leaf, files: NewDataset, data: NewData, root: str | None
) -> dict[str, Any]:
    arguments = dict(
        type='BaseSegDataset',
        data_root=root,
        data_prefix=dict(
            img_path=_strip_root(files.images, root), seg_map_path=_strip_root(files.labels, root)
        ),
        img_suffix=files.image_suffix,
        seg_map_suffix=files.mask_suffix,
        metainfo=dict(classes=tuple(data.names), palette=[list(one) for one in data.palette]),
    )
    if files.sample_list or leaf.node['ann_file']:
        arguments['ann_file'] = _strip_root(files.sample_list, root)
    if data.reduce_zero or 'reduce_zero_label' in leaf.node.value:
        return {**arguments, 'reduce_zero_label': data.reduce_zero}
    return arguments


def _configure_boxes(
    leaf: Leaf, files: NewDataset, data: NewData, root: str | None
) -> dict[str, Any]:
    takes_shapes = 'BatchShapePolicyDataset' in lineage(leaf.cls)
    return dict(
        type='YOLOv5CocoDataset' if takes_shapes else 'CocoDataset',
        data_root=root,
        ann_file=_strip_root(files.labels, root),
        data_prefix=dict(img=_strip_root(files.images, root)),
        metainfo=dict(classes=tuple(data.names), palette=[tuple(one) for one in data.palette]),
    )


def _evaluator(node: Node, files: NewDataset, task: Task) -> dict[str, Any]:
    kind = 'IoUMetric' if task == 'masks' else 'CocoMetric'
    given = next((one for one in metrics(node) if one.type_name == kind), None)
    arguments = dict(given.value) if given else {'type': kind}
    for name in ('format_only', 'backend_args'):
        if arguments.get(name):
            arguments[name] = False if name == 'format_only' else None
    if task == 'masks':
        return arguments if given else {**arguments, 'iou_metrics': ['mIoU']}
    if not given:
        arguments['metric'] = 'bbox' if task == 'boxes' else ['bbox', 'segm']
    return {**arguments, 'ann_file': files.labels.replace(os.sep, '/')}
