"""The user's own classes through which labels pass on their way to a loss."""

from __future__ import annotations

from mmlabelcheck.core.keys import is_within
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.code.classes import is_stock, name_own_code, overrides
from mmlabelcheck.hosts.openmmlab.code.mentions import LABEL_FIELDS, mentions, methods_mention
from mmlabelcheck.hosts.openmmlab.config.node import Node

TARGET_METHODS = ('_stack_batch_gt', 'get_targets')
_LOSS_METHODS = ('loss', 'loss_by_feat', 'loss_and_target', 'bbox_loss', *TARGET_METHODS)
_MODEL_METHODS = ('loss', 'train_step', 'forward', '_decode_head_forward_train')
_EVALUATION_METHODS = ('val_step', 'test_step', 'forward', 'predict', 'postprocess_result')


def own_code_around(head: Node, model: Node) -> tuple[str, ...]:
    """The head itself, the parts that hold it, and the preprocessor."""
    parts = [(model['data_preprocessor'], ('forward',)), (model, _MODEL_METHODS)]
    holders = [node for node in model.walk() if is_within(head.key, node.key)]
    parts += [(node, _LOSS_METHODS) for node in holders[1:]]
    return tuple(_name_part(node, methods) for node, methods in parts if _is_own(node, methods))


def own_code_on_batches(root: Node, split: Split) -> tuple[str, ...]:
    """The collate function and the hooks that handle labels before the model gets them."""
    names = []
    for loader in root[f'{split}_dataloader'].each():
        given = loader['collate_fn']
        function = given.value if callable(given.value) else given.resolve('FUNCTIONS')
        name = getattr(function, '__name__', '')
        if name != 'yolov5_collate' and not is_stock(function) and mentions(function, LABEL_FIELDS):
            names.append(name)
    hooks = [*root['custom_hooks'].each(), *root['default_hooks'].walk()]
    methods = f'before_{split}_iter', '_before_iter'
    for hook in (hook for hook in hooks if hook.type_name):
        if methods_mention(hook.resolve('HOOKS'), methods, LABEL_FIELDS):
            names.append(hook.type_name)
    return tuple(names)


def own_code_before_metrics(model: Node) -> tuple[str, ...]:
    """A metric takes its labels from the model's output."""
    parts = [(model['data_preprocessor'], ('forward',)), (model, _EVALUATION_METHODS)]
    return tuple(
        _name_part(node, methods)
        for node, methods in parts
        if methods_mention(node.resolve('MODELS'), methods, LABEL_FIELDS)
    )


def _name_part(node: Node, methods: tuple[str, ...]) -> str:
    return name_own_code(node.resolve('MODELS'), node.type_name, *methods)


def _is_own(node: Node, methods: tuple[str, ...]) -> bool:
    cls = node.resolve('MODELS')
    return overrides(cls, *methods) if cls else bool(node.type_name)


def part_name(key: str) -> str:
    """The last name of a key, without the place in a list."""
    return next(part for part in reversed(key.split('.')) if not part.isdigit())


def is_head_key(key: str) -> bool:
    """Also as in bbox_head_refine and head_module."""
    return 'head' in part_name(key).split('_') or part_name(key).endswith('head')
