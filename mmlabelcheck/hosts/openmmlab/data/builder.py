"""The one place that builds datasets. Each is built once, and a trial gets a copy of it."""

from __future__ import annotations

import copy
import os
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Iterable, NamedTuple

from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.code.classes import derives_from_package
from mmlabelcheck.hosts.openmmlab.code.released import RELEASES
from mmlabelcheck.hosts.openmmlab.config.loading import make_config_dict
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.datasets import (
    CHILDREN,
    MAPPING_NAMES,
    Leaf,
    live_children,
    live_leaves,
    try_constructor,
)
from mmlabelcheck.hosts.openmmlab.data.detection_formats import raw_format
from mmlabelcheck.hosts.openmmlab.data.sampling import Sampling
from mmlabelcheck.sandbox.refusals import Abandoned

if TYPE_CHECKING:
    from mmengine.dataset import BaseDataset

QUICK_DOCUMENT_BYTES = 2**22  # a dataset with a larger annotation file is slow to build


class Built(NamedTuple):
    """A dataset, or the error of its constructor."""

    dataset: BaseDataset | None
    error: Exception | None = None
    has_pipeline: bool = False  # Otherwise it was given an empty one.


class Builder:
    """Keeps what it has built, however many patches are tried."""

    def __init__(self) -> None:
        self._built: dict[str, Built] = {}
        self.derived: dict[str, Any] = {}  # listings, by the same identity
        self.sampling: Sampling | None = None  # for the first look at a very large dataset
        self.describes_unused_splits = True  # this runs their constructors, and only fixes need it
        self.is_in_a_job = False
        self.built_by_the_job: set[Split] = set()
        self._configs_of_the_job: set[str] = set()

    def adopt(self, leaf: Leaf, dataset: BaseDataset) -> None:
        """Use a dataset that the job or a wrapper has built."""
        self._built[leaf.identity()] = Built(dataset, has_pipeline=True)

    def vouch_for(self, split: Split, leaves: Iterable[Leaf]) -> None:
        """A running job has built this split, so these configs are sound."""
        self.built_by_the_job.add(split)
        self._configs_of_the_job.update(repr(leaf.node.value) for leaf in leaves)

    def was_built_by_job(self, leaf: Leaf) -> bool:
        """Return True if the running job has built a dataset from exactly this config."""
        is_unpatched = repr(leaf.node.value) in self._configs_of_the_job
        return leaf.split in self.built_by_the_job and is_unpatched

    def has(self, leaf: Leaf) -> bool:
        return leaf.identity() in self._built

    def build(self, leaf: Leaf) -> Built:
        """Build a dataset that reads files. It raises Abandoned if that cannot be done here."""
        if not self.has(leaf):
            built = _build_leaf(leaf)
            if built.error and leaf.constructor_error(with_data=True):
                return built  # it may depend on an argument outside the identity
            if built.dataset is not None:
                leaf.compare_first_entry(built.dataset)  # This may change the identity.
            self._built[leaf.identity()] = built
        return self._built[leaf.identity()]

    def build_whole(self, wrapper: Node) -> Built:
        """Build a wrapper with all that it holds. One of the user's may change those configs."""
        identity = repr(wrapper.value)
        if identity not in self._built:
            self._built[identity] = _construct(wrapper, wrapper.arguments(), has_pipeline=True)
        return self._built[identity]

    def attach_own_datasets(self, leaf: Leaf, siblings: list[Leaf]) -> Leaf:
        """Give a leaf its real dataset, where only the user's own code knows what that is."""
        if leaf.already_built is not None:
            return leaf
        if leaf.custom_wrappers:
            return self._attach_from_wrapper(leaf, siblings)
        if leaf.has_own_constructor and (leaf.is_segmentation or not raw_format(leaf)):
            built = self.build(leaf)
            return replace(leaf, live=built.dataset) if built.has_pipeline else leaf
        return leaf

    def _attach_from_wrapper(self, leaf: Leaf, siblings: list[Leaf]) -> Leaf:
        wrapper = leaf.wrappers[-1]
        inside = [one for one in siblings if one.wrappers and one.wrappers[-1].key == wrapper.key]
        if repr(wrapper.value) not in self._built and not _are_quick_to_build(inside):
            return leaf
        whole = self.build_whole(wrapper).dataset
        datasets = [] if whole is None else live_leaves(whole)
        # The wrapper may need the running job. Its datasets are then read alone.
        if list(map(type, datasets)) != [one.node.resolve('DATASETS') for one in inside]:
            return leaf
        dataset = datasets[[one.node.key for one in inside].index(leaf.node.key)]
        self.adopt(leaf, dataset)
        return replace(leaf, live=dataset)

    def detect_task(self, leaf: Leaf) -> Leaf:
        """Tell masks from boxes, for a class that derives from neither host, as in Open-CD."""
        if any(derives_from_package(leaf.cls, host) for host in RELEASES):
            return leaf
        dataset = self.build(leaf).dataset
        if dataset is None or not hasattr(dataset, 'get_data_info') or not len(dataset):
            return leaf
        entry = dataset.get_data_info(0)
        if 'instances' not in entry and 'seg_map_path' not in entry:
            return leaf
        return replace(leaf, lists_masks='instances' not in entry)

    def copy(self, leaf: Leaf) -> Built:
        """Return a dataset for one trial. It shares only its samples with the one that is kept."""
        built = self.build(leaf)
        if built.dataset is None:
            return built
        twin = copy_dataset(built.dataset)
        if leaf.lists_as_stock:
            _give_meaning(twin, built.dataset, leaf)
        return built._replace(dataset=twin)


