"""The real dataset of a split, with a watcher around each step of its pipelines."""

from __future__ import annotations

import copy
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Callable, Dict, Iterable, NamedTuple, NoReturn, Optional, Sequence, Sized

from mmlabelcheck.core.observations import Crash, EdgeCase, NotChecked, SeenSample, Stage
from mmlabelcheck.core.outlines import endangers
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.hosts.openmmlab.config.loading import make_config_dict
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.builder import Builder, Built, copy_dataset
from mmlabelcheck.hosts.openmmlab.data.datasets import (
    Leaf,
    inner_datasets,
    leaves_of,
    live_children,
)
from mmlabelcheck.hosts.openmmlab.data.pipeline import transforms_of
from mmlabelcheck.hosts.openmmlab.runtime.environment import keep_random_state, require
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import skip_forced_collections
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import extract_labels
from mmlabelcheck.probe.chance import force_to_happen
from mmlabelcheck.probe.crashes import describe_crash

Results = Dict[str, Any]  # a sample, as transforms hand it on
# It is given a step and the step's input, and returns the step's output.
Inspector = Callable[['Step', Results], Optional[Results]]


class Fetched(NamedTuple):
    """A sample that has left the pipeline."""

    data: Any
    seen: SeenSample


class Step:
    """Stands in for one transform."""

    def __init__(self, transform: Any, node: Node, source_key: str, owner: WatchedSplit) -> None:
        self.transform, self.node, self.source_key, self._owner = transform, node, source_key, owner
        inside = transforms_of(node, strict=False)
        self.own_code = any(one.custom for one in inside) or not inside
        self.loads_labels = any(one.loads_labels for one in inside)
        self.later_loader: Step | None = None

    def __getattr__(self, name: str) -> Any:
        """Wrappers look for get_indices."""
        if name.startswith('__') or self.is_left_out:
            raise AttributeError(name)
        return getattr(self.transform, name)

    @property
    def is_left_out(self) -> bool:
        return self._owner.keeps is not None and not self._owner.keeps(self)

    def __call__(self, results: Results) -> Results | None:
        owner = self._owner
        if self.is_left_out:
            return results
        if isinstance(results, dict):
            owner.last_input = _describe_input(results)
        owner.running.append(self)
        if owner.inspector and isinstance(results, dict):
            output = owner.inspector(self, results)
        else:
            output = self.run(results, owner.turn)
        if output is None:  # the dataset draws another sample, which must not be refused for ever
            owner.turn = None
        if isinstance(output, dict) and not owner.uneven and (text := _compare_counts(output)):
            owner.uneven = self, text
        owner.running.pop()
        return output

    def run(self, results: Results, turn: int | None = None) -> Any:
        """With a ``turn``, its random parts are forced on."""
        with (
            nullcontext() if turn is None else force_to_happen(self.transform, self.own_code, turn)
        ):
            return self.transform(results)


def _describe_input(results: Results) -> SeenSample:
    shape = getattr(results.get('img'), 'shape', ())
    shape = (*shape[2:3], *shape[:2]) if len(shape) != 2 else (1, *shape)
    paths = (str(results.get(name) or '') for name in ('img_path', 'seg_map_path'))
    return SeenSample(next(paths), next(paths), shape)


def _compare_counts(results: Results) -> str:
    """Empty if each object has its box, its label and its mask."""
    parts = {'gt_bboxes': 'box', 'gt_bboxes_labels': 'label', 'gt_masks': 'instance mask'}
    given = {noun: results.get(name) for name, noun in parts.items()}
    counts = {noun: len(value) for noun, value in given.items() if isinstance(value, Sized)}
    if len(set(counts.values())) < 2:
        return ''
    return listed(plural(count, noun) for noun, count in counts.items())


def copy_of(results: Results) -> Results:
    """Some datasets put themselves into a sample."""
    return {k: v if k == 'dataset' else copy.deepcopy(v) for k, v in results.items()}


