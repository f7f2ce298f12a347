"""The heads and steps that a job's script has changed after the runner had built them.

The worker builds its own from the config, so it would check another job. They are compared with
their config, and with what the hook has seen when they were built.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Iterator, Mapping

from mmlabelcheck.core.place import place_at
from mmlabelcheck.core.setting import UNSET
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.code.classes import is_stock, overrides
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.datasets import inner_datasets, live_children
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.openmmlab.runtime.as_built import has_edited_steps, list_edited_heads
from mmlabelcheck.hosts.openmmlab.runtime.environment import require

if TYPE_CHECKING:
    from mmengine.dataset import BaseDataset


def list_changed_heads(model: Any, project: OpenMMLabProject) -> list[str]:
    """Return the keys of the heads that have another class, size or ignore value."""
    model, root = getattr(model, 'module', model), project.root({})
    changed = list_edited_heads(model)
    for head in project.model_only().heads:
        with project.host():
            built = _find_built(model, root, head.key)
            cls = place_at(root, head.key).resolve('MODELS')
        if built is UNSET or cls is None:
            continue
        values = [(getattr(built, one.name, None), one) for one in (head.size, *head.ignores[:1])]
        differs = any(type(value) is int and value != one.value for value, one in values)
        if type(built) is not cls or (differs and is_stock(cls)):
            changed.append(head.key)
    return list(dict.fromkeys(changed))


def _find_built(model: Any, root: Node, key: str) -> Any:
    """Return the module that was built from this key, or UNSET where that cannot be told."""
    built, node = model, root['model']
    for part in key.split('.')[1:]:
        if isinstance(node.value, dict) and not is_stock(node.resolve('MODELS')):
            return UNSET
        # A head that was set to None stays among the modules.
        built, node = getattr(built, '_modules', {}).get(part, UNSET), node[part]
    is_repeated = isinstance(built, require('torch.nn').ModuleList)  # as in a cascade
    return UNSET if is_repeated else built


def list_changed_pipelines(
    datasets: Mapping[Split, BaseDataset], project: OpenMMLabProject
) -> list[str]:
    """Return the keys of the pipelines whose steps are not those of the config."""
    root = project.root({})
    with project.host():
        return [
            key
            for split, dataset in datasets.items()
            for key in _compare_dataset(root[f'{split}_dataloader']['dataset'], dataset)
        ]


def _compare_dataset(node: Node, dataset: Any) -> Iterator[str]:
    if has_edited_steps(dataset):
        yield node['pipeline'].key
        return
    cls = node.resolve('DATASETS') if isinstance(node.value, dict) else None
    if cls is None or overrides(cls, '__init__'):
        return  # The worker compares what its own copy of such a dataset does.
    if type(dataset) is not cls:
        yield node.key
        return
    pipeline = vars(dataset).get('pipeline')
    steps, declared = getattr(pipeline, 'transforms', pipeline), node['pipeline']
    if isinstance(steps, list) and not _are_as_declared(steps, declared):
        yield declared.key
    for inner, child in zip(inner_datasets(node), live_children(dataset)):
        yield from _compare_dataset(inner, child)


def _are_as_declared(steps: list[Any], declared: Node) -> bool:
    if len(steps) != len(declared.value if declared else ()):
        return False
    for position, step in enumerate(steps):
        node = declared[position]
        cls = node.resolve('TRANSFORMS') if isinstance(node.value, dict) else None
        if isinstance(cls, type) and type(step) is not cls:  # A function may give any object.
            return False
    return True
