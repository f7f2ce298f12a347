"""An MMEngine config as a Project."""

from __future__ import annotations

import io
import os
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Iterator, Mapping, Sequence

from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.config.evaluators import (
    has_own_metric,
    mistyped_in_metrics,
    only_formats,
    read_evaluators,
)
from mmlabelcheck.hosts.openmmlab.config.heads import ModelConfig, read_model
from mmlabelcheck.hosts.openmmlab.config.node import Node, Provenance, is_stock, overrides
from mmlabelcheck.hosts.openmmlab.config.value_kinds import mistyped_in_dataset
from mmlabelcheck.hosts.openmmlab.config.variables import dead_variables
from mmlabelcheck.hosts.openmmlab.data.class_lists import paths_on_wrappers
from mmlabelcheck.hosts.openmmlab.data.datasets import (
    Builder,
    Leaf,
    concat_conflict,
    leaves_of,
    live_leaves,
)
from mmlabelcheck.hosts.openmmlab.data.detection import box_source
from mmlabelcheck.hosts.openmmlab.data.pipeline import PipelineConfig
from mmlabelcheck.hosts.openmmlab.data.segmentation import mask_source, not_checkable
from mmlabelcheck.hosts.openmmlab.runtime.environment import installed, random_state_kept, require
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators
from mmlabelcheck.hosts.openmmlab.runtime.pipeline_samples import run_pipeline
from mmlabelcheck.hosts.parsing.origins import Origin, Trace, trace
from mmlabelcheck.hosts.parsing.text_files import shown
from mmlabelcheck.model.box_formats import VOC
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.keys import patched
from mmlabelcheck.model.pipeline import PipelineSample
from mmlabelcheck.model.setting import Patch, Setting
from mmlabelcheck.model.setup import Evaluator, Mistyped, Setup
from mmlabelcheck.model.sources import SPLITS, BoxSource, Source, Split
from mmlabelcheck.model.words import shell

if TYPE_CHECKING:
    from mmengine import Config
    from mmengine.dataset import BaseDataset

_QUICK_TO_BUILD_BYTES = 2**22


@dataclass
class _Splits:
    """What was found so far, going through train, val and test."""

    not_checked: list[str]
    mistyped: list[Mistyped]
    leaves: list[Leaf] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    unused_sources: list[Source] = field(default_factory=list)
    evaluators: list[Evaluator] = field(default_factory=list)
    opaque: list[Split] = field(default_factory=list)


