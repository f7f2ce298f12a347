"""Build the config's model with the weights of a checkpoint, or refuse that checkpoint."""

from __future__ import annotations

import ast
import collections
from contextlib import suppress
from typing import Any, Sequence

from mmlabelcheck.auditing.device import claim_device, spell_refusal
from mmlabelcheck.core.errors import CannotRun, describe
from mmlabelcheck.core.keys import Tree
from mmlabelcheck.core.words import agreeing, listed, plural
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.environment import advise_on_import, require
from mmlabelcheck.hosts.openmmlab.runtime.weights import load_weights
from mmlabelcheck.probe.model_building import construct_model

_TRAINED = ('weight', 'bias', 'running_mean', 'running_var')
_ONLY_FOR_TRAINING = 'auxiliary_head'


def load_trained_model(root: Node, checkpoint: str, device: str | None) -> tuple[Any, Tree]:
    """The model, and the config that the checkpoint has saved.

    Without a ``device``, it takes the one that a job would train on. Each rank has its own.
    """
    weights, saved = _read_state(checkpoint)
    try:
        model = require('mmengine.model').revert_sync_batchnorm(construct_model(root, set()))
    except Exception as error:
        cause = advise_on_import(error) or describe(error)
        raise CannotRun(f'the model cannot be built: {cause}') from error
    _load_state(model, weights, checkpoint)
    device = claim_device(str(device or require('mmengine.device').get_device()))
    try:
        model.to(device)
    except RuntimeError as error:
        raise CannotRun(spell_refusal(device, error)) from error
    model.eval()
    return model, _parse_config(saved)


def _read_state(path: str) -> tuple[Any, str]:
    """The weights, and the text of the config."""
    try:
        content = load_weights(path)
    except Exception as error:
        raise CannotRun(f'{path} is damaged, or is no checkpoint: {describe(error)}') from error
    stored = content.get('state_dict', content) if isinstance(content, dict) else {}
    weights: Any = collections.OrderedDict(
        (name[len('module.') :] if name.startswith('module.') else name, tensor)
        for name, tensor in stored.items()
        if hasattr(tensor, 'shape')
    )
    if not weights:
        raise CannotRun(f'{path} holds no weights of a model')
    if broken := [name for name, tensor in weights.items() if tensor.isnan().any()]:
        raise CannotRun(
            f'{path} has NaN in {broken[0]}, so its training had diverged. Take an earlier '
            'checkpoint, or train with a lower learning rate.'
        )
    # Some layers rename their old keys while they load, by the versions that are noted here.
    weights._metadata = getattr(stored, '_metadata', None)
    meta = content.get('meta')
    return weights, str(meta.get('cfg') or '') if isinstance(meta, dict) else ''


def _parse_config(text: str) -> Tree:
    """The text is never run. MMEngine saves only plain values and calls of dict."""

    class CallsAsDicts(ast.NodeTransformer):
        def visit_Call(self, call: ast.Call) -> ast.Dict:
            keys: Any = [ast.Constant(keyword.arg) for keyword in call.keywords]
            return ast.Dict(keys, [self.visit(keyword.value) for keyword in call.keywords])

    tree: Tree = {}
    with suppress(SyntaxError, ValueError, RecursionError):
        for statement in ast.parse(text).body:
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                with suppress(ValueError, TypeError):
                    value = ast.literal_eval(CallsAsDicts().visit(statement.value))
                    tree[statement.targets[0].id] = value
    return tree


def _load_state(model: Any, weights: Any, path: str) -> None:
    """The host only logs a layer that does not fit. Its random weights would blame good labels."""
    own = model.state_dict()
    resized = {n: weights.pop(n) for n in own if n in weights and weights[n].shape != own[n].shape}
    missing, unexpected = model.load_state_dict(weights, strict=False)
    parameters, parts = dict(model.named_parameters()), dict(model.named_children())
    missing = _select_used([n for n in missing if n in parameters or n.endswith(_TRAINED)])
    unexpected = [n for n in unexpected if n.endswith(_TRAINED) and n.partition('.')[0] in parts]
    if names := _select_used(list(resized)):
        shapes = tuple(resized[names[0]].shape), tuple(own[names[0]].shape)
        detail = '{} has the shape {} there, and {} here'.format(names[0], *shapes)
    elif names := missing:
        detail = f'{names[0]} is not in the file'
    elif names := _select_used(unexpected):
        detail = f'the file has {names[0]}, and the model has not'
    else:
        return
    places = listed(dict.fromkeys(f'model.{name.partition(".")[0]}' for name in names), 3)
    raise CannotRun(
        f'{path} was trained with another model: {plural(len(names), "tensor")} of {places} '
        f'{agreeing(len(names), "differs", "differ")}. For example, {detail}. '
        'Give the config that it was trained with; the job saved a copy in its work_dir.'
    )


def _select_used(names: Sequence[str]) -> list[str]:
    return [name for name in names if not name.startswith(_ONLY_FOR_TRAINING)]