class WatchedSplit:
    """It works on copies of the builder's datasets, since it replaces their steps.

    With ``top``, it holds only that dataset of the split, with all that is inside it.
    """

    def __init__(self, root: Node, split: Split, builder: Builder, top: Node | None = None) -> None:
        self.root, self.split, self._builder = root, split, builder
        self.loader = root[f'{split}_dataloader']
        # This is the first step that cannot be built. The other steps can still be tried.
        self.unbuilt: Crash | NotChecked | None = None
        node = top or self.loader['dataset']
        self.dataset = dataset = self._assemble(node)
        self.keeps: Callable[[Step], bool] | None = None
        self.inspector: Inspector | None = None
        self.turn: int | None = None
        self.running: list[Step] = []
        self.last_input = SeenSample('')
        self.has_steps = True  # Every step is watched.
        self.uneven: tuple[Step, str] | None = None  # It left objects with a part of their labels.
        self._chains: dict[str, Sequence[Any]] = {}  # by source: its dataset, then the wrappers
        self._watch(node, dataset, ())

    def _assemble(self, node: Node) -> Any:
        if any(leaf.custom_wrappers for leaf in leaves_of(node, self.split)):
            return copy_dataset(_require_built(self._builder.build_whole(node)))
        with skip_forced_collections():
            config = make_config_dict(self._configure(node))
            dataset = require('mmengine.registry').DATASETS.build(config)
            if hasattr(dataset, 'full_init'):
                dataset.full_init()
        return dataset

    def _configure(self, node: Node) -> dict[str, Any]:
        """Return the config of the stock wrappers, around datasets that are built already."""
        if inner := [self._configure(one) for one in inner_datasets(node)]:
            name = 'datasets' if node['datasets'].each() else 'dataset'
            return {**node.value, name: inner[0] if isinstance(node.get(name), dict) else inner}
        built = self._builder.copy(Leaf(node, self.split, ()))
        dataset, steps = _require_built(built), node['pipeline']
        if steps and not built.has_pipeline and hasattr(dataset.pipeline, 'transforms'):
            dataset.pipeline.transforms += [
                self._build_step(steps[at]) for at in range(len(steps.value))
            ]
        return dict(type=lambda: dataset)

    def _build_step(self, node: Node) -> Any:
        if callable(node.value):
            return node.value
        try:
            config = make_config_dict(node.value)
            if node.scope != self.root.scope:
                config['_scope_'] = node.scope
            return require('mmengine.registry').TRANSFORMS.build(config)
        except Exception as error:
            crash = describe_crash(error, Stage.DATASET, self.split, within=node)
            if isinstance(crash, Crash):
                own = [one.name for one in transforms_of(node, strict=False) if one.custom]
                crash = replace(crash, keys=crash.keys or [node.key], own_code=''.join(own[:1]))
            self.unbuilt = self.unbuilt or crash
            return partial(_raise, error)

    def _watch(self, node: Node, dataset: Any, wrappers: Sequence[Any]) -> str:
        """Returns the key of the first source inside."""
        nodes, children = inner_datasets(node), live_children(dataset)
        source_key = node.key
        if nodes and len(nodes) == len(children):
            keys = [self._watch(*pair, (dataset, *wrappers)) for pair in zip(nodes, children)]
            source_key = keys[0]
        elif not nodes:
            self._chains[node.key] = (dataset, *wrappers)
        self.watch_pipeline(dataset, node['pipeline'], source_key)
        return source_key

    def watch_pipeline(self, dataset: Any, node: Node, source_key: str) -> None:
        """``node`` is the list from which the dataset's steps were built."""
        pipeline = getattr(dataset, 'pipeline', None)
        transforms = getattr(pipeline, 'transforms', pipeline)
        if not isinstance(transforms, list) or len(transforms) != len(node.value if node else ()):
            self.has_steps &= not transforms
            return
        steps = [
            Step(transform, node[position], source_key, self)
            for position, transform in enumerate(transforms)
        ]
        loader = next((step for step in steps if step.loads_labels), None)
        for step in steps[: steps.index(loader)] if loader else ():
            step.later_loader = loader
        transforms[:] = steps

    def index_of(self, edge_case: EdgeCase) -> int | None:
        """The sample's place in the outermost dataset, as far as the wrappers show it."""
        chain, index = self._chains.get(edge_case.source_key), edge_case.position
        if chain is None:
            return min(index, len(self.dataset) - 1)
        if index >= len(chain[0]):
            return None
        for inner, wrapper in zip(chain, chain[1:]):
            for part in vars(wrapper).get('datasets') or ():
                if part is inner:
                    break
                index += len(part)
            if index in getattr(wrapper, 'repeat_indices', ()):
                index = wrapper.repeat_indices.index(index)
        return index if index < len(self.dataset) else None

    def get_source(self, key: str) -> Any:
        """Return the dataset that reads the files of this source, if the wrappers show it."""
        return self._chains[key][0] if key in self._chains else None

    def info(self, index: int) -> Results:
        return self.dataset.get_data_info(index) if hasattr(self.dataset, 'get_data_info') else {}

    def is_safe(self, index: int) -> bool:
        instances = self.info(index).get('instances') or ()
        return not any(endangers(instance.get('mask')) for instance in instances)

    def fetch(
        self,
        index: int,
        why: str = '',
        turn: int | None = None,
        inspector: Inspector | None = None,
        keeps: Callable[[Step], bool] | None = None,
    ) -> Fetched | Crash | NotChecked:
        """Send a sample through the dataset.

        With a ``turn``, the random steps are forced on. ``keeps`` chooses the steps that run.
        """
        self.turn, self.inspector, self.keeps, self.running = turn, inspector, keeps, []
        self.last_input, self.uneven = SeenSample(''), None
        try:
            with keep_random_state(seed=index + (turn or 0)):
                data = self.dataset[index]
        except Exception as error:
            return self._crash(error, self.last_input._replace(why=why, shape=()))
        labels = extract_labels(data)
        inputs = data.get('inputs') if isinstance(data, dict) else None
        seen = self.last_input._replace(shape=tuple(getattr(inputs, 'shape', ())), why=why)
        return Fetched(data, seen._replace(path=seen.path or labels.path))

    def _crash(self, error: Exception, sample: SeenSample) -> Crash | NotChecked:
        samples = [sample] if sample.path else []
        within = self.running[-1].node if self.running else None
        crash = describe_crash(error, Stage.PIPELINE, self.split, samples, within)
        if not isinstance(crash, Crash):
            return crash
        if not self.running:
            return replace(crash, keys=[self.loader['dataset'].key])
        step = self.running[-1]
        mixes = hasattr(step.transform, 'get_indices') or hasattr(step.transform, 'get_indexes')
        detail = ''
        if self.uneven:
            return replace(crash, keys=[self.uneven[0].node.key], uneven=self.uneven[1])
        if len(shape := self.last_input.shape) == 3:
            channels = plural(shape[0], 'channel')
            detail = f'It is given an image of {shape[2]} x {shape[1]} with {channels}.'
        return replace(
            crash,
            keys=[step.node.key],
            detail=detail,
            own_code=crash.own_code or (step.node.type_name if step.own_code else ''),
            mixes_samples=mixes and 'mix_results' in crash.error,
        )


def _require_built(built: Built) -> Any:
    if built.error:
        raise built.error
    return built.dataset


def _raise(error: Exception, results: Results) -> NoReturn:
    raise error


def class_names(metainfo: object) -> list[object]:
    """A dataset keeps whatever the config gave it."""
    names = metainfo.get('classes') if isinstance(metainfo, dict) else None
    return list(names) if isinstance(names, Iterable) else []
