"""A few steps of the real model, with no gradients and no optimiser."""

from __future__ import annotations

import time
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any, Iterator, NamedTuple, Sequence

from mmlabelcheck.hosts.openmmlab.code.classes import overrides
from mmlabelcheck.hosts.openmmlab.config.loading import as_config, as_tree
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.environment import random_state_kept, require
from mmlabelcheck.model.observations import Crash, Observation, SeenSample, Stage, Unobserved
from mmlabelcheck.model.sources import Split
from mmlabelcheck.observe.batches import Batch, Trying, preprocessor_node
from mmlabelcheck.observe.crashes import crash_of
from mmlabelcheck.observe.evaluator import SCORED, Metric, metric_nodes
from mmlabelcheck.observe.isolation import NoDownload, offline
from mmlabelcheck.observe.watched import class_names

_MOST_BATCHES = 3
_WEIGHT_FILES = ('pretrained', 'teacher_ckpt')


class Predictions(NamedTuple):
    """What the model gave for some batches, on the CPU."""

    outputs: Sequence[Any] = ()
    samples: Sequence[SeenSample] = ()
    failure: Observation | None = None


def build_model(root: Node, split: Split) -> Any:
    """On the CPU and with random weights; or else what went wrong."""
    config = _without_weights(as_tree(root['model'].value))
    if preprocessor_node(root):
        config.setdefault('data_preprocessor', preprocessor_node(root).value)
    try:
        with offline():
            model = require('mmengine.registry').MODELS.build(as_config(config))
            with suppress(Exception, NoDownload):  # the constructors' own weights will do
                model.init_weights()
    except NoDownload:
        return Unobserved('the model, since building it needs a download')
    except OSError as error:
        return Unobserved(f'the model, since building it needs a file that is not here: {error}')
    except Exception as error:
        return crash_of(error, Stage.MODEL, split, within=root['model'])
    return require('mmengine.model').revert_sync_batchnorm(model)


def _without_weights(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(map(_without_weights, value))
    if not isinstance(value, dict):
        return value
    plain = {name: _without_weights(item) for name, item in value.items()}
    if 'Pretrained' in repr(plain.get('init_cfg')):
        plain['init_cfg'] = None
    for name in (name for name in _WEIGHT_FILES if plain.get(name)):
        plain[name] = False if plain[name] is True else None
    return plain


def oddest(batches: Sequence[Batch]) -> list[Batch]:
    """Those of different sizes, and first the sizes that strides divide worst."""
    by_shape = {tuple(one.shape for one in batch.samples): batch for batch in reversed(batches)}

    def evenness(batch: Batch) -> int:
        return min((side & -side for side in batch.samples[0].shape[1:]), default=0)

    return sorted(reversed(list(by_shape.values())), key=evenness)[:_MOST_BATCHES]


def training_steps(
    model: Any, root: Node, batches: Sequence[Batch]
) -> Iterator[Observation | Trying]:
    if overrides(type(model), 'train_step'):
        yield Unobserved(f'a training step, since {type(model).__name__} has its own train_step')
        return
    model.train()
    for passed, batch in enumerate(batches):
        yield Trying(Stage.TRAINING, batch.samples)
        try:
            compute_loss(model, batch.fresh())
        except Exception as error:
            crash = crash_of(error, Stage.TRAINING, 'train', batch.samples, root['model'], model)
            yield _after(crash, passed)
            return


def compute_loss(model: Any, batch: Any) -> None:
    with require('torch').no_grad(), random_state_kept(seed=0):
        data = model.data_preprocessor(batch, True)
        model.parse_losses(model._run_forward(data, mode='loss'))


def _after(failure: Observation, passed: int) -> Observation:
    return replace(failure, certain=passed > 0) if isinstance(failure, Crash) else failure


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """It leaves the model, and every random generator of PyTorch, as they were."""
    torch = require('torch')
    modes = {module: module.training for module in model.modules()}
    gpus = {p.device.index for p in model.parameters() if p.device.type == 'cuda'}
    with ExitStack() as stack:
        stack.enter_context(random_state_kept())
        stack.enter_context(torch.random.fork_rng(devices=sorted(gpus), enabled=bool(gpus)))
        stack.enter_context(torch.no_grad())
        if gpus:
            stack.callback(torch.cuda.empty_cache)
        try:
            for module in modes:  # eval() would also run code that freezes parameters
                module.training = False
            yield
        finally:
            for module, mode in modes.items():
                module.training = mode


@contextmanager
def _without_thresholds(model: Any) -> Iterator[None]:
    """An untrained detector finds nothing, and would never get as far as its NMS."""
    configs = [vars(module).get('test_cfg') for module in model.modules()]
    with ExitStack() as stack:
        for config in configs:
            if isinstance(config, dict) and config.get('score_thr'):
                stack.callback(config.__setitem__, 'score_thr', config['score_thr'])
                config['score_thr'] = 0
        yield


def predict(
    model: Any, root: Node, split: Split, batches: Sequence[Batch], deadline: float | None = None
) -> Predictions:
    outputs: list[Any] = []
    samples: list[SeenSample] = []
    for batch in batches:
        if deadline is not None and time.monotonic() > deadline:
            break
        try:
            with _evaluating(model), nullcontext() if samples else _without_thresholds(model):
                given = model.val_step(batch.fresh())
        except Exception as error:
            crash = crash_of(error, Stage.PREDICTION, split, batch.samples, root['model'], model)
            return Predictions(failure=_after(crash, len(samples)))
        for output in (one for one in given if hasattr(one, 'metainfo')):
            output.pop('seg_logits', None)  # one plane for each class, which no metric reads
            outputs.append(output.cpu())
        samples += batch.samples
    return Predictions(outputs, samples)


def scored(
    predictions: Predictions, root: Node, split: Split, metainfo: Any
) -> Iterator[Observation | Trying]:
    if predictions.failure:
        yield predictions.failure
    classes = len(class_names(metainfo))
    outputs = [_as_if_trained(output, classes) for output in predictions.outputs]
    for node in metric_nodes(root, split) if outputs else ():
        if node.type_name not in SCORED:
            yield Unobserved(f'{split}: {node.type_name}, which cannot score a few samples')
            continue
        yield Trying(Stage.METRIC, predictions.samples)
        try:
            Metric(node, metainfo).score(outputs)
        except Exception as error:
            yield crash_of(error, Stage.METRIC, split, predictions.samples, node)


def _as_if_trained(output: Any, classes: int) -> Any:
    """An untrained detector finds spare classes, or nothing. The metric needs one known object."""
    found = output.get('pred_instances')
    if found is None or 'labels' not in found or not classes:
        return output
    found = found[found.labels < classes]  # the rule head-too-large judges the others
    if not len(found) and all(hasattr(field, 'new_zeros') for field in found.values()):
        fields = {name: field.new_zeros((1, *field.shape[1:])) for name, field in found.items()}
        found = type(found)(**{**fields, 'labels': fields['labels'].long()})
    output.pred_instances = found
    return output
