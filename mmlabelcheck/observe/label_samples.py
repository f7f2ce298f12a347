"""The labels that the user's own steps give, in a pipeline that is built afresh."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, Callable, Generator, Sequence, TypeVar

import numpy as np

from mmlabelcheck.hosts.openmmlab.config.loading import as_config
from mmlabelcheck.hosts.openmmlab.config.node import Node, definer, is_stock, package_of
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, data_infos
from mmlabelcheck.hosts.openmmlab.data.pipeline import CHECK, transforms_of
from mmlabelcheck.hosts.openmmlab.runtime.environment import random_state_kept, require
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import MissingOperator
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import SampleLabels, labels_of
from mmlabelcheck.model.census import value_counts
from mmlabelcheck.model.errors import describe
from mmlabelcheck.model.outlines import endangers
from mmlabelcheck.model.pipeline import PipelineSample
from mmlabelcheck.observe.isolation import rehearsal

if TYPE_CHECKING:
    from mmengine.dataset import BaseDataset


_SAMPLES = 32
_Result = TypeVar('_Result')


class _StepFailed(Exception):
    """A transform raised. ``proof`` says that it will in the real run too."""

    def __init__(self, text: str, proof: bool) -> None:
        self.text, self.proof = text, proof


class _Pipeline:
    """Like Compose, but it names the step that fails."""

    def __init__(self, nodes: list[Node], augment: bool) -> None:
        self.steps: list[tuple[Node, Callable[..., object], bool]] = []
        self.augment = augment
        registry = require('mmengine.registry').TRANSFORMS
        for node in nodes:
            inner = transforms_of(node)
            custom = any(step.custom for step in inner)
            essential = custom or node.type_name.startswith(('Load', 'Pack'))
            if node.type_name != CHECK and (augment or essential):
                config = as_config(node.value)
                config['_scope_'] = node.scope
                built = self._attempt(node, custom, registry.build, config)
                self.steps.append((node, built, custom))

    def __call__(self, results: object) -> object:
        for node, step, custom in self.steps:
            results = self._attempt(node, custom, step, results)
            if results is None:
                break
        return results

    def _attempt(
        self, node: Node, custom: bool, call: Callable[..., _Result], value: object
    ) -> _Result:
        try:
            return call(value)
        except Exception as error:
            # The user's code may rely on the runner, and this machine may lack a package.
            doubtful = custom or isinstance(error, (ImportError, MissingOperator, MemoryError))
            doubtful = doubtful or 'install' in str(error)
            text = f'{node.key} ({node.type_name}) fails with {describe(error)}'
            raise _StepFailed(text, self.augment and not doubtful) from error


def run_pipeline(
    leaf: Leaf, dataset: BaseDataset, first_paths: Sequence[str]
) -> Generator[PipelineSample, None, None]:
    """Stock augmentations are left out, lest a rare label be cropped away."""
    if leaf.custom_wrappers or any(len(p.each()) < len(p.value) for p in leaf.pipelines):
        return
    nodes = [step for pipeline in leaf.pipelines for step in pipeline.each()]
    pipelines: dict[bool, _Pipeline] = {}

    def attempt(index: int, augment: bool) -> PipelineSample | None:
        info = dataset.get_data_info(index) if hasattr(dataset, 'get_data_info') else {}
        path = str(
            (leaf.is_segmentation and info.get('seg_map_path')) or info.get('img_path') or index
        )
        if any(endangers(instance.get('mask')) for instance in info.get('instances') or ()):
            return None
        try:
            if augment not in pipelines:
                pipelines[augment] = _Pipeline(nodes, augment)
            before = copy.deepcopy(info.get('instances'))
            results = _run(leaf, dataset, index, info, pipelines[augment])
        except _StepFailed as failure:
            return PipelineSample(path, failure.text)
        except Exception as error:
            return PipelineSample(path, f'{leaf.node.type_name} fails with {describe(error)}')
        return None if results is None else _observe(path, results, before, augment)

    with random_state_kept(seed=0), rehearsal():
        for index in _choose(dataset, first_paths, _SAMPLES):
            sample = attempt(index, augment=False)
            if sample and sample.error:
                sample = attempt(index, augment=True)
            if sample:
                yield sample


def unbuildable_transforms(leaf: Leaf) -> list[PipelineSample]:
    """The first stock transform whose constructor fails. This needs no dataset."""
    steps = [step for pipeline in leaf.pipelines for step in pipeline.each()]
    try:
        _Pipeline(
            [s for s in steps if not any(t.custom for t in transforms_of(s, False))], augment=True
        )
    except _StepFailed as failure:
        if failure.proof:
            return [PipelineSample(leaf.node.key, failure.text, error_is_proof=True)]
    return []


def _choose(dataset: BaseDataset, first_paths: Sequence[str], count: int) -> list[int]:
    spread = np.linspace(0, len(dataset) - 1, min(count, len(dataset))).astype(int).tolist()
    wanted = set(first_paths)
    first = [
        index
        for index, info in enumerate(data_infos(dataset) if wanted else ())
        if wanted & {str(info.get('seg_map_path')), str(info.get('img_path'))}
    ]
    return list(dict.fromkeys(first + spread))


def _run(
    leaf: Leaf, dataset: BaseDataset, index: int, info: dict[str, Any], pipeline: _Pipeline
) -> object:
    owners = [definer(leaf.cls, method) for method in ('__getitem__', 'prepare_data')]
    if any(package_of(owner) != 'mmengine' for owner in owners):
        twin = copy.copy(dataset)
        twin.pipeline = pipeline
        return twin.prepare_data(index) if is_stock(owners[0]) else twin[index]
    if leaf.lists_as_stock:
        # One listing serves every patch, so these two may be out of date.
        for name in ('label_map', 'reduce_zero_label'):
            info[name] = leaf.attribute(name, info.get(name))
    return pipeline(info)


def _observe(
    path: str, results: object, instances: list[dict] | None, augmented: bool
) -> PipelineSample:
    seen = labels_of(results)
    counts = size = None
    if seen.mask is not None and seen.mask.ndim == 2:
        counts = value_counts(seen.mask)
        size = seen.mask.shape[1], seen.mask.shape[0]
    return PipelineSample(
        path,
        counts=counts,
        size=size,
        labels=() if seen.labels is None else tuple(map(int, seen.labels)),
        boxes=seen.boxes,
        boxes_changed=instances is not None and _boxes_changed(instances, seen),
        augmented=augmented,
    )


def _boxes_changed(instances: list[dict], seen: SampleLabels) -> bool:
    if seen.labels is None:
        return False
    if seen.ignored is None:  # packing has set the ignored ones aside
        instances = [instance for instance in instances if not instance.get('ignore_flag')]
    if list(map(int, seen.labels)) != [int(one.get('bbox_label', 0)) for one in instances]:
        return True
    if seen.boxes is None:
        return False
    stored = np.array([instance.get('bbox', ()) for instance in instances], np.float32)
    return not np.array_equal(stored.reshape(-1), seen.boxes.reshape(-1), equal_nan=True)
