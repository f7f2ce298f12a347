"""Makes the observations of one config, with its real datasets, model and metrics."""

from __future__ import annotations

from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Callable, Iterable, Iterator, Sequence

from mmlabelcheck.core.debugging import surviving_a_bug
from mmlabelcheck.core.observations import (
    BadEpoch,
    Crash,
    EdgeCases,
    NotChecked,
    Observation,
    Passed,
    Stage,
    TrainingLabels,
    select_observations,
)
from mmlabelcheck.core.picture import AugmentedSample
from mmlabelcheck.core.pipeline import PipelineSample
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.sources import SPLITS, Source, Split
from mmlabelcheck.hosts.openmmlab.code.classes import overrides
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, leaves_of_split
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import SampleLabels
from mmlabelcheck.probe.augmented import fetch_augmented_samples
from mmlabelcheck.probe.evaluator import try_writing_metrics
from mmlabelcheck.probe.experiment import Experiment
from mmlabelcheck.probe.isolation import rehearsal_mode
from mmlabelcheck.probe.label_samples import LabelSampler, name_pipeline_trial
from mmlabelcheck.probe.mini_job import set_progress
from mmlabelcheck.probe.rehearsal import Event, Rehearsal
from mmlabelcheck.probe.sampler import try_sampler
from mmlabelcheck.probe.watched import Results, WatchedSplit
from mmlabelcheck.sandbox.trials import TRIALS, Trial, TrialKey, Trying

_STAND_IN_SAMPLES = 64
_NOT_OF_THE_UPDATE = ('model', 'train_dataloader', 'val_', 'test_')  # the starts of keys


