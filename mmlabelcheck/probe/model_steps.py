"""The steps of the real model in training and in evaluation."""

from __future__ import annotations

import traceback
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Iterator, Sequence

from mmlabelcheck.core.keys import is_within
from mmlabelcheck.core.observations import (
    HIGHEST_LABEL,
    Crash,
    LostPrompts,
    NotChecked,
    Observation,
    Passed,
    SeenSample,
    Stage,
)
from mmlabelcheck.core.place import place_at
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.code.classes import is_stock, overrides
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.environment import keep_random_state, require
from mmlabelcheck.probe.batches import Batch
from mmlabelcheck.probe.crashes import describe_crash
from mmlabelcheck.probe.evaluator import SCORED, Metric, list_unscored, metric_nodes
from mmlabelcheck.probe.losses import BadResult, require_useful_loss
from mmlabelcheck.probe.mini_job import HookFailed, MiniJob
from mmlabelcheck.probe.model_building import BuiltModel
from mmlabelcheck.probe.watched import class_names
from mmlabelcheck.sandbox.network import offline
from mmlabelcheck.sandbox.refusals import Offline
from mmlabelcheck.sandbox.trials import Trying

_MOST_BATCHES = 3
_SECTION_BY_FUNCTION = {
    'backward': 'model',
    'build_param_scheduler': 'param_scheduler',
    '_check_scheduler_cfg': 'param_scheduler',
    'build_train_loop': 'train_cfg',
    'build_val_loop': 'val_cfg',
    'build_visualizer': 'visualizer',
    'register_custom_hooks': 'custom_hooks',
    'register_default_hooks': 'default_hooks',
}


def pick_oddest(batches: Sequence[Batch]) -> list[Batch]:
    """The sizes that strides divide worst, the smallest image, and the highest label."""
    by_shape = {tuple(one.shape for one in batch.samples): batch for batch in reversed(batches)}

    def evenness(batch: Batch) -> int:
        return min((side & -side for side in batch.samples[0].shape[1:]), default=0)

    def shortest_side(batch: Batch) -> int:
        return min(batch.samples[0].shape[1:], default=0)

    chosen = sorted(reversed(list(by_shape.values())), key=evenness)[: _MOST_BATCHES - 1]
    chosen += sorted(by_shape.values(), key=shortest_side)[:1]
    chosen += [one for one in batches if any(s.why == HIGHEST_LABEL for s in one.samples)][:1]
    return list({id(batch): batch for batch in chosen}.values())


def try_training(
    job: MiniJob, built: BuiltModel, batches: Sequence[Batch]
) -> Iterator[Observation | Trying]:
    """The losses of each batch. There are no gradients here, so that it is quick."""
    model = built.module
    if overrides(type(model), 'train_step'):
        return  # Only the update of the weights runs that.
    failure, losses = None, []
    for batch in batches:
        yield Trying(Stage.TRAINING, batch.samples)
        try:
            with offline():
                model.train()
                data = batch.fresh()
                job.call_hooks('before_train_iter', batch_idx=0, data_batch=data)
                losses.append(job.shortcuts.run(partial(require_useful_loss, built), data))
        except (Exception, Offline) as error:
            failure = failure or describe_failure(
                error, Stage.TRAINING, 'train', batch.samples, job.root, job.runner.model
            )
        # A failure is certain once another batch has shown that our own set-up is sound.
        if isinstance(failure, NotChecked) or (failure and losses):
            break
    if not failure and len(losses) > 1 and not any(losses):
        zero = BadResult('the loss is 0 for every batch, so nothing is learned')
        failure, losses = (
            describe_failure(zero, Stage.TRAINING, 'train', (), job.root, job.runner.model),
            [],
        )
    yield _mark_certain(failure, len(losses)) if failure else Passed(Stage.TRAINING, 'train')


def try_update(job: MiniJob, batch: Batch) -> Iterator[Observation | Trying]:
    yield Trying(Stage.UPDATE, batch.samples)
    try:
        with offline(), keep_random_state(seed=0):
            job.runner.model.train()
            job.update_weights(batch.fresh())
    except (Exception, Offline) as error:
        yield describe_failure(
            error, Stage.UPDATE, 'train', batch.samples, job.root, job.runner.model
        )
    else:
        yield Passed(Stage.UPDATE, 'train')


def describe_failure(
    error: BaseException,
    stage: Stage,
    split: Split,
    samples: Sequence[SeenSample],
    root: Node,
    model: Any,
) -> Crash | NotChecked:
    if isinstance(error, HookFailed):
        crash = describe_crash(error.__cause__ or error, Stage.HOOK, split, samples, error.node)
        return replace(crash, keys=[error.node.key]) if isinstance(crash, Crash) else crash
    if isinstance(error, BadResult):
        keys = [node.key for node in root['model'].walk() if is_within(error.key, node.key)]
        own_code = [name for key in keys for name in name_own_part(place_at(root, key))]
        return Crash(
            stage, split, str(error), samples, keys, ''.join(own_code[-1:]), bad_result=True
        )
    if stage in (Stage.SETUP, Stage.UPDATE):
        crash = describe_crash(error, stage, split, samples, root, model)
        if isinstance(crash, Crash) and not crash.keys:
            section = root[_find_section(error)]
            traced = describe_crash(error, stage, split, samples, section, model)
            return replace(traced, keys=[section.key]) if isinstance(traced, Crash) else crash
        return crash
    return describe_crash(error, stage, split, samples, root['model'], model)


