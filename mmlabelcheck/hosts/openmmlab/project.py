"""An MMEngine config as a Project."""

from __future__ import annotations

import io
import os
import re
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Iterator, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.keys import Tree
from mmlabelcheck.core.misfits import Cure
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.report import Finding
from mmlabelcheck.core.secrets import hide_secrets
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import SPLITS, Split
from mmlabelcheck.hosts.openmmlab.code.classes import STOCK_PACKAGES, overrides, package_of
from mmlabelcheck.hosts.openmmlab.code.released import RELEASES, released_words
from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.config.checkpoints import checkpoint_of, declare_tested_checkpoint
from mmlabelcheck.hosts.openmmlab.config.evaluators import read_evaluators
from mmlabelcheck.hosts.openmmlab.config.heads import read_model
from mmlabelcheck.hosts.openmmlab.config.learning_rate import compare_with_the_base
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.slips import list_slips
from mmlabelcheck.hosts.openmmlab.config_project import ConfigProject
from mmlabelcheck.hosts.openmmlab.data.builder import Builder
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, leaves_of_split, live_leaves
from mmlabelcheck.hosts.openmmlab.data.guesses import list_data_guesses
from mmlabelcheck.hosts.openmmlab.runtime.environment import (
    is_installed,
    keep_random_state,
    require,
)
from mmlabelcheck.hosts.openmmlab.splits import SetupReader

if TYPE_CHECKING:
    from mmengine.dataset import BaseDataset

_REGISTRIES = ('DATASETS', 'TRANSFORMS', 'MODELS', 'METRICS')


class RunningJob(NamedTuple):
    """What a runner has built."""

    built: Sequence[Split]  # the splits whose datasets it has
    ranks: int = 1
    changed: Sequence[str] = ()  # These are the keys of parts that differ from their config.


