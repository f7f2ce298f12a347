"""Find what spoils a trained model's score: change one thing, and score the same images again.

The training images are scored, since a sound model does well on them. A change counts only if it
helps on val too.
"""

from __future__ import annotations

from contextlib import ExitStack
from functools import cached_property
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.auditing.labels.counts import start_counts
from mmlabelcheck.auditing.model import batch_norm
from mmlabelcheck.auditing.model.pipeline_changes import Variant, list_variants
from mmlabelcheck.auditing.model.predictor import Predictor, list_steps
from mmlabelcheck.auditing.outputs import measure_network_scale
from mmlabelcheck.auditing.predictions import measure_areas
from mmlabelcheck.auditing.results import Gain, OtherPreparation, PipelineChange, StaleStatistics
from mmlabelcheck.core.errors import describe
from mmlabelcheck.core.keys import Tree, lookup
from mmlabelcheck.core.observations import NotChecked
from mmlabelcheck.core.place import find_preprocessor
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.config.loading import make_config_dict
from mmlabelcheck.hosts.openmmlab.data.builder import Builder
from mmlabelcheck.hosts.openmmlab.data.datasets import leaves_of_split
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import extract_labels
from mmlabelcheck.probe.watched import Fetched, WatchedSplit

SAMPLES = 24  # Each trial scores so many images.
_STATISTICS_SAMPLES = 64
_MOST_CHANGES = 3
_STEP_GAIN = 0.03  # A change with this gain is kept while the next one is searched for.
_LEAST_GAIN, _LEAST_RELATIVE_GAIN = 0.06, 0.15
_LEAST_VAL_GAIN = 0.02
_COLOUR_KEYS = ('mean', 'std', 'bgr_to_rgb', 'rgb_to_bgr')
_SMALL_BATCH = 2


class Trial(NamedTuple):
    """A few images of a split, and their score before any change."""

    positions: Sequence[int]
    score: float