def _find_section(error: BaseException) -> str:
    """Return the section that was in use, where no object of the config was running."""
    functions = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
    return next(filter(None, map(_SECTION_BY_FUNCTION.get, functions)), 'optim_wrapper')


def name_own_part(node: Any) -> list[str]:
    cls = node.resolve('MODELS')
    return [node.type_name] if cls and not is_stock(cls) else []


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
    job: MiniJob, split: Split, batches: Sequence[Batch], metainfo: Any
) -> Iterator[Observation | Trying]:
    """Predict, show the predictions to the hooks, and let each metric score them."""
    root, model = job.root, job.runner.model
    outputs: list[Any] = []
    samples: list[SeenSample] = []
    for batch in pick_oddest(batches):
        yield Trying(Stage.PREDICTION, batch.samples)
        try:
            with offline():
                if not samples:
                    job.start_evaluation(split)
                data = batch.fresh()
                job.call_hooks(f'before_{split}_iter', batch_idx=0, data_batch=data)
                with nullcontext() if samples else _lift_thresholds(model):
                    given = job.shortcuts.run(partial(predict, model, split), data)
                _require_image_size(given, root, split)
                given = [_make_scorable(one, len(class_names(metainfo))) for one in given]
                job.call_hooks(f'after_{split}_iter', batch_idx=0, data_batch=data, outputs=given)
        except (Exception, Offline) as error:
            crash = describe_failure(
                error, Stage.PREDICTION, split, batch.samples, job.root, job.runner.model
            )
            yield _mark_certain(crash, len(samples))
            return
        for output in (one for one in given if hasattr(one, 'metainfo')):
            output.pop('seg_logits', None)  # one plane for each class, which no metric reads
            outputs.append(output)
        samples += batch.samples
    yield Passed(Stage.PREDICTION, split)
    if outputs:
        yield from _try_metrics(root, split, outputs, samples, metainfo)


def _try_metrics(
    root: Node, split: Split, outputs: Sequence[Any], samples: Sequence[SeenSample], metainfo: Any
) -> Iterator[Observation | Trying]:
    nodes, failures = metric_nodes(root, split), []
    for node in nodes:
        if node.type_name in SCORED:
            yield Trying(Stage.METRIC, samples)
            try:
                Metric(node, metainfo).score(outputs)
            except Exception as error:
                failures.append(describe_crash(error, Stage.METRIC, split, samples, node))
    yield from failures
    if nodes and not failures and not list_unscored(root, split):
        yield Passed(Stage.METRIC, split)


def _require_image_size(outputs: Any, root: Node, split: Split) -> None:
    """pycocotools takes a mask of another size for a miss, and says nothing."""
    if not any('segm' in node.get('metric', ()) for node in metric_nodes(root, split)):
        return
    for output in outputs:
        masks = output.get('pred_instances', {}).get('masks')
        if masks is not None and len(masks) and masks.shape[1:] != tuple(output.ori_shape):
            sizes = ['{1} x {0}'.format(*size) for size in (masks.shape[1:], output.ori_shape)]
            raise BadResult(
                'the predicted masks have the size {}, but the image has {}, so the metric '
                'counts each of them as wrong'.format(*sizes)
            )


def find_lost_prompts(model: Any, metainfo: Any) -> Iterator[LostPrompts]:
    """A text-prompted detector knows a class only by the tokens of its name."""
    names = tuple(map(str, class_names(metainfo)))
    if not names or not hasattr(model, 'get_tokens_and_prompts'):
        return
    if model.test_cfg.get('chunked_size', -1) > 0:  # It asks for a few classes at a time.
        return
    tokenized, _, spans, _ = model.get_tokens_and_prompts(names, True)
    limit = model.language_model.max_tokens
    starts = [tokenized.char_to_token(own[0][0]) for own in spans]
    if lost := [name for name, start in zip(names, starts) if start is None or start >= limit - 1]:
        yield LostPrompts(lost, len(tokenized['input_ids'][0]), limit)


def predict(model: Any, split: Split, batch: Any) -> Any:
    """A model for test-time augmentation has no val_step."""
    is_for_tests = isinstance(model, require('mmengine.model').BaseTTAModel)
    with require('torch').no_grad(), keep_random_state(seed=0):
        return (model.test_step if split == 'test' or is_for_tests else model.val_step)(batch)


def _make_scorable(output: Any, classes: int) -> Any:
    """An untrained detector finds spare classes, or nothing. The metric needs one known object."""
    found = output.get('pred_instances') if hasattr(output, 'metainfo') else None
    if found is None or 'labels' not in found or not classes:
        return output
    found = found[found.labels < classes]  # the rule head-too-large judges the others
    if not len(found) and all(hasattr(field, 'new_zeros') for field in found.values()):
        fields = {name: field.new_zeros((1, *field.shape[1:])) for name, field in found.items()}
        found = type(found)(**{**fields, 'labels': fields['labels'].long()})
    output.pred_instances = found
    return output