class OpenMMLabProject(ConfigProject):
    """A config of MMSegmentation, MMDetection or a library that is built on them."""

    can_be_observed = True

    def __init__(
        self,
        tree: Tree,
        path: str | None,
        options: Mapping[str, object] | None = None,
        elsewhere: str = 'set outside the file',
        splits: Sequence[Split] = SPLITS,
    ) -> None:
        super().__init__(tree, path, options, elsewhere)
        self.splits = splits
        scope = tree.get('default_scope')
        self._scope = scope if scope not in (None, 'mmengine') else _guess_scope(tree)
        self.builder = Builder()
        self.job: RunningJob | None = None
        self.checkpoint: str | None = None  # that of --checkpoint
        self.imports: Sequence[str] | None = None  # None in a job, whose script has done that

    def assign_job(self, job: RunningJob) -> None:
        """What the job has built is sound, whether or not we can build it too."""
        self.job = job
        self.is_in_a_job = self.builder.is_in_a_job = True
        with self.host():
            for split in job.built:
                self.builder.vouch_for(split, leaves_of_split(self.root({}), split))

    def adopt(self, datasets: Mapping[Split, BaseDataset]) -> list[Leaf] | None:
        """List the samples from a runner's datasets, instead of building them again.

        Returns their configs; or None if listing them would run code of the user's.
        """
        leaves = []
        with self.host():
            for split, dataset in datasets.items():
                declared, live = leaves_of_split(self.root({}), split), live_leaves(dataset)
                if [leaf.cls for leaf in declared] != list(map(type, live)):
                    return None
                leaves += [replace(leaf, live=one) for leaf, one in zip(declared, live)]
            for leaf in leaves:
                if leaf.custom_wrappers or overrides(leaf.cls, 'get_data_info', '__len__'):
                    return None
                self.builder.adopt(leaf, leaf.live)
        built = {leaf.node.key: leaf.live for leaf in leaves}
        self._provenance = replace(self._provenance, built=built)
        return leaves

    def model_only(self) -> Setup:
        """Heads and evaluators. It builds no dataset, so a transform's constructor may ask."""
        with self.host():
            root = self.root({})
            model = read_model(root['model'])
            metrics = [e for s in SPLITS for e in read_evaluators(root[f'{s}_evaluator'], s, [])]
        heads = tuple(model.heads)
        return Setup(heads=heads, evaluators=tuple(metrics), own_code=model.unknown_losses)

    @contextmanager
    def host(self) -> Iterator[None]:
        """For any call of the hosts' code."""
        if self._scope != 'mmengine':
            require(self._scope)
        scopes = require('mmengine.registry').DefaultScope
        # pycocotools prints while it loads. A logger made meanwhile would keep the wrong stream.
        require('mmengine.logging').MMLogger.get_current_instance()
        with keep_random_state(), scopes.overwrite_default_scope(self._scope), redirect_stdout(
            io.StringIO()
        ):
            yield

    def setup(self, patch: Patch, with_data: bool) -> Setup:
        root = self.root(patch)
        if with_data and not any(root[f'{split}_dataloader'] for split in SPLITS):
            raise CannotRun(self._explain_no_data(root))
        with self.host():
            setup = SetupReader(root, self.splits, self.builder, with_data).setup()
        if self.job and self.job.changed:
            why = 'the job has changed it after it was built; make that change in the config'
            notes = [NotChecked(key, why, is_gap=True) for key in self.job.changed]
            setup = replace(setup, not_checked=(*setup.not_checked, *notes))
            setup = replace(setup, changed_in_the_job=tuple(self.job.changed))
        if self.checkpoint:
            return replace(setup, checkpoint=declare_tested_checkpoint(self.checkpoint))
        return replace(setup, checkpoint=checkpoint_of(root, self.splits) if with_data else None)

    def list_guesses(self, patch: Patch, finding: Finding) -> Sequence[Cure]:
        root, keys = self.root(patch), [setting.key for setting in finding.config]
        with self.host():
            guesses = list(list_data_guesses(root, finding.splits))
            # Looking for slips reads all shipped configs, which a rule's own fix is not worth.
            slips = [] if finding.fixes else list_slips(root, ())
            return guesses + [one for one in slips if not one.patch.keys().isdisjoint(keys)]

    def describe_learning_rate(self) -> str:
        ranks = self.job.ranks if self.job else 1
        return compare_with_the_base(self.root({}), self.files(), ranks)

    def _explain_no_data(self, root: Node) -> str:
        text = (
            f'{self.path or "the config"} describes no data: it has no train_dataloader, '
            'val_dataloader or test_dataloader'
        )
        if isinstance(root.get('data'), dict):
            return (
                f'{text}. Its section `data` is that of MMSegmentation 0.x or MMDetection 2.x, '
                'but its other keys are those of MMEngine'
            )
        return f'{text}. --config-only checks a config without data'

    def command_line(self) -> list[str] | None:
        if not self.path or not os.path.isfile(self.path):
            return None
        words = loading.spell_options(hide_secrets(self.options))
        modules = self._imported_by_the_script if self.imports is None else self.imports
        imports = [word for module in modules for word in ('--import', module)]
        return [self.path, *imports, *(['--cfg-options', *words] if words else [])]

    @cached_property
    def _imported_by_the_script(self) -> list[str]:
        """The modules with the classes that the config names, but does not import."""
        with self.host():
            nodes = [node for node in self.root({}).walk() if isinstance(node.get('type'), str)]
            classes = [node.resolve(name) for node in nodes for name in _REGISTRIES]
        listed = (self.tree.get('custom_imports') or {}).get('imports') or ()
        names = [listed] if isinstance(listed, str) else listed
        known = {*STOCK_PACKAGES, '__main__', 'torch', *(name.split('.')[0] for name in names)}
        return sorted({cls.__module__ for cls in classes if cls and package_of(cls) not in known})


def _guess_scope(tree: Tree) -> str:
    """Lazy-import configs and fragments name no scope."""
    text = repr(tree)
    if any(word in text for word in ("'decode_head'", 'PackSegInputs', "'mmseg.")):
        return 'mmseg'
    types = set(re.findall(r"'type': '(\w+)'", text)) - released_words(RELEASES['mmdet'])
    for package in ('mmyolo', 'mmrotate'):
        if types & released_words(RELEASES[package]) and is_installed(package):
            return package
    described = any(word in text for word in ("'model'", '_dataloader'))
    return 'mmdet' if described and is_installed('mmdet') else 'mmengine'
