"""The batches that a data loader can form from the extreme samples."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, Generator, Iterator, Sequence

import numpy as np

from mmlabelcheck.core.observations import (
    Crash,
    EdgeCase,
    Harm,
    Observation,
    SeenSample,
    Stage,
    StepHarm,
)
from mmlabelcheck.core.place import find_preprocessor
from mmlabelcheck.hosts.openmmlab.code.classes import definer, is_stock
from mmlabelcheck.hosts.openmmlab.config.loading import make_config_dict
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.environment import keep_random_state, require
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import extract_labels
from mmlabelcheck.probe.crashes import describe_crash
from mmlabelcheck.probe.watched import Fetched, WatchedSplit
from mmlabelcheck.sandbox.trials import Trying

# These may put any samples together. Others give pairs of indices, or mix datasets by a rule.
_PLAIN_SAMPLERS = ('', 'DefaultSampler', 'InfiniteSampler', 'ClassAwareSampler')
_LAST_BATCH = 'the last batch of an epoch, which has one sample'
_MOST_IN_A_BATCH = 8
_FEWEST_DRAWS = 8  # Random steps give other sizes even where all images have one size.


@dataclass(frozen=True, eq=False)
class Batch:
    """Some samples, collated as the data loader does it."""

    data: Any
    samples: Sequence[SeenSample]

    def fresh(self) -> Any:
        """A preprocessor changes the samples that it is given."""
        return copy.deepcopy(self.data)


def has_plain_batches(loader: Node) -> bool:
    if not isinstance(loader.value, dict) or not isinstance(loader.get('batch_size') or 1, int):
        return False
    sampler = loader['sampler']
    cls = sampler.resolve('DATA_SAMPLERS') if sampler.type_name else None
    return getattr(definer(cls, '__iter__'), '__name__', sampler.type_name) in _PLAIN_SAMPLERS


class Batches:
    """Fetches the extremes of one split, and groups them."""

    def __init__(self, watched: WatchedSplit, edge_cases: Sequence[EdgeCase], ranks: int) -> None:
        self.watched, self.loader, self.ranks = watched, watched.loader, ranks
        self.size = int(self.loader.get('batch_size') or 1)
        self.reasons: dict[int, str] = {}  # by index
        for edge_case in edge_cases:
            index = watched.index_of(edge_case)
            if index is not None and watched.is_safe(index):
                self.reasons.setdefault(index, edge_case.why)
        self.fetched: dict[int, Fetched] = {}
        self._by_shape: dict[tuple[int, ...], Fetched] = {}  # of all draws

    def fetch(self) -> Iterator[Observation | Trying]:
        """It stops at the first failure that is certain."""
        trains = self.watched.split == 'train'
        turns = [(index, turn if trains else None) for turn, index in enumerate(self.reasons)]
        if trains:  # a step that is left out can be the cause too
            turns += [(index, None) for index in list(self.reasons)[:2]]
            turns += zip(cycle(self.reasons), range(len(turns), _FEWEST_DRAWS))
        else:
            turns = [(index, None) for index in dict.fromkeys(sum(self._form_in_order(), []))]
        failure = None
        for index, turn in turns:
            path = str(self.watched.info(index).get('img_path') or '')
            yield Trying(Stage.PIPELINE, [SeenSample(path)])
            result = self.watched.fetch(index, self.reasons.get(index, ''), turn)
            if isinstance(result, Fetched):
                self.fetched.setdefault(index, result)
                self._by_shape.setdefault(_measure(result), result)
                continue
            failure = failure or result
            if not isinstance(result, Crash) or not result.own_code:
                failure = result
                break
        if isinstance(failure, Crash):
            failure = replace(failure, certain=bool(self.fetched))
        if failure:
            self.fetched.clear()
            yield failure

    def _form_in_order(self) -> list[list[int]]:
        """The batches of an evaluation that hold an extreme sample."""
        shuffled = self.loader['sampler'].get('shuffle', True) and self.loader['sampler']
        if shuffled or self.ranks > 1 or self.loader['batch_sampler']:
            return [[index] for index in self.reasons]
        length, groups = len(self.watched.dataset), {}
        for index in self.reasons:
            start = index - index % self.size
            others = [
                other for other in range(start, min(start + self.size, length)) if other != index
            ]
            groups[start] = [index, *filter(self.watched.is_safe, others[: _MOST_IN_A_BATCH - 1])]
        return list(groups.values())

    def _form_at_random(self) -> list[list[Fetched]]:
        """In training, any two samples can meet: the smallest meets the largest."""
        samples = sorted(self.fetched.values(), key=lambda one: one.seen.shape)
        if self.size == 1 or len(self.watched.dataset) == 1:
            return [[one] for one in self.fetched.values()]
        half = math.ceil(len(samples) / 2)
        groups = [list(pair) for pair in zip(samples[:half], samples[::-1])]
        if samples and samples[0].seen.shape == samples[-1].seen.shape and len(self._by_shape) > 1:
            groups.append([self._by_shape[pick(self._by_shape)] for pick in (min, max)])
        if self.loader['batch_sampler']:  # it keeps samples of unlike proportions apart
            groups = [[one, one] for one in samples]
        if samples and self._ends_with_one_sample():
            data, seen = samples[0]
            groups.insert(1, [Fetched(data, seen._replace(why=_LAST_BATCH))])
        return groups

    def _ends_with_one_sample(self) -> bool:
        batcher = self.loader['batch_sampler']
        if not is_stock(self.loader['sampler'].resolve('DATA_SAMPLERS')):
            return False  # Its epochs may have any length.
        if self.loader['sampler'].type_name == 'InfiniteSampler':
            return False
        if batcher.type_name not in ('', 'AspectRatioBatchSampler'):
            return False
        per_rank = math.ceil(len(self.watched.dataset) / self.ranks)
        return per_rank % self.size == 1 and not (batcher or self.loader).get('drop_last')

    def formed(self) -> Iterator[Batch | Observation]:
        if self.watched.split == 'train':
            groups = self._form_at_random()
        else:
            groups = [
                [self.fetched[i] for i in group] for group in self._form_in_order() if self.fetched
            ]
        collate = self._collate()
        for group in groups:
            seen = [one.seen for one in group]
            try:
                yield Batch(collate([copy.deepcopy(one.data) for one in group]), seen)
            except Exception as error:
                yield describe_crash(
                    error, Stage.BATCH, self.watched.split, seen, self.loader['collate_fn']
                )
                return

    def _collate(self) -> Any:
        given = self.loader.get('collate_fn') or dict(type='pseudo_collate')
        if callable(given):
            return given
        arguments = {name: value for name, value in given.items() if name != 'type'}
        function = given['type']
        if isinstance(function, str):
            function = require('mmengine.registry').FUNCTIONS.get(function)
        return lambda samples: function(samples, **arguments)


def _measure(sample: Fetched) -> tuple[int, ...]:
    """Return the shape of its image, and then that of its mask. Either may keep it from a batch."""
    mask = extract_labels(sample.data).mask
    return (*sample.seen.shape, *(() if mask is None else mask.shape))


def preprocess_batches(
    batches: Batches,
) -> Generator[Observation | Trying, None, list[Batch] | None]:
    """Send a copy of each batch through a preprocessor. Returns the batches, unless that fails."""
    node, split = find_preprocessor(batches.watched.root), batches.watched.split
    seen: Sequence[SeenSample] = ()
    formed = []
    try:
        preprocessor = build_preprocessor(node)
        for batch in batches.formed():
            if not isinstance(batch, Batch):
                yield batch
                if isinstance(batch, Crash):
                    return None
                continue
            formed.append(batch)
            if preprocessor:
                seen = batch.samples
                yield Trying(Stage.BATCH, seen)
                with keep_random_state(seed=0):
                    after = preprocessor(batch.fresh(), split == 'train')
                if split == 'train' and not node['batch_augments']:
                    yield from _padding(batches, batch.data, after, node)
    except Exception as error:
        yield describe_crash(error, Stage.BATCH, split, seen, node)
        return None
    return formed


def build_preprocessor(node: Node) -> Any:
    if not node.type_name:
        return None
    return require('mmengine.registry').MODELS.build(make_config_dict(node.value))


def _padding(batches: Batches, before: Any, after: Any, node: Node) -> Iterator[StepHarm]:
    lists = [one.get('data_samples') if isinstance(one, dict) else None for one in (before, after)]
    if not all(isinstance(one, list) for one in lists):
        return
    for old, new in zip(*lists):
        stored, padded = extract_labels(old).mask, extract_labels(new).mask
        if stored is not None and padded is not None and padded.size > stored.size:
            height, width = stored.shape[-2:]
            if np.array_equal(padded[..., :height, :width], stored):
                source_key = batches.watched.loader['dataset'].key
                yield StepHarm(Harm.PADS, source_key, node.key, fill=int(padded.flat[-1]))
