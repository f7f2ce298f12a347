"""The labels that the real loader and the user's own steps give."""

from __future__ import annotations

import copy
import pickle
import random
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Callable, Iterator, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.observations import Crash, EdgeCase, SeenSample, Stage
from mmlabelcheck.core.pipeline import PipelineSample
from mmlabelcheck.core.sources import Listing, MaskSource, Source, Split
from mmlabelcheck.core.spread import spread_evenly
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.builder import Builder
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, data_infos
from mmlabelcheck.hosts.openmmlab.data.pipeline import CHECK
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import SampleLabels, extract_labels
from mmlabelcheck.probe.isolation import rehearsal_mode
from mmlabelcheck.probe.sample_trace import SampleTrace
from mmlabelcheck.probe.watched import Fetched, Results, Step, WatchedSplit
from mmlabelcheck.sandbox.trials import TRIALS, Trial, TrialKey, Trying

_SAMPLES = 32
_SAMPLES_FOR_A_MAP = 8  # beside the files that show each value
_TRIED_ALIKE = 8  # Of many datasets with one stock pipeline, so many show all that it does.


class LabelSamples(NamedTuple):
    """What the real code has made of some samples of one dataset."""

    samples: Sequence[PipelineSample] = ()
    crash: Crash | None = None  # This is the first. It is certain if another sample has passed.


class _Dropped(BaseException):
    """A step has refused the sample. The dataset must not draw another in its place."""


class LabelSampler:
    """It runs each config of a dataset once, however many patches are tried."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._known: dict[str, LabelSamples] = {}
        self._first_users: dict[str, set[str]] = defaultdict(set)  # the datasets of each pipeline

    def sample(
        self, root: Node, leaf: Leaf, source: Source, first_paths: Sequence[str], key: TrialKey
    ) -> LabelSamples:
        """``first_paths`` are the masks or images to begin with, and ``key`` names the trial."""
        identity = repr([leaf.node.value, _choose_top(leaf, source).value])
        if identity in self._known:
            return self._known[identity]
        if not source.pipeline.custom:
            users = self._first_users[repr([leaf.node.type_name, *_list_steps(leaf)])]
            if not first_paths or (len(users) >= _TRIED_ALIKE and source.key not in users):
                return LabelSamples()
            users.add(source.key)
        if TRIALS.find_failure(key):
            return LabelSamples()
        try:
            with rehearsal_mode():
                TRIALS.announce(Trial(key, leaf.split, Trying(Stage.DATASET)))
                self._known[identity] = self._run(root, leaf, source, first_paths, key)
        finally:
            TRIALS.announce(None)
        return self._known[identity]

    def _run(
        self, root: Node, leaf: Leaf, source: Source, first_paths: Sequence[str], key: TrialKey
    ) -> LabelSamples:
        try:
            watched = WatchedSplit(root, leaf.split, self._builder, _choose_top(leaf, source))
        except Exception:  # The rehearsal reports why.
            return LabelSamples()
        return _SampleRun(watched, leaf, source, key).run(first_paths)

    def list_entries(
        self, root: Node, leaf: Leaf, source: Source
    ) -> Iterator[tuple[Results, Callable[[], SampleLabels]]]:
        """Each entry, with a function that sends it through the loaders and the user's steps."""
        if leaf.custom_wrappers or leaf.edits_pipeline:
            raise CannotRun('your own dataset class decides which steps run')
        watched = WatchedSplit(root, leaf.split, self._builder, _choose_top(leaf, source))
        entries = enumerate(data_infos(watched.get_source(source.key)))
        return ((info, partial(_load, watched, source, at)) for at, info in entries)