class Experiments:
    """A change that is reported stays in place, so that it does not spoil the rest of the audit."""

    def __init__(
        self, predictor: Predictor, controls: Mapping[Split, Trial], trained_config: Tree
    ) -> None:
        self._predictor, self._trained_config = predictor, trained_config
        self._positions = {split: trial.positions for split, trial in controls.items()}
        self._scores = {split: trial.score for split, trial in controls.items()}
        self._metric = ''

    def run(self) -> Iterator[object]:
        if not _is_large_gain(self._scores['train'], 1):
            return
        trials: dict[str, Callable[[], Iterator[object]]] = {
            'the data preprocessor': self._try_preprocessor,
            'whether val prepares the images as training does': self._try_pipelines,
            "BatchNorm's statistics": self._try_statistics,
        }
        for subject, trial in trials.items():
            try:
                yield from trial()
            except Exception as error:
                yield NotChecked(subject, f'training fails here with {describe(error)}')

    def _score(self, split: Split) -> float:
        names, counts = self._predictor.splits[split].names, None
        for position in self._positions[split]:
            prediction = self._predictor.predict(split, position)
            counts = counts or start_counts(prediction, len(names))
            counts.add(prediction)
        assert counts
        scores = counts.summarise(split, names)
        self._metric = scores.metric
        return scores.mean

    def _confirm_gain(self, train_score: float) -> list[Gain]:
        """Empty unless the present state is far better than the last one that was confirmed."""
        if not _is_large_gain(self._scores['train'], train_score):
            return []
        scores: dict[Split, float] = {'train': train_score}
        if 'val' in self._scores:
            scores['val'] = self._score('val')
            if scores['val'] < self._scores['val'] + _LEAST_VAL_GAIN:
                return []
        before, self._scores = self._scores, scores
        return [
            Gain(split, self._metric, len(self._positions[split]), before[split], after)
            for split, after in scores.items()
        ]

    @cached_property
    def _training(self) -> WatchedSplit:
        return WatchedSplit(self._predictor.root, 'train', Builder())

    def _draw_training_samples(self, count: int) -> Iterator[Any]:
        """As the job gets them, with all their augmentations."""
        indices = np.random.default_rng(0).permutation(len(self._training.dataset))
        for index in np.resize(indices, count).tolist():
            if isinstance(fetched := self._training.fetch(index), Fetched):
                yield fetched.data

    def _try_preprocessor(self) -> Iterator[OtherPreparation]:
        """The config may have been changed since the training."""
        node, model = find_preprocessor(self._predictor.root), self._predictor.model
        saved: Any = lookup(self._trained_config, node.key)
        if not node or not isinstance(saved, dict):
            return
        changed = {
            key: saved.get(key)
            for key in _COLOUR_KEYS
            if np.ravel(saved.get(key, ())).tolist() != np.ravel(node.get(key, ())).tolist()
        }
        if not changed:
            return
        own = model.data_preprocessor
        arguments = {
            key: value for key, value in {**node.value, **changed}.items() if value is not None
        }
        built = require('mmengine.registry').MODELS.build(make_config_dict(arguments))
        model.data_preprocessor = built.to(own.device)
        if gains := self._confirm_gain(self._score('train')):
            changes = [
                PipelineChange('restore', node[key].key, saved=value)
                for key, value in changed.items()
            ]
            yield OtherPreparation(changes, gains)
        else:
            model.data_preprocessor = own

    def _measure_training_scale(self) -> float:
        """Boxes show it best, since a step such as Mosaic resizes without saying so."""
        samples = [one['data_samples'] for one in self._draw_training_samples(SAMPLES)]
        entries = map(self._predictor.splits['train'].get_entry, self._positions['train'])
        stored = [one['bbox'] for entry in entries for one in entry.get('instances', ())]
        shown = [
            box
            for one in samples
            if (boxes := extract_labels(one).boxes) is not None
            for box in boxes
        ]
        if stored and shown:
            before, after = (np.median(measure_areas(np.array(one))) for one in (stored, shown))
            return float(np.sqrt(after / max(before, 1)))
        return float(np.median([measure_network_scale(one) for one in samples] or 1))

    def _try_pipelines(self) -> Iterator[OtherPreparation]:
        predictor = self._predictor
        original = predictor.steps
        training = list_steps(leaves_of_split(predictor.root, 'train')[0])
        scale = self._measure_training_scale()
        changes: list[PipelineChange] = []
        score, gains = self._scores['train'], []
        try:
            while len(changes) < _MOST_CHANGES:
                steps = predictor.steps
                variants = list_variants(predictor, self._positions['train'], training, scale)
                tried = [(self._score_variant(variant), variant) for variant in variants]
                best_score, best = max(tried, key=lambda pair: pair[0], default=(0, None))
                predictor.set_pipeline(steps)
                if best is None or best_score < score + _STEP_GAIN:
                    break
                predictor.set_pipeline(best.steps)
                changes.append(best.change)
                score = best_score
            gains = self._confirm_gain(score)
        finally:
            if not gains:
                predictor.set_pipeline(original)
        if gains:
            yield OtherPreparation(changes, gains)

    def _score_variant(self, variant: Variant) -> float:
        try:
            self._predictor.set_pipeline(variant.steps)
            return self._score('train')
        except Exception:  # The model may not take such images.
            return 0

    def _try_statistics(self) -> Iterator[StaleStatistics]:
        model = self._predictor.model
        batch_size = self._predictor.root['train_dataloader'].get('batch_size') or 1
        layers = batch_norm.list_learning_layers(model)
        # With tiny batches a model can come to rely on each image's own statistics.
        ways = (False, True) if batch_size <= _SMALL_BATCH else (False,)
        for per_image in ways if layers else ():
            with ExitStack() as undo:
                batch_norm.save_buffers(model, undo)
                if per_image:
                    batch_norm.normalise_each_image(layers, undo)
                else:
                    samples = self._draw_training_samples(_STATISTICS_SAMPLES)
                    batch_norm.estimate_statistics(model, layers, samples, batch_size)
                if gains := self._confirm_gain(self._score('train')):
                    undo.pop_all()
                    yield StaleStatistics(per_image, gains)
                    return


def _is_large_gain(before: float, after: float) -> bool:
    return after - before >= max(_LEAST_GAIN, _LEAST_RELATIVE_GAIN * after)
