"""Build the model on the CPU, with those of its weights that lie on this machine."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Iterator, Sequence
from unittest.mock import patch

from mmlabelcheck.core.keys import is_within
from mmlabelcheck.core.observations import Observation, UnusedWeights
from mmlabelcheck.core.place import find_preprocessor
from mmlabelcheck.hosts.openmmlab.config.loading import make_config_dict, make_tree
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.hosts.openmmlab.runtime.weights import load_weights
from mmlabelcheck.sandbox.refusals import Offline

_WEIGHT_FILES = ('pretrained', 'teacher_ckpt')
_FEWEST_TENSORS = 4  # A smaller file may hold only a head, which is meant to be replaced.
_COMPARED_VALUES = 8  # of each tensor, by which it is recognised in the model


@dataclass
class BuiltModel:
    """A model, and what became of the weights that its config names."""

    module: Any
    has_all_weights: bool  # Otherwise its numbers may be far from those of the job.
    observations: list[Observation] = field(default_factory=list)


def build_model(root: Node, ranks: int) -> BuiltModel:
    """It raises what the constructors raise. Call it offline."""
    sources = [*_list_weight_files(root['model']), *filter(None, [root['load_from']])]
    local = [node for node in sources if os.path.isfile(str(node.value))]
    loaded: dict[str, dict[str, Any]] = {}

    def load_checkpoint(filename: str, *arguments: object, **keywords: object) -> Any:
        checkpoint = load_weights(filename)
        loaded[filename] = dict(_list_tensors(checkpoint))
        return checkpoint

    runner = require('mmengine.runner')
    with patch.object(runner.CheckpointLoader, 'load_checkpoint', load_checkpoint):
        model = construct_model(root, {node.value for node in local})
        built = BuiltModel(model, has_all_weights=False)
        # The constructors' own weights will do for a trial.
        with suppress(Exception, Offline):
            model.init_weights()
            initial = [node for node in local if node.key != 'load_from']
            built.observations += _find_unused(model, initial, loaded)
            if len(initial) < len(local):
                runner.load_checkpoint(model, local[-1].value, 'cpu')
                built.observations += _find_unused(model, local[-1:], loaded)
            built.has_all_weights = len(local) == len(sources)
    built.module = _revert_sync_batchnorm(model, ranks, converts_all=bool(root['sync_bn']))
    return built


def construct_model(root: Node, weight_files: set[str]) -> Any:
    """The config's other files of weights are left out, so that none is downloaded."""
    config = _strip_weights(make_tree(root['model'].value), weight_files)
    if find_preprocessor(root):
        config.setdefault('data_preprocessor', find_preprocessor(root).value)
    return require('mmengine.registry').MODELS.build(make_config_dict(config))


def _list_weight_files(model: Node) -> Iterator[Node]:
    for node in model.walk():
        names = ('checkpoint',) if node.type_name == 'Pretrained' else _WEIGHT_FILES
        yield from (node[name] for name in names if node.get(name))


def _strip_weights(value: Any, kept: set[str]) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(_strip_weights(item, kept) for item in value)
    if not isinstance(value, dict):
        return value
    plain = {name: _strip_weights(item, kept) for name, item in value.items()}
    given = repr(plain.get('init_cfg'))
    if 'Pretrained' in given and not any(repr(path) in given for path in kept):
        plain['init_cfg'] = None
    for name in _WEIGHT_FILES:
        if plain.get(name) and str(plain[name]) not in kept:
            plain[name] = False if plain[name] is True else None
    return plain


def _list_tensors(content: Any, depth: int = 2) -> Iterator[tuple[str, Any]]:
    """The matrices and kernels. Vectors such as a norm's weights are often constant."""
    for name, value in content.items() if isinstance(content, dict) and depth else ():
        if getattr(value, 'ndim', 0) > 1:
            yield str(name), value
        else:
            yield from _list_tensors(value, depth - 1)


def _fingerprint(tensor: Any) -> tuple[float, ...]:
    return tuple(tensor.detach().flatten()[:_COMPARED_VALUES].float().tolist())


def _find_unused(
    model: Any, sources: Sequence[Node], loaded: dict[str, dict[str, Any]]
) -> Iterator[UnusedWeights]:
    """By their values, since many backbones rename the keys of a checkpoint while they load it."""
    weights = dict(_list_tensors(model.state_dict())) if sources else {}
    present = {values for values in map(_fingerprint, weights.values()) if any(values)}
    for node in (node for node in sources if loaded.get(node.value)):
        tensors = loaded[node.value]
        stored = {values for values in map(_fingerprint, tensors.values()) if any(values)}
        if len(stored) >= _FEWEST_TENSORS and present.isdisjoint(stored):
            part = node.key.partition('.')[2].partition('.init_cfg')[0]
            own = [name[len(part) + 1 :] for name in weights if is_within(name, part)]
            prefix = _find_prefix(own, list(tensors))
            yield UnusedWeights(node.key, node.value, list(tensors)[:3], prefix)


def _find_prefix(own: Sequence[str], stored: Sequence[str]) -> str:
    """The one with which most of a part's names are in the checkpoint."""
    starts = [name[: -len(own[0])] for name in stored if own and name.endswith(f'.{own[0]}')]
    known = set(stored)
    return next((s for s in starts if 2 * sum(s + name in known for name in own) > len(own)), '')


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
