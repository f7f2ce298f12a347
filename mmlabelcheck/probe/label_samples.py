"""The labels that the real loader and the user's own steps give."""

from __future__ import annotations

import copy
import pickle
import random
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Generator, Sequence, TypeVar

import numpy as np

from mmlabelcheck.core.errors import describe
from mmlabelcheck.core.observations import EdgeCase
from mmlabelcheck.core.outlines import endangers
from mmlabelcheck.core.pipeline import PipelineSample
from mmlabelcheck.core.sources import Listing, MaskSource, Source
from mmlabelcheck.hosts.openmmlab.code.classes import definer, is_stock, package_of
from mmlabelcheck.hosts.openmmlab.config.loading import make_config_dict
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, data_infos
from mmlabelcheck.hosts.openmmlab.data.pipeline import CHECK, transforms_of
from mmlabelcheck.hosts.openmmlab.runtime.environment import keep_random_state, require
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import MissingOperator
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import SampleLabels, extract_labels
from mmlabelcheck.probe.isolation import rehearsal_mode
from mmlabelcheck.probe.sample_trace import SampleTrace
from mmlabelcheck.probe.watched import Fetched, Results, Step, WatchedSplit

if TYPE_CHECKING:
    from mmengine.dataset import BaseDataset


_SAMPLES = 32
_SAMPLES_FOR_A_MAP = 8  # beside the files that show each value
_Result = TypeVar('_Result')
_Announce = Callable[[Results], None]  # it is told which sample is loaded next
_Samples = Generator[PipelineSample, None, None]


class _StepFailed(Exception):
    """A transform raised. ``proof`` says that it will in the real run too."""

    def __init__(self, text: str, proof: bool) -> None:
        super().__init__(text)
        self.text, self.proof = text, proof


def _is_own(node: Node) -> bool:
    return callable(node.value) or any(step.custom for step in transforms_of(node, strict=False))


def _is_essential(node: Node) -> bool:
    """Stock augmentations are left out, lest a rare label be cropped away."""
    return _is_own(node) or node.type_name.startswith(('Load', 'Pack', 'Convert'))


def _steps_of(leaf: Leaf) -> list[Node]:
    steps = [pipeline[at] for pipeline in leaf.pipelines for at in range(len(pipeline.value))]
    return [step for step in steps if step.type_name != CHECK]


class _Pipeline:
    """Like Compose, but it names the step that fails."""

    def __init__(self, nodes: list[Node], augment: bool) -> None:
        self.transforms: list[Callable[[Any], object]] = []
        self.augment = augment
        self.trace: SampleTrace | _WithoutRandomSteps | None = None
        registry = require('mmengine.registry').TRANSFORMS
        for node in (node for node in nodes if augment or _is_essential(node)):
            built = node.value
            if not callable(built):
                config = {**make_config_dict(node.value), '_scope_': node.scope}
                built = self._attempt(node, _is_own(node), registry.build, config)
            self.transforms.append(partial(self._step, node, built, _is_own(node)))

    def __call__(self, results: Any) -> object:
        for transform in self.transforms:
            results = transform(results)
            if results is None:
                break
        return results

    def _step(self, node: Node, step: Callable[..., Any], own: bool, results: Any) -> object:
        assert self.trace
        return self._attempt(node, own, self.trace.step, node.key, step, results, own)

    def _attempt(
        self, node: Node, own: bool, call: Callable[..., _Result], *values: Any
    ) -> _Result:
        try:
            return call(*values)
        except Exception as error:
            # The user's code may rely on the runner, and this machine may lack a package.
            doubtful = own or isinstance(error, (ImportError, MissingOperator, MemoryError))
            doubtful = doubtful or 'install' in str(error)
            text = f'{node.key} ({node.type_name or "a function"}) fails with {describe(error)}'
            raise _StepFailed(text, self.augment and not doubtful) from error


class _WithoutRandomSteps:
    """It takes back each own step that draws a random number, since that is an augmentation."""

    def step(self, key: str, run: Callable[..., Any], results: Results, own_code: bool) -> Any:
        if not own_code:
            return run(results)
        before, state = copy.deepcopy(results), _read_random_state()
        after = run(results)
        return after if _read_random_state() == state else before


def _read_random_state() -> bytes:
    torch_state = require('torch').get_rng_state().numpy()
    return pickle.dumps([random.getstate(), np.random.get_state(), torch_state])


def make_label_loader(leaf: Leaf, dataset: BaseDataset) -> Callable[[int], SampleLabels]:
    """It gives a sample's labels after the loaders and the user's own steps."""
    pipeline = _Pipeline(_steps_of(leaf), augment=False)
    pipeline.trace = _WithoutRandomSteps()

    def load(index: int) -> SampleLabels:
        with rehearsal_mode():
            return extract_labels(_run(leaf, dataset, index, _info(leaf, dataset, index), pipeline))

    return load


def run_pipeline(
    leaf: Leaf,
    source: Source,
    dataset: BaseDataset,
    first_paths: Sequence[str],
    announce: _Announce,
) -> _Samples:
    """In a pipeline that is built afresh."""
    pipelines: dict[bool, _Pipeline] = {}
    moves_only: dict[str, set[float]] = {}

    def attempt(index: int, augment: bool) -> PipelineSample | None:
        info = _info(leaf, dataset, index)
        if any(endangers(instance.get('mask')) for instance in info.get('instances') or ()):
            return None
        announce(info)
        trace = SampleTrace(source, info, moves_only, unnamed=str(index))
        try:
            if augment not in pipelines:
                pipelines[augment] = _Pipeline(_steps_of(leaf), augment)
            pipelines[augment].trace = trace
            results = _run(leaf, dataset, index, info, pipelines[augment])
        except _StepFailed as failure:
            return PipelineSample(trace.path, failure.text)
        except Exception as error:
            return PipelineSample(trace.path, f'{leaf.node.type_name} fails with {describe(error)}')
        return None if results is None else trace.sample(results, augment)

    def sample(index: int) -> PipelineSample | None:
        plain = attempt(index, augment=False)
        return attempt(index, augment=True) if plain and plain.error else plain

    yield from _sampled(sample, _positions(source, dataset, first_paths), len(dataset))


