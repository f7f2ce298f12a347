"""The whole job in miniature: one config on its oddest samples, from the sampler to the scores.

Each part is a generator of observations. Between them, it announces the step that comes next.
"""

from __future__ import annotations

import math
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, Iterable, Iterator, NamedTuple, Sequence, Sized, Union

from mmlabelcheck.core.classes import MANY_CLASSES
from mmlabelcheck.core.observations import (
    Crash,
    EdgeCases,
    NotChecked,
    Observation,
    Passed,
    Stage,
    TrainingLabels,
)
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.code.classes import is_stock
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.own_code import (
    own_code_before_metrics,
    own_code_on_batches,
)
from mmlabelcheck.hosts.openmmlab.data.builder import Builder
from mmlabelcheck.hosts.openmmlab.data.datasets import leaves_of_split
from mmlabelcheck.hosts.openmmlab.runtime.environment import keep_random_state
from mmlabelcheck.probe import model_steps
from mmlabelcheck.probe.anchors import anchor_matches
from mmlabelcheck.probe.batches import Batch, Batches, has_plain_batches, preprocess_batches
from mmlabelcheck.probe.crashes import describe_crash
from mmlabelcheck.probe.label_trials import label_trials, labels_at_the_metric
from mmlabelcheck.probe.mini_job import HookFailed, MiniJob, keep_global_instances
from mmlabelcheck.probe.model_building import build_model
from mmlabelcheck.probe.perfect_model import best_scores
from mmlabelcheck.probe.sampler import try_sampler
from mmlabelcheck.probe.scales import measure_scale
from mmlabelcheck.probe.tracer import trace_steps
from mmlabelcheck.probe.watched import WatchedSplit, class_names
from mmlabelcheck.sandbox.network import offline
from mmlabelcheck.sandbox.refusals import Offline, explain_by_the_sandbox
from mmlabelcheck.sandbox.trials import Trying

Event = Union[Observation, Trying]


class _SplitData(NamedTuple):
    """What the pipeline of a split has given, for the model."""

    source: Batches
    batches: Sequence[Batch]

    @property
    def metainfo(self) -> Any:
        return getattr(self.source.watched.dataset, 'metainfo', None)