def _are_quick_to_build(leaves: list[Leaf]) -> bool:
    files = [leaf.attribute('ann_file') for leaf in leaves if leaf.node.resolve('DATASETS')]
    sizes = [os.path.getsize(f) for f in files if isinstance(f, str) and os.path.isfile(f)]
    return sum(sizes) < QUICK_DOCUMENT_BYTES


def _build_leaf(leaf: Leaf) -> Built:
    """A constructor of the user's gets its real pipeline, since it may look at it or edit it."""
    if leaf.has_own_constructor:
        with suppress(Abandoned):  # If a step is the cause, the labels can still be read.
            built = _construct(leaf.node, leaf.node.arguments(), has_pipeline=True)
            if not built.error:
                return built
    return _construct(leaf.node, leaf.arguments(serialize_data=False), has_pipeline=False)


def _construct(node: Node, arguments: dict[str, Any], has_pipeline: bool) -> Built:
    cls, made = node.must_resolve('DATASETS'), []

    def construct(**given: Any) -> None:
        made.append(cls(**given))
        if hasattr(made[0], 'full_init'):
            made[0].full_init()

    error = try_constructor(cls, construct, dict(make_config_dict(arguments)))
    return Built(None, error) if error else Built(made[0], None, has_pipeline)


def copy_dataset(dataset: Any) -> Any:
    """Copy a dataset, those inside it, and their steps, which may keep samples that they see."""
    twin = copy.copy(dataset)
    if children := live_children(dataset):
        for name in CHILDREN:
            inner = vars(dataset).get(name)
            if inner is children[0]:
                setattr(twin, name, copy_dataset(inner))
            elif isinstance(inner, (list, tuple)) and inner and inner[0] is children[0]:
                setattr(twin, name, [copy_dataset(one) for one in inner])
    pipeline = vars(dataset).get('pipeline')
    steps = getattr(pipeline, 'transforms', pipeline)
    if isinstance(steps, list):
        twin.pipeline = copies = [_copy_step(step, dataset, twin) for step in steps]
        if steps is not pipeline:
            twin.pipeline = copy.copy(pipeline)
            twin.pipeline.transforms = copies
    return twin


def _copy_step(step: Any, dataset: Any, twin: Any) -> Any:
    try:
        return copy.deepcopy(step, {id(dataset): twin})
    except Exception:  # It holds an open file or a lock.
        return step


def _give_meaning(twin: Any, built: Any, leaf: Leaf) -> None:
    """One listing serves every patch, so its classes and its mapping may be those of another."""
    if leaf.sketch is None:
        return
    names = ('_metainfo', 'ignore_index', *MAPPING_NAMES)
    vars(twin).update({name: one for name, one in vars(leaf.sketch).items() if name in names})
    mapping = {name: leaf.attribute(name) for name in MAPPING_NAMES}
    if any(getattr(built, name, None) != value for name, value in mapping.items()):
        twin.get_data_info = lambda index: {**built.get_data_info(index), **mapping}