def run_wrapper(
    watched: WatchedSplit,
    source: Source,
    inner: BaseDataset,
    first_paths: Sequence[str],
    announce: _Announce,
) -> _Samples:
    """Through the whole dataset of the split, where the config does not show all that it does."""
    moves_only: dict[str, set[float]] = {}

    def sample(position: int) -> PipelineSample | None:
        index = watched.index_of(EdgeCase(source.key, position, ''))
        if index is None or not watched.is_safe(index):
            return None
        announce(watched.info(index))
        traces: list[SampleTrace] = []

        def inspect(step: Step, results: Results) -> Results | None:
            if not traces and step.source_key == source.key:
                traces.append(SampleTrace(source, results, moves_only))
            if step.node.type_name == CHECK or not _is_essential(step.node):
                return results
            if traces and traces[0].is_about(results):
                return traces[0].step(step.node.key, step.run, results, step.own_code)
            return step.run(results)

        result, augmented = watched.fetch(index, inspector=inspect), False
        if not isinstance(result, Fetched) or not traces:  # it needs its other steps, or hides them
            result, augmented = watched.fetch(index), True
        if not isinstance(result, Fetched):
            cause = getattr(result, 'error', None) or getattr(result, 'what', '')
            path = traces[0].path if traces else str(index)
            return PipelineSample(path, f'{watched.loader["dataset"].key} fails with {cause}')
        if augmented:
            traces = [SampleTrace.from_output(source, result.data)]
        return traces[0].sample(result.data, augmented)

    positions = [] if inner is None else _positions(source, inner, first_paths)
    yield from _sampled(sample, positions, len(watched.dataset if inner is None else inner))


def run_loader(
    leaf: Leaf, source: MaskSource, dataset: BaseDataset, paths: Sequence[str]
) -> _Samples:
    """A loader that looks stock is held against our model of it too. Its faults are our own."""
    loaders = [step for step in _steps_of(leaf) if transforms_of(step, False)[0].loads_labels]
    try:
        with keep_random_state():
            pipeline = _Pipeline(loaders[:1], augment=False)
            for index in _positions(source, dataset, paths):
                info = _info(leaf, dataset, index)
                trace = pipeline.trace = SampleTrace(source, info, {})
                yield trace.sample(pipeline(info), augmented=False)
    except _StepFailed:
        return


def _sampled(
    sample: Callable[[int], PipelineSample | None], first: Sequence[int], length: int
) -> _Samples:
    spread = np.linspace(0, length - 1, min(_SAMPLES, length)).astype(int).tolist()
    early = dict.fromkeys([*first, *spread[:: _SAMPLES // _SAMPLES_FOR_A_MAP]])
    table: dict[float, int] | None = {}
    with keep_random_state(seed=0), rehearsal_mode():
        for index in dict.fromkeys([*early, *spread]):
            if table and index not in early and length > _SAMPLES:
                return
            if one := sample(index):
                yield one
                own = one.value_map
                if table is None or not own or any(table.get(k, own[k]) != own[k] for k in own):
                    table = None
                else:
                    table.update(own)


def unbuildable_transforms(leaf: Leaf) -> list[PipelineSample]:
    """The first stock transform whose constructor fails. This needs no dataset."""
    try:
        _Pipeline([step for step in _steps_of(leaf) if not _is_own(step)], augment=True)
    except _StepFailed as failure:
        if failure.proof:
            return [PipelineSample(leaf.node.key, failure.text, error_is_proof=True)]
    return []


def _positions(source: Source, dataset: BaseDataset, paths: Sequence[str]) -> list[int]:
    """Of the samples with these masks or images."""
    wanted = set(paths)
    if not wanted:
        return []
    if isinstance(source, MaskSource) and source.listing:
        every: Any = source.listing.labels
    else:
        every = (str(info.get('img_path')) for info in data_infos(dataset))
    found = {path: index for index, path in enumerate(every) if path in wanted}
    return [(source.listing or Listing()).position(found[path]) for path in paths if path in found]


def _info(leaf: Leaf, dataset: BaseDataset, index: int) -> dict[str, Any]:
    info = dataset.get_data_info(index) if hasattr(dataset, 'get_data_info') else {}
    if leaf.lists_as_stock:
        # One listing serves every patch, so these two may be out of date.
        for name in ('label_map', 'reduce_zero_label'):
            info[name] = leaf.attribute(name, info.get(name))
    return info


def _run(
    leaf: Leaf, dataset: BaseDataset, index: int, info: dict[str, Any], pipeline: _Pipeline
) -> object:
    owners = [definer(leaf.cls, method) for method in ('__getitem__', 'prepare_data')]
    if any(package_of(owner) != 'mmengine' for owner in owners):
        twin = copy.copy(dataset)
        twin.pipeline = pipeline
        return twin.prepare_data(index) if is_stock(owners[0]) else twin[index]
    return pipeline(info)