class Rehearsal:
    """``thorough`` is False for an experiment, which only asks whether the job still fails."""

    def __init__(
        self, root: Node, builder: Builder, edge_cases: EdgeCases, ranks: int, thorough: bool
    ) -> None:
        self._builder = builder
        self.root, self.edge_cases, self.ranks, self.thorough = root, edge_cases, ranks, thorough
        self.data: dict[Split, _SplitData] = {}
        self._job: MiniJob | None = None
        self._cleanup = ExitStack()

    def close(self) -> None:
        """Let go of the model. The batches stay, for later trials."""
        self._job = None
        self._cleanup.close()

    def try_data(self, split: Split, scores_all: bool = True) -> Iterator[Event]:
        """All that needs no model."""
        yield Trying(Stage.DATASET, split=split)
        try:
            watched = WatchedSplit(self.root, split, self._builder)
        except Exception as error:
            yield describe_crash(
                error, Stage.DATASET, split, within=self.root[f'{split}_dataloader']
            )
            return
        if failure := watched.unbuilt or _find_emptied(watched):
            yield failure
            return
        yield Trying(Stage.SAMPLER)
        of_the_loader = list(try_sampler(self.root, split, watched.dataset, self.ranks))
        yield from of_the_loader
        if any(isinstance(one, Crash) for one in of_the_loader):
            return
        if not has_plain_batches(watched.loader):
            why = 'its sampler forms batches in a way of its own'
            yield NotChecked.of_stage(Stage.PIPELINE, split, why)
            return
        yield from self._try_pipeline(watched)
        if split not in self.data:
            return
        data = self.data[split]
        if self.thorough:
            yield from measure_scale(watched)
        if split == 'train':
            yield from self._trace(data.source)
        elif scores_all or len(class_names(data.metainfo)) <= MANY_CLASSES:
            yield from best_scores(data.source)
        else:
            yield NotChecked.of_stage(Stage.METRIC, split, 'it is slow on so many classes')

    def _try_pipeline(self, watched: WatchedSplit) -> Iterator[Event]:
        split = watched.split
        batches = Batches(watched, self.edge_cases[split], self.ranks)
        self.data.pop(split, None)
        yield from batches.fetch()
        if not batches.fetched:
            return
        formed = yield from preprocess_batches(batches)
        if formed is None:
            return
        self.data[split] = _SplitData(batches, formed)
        yield Passed(Stage.PIPELINE, split)

    def _trace(self, batches: Batches) -> Iterator[Event]:
        if not self.thorough:
            return
        yield Trying(Stage.PIPELINE)
        yield from anchor_matches(batches.watched)
        entry, leaf = batches.watched.info(0), leaves_of_split(self.root, 'train')[0]
        of_masks = leaf.is_segmentation or ('seg_map_path' in entry and 'instances' not in entry)
        yield from trace_steps(batches.watched, list(batches.reasons)[:2], of_masks)

    def try_model(self, splits: Sequence[Split], labels: TrainingLabels) -> Iterator[Event]:
        """The steps without gradients. ``labels`` are to be planted in a batch."""
        usable = []
        for split in splits:
            if why := self._find_obstacle(split):
                yield NotChecked(f'{split}: the model', why, split, Stage.MODEL)
            else:
                usable.append(split)
        yield from self._start_job(usable, splits[0])
        job = self._job
        if job is None:
            return  # The model could not be built.
        for split in usable:
            data = self.data[split]
            yield Trying(Stage.TRAINING if split == 'train' else Stage.PREDICTION, split=split)
            if split == 'train':
                with offline(), job.shortcuts.taken():
                    planted = list(
                        label_trials(job.runner.model, self.root, data.batches[0], labels)
                    )
                yield from planted
                yield from model_steps.try_training(job, self._built, data.batches)
            else:
                yield from self._try_evaluation(job, split, data)
        yield from job.left_out

    def _find_obstacle(self, split: Split) -> str | None:
        loop = self.root[f'{split}_cfg']
        if loop.type_name and not is_stock(loop.resolve('LOOPS')):
            return f'{loop.type_name} may call it in another way'
        if code := own_code_on_batches(self.root, split):
            return f'{code[0]} prepares its labels'
        if split not in self.data or not self.data[split].batches:
            return 'no batch could be formed'
        return None

    def _start_job(self, splits: Sequence[Split], first: Split) -> Iterator[Event]:
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory())
        self._cleanup.enter_context(keep_global_instances())
        yield Trying(Stage.MODEL, split=first)
        try:
            with offline(), keep_random_state(seed=0):
                self._built = build_model(self.root, self.ranks)
        except (Exception, Offline) as error:
            yield _describe_unbuilt_model(error, first, self.root)
            return
        yield from self._built.observations
        if not splits:
            return
        model = self._built.module
        with suppress(Exception):  # A subclass may form its prompts in another way.
            yield from list(model_steps.find_lost_prompts(model, self.data[splits[0]].metainfo))
        yield Trying(Stage.SETUP)
        datasets = {split: self.data[split].source.watched.dataset for split in splits}
        try:
            with offline():
                self._job = MiniJob(self.root, model, datasets, folder, self.thorough)
                self._job.start()
        except (Exception, Offline) as error:
            yield model_steps.describe_failure(error, Stage.SETUP, first, (), self.root, model)
            # The steps can still be tried, without the hooks and the optimiser.
            with offline():
                self._job = MiniJob(self.root, model, {}, folder, self.thorough, draws=False)

    def _try_evaluation(self, job: MiniJob, split: Split, data: _SplitData) -> Iterator[Event]:
        if self.thorough and own_code_before_metrics(self.root['model']):
            with offline(), job.shortcuts.taken():
                job.runner.model.eval()
                found = list(labels_at_the_metric(job.runner.model, split, data.batches[0]))
            yield from found
        yield from model_steps.try_evaluation(job, split, data.batches, data.metainfo)

    def try_later_stage(self) -> Iterator[Event]:
        """Let the hooks make the changes of the later epochs, and then train again."""
        job = self._job
        if not job or not job.trains:
            return
        before = self.data['train']
        watched, known = before.source.watched, len(job.left_out)
        pipeline = getattr(watched.dataset, 'pipeline', None)
        yield Trying(Stage.HOOK, split='train')
        try:
            with offline():
                hook = job.run_to_the_end(before.batches[0])
        except HookFailed as error:
            yield model_steps.describe_failure(error, Stage.HOOK, 'train', (), self.root, None)
            return
        yield from job.left_out[known:]
        if hook is None:
            yield Passed(Stage.HOOK, 'train')
            return
        if getattr(watched.dataset, 'pipeline', None) is not pipeline:
            given = next(
                (hook[name] for name in hook.value if 'pipeline' in name), hook['pipeline']
            )
            watched.watch_pipeline(watched.dataset, given, watched.loader['dataset'].key)
        try:
            for event in self._train_again(job, watched, hook.key):
                yield replace(event, after_hook=hook.key) if isinstance(event, Crash) else event
        finally:
            self.data['train'] = before
            if pipeline is not None:
                watched.dataset.pipeline = pipeline

    def _train_again(self, job: MiniJob, watched: WatchedSplit, hook: str) -> Iterator[Event]:
        yield from _drop_passed(self._try_pipeline(watched))
        if 'train' in self.data:
            data = self.data['train']
            yield from measure_scale(watched, after_hook=hook) if self.thorough else ()
            yield from self._trace(data.source)
            yield from _drop_passed(model_steps.try_training(job, self._built, data.batches[:1]))
            yield Passed(Stage.HOOK, 'train')

    def try_update(self) -> Iterator[Event]:
        """The backward pass and the optimiser, on the smallest batch, to save memory."""
        job = self._job
        if job and job.trains:
            known = len(job.left_out)
            smallest = min(self.data['train'].batches, key=_count_pixels)
            yield from model_steps.try_update(job, smallest)
            yield from job.left_out[known:]

    def repeat(self, crash: Crash, earlier: Rehearsal | None) -> Iterator[Event]:
        """Only what leads to this crash. ``earlier`` has the batches, if they can still serve."""
        split = crash.split
        if earlier and split in earlier.data:
            self.data[split] = earlier.data[split]
        else:
            yield from self.try_data(split)
        if split not in self.data or not crash.needs_model:
            return
        data = self.data[split]
        paths = [sample.path for sample in crash.samples]
        failed = [one for one in data.batches if [s.path for s in one.samples] == paths]
        # A loss can look sound on one batch by chance.
        others = [one for one in data.batches if crash.bad_result and one not in failed[:1]]
        self.data[split] = data._replace(
            batches=[*failed[:1], *others[:1]] if failed else data.batches
        )
        yield from self.try_model([split], {})
        if crash.stage is Stage.UPDATE:
            yield from self.try_update()
        elif crash.after_hook or crash.stage is Stage.HOOK:
            yield from self.try_later_stage()


