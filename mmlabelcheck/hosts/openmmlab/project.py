"""An MMEngine config as a Project."""

from __future__ import annotations

import io
import os
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Iterator, Mapping, NamedTuple, Sequence

from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.config.evaluators import (
    read_evaluators,
)
from mmlabelcheck.hosts.openmmlab.config.heads import read_model
from mmlabelcheck.hosts.openmmlab.config.node import Node, Provenance, overrides
from mmlabelcheck.hosts.openmmlab.data.datasets import (
    Builder,
    leaves_of_split,
    live_leaves,
)
from mmlabelcheck.hosts.openmmlab.runtime.environment import installed, random_state_kept, require
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators
from mmlabelcheck.hosts.openmmlab.splits import SetupReader
from mmlabelcheck.hosts.parsing.origins import Origin, Trace, trace
from mmlabelcheck.hosts.parsing.text_files import shown
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.keys import Tree, patched
from mmlabelcheck.model.setting import Patch, Setting
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import SPLITS, Split
from mmlabelcheck.model.words import shell

if TYPE_CHECKING:
    from mmengine import Config
    from mmengine.dataset import BaseDataset


class RunningJob(NamedTuple):
    """What a runner has built."""

    datasets: Mapping[Split, BaseDataset]
    ranks: int = 1
    is_a_copy: bool = False  # this is a forked process, so nothing here reaches the job
    model: Any = None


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
        self.builder = Builder()
        self.job: RunningJob | None = None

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

    def adopt(self, job: RunningJob) -> None:
        """Read a runner's datasets instead of building them again."""
        self.job, built = job, {}
        with self.host():
            for split, dataset in job.datasets.items():
                declared, live = leaves_of_split(self.root({}), split), live_leaves(dataset)
                self.builder.vouch_for(split, declared)
                for leaf, one in zip(declared, live) if len(declared) == len(live) else ():
                    keeps_state = leaf.own_loading or overrides(leaf.cls, 'get_data_info')
                    if type(one) is leaf.cls and (job.is_a_copy or not keeps_state):
                        self.builder.adopt(leaf, one)
                        built[leaf.node.key] = one
        self._provenance = replace(self._provenance, built=built)

    def model_only(self) -> Setup:
        """Heads and evaluators. It builds no dataset, so a transform's constructor may ask."""
        with self.host():
            root = self.root({})
            model = read_model(root['model'])
            metrics = [e for s in SPLITS for e in read_evaluators(root[f'{s}_evaluator'], s, [])]
        return Setup(heads=tuple(model.heads), evaluators=tuple(metrics))

    def root(self, patch: Patch) -> Node:
        provenance = replace(self._provenance, patched=tuple(patch))
        return Node(provenance, '', patched(self.tree, patch), self._scope)

    @contextmanager
    def host(self) -> Iterator[None]:
        """For any call of the hosts' code."""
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
        root = self.root(patch)
        if with_data and not any(root[f'{split}_dataloader'] for split in SPLITS):
            raise CannotRun(self._no_data(root))
        with self.host():
            return SetupReader(root, self.splits, self.builder, with_data).setup()

    def _no_data(self, root: Node) -> str:
        text = (
            f'{self.path or "the config"} describes no data: it has no train_dataloader, '
            'val_dataloader or test_dataloader'
        )
        if isinstance(root.get('data'), dict):
            return f'{text}. Its section `data` is that of MMSegmentation 0.x or MMDetection 2.x'
        return f'{text}. --config-only checks a config without data'

    def current(self, key: str) -> Setting:
        node = self.root({})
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
