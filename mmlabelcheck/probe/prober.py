"""Makes the observations of one project, with its real datasets, model and metrics."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, Callable, Iterable, Iterator, Sequence

from mmlabelcheck.core.debugging import bug_text
from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.observations import (
    BadEpoch,
    Crash,
    EdgeCases,
    Observation,
    Passed,
    SeenSample,
    Stage,
    TrainingLabels,
    Unobserved,
    select_observations,
)
from mmlabelcheck.core.picture import AugmentedSample
from mmlabelcheck.core.pipeline import PipelineSample
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.sources import MaskSource, Source, Split
from mmlabelcheck.hosts.openmmlab.code.classes import overrides
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, data_infos, leaves_of_split
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import SampleLabels
from mmlabelcheck.probe.augmented import fetch_augmented_samples
from mmlabelcheck.probe.experiment import Experiment
from mmlabelcheck.probe.isolation import rehearsal_mode
from mmlabelcheck.probe.label_samples import (
    make_label_loader,
    run_loader,
    run_pipeline,
    run_wrapper,
    unbuildable_transforms,
)
from mmlabelcheck.probe.rehearsal import Event, Rehearsal
from mmlabelcheck.probe.sampler import try_sampler
from mmlabelcheck.probe.trials import Trial, TrialKey, Trials, Trying
from mmlabelcheck.probe.watched import Results, WatchedSplit

_TRIED_ALIKE = 8
_STAND_IN_SAMPLES = 64
LoadLabels = Callable[[], SampleLabels]


class Prober:
    """``deep`` builds whatever it takes: datasets of any size, and the model."""

    def __init__(self, project: OpenMMLabProject, deep: bool, trials: Trials) -> None:
        self.project, self.trials = project, trials
        self.deep = deep or project.job is not None
        self._rehearsal: Rehearsal | None = None  # that of the unpatched config
        self._ranks = project.job.ranks if project.job else 1
        self._label_samples: dict[str, Sequence[PipelineSample]] = {}
        self._first_users: dict[str, set[str]] = {}  # the keys of datasets, by pipeline
        self._leaves: tuple[str, str, dict[str, Leaf]] = '', '', {}

    def label_samples(
        self, patch: Patch, source: Source, first_paths: Sequence[str]
    ) -> Sequence[PipelineSample]:
        """The labels that the real code gives, or else a stock step that cannot be built."""
        with self.project.host():
            leaf = self._leaves_by_key(patch, source.split).get(source.key)
            if leaf is None:
                return ()
            identity = repr(
                [
                    leaf.node.value,
                    *map(_own_arguments, leaf.wrappers),
                    leaf.custom_wrappers and leaf.wrappers[-1].value,
                ]
            )
            if identity in self._label_samples:
                return self._label_samples[identity]
            samples = []
            # Of many datasets with one stock pipeline, the first few show all that it does.
            steps = repr([leaf.node.type_name, *(node.value for node in leaf.pipelines)])
            users = self._first_users.setdefault(steps, set())
            if (
                len(users) >= _TRIED_ALIKE
                and source.key not in users
                and not source.pipeline.custom
            ):
                return ()
            users.add(source.key)
            if leaf.split not in self.project.builder.built_by_the_job:
                samples += unbuildable_transforms(leaf)
            if source.pipeline.custom:
                samples += self._run_own_code(leaf, source, first_paths, patch)
            elif first_paths and isinstance(source, MaskSource):
                samples += run_loader(
                    leaf, source, self.project.builder.build(leaf)[0], first_paths
                )
        return self._label_samples.setdefault(identity, samples)

    def list_real_samples(self, source: Source) -> Iterator[tuple[Results, LoadLabels]]:
        """Each entry of a dataset, with a function that runs the real pipeline on it."""
        with self.project.host():
            leaf = self._leaves_by_key({}, source.split)[source.key]
            dataset, _ = self.project.builder.build(leaf)
            if dataset is None or leaf.custom_wrappers or leaf.edits_pipeline:
                raise CannotRun('your own dataset class decides which steps run')
            load_labels = make_label_loader(leaf, dataset)

        def load(index: int) -> SampleLabels:
            with self.project.host():
                return load_labels(index)

        return ((info, partial(load, index)) for index, info in enumerate(data_infos(dataset)))

    def _leaves_by_key(self, patch: Patch, split: Split) -> dict[str, Leaf]:
        """Those of the last patch are kept, since each of many datasets asks."""
        if self._leaves[:2] != (repr(patch), split):
            leaves = leaves_of_split(self.project.root(patch), split)
            self._leaves = repr(patch), split, {leaf.node.key: leaf for leaf in leaves}
        return self._leaves[2]

    def _run_own_code(
        self, leaf: Leaf, source: Source, first_paths: Sequence[str], patch: Patch
    ) -> list[PipelineSample]:
        key = _pipeline_key(leaf.split, patch)
        if self.trials.find_failure(key):
            return []

        def announce(info: Results) -> None:
            step = Trying(Stage.PIPELINE, [SeenSample(str(info.get('img_path') or ''))])
            self.trials.announce(Trial(key, leaf.split, step))

        dataset, _ = self.project.builder.build(leaf)
        try:
            if not leaf.custom_wrappers and not leaf.edits_pipeline:
                if dataset is None:
                    return []
                return list(run_pipeline(leaf, source, dataset, first_paths, announce))
            try:
                watched = WatchedSplit(self.project.root(patch), leaf.split)
            except Exception as error:
                return [PipelineSample(source.key, f'its dataset fails with {describe(error)}')]
            return list(run_wrapper(watched, source, dataset, first_paths, announce))
        finally:
            self.trials.announce(None)

    def probe_pipelines(self, patch: Patch, edge_cases: EdgeCases) -> list[Observation]:
        """All that needs no model."""
        rehearsal = Rehearsal(self.project.root(patch), edge_cases, self._ranks)
        if not patch:
            self._rehearsal = rehearsal
        found: list[Observation] = []
        for split in self._list_splits(rehearsal):
            if self._is_built_in_time(rehearsal.root, split):
                events = rehearsal.try_data(split, scores_all=self.deep)
            else:
                events = _try_without_dataset(rehearsal.root, split)
            found += self._run(events, _pipeline_key(split, patch), split, patch)
        return found

    def probe_model(self, labels: TrainingLabels) -> list[Observation]:
        """With a new model. ``labels`` are to be tried on it."""
        rehearsal = self._rehearsal
        splits = self._list_splits(rehearsal) if rehearsal else []
        if not rehearsal or not splits:
            return []
        if self.project.job and not rehearsal.root['model']['type']:
            return [Unobserved('the model, since the runner was given it without a config')]
        # Each part is a trial of its own, so that one that runs out of memory costs no other.
        parts = {
            'the model': rehearsal.try_model(splits, labels),
            'the later epochs': rehearsal.try_later_stage(),
            'the backward pass': rehearsal.try_update(),
        }
        found: list[Observation] = []
        with closing(rehearsal):
            for subject, events in parts.items():
                found += self._run(events, TrialKey(subject), splits[0], {})
                if select_observations(found, Crash) or not self._has_trained(rehearsal, found):
                    break
        return found

    def _has_trained(self, rehearsal: Rehearsal, found: Sequence[Observation]) -> bool:
        """A model with a train_step of its own has had no training step yet, and gets its turn."""
        with self.project.host():
            is_own = overrides(rehearsal.root['model'].resolve('MODELS'), 'train_step')
        return is_own or Passed(Stage.TRAINING, 'train') in found

    def try_fix(self, patch: Patch, edge_cases: EdgeCases, with_model: bool) -> list[Observation]:
        """A short rehearsal of the patched config."""
        rehearsal = Rehearsal(self.project.root(patch), edge_cases, self._ranks, thorough=False)
        splits = self._list_splits(rehearsal)

        def rehearse() -> Iterator[Event]:
            for split in splits:
                if self._is_built_in_time(rehearsal.root, split):
                    yield from rehearsal.try_data(split, scores_all=False)
            if with_model and rehearsal.data:
                for split, data in rehearsal.data.items():
                    rehearsal.data[split] = data._replace(batches=data.batches[:2])
                yield from rehearsal.try_model(list(rehearsal.data), {})

        with closing(rehearsal):
            key = TrialKey('a fix on the real code', repr(patch))
            return self._run(rehearse(), key, splits[0], patch) if splits else []

    def find_cure(self, crash: Crash, seconds: float) -> Crash:
        """The crash, with the smallest change of the config that lets its trial pass."""
        original = self._rehearsal
        if not original or crash.killed or crash.label is not None:
            return crash

        def repeat(patch: Patch) -> list[Observation]:
            root = self.project.root(patch)
            rehearsal = Rehearsal(root, original.edge_cases, self._ranks, thorough=False)
            # A later stage changes its dataset, so each trial of that needs a new one.
            keeps_data = crash.needs_model and not crash.after_hook
            keeps_data &= not any(f'{crash.split}_dataloader' in key for key in patch)
            with closing(rehearsal):
                events = rehearsal.repeat(crash, original if keeps_data else None)
                return self._run(events, TrialKey('an experiment', repr(patch)), crash.split, patch)

        with self.project.host():
            experiment = Experiment(crash, original.root, repeat, seconds)
            return experiment.run()

    def fetch_augmented(self) -> list[AugmentedSample]:
        def fetch() -> Iterator[Any]:
            try:
                watched = WatchedSplit(self.project.root({}), 'train')
            except Exception:  # the report says why
                return
            yield Trying(Stage.PIPELINE)
            yield from fetch_augmented_samples(watched)

        results: list[Any] = self._run(fetch(), TrialKey('the augmented samples'), 'train', {})
        return [result for result in results if isinstance(result, AugmentedSample)]

    def _list_splits(self, rehearsal: Rehearsal) -> list[Split]:
        """Test often repeats val."""
        splits: dict[str, Split] = {}
        for split in (split for split, cases in rehearsal.edge_cases.items() if cases):
            parts = [
                rehearsal.root[f'{split}_{part}'].value for part in ('dataloader', 'evaluator')
            ]
            splits.setdefault(repr(parts), split)
        return list(splits.values())

    def _is_built_in_time(self, root: Node, split: Split) -> bool:
        with self.project.host():
            return self.deep or all(map(self.project.builder.has, leaves_of_split(root, split)))

    def _run(
        self, events: Iterable[Any], key: TrialKey, split: Split, patch: Patch
    ) -> list[Observation]:
        """Run one trial, and announce each of its steps."""
        if failure := self.trials.find_failure(key):
            return [failure]
        found: list[Observation] = []
        with self.project.host(), rehearsal_mode():
            try:
                _set_first_step()
                for event in events:
                    if isinstance(event, Trying):
                        split = event.split or split
                        self.trials.announce(Trial(key, split, event))
                    elif event not in found:
                        found.append(event)
                    if isinstance(event, Crash) and (event.certain or not event.own_code):
                        break
            except Exception as error:
                found.append(Unobserved(f'{key.subject}; {bug_text(error)}'))
            finally:
                self.trials.announce(None)
        return [self._weigh_against_the_job(one, patch) for one in found]

    def _weigh_against_the_job(self, found: Observation, patch: Patch) -> Observation:
        """If we cannot build what the job has built, that is our limit."""
        job = self.project.job
        if not job or not isinstance(found, Crash):
            return found
        is_built = (
            found.stage in (Stage.DATASET, Stage.SAMPLER) and found.split in job.built and not patch
        )
        if is_built or (found.stage in (Stage.MODEL, Stage.SETUP) and not patch):
            return Unobserved(
                f'{found.split}: {found.stage.value}, which only the job itself can do: '
                f'{found.error}'
            )
        return replace(found, in_a_job=True)


def _try_without_dataset(root: Node, split: Split) -> Iterator[Event]:
    """A sampler that only counts its samples can be tried on a list."""
    why = 'since its dataset is slow to build; `check --deep` builds it'
    yield Unobserved(f'{split}: its pipeline on real samples, {why}')
    for event in try_sampler(root, split, range(_STAND_IN_SAMPLES), ranks=1):
        if isinstance(event, BadEpoch) and event.fault == 'endless':
            yield event


def _pipeline_key(split: Split, patch: Patch) -> TrialKey:
    return TrialKey(f'{split}: its pipeline on the oddest samples', repr(patch))


def _own_arguments(wrapper: Node) -> dict[str, object]:
    return {k: v for k, v in wrapper.value.items() if k not in ('dataset', 'datasets')}


def _set_first_step() -> None:
    """Some preprocessors and heads look at the progress of the run."""
    hub = require('mmengine.logging').MessageHub.get_current_instance()
    for name, value in dict(iter=0, epoch=0, max_iters=1000, max_epochs=1).items():
        if hub.get_info(name) is None:
            hub.update_info(name, value)
