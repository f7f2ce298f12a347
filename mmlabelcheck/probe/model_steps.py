"""A few steps of the real model, with no gradients and no optimiser."""

from __future__ import annotations

from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any, Iterator, Sequence

from mmlabelcheck.core.observations import Crash, Observation, Passed, SeenSample, Stage, Unobserved
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.code.classes import overrides
from mmlabelcheck.hosts.openmmlab.config.loading import make_config_dict, make_tree
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.environment import keep_random_state, require
from mmlabelcheck.probe.batches import Batch, preprocessor_node
from mmlabelcheck.probe.crashes import describe_crash
from mmlabelcheck.probe.evaluator import SCORED, Metric, metric_nodes
from mmlabelcheck.probe.isolation import NoDownload, offline
from mmlabelcheck.probe.trials import Trying
from mmlabelcheck.probe.watched import class_names

_MOST_BATCHES = 3
_WEIGHT_FILES = ('pretrained', 'teacher_ckpt')


def build_model(root: Node, split: Split, ranks: int) -> Any:
    """On the CPU and with random weights; or else what went wrong."""
    config = _strip_weights(make_tree(root['model'].value))
    if preprocessor_node(root):
        config.setdefault('data_preprocessor', preprocessor_node(root).value)
    try:
        with offline():
            model = require('mmengine.registry').MODELS.build(make_config_dict(config))
            with suppress(Exception, NoDownload):  # the constructors' own weights will do
                model.init_weights()
    except NoDownload:
        return Unobserved('the model, since building it needs a download')
    except OSError as error:
        return Unobserved(f'the model, since building it needs a file that is not here: {error}')
    except Exception as error:
        return describe_crash(error, Stage.MODEL, split, within=root['model'])
    return _revert_sync_batchnorm(model, ranks, converts_all=bool(root['sync_bn']))


def _revert_sync_batchnorm(model: Any, ranks: int, converts_all: bool) -> Any:
    """With several ranks, such a layer takes one value for each channel: the others add theirs."""
    layers = require('torch.nn').modules.batchnorm
    kind = layers._BatchNorm if converts_all else layers.SyncBatchNorm
    synchronised = [name for name, module in model.named_modules() if isinstance(module, kind)]
    model = require('mmengine.model').revert_sync_batchnorm(model)

    def skip_statistics(layer: Any, inputs: Sequence[Any]) -> None:
        layer.training = layer.training and inputs[0].numel() > layer.num_features

    for name in synchronised if ranks > 1 else ():
        model.get_submodule(name).register_forward_pre_hook(skip_statistics)
    return model


def _strip_weights(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(map(_strip_weights, value))
    if not isinstance(value, dict):
        return value
    plain = {name: _strip_weights(item) for name, item in value.items()}
    if 'Pretrained' in repr(plain.get('init_cfg')):
        plain['init_cfg'] = None
    for name in (name for name in _WEIGHT_FILES if plain.get(name)):
        plain[name] = False if plain[name] is True else None
    return plain


def pick_oddest(batches: Sequence[Batch]) -> list[Batch]:
    """Those of different sizes, and first the sizes that strides divide worst."""
    by_shape = {tuple(one.shape for one in batch.samples): batch for batch in reversed(batches)}

    def evenness(batch: Batch) -> int:
        return min((side & -side for side in batch.samples[0].shape[1:]), default=0)

    return sorted(reversed(list(by_shape.values())), key=evenness)[:_MOST_BATCHES]


def try_training(
    model: Any, root: Node, batches: Sequence[Batch]
) -> Iterator[Observation | Trying]:
    if overrides(type(model), 'train_step'):
        yield Unobserved(f'a training step, since {type(model).__name__} has its own train_step')
        return
    failure, passed = None, 0
    for batch in batches:
        yield Trying(Stage.TRAINING, batch.samples)
        try:
            model.train()
            compute_loss(model, batch.fresh())
            passed += 1
        except Exception as error:
            failure = failure or describe_crash(
                error, Stage.TRAINING, 'train', batch.samples, root['model'], model
            )
        # A failure is certain once another batch has shown that our own set-up is sound.
        if isinstance(failure, Unobserved) or (failure and passed):
            break
    if failure:
        yield _mark_certain(failure, passed)
    else:
        yield Passed(Stage.TRAINING, 'train')


def compute_loss(model: Any, batch: Any) -> None:
    with require('torch').no_grad(), keep_random_state(seed=0):
        data = model.data_preprocessor(batch, True)
        model.parse_losses(model._run_forward(data, mode='loss'))


def _mark_certain(failure: Observation, passed: int) -> Observation:
    return replace(failure, certain=passed > 0) if isinstance(failure, Crash) else failure


@contextmanager
def _lift_thresholds(model: Any) -> Iterator[None]:
    """An untrained detector finds nothing, and would never get as far as its NMS.

    One that makes a whole mask for each candidate, as SOLO does, would need tens of gigabytes.
    """
    configs = [vars(module).get('test_cfg') for module in model.modules()]
    with ExitStack() as stack:
        for config in configs:
            if isinstance(config, dict) and config.get('score_thr') and 'mask_thr' not in config:
                stack.callback(config.__setitem__, 'score_thr', config['score_thr'])
                config['score_thr'] = 0
        yield


def try_evaluation(
    model: Any, root: Node, split: Split, batches: Sequence[Batch], metainfo: Any
) -> Iterator[Observation | Trying]:
    """Predict, and let each metric score the predictions."""
    outputs: list[Any] = []
    samples: list[SeenSample] = []
    for batch in pick_oddest(batches):
        yield Trying(Stage.PREDICTION, batch.samples)
        try:
            with nullcontext() if samples else _lift_thresholds(model):
                given = predict(model, split, batch.fresh())
        except Exception as error:
            crash = describe_crash(
                error, Stage.PREDICTION, split, batch.samples, root['model'], model
            )
            yield _mark_certain(crash, len(samples))
            return
        for output in (one for one in given if hasattr(one, 'metainfo')):
            output.pop('seg_logits', None)  # one plane for each class, which no metric reads
            outputs.append(_make_scorable(output, len(class_names(metainfo))))
        samples += batch.samples
    yield Passed(Stage.PREDICTION, split)
    for node in metric_nodes(root, split) if outputs else ():
        if node.type_name not in SCORED:
            yield Unobserved(f'{split}: {node.type_name}, which cannot score a few samples')
            continue
        yield Trying(Stage.METRIC, samples)
        try:
            Metric(node, metainfo).score(outputs)
        except Exception as error:
            yield describe_crash(error, Stage.METRIC, split, samples, node)


def predict(model: Any, split: Split, batch: Any) -> Any:
    """A model for test-time augmentation has no val_step."""
    is_for_tests = isinstance(model, require('mmengine.model').BaseTTAModel)
    with require('torch').no_grad(), keep_random_state(seed=0):
        return (model.test_step if split == 'test' or is_for_tests else model.val_step)(batch)


def _make_scorable(output: Any, classes: int) -> Any:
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
