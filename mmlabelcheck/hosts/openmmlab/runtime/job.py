"""A running job as data, from which a worker makes a project of its own."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Mapping, Sequence

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.keys import lookup
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf
from mmlabelcheck.hosts.openmmlab.data.detection_formats import raw_format
from mmlabelcheck.hosts.openmmlab.data.sampling import Sampling
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject, RunningJob
from mmlabelcheck.hosts.openmmlab.runtime.changes import list_changed_heads, list_changed_pipelines
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators
from mmlabelcheck.hosts.openmmlab.runtime.parcels import Parcel, pack
from mmlabelcheck.hosts.openmmlab.runtime.runner import SET_BY_THE_JOB, datasets_of, project_of
from mmlabelcheck.hosts.openmmlab.runtime.world import World, replaying_imports

if TYPE_CHECKING:
    from mmengine.runner import Runner

# The job lists its samples for the worker only where that takes a fraction of a second.
_MOST_DATASETS = 100
_MOST_SAMPLES = 32_768
_MOST_SAMPLES_WITH_BOXES = 5000
_NEEDED_SECTIONS = ('model', '_dataloader', '_evaluator', 'data_preprocessor')


@dataclass(frozen=True)
class PackedJob:
    """The resolved config of a job, and the code that it has registered."""

    world: World
    sections: Mapping[str, Parcel]  # of the config, by their keys
    path: str | None
    options: Sequence[str]  # the keys that --cfg-options has set
    splits: Sequence[Split]
    facts: RunningJob

    @classmethod
    def capture(cls, runner: Runner, project: OpenMMLabProject) -> PackedJob:
        assert project.job
        refused = runner, runner.model, getattr(runner.model, 'module', runner.model)
        sections = {key: (key, _name_built_parts(value)) for key, value in project.tree.items()}
        return cls(
            World.capture(refused),
            pack(sections, refused),
            runner.cfg.filename,
            list(project.options),
            project.splits,
            project.job,
        )

    def open_project(self) -> OpenMMLabProject:
        """This imports torch and the hosts."""
        allow_missing_operators()
        # CUDA reads its list of devices once, so a module can no longer make a GPU visible.
        require('torch').cuda.is_available()
        with replaying_imports():
            # A config file may import modules or change settings while it is loaded.
            with suppress(CannotRun):
                if self.path and os.path.isfile(self.path):
                    loading.load(self.path)
            with suppress(CannotRun, KeyError):
                loading.import_custom_modules('the config', self.sections['custom_imports'].open())
        self.world.restore_code()
        with replaying_imports():
            tree = self._open_sections()
        options = {key: lookup(tree, key) for key in self.options}
        project = OpenMMLabProject(tree, self.path, options, SET_BY_THE_JOB, self.splits)
        project.assign_job(self.facts)
        return project

    def _open_sections(self) -> dict[str, Any]:
        tree = {}
        for key, parcel in self.sections.items():
            try:
                tree[key] = parcel.open()
            except CannotRun:
                if key.endswith(_NEEDED_SECTIONS):
                    raise
        return tree


def _name_built_parts(value: Any) -> Any:
    """A runner may be given a dataset or a metric that is already built. It is not copied."""
    if isinstance(value, dict):
        return {key: _name_built_parts(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_name_built_parts, value))
    data, evaluator = require('torch.utils.data'), require('mmengine.evaluator')
    kinds = data.Dataset, data.DataLoader, data.Sampler, evaluator.Evaluator, evaluator.BaseMetric
    return f'a built {type(value).__name__}' if isinstance(value, kinds) else value


def open_job(runner: Runner, splits: Sequence[Split], ranks: int) -> OpenMMLabProject:
    project = project_of(runner, splits)
    datasets = datasets_of(runner, splits)
    changed = list_changed_heads(runner.model, project) + list_changed_pipelines(datasets, project)
    project.assign_job(RunningJob(list(datasets), ranks, changed))
    return project


def list_samples(runner: Runner, project: OpenMMLabProject) -> Setup | None:
    """What the job's own datasets hold, so that a worker can read the labels without torch.

    None where that would take long, or would run code of the user's in the job.
    """
    datasets = datasets_of(runner, project.splits)
    leaves = project.adopt(datasets) if len(datasets) == len(project.splits) else None
    if not leaves or len(leaves) > _MOST_DATASETS:
        return None
    if sum(len(leaf.live) for leaf in leaves if _lists_boxes(leaf)) > _MOST_SAMPLES_WITH_BOXES:
        return None
    total = sum(len(leaf.live) for leaf in leaves)
    if total > _MOST_SAMPLES:
        project.builder.sampling = Sampling(_MOST_SAMPLES / total, len(leaves))
    project.builder.describes_unused_splits = False
    try:
        return replace(project.setup({}, with_data=True), config=None)
    finally:
        project.builder.describes_unused_splits = True


def _lists_boxes(leaf: Leaf) -> bool:
    """Whether each box has to come from the dataset, since we cannot read its files ourselves."""
    return not leaf.is_segmentation and not raw_format(leaf)
