"""A config with a `data` section as a Project."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property
from typing import Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.keys import Tree, lookup
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.setting import UNSET, Patch
from mmlabelcheck.core.setup import Setup, Unread
from mmlabelcheck.core.sources import SPLITS, BoxSource, Source
from mmlabelcheck.hosts.openmmlab.config_project import ConfigProject
from mmlabelcheck.hosts.openmmlab.legacy.dataset_classes import (
    DETECTION,
    SEGMENTATION,
    DatasetClass,
    classes_of_the_project,
)
from mmlabelcheck.hosts.openmmlab.legacy.datasets import OldDataset, old_datasets
from mmlabelcheck.hosts.openmmlab.legacy.detection import box_source
from mmlabelcheck.hosts.openmmlab.legacy.heads import detection_heads, segmentation_heads
from mmlabelcheck.hosts.openmmlab.legacy.segmentation import evaluator, mask_source

_NAMES = {SEGMENTATION: 'MMSegmentation 0.30', DETECTION: 'MMDetection 2.28'}
_OF_MMENGINE = ('default_scope', 'model.data_preprocessor', *(f'{s}_dataloader' for s in SPLITS))
_PROBED = 20  # files, to tell whether a class of the user's own lists them as a stock one does


def is_legacy(tree: Tree) -> bool:
    """A `data` section beside the keys of MMEngine is a mistake, which has a rule."""
    has_data = any(lookup(tree, f'data.{split}') is not UNSET for split in SPLITS)
    return has_data and all(lookup(tree, key) is UNSET for key in _OF_MMENGINE)


class LegacyProject(ConfigProject):
    """A config of MMSegmentation 0.x or MMDetection 2.x. None of their code is run."""

    @cached_property
    def _own_classes(self) -> Mapping[str, DatasetClass]:
        imports = lookup(self.tree, 'custom_imports.imports')
        names = imports if isinstance(imports, (list, tuple)) else [imports]
        return classes_of_the_project(self.path, [name for name in names if isinstance(name, str)])

    def setup(self, patch: Patch, with_data: bool) -> Setup:
        root = self.root(patch)
        has_masks = any(node['img_dir'] or node['ann_dir'] for node in root['data'].walk())
        release = SEGMENTATION if has_masks or root['model']['decode_head'] else DETECTION
        model = detection_heads(root)
        if release == SEGMENTATION:
            model = segmentation_heads(root['model'])
        datasets = [
            dataset
            for split in SPLITS
            for dataset in old_datasets(root['data'][split], split, release, self._own_classes)
        ]
        if not datasets:
            raise CannotRun(
                f'{self.path or "the config"} has no dataset in data.train, val or test'
            )
        notes = [f'the pipelines and the model, and any edit of {_NAMES[release]}: no code was run']
        sources: list[Source] = []
        unread = []
        for dataset in datasets:
            source = (mask_source if release == SEGMENTATION else box_source)(dataset, with_data)
            if with_data and (why := _explain_unread(dataset, source)):
                notes.append(f'{dataset.key}: its labels, since {why}')
                unread.append(Unread(dataset.key, dataset.split))
            else:
                sources.append(_sharing_its_listing(source, sources))
        scored = [one for one in datasets if one.split != 'train' and release == SEGMENTATION]
        return Setup(
            sources=tuple(sources),
            heads=tuple(model.heads),
            evaluators=tuple(map(evaluator, scored)),
            own_code=model.unknown_losses,
            not_checked=tuple(map(NotChecked, (*notes, *model.not_checked))),
            unread=tuple(unread),
        )


def _sharing_its_listing(source: Source, earlier: Sequence[Source]) -> Source:
    """Test often has the files of val, which are then counted once."""
    same = (one.listing for one in earlier if one.listing == source.listing)
    return replace(source, listing=next(same, source.listing))


def _explain_unread(dataset: OldDataset, source: Source) -> str | None:
    name = dataset.lineage.name or 'a dataset without a type'
    if dataset.is_remote:
        return 'they are not on this disk'
    if isinstance(source, BoxSource) and source.format.in_memory:
        return f'{name} reads a format of its own'
    if not dataset.lineage.own_code:
        return None
    files = list(source.listing.labels[:_PROBED]) if source.listing else []
    if isinstance(source, BoxSource) and source.format.in_document:
        files = [source.annotations.file or '']
    return (
        None if any(map(os.path.isfile, files)) else f'{name} finds its files in a way of its own'
    )
