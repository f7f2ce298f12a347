"""The class counts of an old model config. A type that was not released is the user's own."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.core.heads import Count, Head, Loss, Tied
from mmlabelcheck.core.keys import is_within
from mmlabelcheck.hosts.base import number_of_classes, whole_number
from mmlabelcheck.hosts.openmmlab.code.released import released_words
from mmlabelcheck.hosts.openmmlab.config.heads import NOT_CLASSES, OWN_COUNTS, ModelConfig
from mmlabelcheck.hosts.openmmlab.config.losses import cross_entropy
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.own_code import is_head_key, part_name
from mmlabelcheck.hosts.openmmlab.legacy.dataset_classes import DETECTION, SEGMENTATION

_DEFAULT_CLASSES = 80  # of the heads inside a RoI head


def _own_code(head: Node, model: Node, release: str) -> tuple[str, ...]:
    names = [node.type_name for node in model.walk() if is_within(head.key, node.key)]
    return tuple(name for name in names if name and name not in released_words(release))


def segmentation_heads(model: Node) -> ModelConfig:
    found = ModelConfig(model)
    for node in (one for key in ('decode_head', 'auxiliary_head') for one in model[key].each()):
        if node['kernel_generate_head']:
            node = node['kernel_generate_head']
        if node.type_name in NOT_CLASSES or not node['type']:
            continue
        if type(node.get('num_classes')) is not int:
            found.not_checked.append(f'{node.key}: it has no num_classes')
            continue
        head = _segmentation_head(node, _own_code(node, model, SEGMENTATION))
        main = found.heads[0].size.value if found.heads else 0
        if head.own_code and head.size.value <= 2 and head.size.value < main:
            found.skip(head)
        else:
            found.heads.append(head)
    if all(head.own_code for head in found.heads):
        code = [name for head in found.heads for name in head.own_code]
        code = code or list(_own_code(model['decode_head'], model, SEGMENTATION))
        found.note_own_losses(code)
    return found


def _segmentation_head(node: Node, own_code: tuple[str, ...]) -> Head:
    given = node['loss_decode'].each()
    own_losses = [
        one.type_name for one in given if one.type_name not in released_words(SEGMENTATION)
    ]
    if len(own_losses) == len(given):
        own_code += tuple(own_losses)
    losses = [
        cross_entropy(one, False, {})
        if one.type_name == 'CrossEntropyLoss'
        else Loss(one.setting('type'), 'other')
        for one in given
    ]
    channels = node.setting('out_channels')
    return Head(
        number_of_classes(node.setting('num_classes'), least=0),
        'pixels',
        ignores=(whole_number(node.setting('ignore_index', 255)),),
        channels=None if own_code and channels.value not in (None, 1) else channels,
        losses=tuple(losses),
        refines=node.type_name == 'PointHead',
        own_code=own_code,
    )


def detection_heads(root: Node) -> ModelConfig:
    model = root['model']
    found = ModelConfig(model)
    hooks = [hook.type_name for hook in root['custom_hooks'].each()]
    must_be: Count = 'equal' if 'NumClassCheckHook' in hooks else 'enough'
    for node in model.walk() if model.type_name != 'RPN' else ():
        apart = set(node.key.split('.')) & {*OWN_COUNTS, 'semantic_head', 'panoptic_fusion_head'}
        if not is_head_key(node.key) or apart or node.type_name in NOT_CLASSES:
            continue
        if head := _detection_head(node):
            code = _own_code(node, model, DETECTION)
            head = replace(head, own_code=code, must_be=must_be)
            if code and head.size.value == 1:
                found.skip(head)
            else:
                found.heads.append(head)
    return found


def _detection_head(node: Node) -> Head | None:
    has_default = node.type_name.endswith(('FCBBoxHead', 'FCNMaskHead'))
    size = node.setting('num_classes', _DEFAULT_CLASSES if has_default else None)
    if type(size.value) is not int or not node['type'] or node.get('class_agnostic'):
        return None
    counts = [loss['num_classes'] for loss in node['loss_cls'].each()]
    return Head(
        number_of_classes(size, least=0),
        'boxes',
        tied=tuple(Tied(count.here()) for count in counts if type(count.value) is int),
        needs_instance_masks=part_name(node.key) == 'mask_head' and '.roi_head.' in node.key,
    )