class _SampleRun:
    """Sends samples of one dataset through its steps, and follows their labels."""

    def __init__(self, watched: WatchedSplit, leaf: Leaf, source: Source, key: TrialKey) -> None:
        self.watched, self.source, self.key = watched, source, key
        self.dataset = watched.get_source(source.key)
        # Otherwise only the first step's input says which sample the user's code has chosen.
        self.knows_entries = self.dataset is not None and watched.has_steps
        self.knows_entries &= not leaf.custom_wrappers
        self.moves_only: dict[str, set[float]] = {}
        self.crash: Crash | None = None

    def run(self, first_paths: Sequence[str]) -> LabelSamples:
        first = _find_positions(self.source, self.dataset, first_paths)
        if not self.source.pipeline.custom:
            # A loader that looks stock is held against our model of it. Its faults are our own.
            tried = (self._try(position, _is_loader) for position in first)
            return LabelSamples([one for one in tried if one and not one.has_failed])
        samples = list(self._try_enough(first))
        has_passed = any(not one.has_failed for one in samples)
        return LabelSamples(samples, self.crash and replace(self.crash, certain=has_passed))

    def _try_enough(self, first: Sequence[int]) -> Iterator[PipelineSample]:
        """Fewer samples do where they agree on one table from stored values to labels."""
        length = len(self.watched.dataset if self.dataset is None else self.dataset)
        spread = spread_evenly(length, _SAMPLES)
        early = dict.fromkeys([*first, *spread[:: _SAMPLES // _SAMPLES_FOR_A_MAP]])
        table: dict[float, int] | None = {}
        for position in dict.fromkeys([*early, *spread]):
            if table and position not in early and length > _SAMPLES:
                return
            one = self._try(position, _is_essential)
            if one and one.has_failed:  # It may need the other steps.
                one = self._try(position, _is_not_our_check)
            if not one:
                continue
            yield one
            own = one.value_map
            if table is None or not own or any(table.get(k, own[k]) != own[k] for k in own):
                table = None
            else:
                table.update(own)

    def _try(self, position: int, keeps: Callable[[Step], bool]) -> PipelineSample | None:
        """Return None for a sample that must not be loaded, or that a step drops."""
        watched, source = self.watched, self.source
        index = watched.index_of(EdgeCase(source.key, position, ''))
        if index is None or not watched.is_safe(index):
            return None
        info = watched.info(index)
        step = Trying(Stage.PIPELINE, [SeenSample(str(info.get('img_path') or ''))])
        TRIALS.announce(Trial(self.key, watched.split, step))
        traces = []
        if self.knows_entries:
            traces.append(SampleTrace(source, info, self.moves_only, unnamed=str(position)))

        def inspect(step: Step, results: Results) -> Results | None:
            if not traces and step.source_key == source.key:
                traces.append(SampleTrace(source, results, self.moves_only))
            if not traces or not traces[0].is_about(results):
                return step.run(results)
            return _require_kept(traces[0].step(step.node.key, step.run, results, step.own_code))

        try:
            result = watched.fetch(index, inspector=inspect, keeps=keeps)
        except _Dropped:
            return None
        is_whole = keeps is _is_not_our_check
        if not isinstance(result, Fetched):
            if is_whole and isinstance(result, Crash):
                self.crash = self.crash or result
            return PipelineSample(traces[0].path if traces else str(position), has_failed=True)
        if traces:
            return traces[0].sample(result.data, augmented=is_whole)
        return SampleTrace.from_output(source, result.data).sample(result.data, augmented=True)


def name_pipeline_trial(split: Split, patch: object) -> TrialKey:
    return TrialKey(f'{split}: its pipeline on the oddest samples', repr(patch))


def _choose_top(leaf: Leaf, source: Source) -> Node:
    """Return the outermost dataset that may do something to the labels."""
    has_steps = any(wrapper['pipeline'] for wrapper in leaf.wrappers)
    if leaf.custom_wrappers or (has_steps and source.pipeline.custom):
        return leaf.wrappers[-1]
    return leaf.node


def _list_steps(leaf: Leaf) -> list[object]:
    return [node.value for node in leaf.pipelines]


def _is_loader(step: Step) -> bool:
    return step.loads_labels


def _is_essential(step: Step) -> bool:
    """Stock augmentations are left out, lest a rare label be cropped away."""
    return step.own_code or step.node.type_name.startswith(('Load', 'Pack', 'Convert'))


def _is_not_our_check(step: Step) -> bool:
    return step.node.type_name != CHECK


def _require_kept(output: Results | None) -> Results:
    if output is None:
        raise _Dropped
    return output


def _load(watched: WatchedSplit, source: Source, position: int) -> SampleLabels:
    """It takes back each own step that draws a random number, since that is an augmentation."""

    def inspect(step: Step, results: Results) -> Results:
        if not step.own_code:
            return _require_kept(step.run(results))
        before, state = copy.deepcopy(results), _read_random_state()
        after = step.run(results)
        return _require_kept(after if _read_random_state() == state else before)

    index = watched.index_of(EdgeCase(source.key, position, '')) or 0
    with suppress(_Dropped), rehearsal_mode():
        result = watched.fetch(index, inspector=inspect, keeps=_is_essential)
        if not isinstance(result, Fetched):
            raise CannotRun(result.error if isinstance(result, Crash) else result.why)
        return extract_labels(result.data)
    return extract_labels(None)


def _read_random_state() -> bytes:
    torch_state = require('torch').get_rng_state().numpy()
    return pickle.dumps([random.getstate(), np.random.get_state(), torch_state])


def _find_positions(source: Source, dataset: Any, paths: Sequence[str]) -> list[int]:
    """Of the samples with these masks or images."""
    wanted = set(paths)
    if not wanted or dataset is None:
        return []
    if isinstance(source, MaskSource) and source.listing:
        every: Any = source.listing.labels
    else:
        every = (str(info.get('img_path')) for info in data_infos(dataset))
    found = {path: index for index, path in enumerate(every) if path in wanted}
    return [(source.listing or Listing()).position(found[path]) for path in paths if path in found]
