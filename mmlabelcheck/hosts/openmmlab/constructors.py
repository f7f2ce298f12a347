"""Which parts of a config are sure to fail in their constructors, and which cannot be tried."""

from __future__ import annotations

from typing import Collection, Sequence

from mmlabelcheck.core.keys import is_within
from mmlabelcheck.core.misfits import Misfit
from mmlabelcheck.core.observations import NotChecked, Stage
from mmlabelcheck.core.place import place_at
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.config.heads import ModelConfig
from mmlabelcheck.hosts.openmmlab.config.misfits import find_misfits
from mmlabelcheck.hosts.openmmlab.config.node import UNREGISTERED, Node
from mmlabelcheck.hosts.openmmlab.config.parts import Part, list_parts
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf


class Constructors:
    """``built`` is None outside a job. What a job has built is sound, its model included."""

    def __init__(
        self,
        root: Node,
        in_use: Sequence[Split],
        built: Collection[Split] | None,
        model: ModelConfig,
    ) -> None:
        unbuilt = [split for split in in_use if split not in (built or ())]
        parts = list(list_parts(root, unbuilt, of_the_model=built is None))
        found = find_misfits(root, parts, only_certain=True)
        if not root['model']:  # It is a base, which another config completes.
            found = [one for one in found if one.kind != 'missing-argument']
        self.unregistered = [_describe(one) for one in parts if _is_unregistered(one, found)]
        # The rules about labels have more to say about some arguments.
        self.loss_arguments: list[Setting] = []
        self.counts_on_heads: list[Setting] = []
        self.misfits: list[Misfit] = []
        untyped = [head.key for head in model.untyped]
        for misfit in found:
            name, owner = misfit.setting.name, misfit.setting.key.rpartition('.')[0]
            node, is_spare = place_at(root, owner), misfit.kind == 'unknown-argument'
            if is_spare and name in ('ignore_index', 'class_weight') and 'loss_decode' in owner:
                self.loss_arguments.append(misfit.setting)
            elif is_spare and name == 'num_classes' and node['head_module']:
                self.counts_on_heads.append(misfit.setting)
            elif is_spare and '_dataloader.dataset' in owner and _has_misplaced_names(node, found):
                continue
            elif misfit.setting.key not in untyped and (misfit.cures or owner not in untyped):
                self.misfits.append(misfit)

    def stops_reading(self, leaf: Leaf) -> bool:
        """Return True if this dataset's config is too faulty to say where its labels are."""
        owners = [node.key for node in (leaf.node, *leaf.wrappers)]
        for misfit in self.misfits:
            key = misfit.setting.key
            is_a_step = any(is_within(key, node.key) for node in leaf.pipelines)
            if key.rpartition('.')[0] in owners or (is_a_step and misfit.setting.name == 'type'):
                return True
        return False


def _has_misplaced_names(node: Node, found: Sequence[Misfit]) -> bool:
    keys = (node['classes'].key, node['metainfo'].key)
    return any(misfit.setting.key in keys for misfit in found)


def _is_unregistered(part: Part, found: Sequence[Misfit]) -> bool:
    """A dataset or a step ends the check by itself, since no label can be read without it."""
    if part.cls is not None or not part.node.type_name or not part.is_always_built:
        return False
    is_misfit = any(misfit.setting.key == part.node['type'].key for misfit in found)
    return not is_misfit and part.registry not in ('DATASETS', 'TRANSFORMS')


def _describe(part: Part) -> NotChecked:
    why = f'the type {part.node.get("type")!r} is not registered. {UNREGISTERED}'
    stage = Stage.MODEL if part.registry == 'MODELS' else None
    return NotChecked(part.node.key, why, stage=stage, is_gap=True)
