"""Predict any image of a split, through the val pipeline."""

from __future__ import annotations

from typing import Any, Collection, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.auditing.aim import draw_sample
from mmlabelcheck.auditing.outputs import read_masks, read_objects
from mmlabelcheck.auditing.predictions import Prediction
from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.config.loading import make_config_dict
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, leaves_of_split
from mmlabelcheck.hosts.openmmlab.data.pipeline import CHECK
from mmlabelcheck.hosts.openmmlab.runtime.environment import keep_random_state, require
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import skip_forced_collections
from mmlabelcheck.probe.watched import class_names


class PipelineStep(NamedTuple):
    """The config of a transform, and the key at which the user wrote it."""

    key: str
    config: Any


def list_steps(leaf: Leaf) -> list[PipelineStep]:
    """Those of a dataset and of its wrappers. Our own check is left out, since it stops a job."""
    nodes = [steps[index] for steps in leaf.pipelines for index in range(len(steps.value))]
    return [PipelineStep(node.key, node.value) for node in nodes if node.type_name != CHECK]


def find_evaluation_leaf(root: Node) -> Leaf:
    """The dataset whose pipeline prepares every image."""
    leaves = leaves_of_split(root, 'val') or leaves_of_split(root, 'test')
    if not leaves:
        raise CannotRun('the config has no val_dataloader, whose pipeline prepares the images')
    return leaves[0]


class PlainSplit:
    """Each image of a split once, without the wrappers that repeat or mix them."""

    def __init__(self, root: Node, split: Split, steps: Sequence[PipelineStep]) -> None:
        leaves = {leaf.identity(): leaf for leaf in leaves_of_split(root, split)}
        self.split = split
        self.datasets = [_build_dataset(leaf, steps) for leaf in leaves.values()]
        self._starts = np.cumsum([0, *map(len, self.datasets)])
        metainfo = [getattr(dataset, 'metainfo', None) for dataset in self.datasets]
        self.names = [str(name) for name in class_names(metainfo[0])] if metainfo else []

    def __len__(self) -> int:
        return int(self._starts[-1])

    def choose_positions(self, most: int | None) -> Sequence[int]:
        """A seeded sample, in the order of the dataset."""
        return draw_sample(range(len(self)), most)

    def set_pipeline(self, steps: Sequence[PipelineStep]) -> None:
        pipeline = require('mmengine.dataset').Compose(_make_configs(steps))
        for dataset in self.datasets:
            dataset.pipeline = pipeline

    def _locate(self, position: int) -> tuple[Any, int]:
        part = int(np.searchsorted(self._starts, position, 'right')) - 1
        return self.datasets[part], position - int(self._starts[part])

    def get_entry(self, position: int) -> dict[str, Any]:
        dataset, index = self._locate(position)
        return dataset.get_data_info(index)

    def load(self, position: int, seed: int = 0) -> Any:
        dataset, index = self._locate(position)
        with keep_random_state(seed):
            return dataset[index]


def _make_configs(steps: Sequence[PipelineStep]) -> Any:
    return make_config_dict(dict(steps=[step.config for step in steps])).steps


def _build_dataset(leaf: Leaf, steps: Sequence[PipelineStep]) -> Any:
    """In test mode it keeps the images without labels, and never replaces one that fails."""
    arguments = {**leaf.arguments(test_mode=True), 'pipeline': _make_configs(steps)}
    try:
        with skip_forced_collections():
            dataset = leaf.cls(**arguments)
            if hasattr(dataset, 'full_init'):
                dataset.full_init()
    except Exception as error:
        raise CannotRun(
            f'{leaf.node.key} cannot be built: {describe(error)}. '
            '`mmlabelcheck check` looks for the cause.'
        ) from error
    return dataset


class Predictor:
    """A trained model, with the splits that it is run on. Use it inside ``project.host()``."""

    def __init__(
        self, root: Node, model: Any, wanted: Sequence[Split], ignored: Collection[int]
    ) -> None:
        """``ignored`` are the labels of the pixels that are not trained or not scored."""
        self.root, self.model, self._ignored = root, model, ignored
        self.steps = list_steps(find_evaluation_leaf(root))
        splits = [PlainSplit(root, split, self.steps) for split in wanted]
        self.splits = {one.split: one for one in splits if len(one)}
        if not self.splits:
            raise CannotRun('train and val have no images; `mmlabelcheck check` says why')
        if unnamed := [one.split for one in self.splits.values() if not one.names]:
            raise CannotRun(f'the {unnamed[0]} dataset names no classes; set them in its metainfo')

    def set_pipeline(self, steps: Sequence[PipelineStep]) -> None:
        for split in self.splits.values():
            split.set_pipeline(steps)
        self.steps = list(steps)

    def get_names(self, split: Split) -> Sequence[str]:
        return self.splits[split].names

    def list_paths(self, split: Split) -> list[str]:
        return [self.get_path(split, position) for position in range(len(self.splits[split]))]

    def get_path(self, split: Split, position: int) -> str:
        path = self.splits[split].get_entry(position).get('img_path')
        return str(path[0] if isinstance(path, list) else path or f'{split} sample {position}')

    def predict(self, split: Split, position: int) -> Prediction:
        """It raises whatever the pipeline or the model raises."""
        data = self.splits[split]
        batch = require('mmengine.dataset').pseudo_collate([data.load(position)])
        with require('torch').no_grad():
            sample = self.model.val_step(batch)[0]
        if 'pred_sem_seg' in sample and 'pred_instances' not in sample:
            return read_masks(sample, len(data.names), self._ignored)
        if 'pred_instances' in sample or 'pred_panoptic_seg' in sample:
            return read_objects(sample, data.get_entry(position), len(data.names))
        raise CannotRun('the model predicts neither semantic masks nor objects of single images')