def _find_emptied(watched: WatchedSplit) -> Crash | None:
    """Only a dataset with samples is rehearsed, so a wrapper has lost them."""
    node = watched.loader['dataset']
    if not isinstance(watched.dataset, Sized) or len(watched.dataset):
        return None
    error = 'it gives no samples, although its datasets have some'
    own_code = '' if is_stock(node.resolve('DATASETS')) else node.type_name
    return Crash(Stage.DATASET, watched.split, error, keys=[node.key], own_code=own_code)


def _describe_unbuilt_model(error: BaseException, split: Split, root: Node) -> Observation:
    if isinstance(error, Offline):
        return NotChecked('the model', 'building it needs a download', stage=Stage.MODEL)
    if isinstance(error, OSError) and not explain_by_the_sandbox(error):
        why = f'building it needs a file that is not here: {error}'
        return NotChecked('the model', why, stage=Stage.MODEL)
    return describe_crash(error, Stage.MODEL, split, within=root['model'])


def _drop_passed(events: Iterable[Event]) -> Iterator[Event]:
    return (event for event in events if not isinstance(event, Passed))


def _count_pixels(batch: Batch) -> int:
    """A batch of one sample comes last, since it has been tried for its own sake."""
    pixels = sum(math.prod(sample.shape) for sample in batch.samples)
    return pixels if len(batch.samples) > 1 else 2**40 + pixels
