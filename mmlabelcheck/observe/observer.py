"""Makes the observations of one project, each in a child process."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any, Callable, Generator, Iterator, Sequence

from mmlabelcheck.hosts.openmmlab.code.classes import is_stock
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.own_code import (
    own_code_before_metrics,
    own_code_on_batches,
)
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, leaves_of_split
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.model.classes import MANY_CLASSES
from mmlabelcheck.model.debugging import bug_text
from mmlabelcheck.model.errors import describe
from mmlabelcheck.model.observations import (
    Crash,
    Extreme,
    Extremes,
    Observation,
    Stage,
    TrainingLabels,
    Unobserved,
    of_kind,
)
from mmlabelcheck.model.picture import Example
from mmlabelcheck.model.pipeline import PipelineSample
from mmlabelcheck.model.setting import Patch
from mmlabelcheck.model.sources import MaskSource, Source, Split
from mmlabelcheck.observe import model_steps
from mmlabelcheck.observe.anchors import anchor_matches
from mmlabelcheck.observe.augmented import augmented_samples
from mmlabelcheck.observe.batches import Batch, Batches, Trying, has_plain_batches, preprocessed
from mmlabelcheck.observe.child import Child, ChildEnded, Killed
from mmlabelcheck.observe.crashes import crash_of
from mmlabelcheck.observe.isolation import rehearsal
from mmlabelcheck.observe.label_samples import (
    run_loader,
    run_pipeline,
    run_wrapper,
    unbuildable_transforms,
)
from mmlabelcheck.observe.label_trials import label_trials, labels_at_the_metric
from mmlabelcheck.observe.model_steps import Predictions
from mmlabelcheck.observe.perfect_model import best_scores
from mmlabelcheck.observe.tracer import traced
from mmlabelcheck.observe.watched import WatchedSplit, class_names

_TRIED_ALIKE = 8
_Task = Callable[[Node], Iterator[Any]]


class Observer:
    """``deep`` builds whatever it takes: datasets of any size, and the model."""

    def __init__(self, project: OpenMMLabProject, deep: bool, threads: int) -> None:
        self.project, self.deep, self.threads = project, deep, threads
        self._label_samples: dict[str, Sequence[PipelineSample]] = {}
        self._first_users: dict[str, set[str]] = {}  # the keys of datasets, by pipeline
        self._leaves: tuple[str, str, dict[str, Leaf]] = '', '', {}

    def label_samples(
        self, patch: Patch, source: Source, first_paths: Sequence[str], deadline: float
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
            if time.monotonic() >= deadline:
                return samples
            if source.pipeline.custom:
                own = Child(lambda: self._through_own_code(leaf, source, first_paths, patch))
                with own, suppress(ChildEnded):
                    samples.extend(own.results(deadline))
            elif first_paths and isinstance(source, MaskSource):
                samples += run_loader(
                    leaf, source, self.project.builder.build(leaf)[0], first_paths
                )
        return self._label_samples.setdefault(identity, samples)

    def _leaves_by_key(self, patch: Patch, split: Split) -> dict[str, Leaf]:
        """Those of the last patch are kept, since each of many datasets asks."""
        if self._leaves[:2] != (repr(patch), split):
            leaves = leaves_of_split(self.project.root(patch), split)
            self._leaves = repr(patch), split, {leaf.node.key: leaf for leaf in leaves}
        return self._leaves[2]

    def _through_own_code(
        self, leaf: Leaf, source: Source, first_paths: Sequence[str], patch: Patch
    ) -> Generator[PipelineSample, None, None]:
        dataset, _ = self.project.builder.build(leaf)
        if not leaf.custom_wrappers and not leaf.edits_pipeline:
            if dataset is not None:
                yield from run_pipeline(leaf, source, dataset, first_paths)
            return
        try:
            live = self._live_dataset(leaf.split, patch)
            watched = WatchedSplit(self.project.root(patch), leaf.split, live)
        except Exception as error:
            yield PipelineSample(source.key, f'its dataset fails with {describe(error)}')
            return
        yield from run_wrapper(watched, source, dataset, first_paths)

    def data(self, patch: Patch, extremes: Extremes, deadline: float) -> list[Observation]:
        """All that needs no model."""
        found: list[Observation] = []
        splits = self._splits(patch, extremes, found)
        for done, split in enumerate(splits):
            # A stalled read in one split leaves time for the others.
            own = time.monotonic() + (deadline - time.monotonic()) / (len(splits) - done)

            def task(root: Node, split: Split = split) -> Iterator[Any]:
                return self._of_the_data(root, split, extremes[split], patch)

            found += self._run(task, patch, split, 'its pipeline on the oddest samples', own)
        return found

    def model(
        self, extremes: Extremes, labels: TrainingLabels, deadline: float
    ) -> list[Observation]:
        """With the job's own model, or else with a new one. ``labels`` are to be tried on it."""
        splits = self._splits({}, extremes, [])

        def task(root: Node) -> Iterator[Any]:
            model = self.project.job.model if self.project.job else None
            if model is None:
                yield Trying(Stage.MODEL)
                model = model_steps.build_model(root, splits[0])
            if isinstance(model, (Crash, Unobserved)):
                yield model
                return
            # The job's first training step is watched anyway, so its validation comes first.
            for split in reversed(splits) if self.project.job and not labels else splits:
                yield split
                yield from self._of_the_model(root, split, extremes[split], model, labels)

        threads = self.threads if self.deep else 1
        found = self._run(task, {}, splits[0], 'the model', deadline, threads) if splits else []
        return _left_to_the_first_step(found) if self.project.job else found

    def evaluation_batches(self, extremes: Extremes, deadline: float) -> dict[Split, list[Batch]]:
        """For a model that only the job's own process can run."""
        found: dict[Split, list[Batch]] = {}
        for split in (split for split in self._splits({}, extremes, []) if split != 'train'):

            def task(root: Node, split: Split = split) -> Iterator[Batch]:
                yield from model_steps.oddest(self._sound(root, split, extremes[split])[0])

            results: list[Any] = self._run(task, {}, split, 'the model', deadline)
            found[split] = [result for result in results if isinstance(result, Batch)]
        return found

    def augmented(self, deadline: float) -> list[Example]:
        def task(root: Node) -> Iterator[Example]:
            try:
                watched = WatchedSplit(root, 'train', self._live_dataset('train', {}))
            except Exception:  # the report says why
                return
            yield from augmented_samples(watched)

        results: list[Any] = self._run(task, {}, 'train', 'its samples', deadline)
        return [result for result in results if isinstance(result, Example)]

    def scores(self, split: Split, predictions: Predictions, deadline: float) -> list[Observation]:
        def task(root: Node) -> Iterator[Any]:
            assert self.project.job
            metainfo = self.project.job.datasets[split].metainfo
            return model_steps.scored(predictions, root, split, metainfo)

        return self._run(task, {}, split, 'the metric', deadline)

    def _splits(self, patch: Patch, extremes: Extremes, left_out: list[Observation]) -> list[Split]:
        root = self.project.root(patch)
        splits: dict[str, Split] = {}
        with self.project.host():
            for split in (split for split in extremes if extremes[split]):
                if why := self._obstacle(root, split, patch):
                    left_out.append(Unobserved(f'{split}: its pipeline on real samples, {why}'))
                else:  # test often repeats val
                    parts = [root[f'{split}_{part}'].value for part in ('dataloader', 'evaluator')]
                    splits.setdefault(repr(parts), split)
        return list(splits.values())

    def _obstacle(self, root: Node, split: Split, patch: Patch) -> str | None:
        if not has_plain_batches(root[f'{split}_dataloader']):
            return 'since its sampler forms batches in a way of its own'
        if self.deep or self._live_dataset(split, patch) is not None:
            return None
        if not all(map(self.project.builder.has, leaves_of_split(root, split))):
            return 'since its dataset is slow to build; `check --deep` builds it'
        return None

    def _live_dataset(self, split: Split, patch: Patch) -> Any:
        job = self.project.job
        untouched = not any(key.startswith(f'{split}_dataloader') for key in patch)
        return job.datasets.get(split) if job and untouched and job.is_a_copy else None

    def _batches(
        self, root: Node, split: Split, extremes: Sequence[Extreme], patch: Patch
    ) -> Batches:
        watched = WatchedSplit(root, split, self._live_dataset(split, patch))
        return Batches(watched, extremes, self.project.job.ranks if self.project.job else 1)

    def _of_the_data(
        self, root: Node, split: Split, extremes: Sequence[Extreme], patch: Patch
    ) -> Iterator[Any]:
        yield Trying(Stage.DATASET)
        try:
            batches = self._batches(root, split, extremes, patch)
        except Exception as error:
            yield crash_of(error, Stage.DATASET, split, within=root[f'{split}_dataloader'])
            return
        yield from batches.fetch()
        if not batches.fetched:
            return
        for result in preprocessed(batches):
            yield result
            if isinstance(result, (Crash, Unobserved)):
                return
        if split != 'train':
            metainfo = getattr(batches.watched.dataset, 'metainfo', None)
            if self.deep or len(class_names(metainfo)) <= MANY_CLASSES:
                yield from best_scores(batches)
            else:
                yield Unobserved(f'{split}: the metric, which is slow on so many classes')
            return
        yield Trying(Stage.PIPELINE)
        yield from anchor_matches(batches.watched)
        entry, leaf = batches.watched.info(0), leaves_of_split(root, split)[0]
        of_masks = leaf.is_segmentation or ('seg_map_path' in entry and 'instances' not in entry)
        yield from traced(batches.watched, list(batches.reasons)[:2], of_masks)

    def _of_the_model(
        self,
        root: Node,
        split: Split,
        extremes: Sequence[Extreme],
        model: Any,
        labels: TrainingLabels,
    ) -> Iterator[Any]:
        loop = root[f'{split}_cfg']
        if loop.type_name and not is_stock(loop.resolve('LOOPS')):
            yield Unobserved(
                f'{split}: the model, since {loop.type_name} may call it in another way'
            )
            return
        if code := own_code_on_batches(root, split):
            yield Unobserved(f'{split}: the model, since {code[0]} prepares its labels')
            return
        batches, metainfo = self._sound(root, split, extremes)
        if not batches:
            yield Unobserved(f'{split}: the model, since no batch could be formed')
        elif split == 'train':
            yield from label_trials(model, root, batches[0], labels)
            yield from model_steps.training_steps(model, root, batches)
        else:
            yield Trying(Stage.PREDICTION)
            model.eval()  # some layers only now compute what they predict with
            if own_code_before_metrics(root['model']):
                yield from labels_at_the_metric(model, split, batches[0])
            predictions = model_steps.predict(model, root, split, model_steps.oddest(batches))
            yield from model_steps.scored(predictions, root, split, metainfo)

    def _sound(
        self, root: Node, split: Split, extremes: Sequence[Extreme]
    ) -> tuple[list[Batch], Any]:
        """With the dataset's metainfo. What fails on the way has been reported with the data."""
        try:
            batches = self._batches(root, split, extremes, {})
        except Exception:
            return [], None
        list(batches.fetch())
        sound = [batch for batch in batches.formed() if isinstance(batch, Batch)]
        return sound, getattr(batches.watched.dataset, 'metainfo', None)

    def _run(
        self, task: _Task, patch: Patch, split: Split, what: str, deadline: float, threads: int = 1
    ) -> list[Observation]:
        """A task yields observations. Between them, it names what it tries next."""

        def work() -> Any:
            with self.project.host(), rehearsal():
                try:
                    _as_at_the_first_step()
                    yield from task(self.project.root(patch))
                except Exception as error:
                    yield Unobserved(f'{split}: {what}; {bug_text(error)}')

        found: list[Observation] = []
        trying = Trying(Stage.DATASET)
        try:
            with Child(work, threads) as own:
                for result in own.results(deadline):
                    if isinstance(result, str):
                        split = result  # type: ignore[assignment]
                    elif isinstance(result, Trying):
                        trying = result
                    elif result not in found:
                        found.append(result)
                    if isinstance(result, Crash) and (result.certain or not result.own_code):
                        break
        except ChildEnded as ending:
            if isinstance(ending, Killed) and ending.by_itself and trying.stage is Stage.PIPELINE:
                found.append(Crash(trying.stage, split, str(ending), trying.samples, killed=True))
            else:
                found.append(Unobserved(f'{split}: {what}, since {ending} in {trying.stage.value}'))
        return found


def _own_arguments(wrapper: Node) -> dict[str, object]:
    return {k: v for k, v in wrapper.value.items() if k not in ('dataset', 'datasets')}


def _left_to_the_first_step(found: list[Observation]) -> list[Observation]:
    """Own code that cannot train yet may wait for a hook. If not, the job's first step says so."""
    doubtful = [one for one in of_kind(found, Crash) if one.own_code and not one.certain]
    if not any(crash.stage is Stage.TRAINING for crash in doubtful):
        return found
    note = f'the model before its first step, since {doubtful[0].own_code} fails until then'
    return [*(one for one in found if one not in doubtful), Unobserved(note)]


def _as_at_the_first_step() -> None:
    """Some preprocessors and heads look at the progress of the run."""
    hub = require('mmengine.logging').MessageHub.get_current_instance()
    for name, value in dict(iter=0, epoch=0, max_iters=1000, max_epochs=1).items():
        if hub.get_info(name) is None:
            hub.update_info(name, value)