class Prober:
    """Runs the real code of a project with one patch. ``builds_all`` builds slow datasets too."""

    def __init__(
        self, project: OpenMMLabProject, patch: Patch, builds_all: bool, sampler: LabelSampler
    ) -> None:
        self.project, self.patch, self.root = project, patch, project.root(patch)
        self._builds_all, self._sampler = builds_all, sampler
        self._crashes_on_labels: dict[Split, Crash] = {}
        self._rehearsal: Rehearsal | None = None  # It keeps the batches, for the model.

    @classmethod
    def open(cls, project: OpenMMLabProject, deep: bool) -> Prober:
        return cls(project, {}, deep or project.job is not None, LabelSampler(project.builder))

    def patched(self, patch: Patch) -> Prober:
        return Prober(self.project, patch, self._builds_all, self._sampler)

    @cached_property
    def _leaves(self) -> dict[str, Leaf]:
        return {one.node.key: one for split in SPLITS for one in leaves_of_split(self.root, split)}

    def label_samples(self, source: Source, first_paths: Sequence[str]) -> Sequence[PipelineSample]:
        """Return the labels that the real code gives for some samples."""
        with self.project.host():
            if source.key not in self._leaves:
                return ()
            key = name_pipeline_trial(source.split, self.patch)
            leaf = self._leaves[source.key]
            samples, crash = self._sampler.sample(self.root, leaf, source, first_paths, key)
        if crash and crash.certain:
            self._crashes_on_labels.setdefault(source.split, replace(crash, split=source.split))
        return samples

    def list_real_samples(
        self, source: Source
    ) -> Iterator[tuple[Results, Callable[[], SampleLabels]]]:
        """Each entry of a dataset, with a function that runs the real pipeline on it."""
        with self.project.host():
            entries = self._sampler.list_entries(self.root, self._leaves[source.key], source)
        return ((info, self.project.host()(load)) for info, load in entries)

    def probe_pipelines(self, edge_cases: EdgeCases) -> list[Observation]:
        """Rehearse all that needs no model, in the splits that have ``edge_cases``."""
        rehearsal = self._rehearsal = self._make_rehearsal(self.root, edge_cases, thorough=True)
        found: list[Observation] = []
        for split in edge_cases:
            if self._is_built_in_time(split):
                events = rehearsal.try_data(split, scores_all=self._builds_all)
            else:
                events = _try_without_dataset(self.root, split)
            own = self._run(events, name_pipeline_trial(split, self.patch), split)
            found += self._add_crash_on_labels(own, split)
        if 'val' in self.project.splits:  # A test split may be a leftover that nobody runs.
            events = try_writing_metrics(self.root, 'val')
            found += self._run(events, TrialKey('the metrics', repr(self.patch)), 'val')
        return found

    def _add_crash_on_labels(self, found: list[Observation], split: Split) -> list[Observation]:
        """A step that has taken one sample and failed on another is at fault, whenever that was."""
        earlier = self._crashes_on_labels.get(split)
        crashes = select_observations(found, Crash)
        if earlier is None or any(one.certain or not one.own_code for one in crashes):
            return found
        same = next((one for one in crashes if one.keys == earlier.keys), earlier)
        return [*(one for one in found if one is not same), replace(same, certain=True)]

    def probe_model(self, labels: TrainingLabels) -> list[Observation]:
        """Rehearse a new model on the batches of ``probe_pipelines``, and on ``labels``."""
        rehearsal = self._rehearsal
        if not rehearsal or not rehearsal.edge_cases:
            return []
        if self.project.job and not self.root['model']['type']:
            why = 'the runner was given it without a config'
            return [NotChecked('the model', why, stage=Stage.MODEL)]
        splits = list(rehearsal.edge_cases)
        # Each part is a trial of its own, so that one that runs out of memory costs no other.
        parts = {
            'the model': rehearsal.try_model(splits, labels),
            'the later epochs': rehearsal.try_later_stage(),
            'the backward pass': rehearsal.try_update(),
        }
        found: list[Observation] = []
        with closing(rehearsal):
            for subject, events in parts.items():
                found += self._run(events, TrialKey(subject), splits[0])
                if select_observations(found, Crash) or not self._has_trained(found):
                    break
        return found

    def _has_trained(self, found: Sequence[Observation]) -> bool:
        """A model with a train_step of its own has had no training step yet, and gets its turn."""
        with self.project.host():
            is_own = overrides(self.root['model'].resolve('MODELS'), 'train_step')
        return is_own or Passed(Stage.TRAINING, 'train') in found

    def probe_briefly(self, edge_cases: EdgeCases, with_model: bool) -> list[Observation]:
        """Rehearse only so far as to tell whether the config runs."""
        rehearsal = self._make_rehearsal(self.root, edge_cases, thorough=False)

        def rehearse() -> Iterator[Event]:
            for split in filter(self._is_built_in_time, edge_cases):
                yield from rehearsal.try_data(split, scores_all=False)
            if with_model and rehearsal.data:
                for split, data in rehearsal.data.items():
                    rehearsal.data[split] = data._replace(batches=data.batches[:2])
                yield from rehearsal.try_model(list(rehearsal.data), {})
                if any(not key.startswith(_NOT_OF_THE_UPDATE) for key in self.patch):
                    yield from rehearsal.try_update()

        with closing(rehearsal):
            key = TrialKey('a fix on the real code', repr(self.patch))
            return self._run(rehearse(), key, next(iter(edge_cases))) if edge_cases else []

    def find_cure(self, crash: Crash, seconds: float) -> Crash:
        """The crash, with the smallest change of the config that lets its trial pass."""
        original = self._rehearsal
        if not original or crash.split not in original.edge_cases:
            return crash
        if crash.killed or crash.label is not None:
            return crash
        is_of_a_leaf = crash.is_of_an_unbuilt_step or self._leaves.keys() & {*crash.keys}
        if crash.stage is Stage.DATASET and not is_of_a_leaf:
            return crash  # A wrapper's own error says more than a value that happens to pass.

        def repeat(patch: Patch) -> list[Observation]:
            patched = self.patched(patch)
            rehearsal = self._make_rehearsal(patched.root, original.edge_cases, thorough=False)
            # A later stage changes its dataset, so each trial of that needs a new one.
            keeps_data = crash.needs_model and not crash.after_hook
            keeps_data &= not any(f'{crash.split}_dataloader' in key for key in patch)
            with closing(rehearsal):
                events = rehearsal.repeat(crash, original if keeps_data else None)
                return patched._run(events, TrialKey('an experiment', repr(patch)), crash.split)

        with self.project.host(), surviving_a_bug():
            crash = Experiment(crash, self.root, repeat, seconds).run()
        return crash

    def fetch_augmented(self) -> list[AugmentedSample]:
        def fetch() -> Iterator[Any]:
            yield Trying(Stage.PIPELINE)
            watched = None
            with suppress(Exception):  # the report says why
                watched = WatchedSplit(self.root, 'train', self.project.builder)
            if watched:
                yield from fetch_augmented_samples(watched)

        results: list[Any] = self._run(fetch(), TrialKey('the augmented samples'), 'train')
        return [result for result in results if isinstance(result, AugmentedSample)]

    def _make_rehearsal(self, root: Node, edge_cases: EdgeCases, thorough: bool) -> Rehearsal:
        ranks = self.project.job.ranks if self.project.job else 1
        return Rehearsal(root, self.project.builder, edge_cases, ranks, thorough)

    def _is_built_in_time(self, split: Split) -> bool:
        with self.project.host():
            leaves = leaves_of_split(self.root, split)
            return self._builds_all or all(map(self.project.builder.has, leaves))

    def _run(self, events: Iterable[Any], key: TrialKey, split: Split) -> list[Observation]:
        """Run one trial, and announce each of its steps."""
        if failure := TRIALS.find_failure(key):
            return [failure]
        found: list[Observation] = []
        with self.project.host(), rehearsal_mode():
            try:
                set_progress(require('mmengine').MessageHub.get_current_instance())
                for event in events:
                    if isinstance(event, Trying):
                        split = event.split or split
                        TRIALS.announce(Trial(key, split, event))
                    elif event not in found:
                        found.append(event)
                    if isinstance(event, Crash) and (event.certain or not event.own_code):
                        break
            except Exception as error:
                found.append(NotChecked.through_a_bug(key.subject, error))
            finally:
                TRIALS.announce(None)
        return [self._weigh_against_the_job(one) for one in found]

    def _weigh_against_the_job(self, found: Observation) -> Observation:
        """If we cannot build what the job has built, that is our limit."""
        job = self.project.job
        if not job or not isinstance(found, Crash):
            return found
        is_built = found.stage in (Stage.MODEL, Stage.SETUP) or (
            found.stage in (Stage.DATASET, Stage.SAMPLER) and found.split in job.built
        )
        if is_built and not self.patch:
            why = f'only the job itself can do that: {found.error}'
            return NotChecked.of_stage(found.stage, found.split, why)
        return replace(found, in_a_job=True)


def _try_without_dataset(root: Node, split: Split) -> Iterator[Event]:
    """A sampler that only counts its samples can be tried on a list."""
    why = 'its dataset is slow to build; `check --deep` builds it'
    yield NotChecked.of_stage(Stage.PIPELINE, split, why)
    for event in try_sampler(root, split, range(_STAND_IN_SAMPLES), ranks=1):
        if isinstance(event, BadEpoch) and event.fault == 'endless':
            yield event
