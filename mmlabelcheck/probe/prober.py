"""Makes the observations of one project, with its real datasets, model and metrics."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Callable, Iterator, NamedTuple, Sequence

from mmlabelcheck.core.classes import MANY_CLASSES
from mmlabelcheck.core.debugging import bug_text
from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.observations import (
    Crash,
    EdgeCase,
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
from mmlabelcheck.hosts.openmmlab.code.classes import is_stock
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.own_code import (
    own_code_before_metrics,
    own_code_on_batches,
)
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf, data_infos, leaves_of_split
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import SampleLabels
from mmlabelcheck.probe import model_steps
from mmlabelcheck.probe.anchors import anchor_matches
from mmlabelcheck.probe.augmented import fetch_augmented_samples
from mmlabelcheck.probe.batches import Batch, Batches, has_plain_batches, preprocess_batches
from mmlabelcheck.probe.crashes import describe_crash
from mmlabelcheck.probe.isolation import rehearsal
from mmlabelcheck.probe.label_samples import (
    make_label_loader,
    run_loader,
    run_pipeline,
    run_wrapper,
    unbuildable_transforms,
)
from mmlabelcheck.probe.label_trials import label_trials, labels_at_the_metric
from mmlabelcheck.probe.perfect_model import best_scores
from mmlabelcheck.probe.tracer import trace_steps
from mmlabelcheck.probe.trials import Trial, TrialKey, Trials, Trying
from mmlabelcheck.probe.watched import Results, WatchedSplit, class_names

_TRIED_ALIKE = 8
LoadLabels = Callable[[], SampleLabels]
_Task = Callable[[Node], Iterator[Any]]


class _SoundBatches(NamedTuple):
    """What the pipeline of a split has given, for the model."""

    batches: Sequence[Batch] = ()
    metainfo: Any = None


class Prober:
    """``deep`` builds whatever it takes: datasets of any size, and the model."""

    def __init__(self, project: OpenMMLabProject, deep: bool, trials: Trials) -> None:
        self.project, self.trials = project, trials
        self.deep = deep or project.job is not None
        self._sound: dict[Split, _SoundBatches] = {}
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
        found: list[Observation] = []
        for split in self._splits(patch, edge_cases, found):

            def task(root: Node, split: Split = split) -> Iterator[Any]:
                return self._probe_pipeline(root, split, edge_cases[split], patch)

            found += self._run(task, _pipeline_key(split, patch), split, patch)
        return found

    def probe_model(self, edge_cases: EdgeCases, labels: TrainingLabels) -> list[Observation]:
        """With a new model. ``labels`` are to be tried on it."""
        splits, job = self._splits({}, edge_cases, []), self.project.job

        def task(root: Node) -> Iterator[Any]:
            if job and not root['model']['type']:
                yield Unobserved('the model, since the runner was given it without a config')
                return
            yield Trying(Stage.MODEL)
            model = model_steps.build_model(root, splits[0], job.ranks if job else 1)
            if isinstance(model, (Crash, Unobserved)):
                yield model
                return
            for split in splits:
                yield split
                yield from self._run_model(root, split, model, labels)

        found = self._run(task, TrialKey('the model'), splits[0], {}) if splits else []
        return _leave_to_the_first_step(found) if job else found

    def fetch_augmented(self) -> list[AugmentedSample]:
        def task(root: Node) -> Iterator[Any]:
            try:
                watched = WatchedSplit(root, 'train')
            except Exception:  # the report says why
                return
            yield Trying(Stage.PIPELINE)
            yield from fetch_augmented_samples(watched)

        results: list[Any] = self._run(task, TrialKey('the augmented samples'), 'train', {})
        return [result for result in results if isinstance(result, AugmentedSample)]

    def _splits(
        self, patch: Patch, edge_cases: EdgeCases, left_out: list[Observation]
    ) -> list[Split]:
        root = self.project.root(patch)
        splits: dict[str, Split] = {}
        with self.project.host():
            for split in (split for split in edge_cases if edge_cases[split]):
                if why := self._obstacle(root, split):
                    left_out.append(Unobserved(f'{split}: its pipeline on real samples, {why}'))
                else:  # test often repeats val
                    parts = [root[f'{split}_{part}'].value for part in ('dataloader', 'evaluator')]
                    splits.setdefault(repr(parts), split)
        return list(splits.values())

    def _obstacle(self, root: Node, split: Split) -> str | None:
        if not has_plain_batches(root[f'{split}_dataloader']):
            return 'since its sampler forms batches in a way of its own'
        if not self.deep and not all(map(self.project.builder.has, leaves_of_split(root, split))):
            return 'since its dataset is slow to build; `check --deep` builds it'
        return None

    def _probe_pipeline(
        self, root: Node, split: Split, edge_cases: Sequence[EdgeCase], patch: Patch
    ) -> Iterator[Any]:
        yield Trying(Stage.DATASET)
        try:
            ranks = self.project.job.ranks if self.project.job else 1
            batches = Batches(WatchedSplit(root, split), edge_cases, ranks)
        except Exception as error:
            yield describe_crash(error, Stage.DATASET, split, within=root[f'{split}_dataloader'])
            return
        yield from batches.fetch()
        if not batches.fetched:
            return
        yield Passed(Stage.PIPELINE, split)
        metainfo = getattr(batches.watched.dataset, 'metainfo', None)
        if self.deep and not patch:
            sound = [batch for batch in batches.formed() if isinstance(batch, Batch)]
            self._sound[split] = _SoundBatches(sound, metainfo)
        for result in preprocess_batches(batches):
            yield result
            if isinstance(result, (Crash, Unobserved)):
                return
        if split != 'train':
            if self.deep or len(class_names(metainfo)) <= MANY_CLASSES:
                yield from best_scores(batches)
            else:
                yield Unobserved(f'{split}: the metric, which is slow on so many classes')
            return
        yield Trying(Stage.PIPELINE)
        yield from anchor_matches(batches.watched)
        entry, leaf = batches.watched.info(0), leaves_of_split(root, split)[0]
        of_masks = leaf.is_segmentation or ('seg_map_path' in entry and 'instances' not in entry)
        yield from trace_steps(batches.watched, list(batches.reasons)[:2], of_masks)

    def _run_model(
        self, root: Node, split: Split, model: Any, labels: TrainingLabels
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
        batches, metainfo = self._sound.get(split, _SoundBatches())
        if not batches:
            yield Unobserved(f'{split}: the model, since no batch could be formed')
        elif split == 'train':
            yield from label_trials(model, root, batches[0], labels)
            yield from model_steps.try_training(model, root, batches)
        else:
            yield Trying(Stage.PREDICTION)
            model.eval()  # some layers only now compute what they predict with
            if own_code_before_metrics(root['model']):
                yield from labels_at_the_metric(model, split, batches[0])
            yield from model_steps.try_evaluation(model, root, split, batches, metainfo)

    def _run(self, task: _Task, key: TrialKey, split: Split, patch: Patch) -> list[Observation]:
        """A task yields observations. Between them, it names the split and step that come next."""
        if failure := self.trials.find_failure(key):
            return [failure]
        found: list[Observation] = []
        with self.project.host(), rehearsal():
            try:
                _set_first_step()
                for result in task(self.project.root(patch)):
                    if isinstance(result, str):
                        split = result  # type: ignore[assignment]
                    elif isinstance(result, Trying):
                        self.trials.announce(Trial(key, split, result))
                    elif result not in found:
                        found.append(result)
                    if isinstance(result, Crash) and (result.certain or not result.own_code):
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
        is_built = found.stage is Stage.DATASET and found.split in job.built and not patch
        if is_built or found.stage is Stage.MODEL:
            return Unobserved(
                f'{found.split}: {found.stage.value}, which only the job itself can do: '
                f'{found.error}'
            )
        return replace(found, in_a_job=True)


def _pipeline_key(split: Split, patch: Patch) -> TrialKey:
    return TrialKey(f'{split}: its pipeline on the oddest samples', repr(patch))


def _own_arguments(wrapper: Node) -> dict[str, object]:
    return {k: v for k, v in wrapper.value.items() if k not in ('dataset', 'datasets')}


def _leave_to_the_first_step(found: list[Observation]) -> list[Observation]:
    """A model that trains on none of our batches may need a hook, a GPU or the other ranks.

    If it is at fault, the job's own first step shows that. Only an index out of range is not left
    to it, since a GPU answers that with a device-side assert.
    """
    doubtful = [
        crash
        for crash in select_observations(found, Crash)
        if not crash.certain and (crash.own_code or not crash.error.startswith('IndexError'))
    ]
    failure = next((crash for crash in doubtful if crash.stage is Stage.TRAINING), None)
    if failure is None:
        return found
    note = f'the model, since {failure.own_code or "it"} fails outside the job: {failure.error}'
    return [*(one for one in found if one not in doubtful), Unobserved(note)]


def _set_first_step() -> None:
    """Some preprocessors and heads look at the progress of the run."""
    hub = require('mmengine.logging').MessageHub.get_current_instance()
    for name, value in dict(iter=0, epoch=0, max_iters=1000, max_epochs=1).items():
        if hub.get_info(name) is None:
            hub.update_info(name, value)