class OpenMMLabProject(Project):
    """A config of MMSegmentation, MMDetection or a library that is built on them."""

    def __init__(
        self,
        tree: dict[str, Any],
        path: str | None,
        options: Mapping[str, Any] | None = None,
        elsewhere: str = 'set outside the file',
        splits: Sequence[Split] = SPLITS,
    ) -> None:
        """``tree`` already includes ``options``, the values of --cfg-options."""
        super().__init__(shown(path) if path else None)
        self.tree, self.options, self.splits = tree, dict(options or {}), splits
        traced = trace(path, loading.find_base) if path else Trace(Origin('', None))
        self._provenance = Provenance(traced, tuple(self.options), elsewhere)
        scope = tree.get('default_scope')
        self._scope = scope if scope not in (None, 'mmengine') else _guess_scope(tree)
        self._builder = Builder()
        self._samples: dict[str, Sequence[PipelineSample]] = {}

    @classmethod
    def open(
        cls, given: str | Config, options: Mapping[str, Any] | Sequence[str] = ()
    ) -> OpenMMLabProject:
        """From a path or a Config."""
        require('mmengine')
        allow_missing_operators()
        values = dict(options) if isinstance(options, Mapping) else loading.parse_options(options)
        loaded = loading.load(given) if isinstance(given, str) else given
        tree = loading.with_options(loading.as_tree(loaded), values)
        return cls(tree, getattr(loaded, 'filename', None), values)

    def files(self) -> set[str]:
        """The config and its bases."""
        return self._provenance.trace.files

    def adopt(self, split: Split, dataset: BaseDataset) -> None:
        """Read a runner's dataset instead of building it again."""
        with self._host():
            declared, built = self._leaves(self._root({}), split), live_leaves(dataset)
            for leaf, live in zip(declared, built) if len(declared) == len(built) else ():
                self._builder.adopt(leaf, live)

    def model_only(self) -> Setup:
        """Heads and evaluators. It builds no dataset, so a transform's constructor may ask."""
        with self._host():
            root = self._root({})
            model = read_model(root['model'])
            metrics = [e for s in SPLITS for e in read_evaluators(root[f'{s}_evaluator'], s, [])]
        return Setup(heads=tuple(model.heads), evaluators=tuple(metrics))

    def _root(self, patch: Patch) -> Node:
        return Node(self._provenance, '', patched(self.tree, patch), self._scope)

    @contextmanager
    def _host(self) -> Iterator[None]:
        if self._scope != 'mmengine':
            require(self._scope)
        scopes = require('mmengine.registry').DefaultScope
        # pycocotools prints while it loads. A logger made meanwhile would keep the wrong stream.
        require('mmengine.logging').MMLogger.get_current_instance()
        with random_state_kept(), scopes.overwrite_default_scope(self._scope), redirect_stdout(
            io.StringIO()
        ):
            yield

    def _leaves(self, root: Node, split: Split) -> list[Leaf]:
        loaders = root[f'{split}_dataloader'].each()
        return [
            leaf
            for one in loaders
            for top in one['dataset'].each()
            for leaf in leaves_of(top, split)
        ]

    def setup(self, patch: Patch, with_data: bool) -> Setup:
        with self._host():
            return self._setup(self._root(patch), with_data)

    def _setup(self, root: Node, with_data: bool) -> Setup:
        model = read_model(root['model'])
        found = _Splits(not_checked=list(model.not_checked), mistyped=list(model.mistyped))
        for split in SPLITS:
            self._add_split(found, root, split, model, with_data)
        return Setup(
            sources=tuple(found.sources),
            unused_sources=tuple(found.unused_sources),
            heads=tuple(model.heads),
            evaluators=tuple(found.evaluators),
            dead_variables=tuple(dead_variables(root, found.leaves, model.heads)),
            untyped_heads=tuple(model.untyped),
            refused=tuple(model.refused),
            opaque_splits=tuple(found.opaque),
            predicts_any_label=model.predicts_any_label,
            not_checked=tuple(found.not_checked),
            mistyped=tuple(found.mistyped),
        )

    def _add_split(
        self, found: _Splits, root: Node, split: Split, model: ModelConfig, with_data: bool
    ) -> None:
        leaves, evaluator = self._leaves(root, split), root[f'{split}_evaluator']
        found.leaves += leaves
        found.evaluators += read_evaluators(evaluator, split, leaves)
        opaque = has_own_metric(evaluator) or (split == 'train' and model.own_loss)
        if opaque:
            found.opaque.append(split)
        if split in self.splits:
            found.mistyped += mistyped_in_metrics(evaluator)
            if opaque and not model.mistyped and leaves and leaves[0].node.scope == 'mmseg':
                found.not_checked.append(
                    f"{split}: the labels' values, since only your own loss or metric reads them"
                )
            if root[f'{split}_dataloader'] and not leaves:
                found.not_checked.append(f'{split}: the config does not describe its dataset')
            if only_formats(evaluator):
                found.not_checked.append(
                    f'{split}: it has no labels to score, since format_only is set'
                )
        for leaf in leaves:
            if split in self.splits and not only_formats(evaluator):
                self._add_in_use(found, root, leaf, leaves, with_data)
            else:
                self._add_unused(found, root, leaf, leaves)

    def _add_in_use(
        self, found: _Splits, root: Node, leaf: Leaf, siblings: list[Leaf], with_data: bool
    ) -> None:
        source = None
        try:
            odd, proven = self._mistyped(leaf, with_data)
            if proven:
                found.mistyped += odd
            if odd:
                notes = [f'{odd[0].setting.key} is not {odd[0].wanted}']
            else:
                source, notes = self._source(leaf, siblings, root, with_data)
        except CannotRun as error:
            if leaf.split != 'test' or not found.sources:  # a test split may be a leftover
                raise
            notes = [str(error)]
        found.not_checked += [f'{leaf.node.key}: {note}' for note in notes]
        if source:
            found.sources.append(source)

    def _add_unused(self, found: _Splits, root: Node, leaf: Leaf, siblings: list[Leaf]) -> None:
        with suppress(CannotRun):
            if not self._mistyped(leaf, with_data=False)[0]:
                source, _ = self._source(leaf, siblings, root, with_data=False)
                if source:
                    found.unused_sources.append(source)

    def _mistyped(self, leaf: Leaf, with_data: bool) -> tuple[list[Mistyped], bool]:
        """Values that we cannot read, and whether the dataset cannot either."""
        odd = mistyped_in_dataset(leaf) if leaf.node.resolve('DATASETS') else []
        if not odd or is_stock(leaf.cls) or (with_data and self._builder.build(leaf)[1]):
            return odd, True
        if overrides(leaf.cls, 'load_data_list'):  # then we never open its ann_file
            odd = [wrong for wrong in odd if wrong.setting.key != leaf.node['ann_file'].key]
        return odd, False

    def _source(
        self, leaf: Leaf, siblings: list[Leaf], root: Node, with_data: bool
    ) -> tuple[Source | None, list[str]]:
        if '.' in str(leaf.node.get('type')) and not leaf.node.resolve('DATASETS'):
            return None, [f'the package of {leaf.node.get("type")} is not installed']
        builder, pipeline = self._builder if with_data else None, PipelineConfig(leaf)
        source: Source
        if not leaf.is_segmentation:
            source, notes = box_source(leaf, pipeline, builder)
        elif reason := not_checkable(pipeline):
            return None, [reason]
        else:
            source, notes = mask_source(leaf, pipeline, root, builder), []
        if paths_on_wrappers(leaf):  # the dataset does not know where its data is
            return replace(source, listing=None, failure=None), notes
        if not source.failure:
            source = replace(source, failure=concat_conflict(leaf, siblings))
        return source, notes

    def pipeline_samples(
        self, patch: Patch, source: Source, first_paths: Sequence[str], deadline: float | None
    ) -> Sequence[PipelineSample]:
        with self._host():
            found = self._leaves(self._root(patch), source.split)
            leaf = next((leaf for leaf in found if leaf.node.key == source.key), None)
            if leaf is None or not (
                self._builder.has(leaf) or source.pipeline.custom or _small(source)
            ):
                return ()
            identity = repr([leaf.node.value, *(node.value for node in leaf.pipelines)])
            if identity not in self._samples:
                dataset, _ = self._builder.build(leaf)
                custom = bool(source.pipeline.custom)
                self._samples[identity] = (
                    ()
                    if dataset is None
                    else run_pipeline(leaf, dataset, custom, first_paths, deadline)
                )
            return self._samples[identity]

    def current(self, key: str) -> Setting:
        node = self._root({})
        for part in key.split('.'):
            node = node[part]
        return node.here()

    def cfg_options(self, patch: Patch) -> str | None:
        words = loading.as_options(self.tree, patch)
        return shell(['--cfg-options', *words]) if words else None

    def command_line(self) -> list[str] | None:
        if not self.path or not os.path.isfile(self.path):
            return None
        words = loading.as_words(self.options)
        return [self.path, *(['--cfg-options', *words] if words else [])]


def _small(source: Source) -> bool:
    """Whether the real dataset is worth building for the sake of a few samples."""
    if not isinstance(source, BoxSource):
        return True
    if source.format is VOC:
        return bool(source.listing and len(source.listing.labels) <= 1000)
    file = source.annotations.file
    return bool(file and os.path.isfile(file) and os.path.getsize(file) < _QUICK_TO_BUILD_BYTES)


def _guess_scope(tree: dict[str, Any]) -> str:
    """Lazy-import configs and fragments name no scope."""
    text = repr(tree)
    if any(word in text for word in ("'decode_head'", 'PackSegInputs', "'mmseg.")):
        return 'mmseg'
    described = any(word in text for word in ("'model'", '_dataloader'))
    return 'mmdet' if described and installed('mmdet') else 'mmengine'
