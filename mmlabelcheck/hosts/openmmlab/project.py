"""An MMEngine config as a Project."""

from __future__ import annotations

import io
import os
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from typing import TYPE_CHECKING, Iterator, Mapping, Sequence

from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.config.evaluators import (
    read_evaluators,
)
from mmlabelcheck.hosts.openmmlab.config.heads import read_model
from mmlabelcheck.hosts.openmmlab.config.node import Node, Provenance
from mmlabelcheck.hosts.openmmlab.data.datasets import (
    Builder,
    Leaf,
    leaves_of_split,
    live_leaves,
)
from mmlabelcheck.hosts.openmmlab.runtime.environment import installed, random_state_kept, require
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators
from mmlabelcheck.hosts.openmmlab.runtime.pipeline_samples import (
    run_pipeline,
    unbuildable_transforms,
)
from mmlabelcheck.hosts.openmmlab.splits import SetupReader
from mmlabelcheck.hosts.parsing.origins import Origin, Trace, trace
from mmlabelcheck.hosts.parsing.text_files import shown
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.keys import Tree, patched
from mmlabelcheck.model.pipeline import PipelineSample
from mmlabelcheck.model.setting import Patch, Setting
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import SPLITS, Source, Split
from mmlabelcheck.model.words import shell

if TYPE_CHECKING:
    from mmengine import Config
    from mmengine.dataset import BaseDataset


class OpenMMLabProject(Project):
    """A config of MMSegmentation, MMDetection or a library that is built on them."""

    def __init__(
        self,
        tree: Tree,
        path: str | None,
        options: Mapping[str, object] | None = None,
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
        cls, given: str | Config, options: Mapping[str, object] | Sequence[str] = ()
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
            declared, built = leaves_of_split(self._root({}), split), live_leaves(dataset)
            self._builder.vouch_for(split, declared)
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
        provenance = replace(self._provenance, patched=tuple(patch))
        return Node(provenance, '', patched(self.tree, patch), self._scope)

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

    def setup(self, patch: Patch, with_data: bool) -> Setup:
        root = self._root(patch)
        if with_data and not any(root[f'{split}_dataloader'] for split in SPLITS):
            raise CannotRun(self._no_data(root))
        with self._host():
            return SetupReader(root, self.splits, self._builder, with_data).setup()

    def _no_data(self, root: Node) -> str:
        text = (
            f'{self.path or "the config"} describes no data: it has no train_dataloader, '
            'val_dataloader or test_dataloader'
        )
        if isinstance(root.get('data'), dict):
            return f'{text}. Its section `data` is that of MMSegmentation 0.x or MMDetection 2.x'
        return f'{text}. --config-only checks a config without data'

    def pipeline_samples(
        self, patch: Patch, source: Source, first_paths: Sequence[str], deadline: float | None
    ) -> Sequence[PipelineSample]:
        with self._host():
            leaves = leaves_of_split(self._root(patch), source.split)
            leaf = next((leaf for leaf in leaves if leaf.node.key == source.key), None)
            if leaf is None:
                return ()
            identity = repr([leaf.node.value, *(node.value for node in leaf.pipelines)])
            if identity not in self._samples:
                self._samples[identity] = self._try_pipeline(leaf, source, first_paths, deadline)
            return self._samples[identity]

    def _try_pipeline(
        self, leaf: Leaf, source: Source, first_paths: Sequence[str], deadline: float | None
    ) -> list[PipelineSample]:
        samples, custom = [], bool(source.pipeline.custom)
        if custom or self._builder.has(leaf):
            dataset, _ = self._builder.build(leaf)
            if dataset is not None:
                samples = run_pipeline(leaf, dataset, custom, first_paths, deadline)
        proven = any(sample.error_is_proof for sample in samples)
        if not proven and leaf.split not in self._builder.built_by_the_job:
            samples += unbuildable_transforms(leaf)
        return samples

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


def _guess_scope(tree: Tree) -> str:
    """Lazy-import configs and fragments name no scope."""
    text = repr(tree)
    if any(word in text for word in ("'decode_head'", 'PackSegInputs', "'mmseg.")):
        return 'mmseg'
    described = any(word in text for word in ("'model'", '_dataloader'))
    return 'mmdet' if described and installed('mmdet') else 'mmengine'
