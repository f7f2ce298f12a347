"""Find everything in a model config that counts classes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Iterable

from mmlabelcheck.core.heads import Head, Loss, Tied
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Mistyped, OwnCode
from mmlabelcheck.core.words import listed
from mmlabelcheck.hosts.base import number_of_classes
from mmlabelcheck.hosts.openmmlab.code.classes import (
    default_of,
    derives_from_package,
    is_stock,
    lineage,
    name_own_code,
    overrides,
)
from mmlabelcheck.hosts.openmmlab.code.mentions import methods_mention
from mmlabelcheck.hosts.openmmlab.code.released import RELEASES
from mmlabelcheck.hosts.openmmlab.config.losses import (
    list_unreadable_weights,
    query_loss,
    seg_losses,
)
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.own_code import (
    TARGET_METHODS,
    is_head_key,
    own_code_around,
    part_name,
)
from mmlabelcheck.hosts.openmmlab.config.value_kinds import find_mistyped, is_number

_HEAD_KEYS = ('decode_head', 'auxiliary_head', 'bbox_head', 'mask_head')
_ASSIGNERS = ('assigner', 'initial_assigner')
# Heads whose outputs are no classes of the dataset: boundaries, depth, identities, text tokens.
NOT_CLASSES = ('STDCHead', 'VPDDepthHead', 'RPNHead', 'LinearReIDHead', 'GroundingDINOHead')
# Parts of a detector that count classes of their own.
OWN_COUNTS = ('rpn_head', 'reid', 'backbone', 'neck', 'data_preprocessor', 'teacher_config')


@dataclass
class ModelConfig:
    """What was found in a model's config."""

    node: Node
    heads: list[Head] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    untyped: list[Setting] = field(default_factory=list)
    refused: list[Setting] = field(default_factory=list)
    mistyped: list[Mistyped] = field(default_factory=list)
    predicts_any_label: bool = False
    unknown_losses: tuple[OwnCode, ...] = ()  # No head is known to take the masks as they are.

    def note_own_losses(self, names: Iterable[str]) -> None:
        self.unknown_losses = tuple(OwnCode(name, 'train', 'loss') for name in dict.fromkeys(names))

    def skip(self, head: Head) -> None:
        self.not_checked.append(
            f'{head.size.key} = {head.size.value}, since {listed(head.own_code)} may make '
            'targets of its own'
        )


def read_model(model: Node) -> ModelConfig:
    found = ModelConfig(model)
    if not isinstance(model.value, dict):
        return found
    nodes = list(model.walk())
    found.untyped = [
        head.here()
        for parent in nodes
        if _untyped_heads(parent) and is_stock(parent.resolve('MODELS'))
        for head in _untyped_heads(parent)
    ]
    seg_heads = [
        head
        for node in nodes
        for key in ('decode_head', 'auxiliary_head')
        for head in node[key].each()
    ]
    for node in seg_heads:
        _add_seg_head(found, node)
    if not seg_heads:
        _add_det_heads(found, nodes)
    elif all(head.own_code for head in found.heads):
        code = [head.own_code for head in found.heads] or [own_code_around(seg_heads[0], model)]
        found.note_own_losses(name for names in code for name in names)
    found.refused = [setting for head in seg_heads for setting in list_unreadable_weights(head)]
    return found


def _untyped_heads(parent: Node) -> list[Node]:
    heads = [head for name in _HEAD_KEYS for head in parent[name].each()]
    return [head for head in heads if head['num_classes'] and not head['type']]


def _size(node: Node, cls: type | None, name: str = 'num_classes') -> Setting | None:
    size = node.setting(name, default_of(cls, name))
    return number_of_classes(size, least=0) if type(size.value) is int else None


def _add_seg_head(found: ModelConfig, node: Node) -> None:
    cls = node.resolve('MODELS')
    family = lineage(cls)
    if any(name in family for name in NOT_CLASSES) or not node['type']:
        return
    if 'IterativeDecodeHead' in family:
        count = len(found.heads)
        _add_seg_head(found, node['kernel_generate_head'])
        stages = [stage['num_classes'] for stage in node['kernel_update_head'].each()]
        tied = tuple(Tied(stage.here(), binding=False) for stage in stages if stage)
        found.heads[count:] = [replace(head, tied=tied) for head in found.heads[count:]]
        return
    size = _size(node, cls)
    if size is None:
        return
    losses_given = [loss for loss in node['loss_decode'].each() if is_stock(loss.resolve('MODELS'))]
    if wrong := [w for one in (node, *losses_given) for w in find_mistyped(one, 'ignore_index')]:
        if is_stock(cls):
            found.mistyped += wrong
        found.not_checked.append(f'{node.key}: {wrong[0].setting.key} is not {wrong[0].wanted}')
        return
    head = _note_own_code(_seg_head(node, cls, size), node, cls, found.node)
    if found.heads and _may_have_its_own_targets(head, cls, found.heads[0]):
        found.skip(head)
    else:
        found.heads.append(head)


def _seg_head(node: Node, cls: type | None, size: Setting) -> Head:
    family = lineage(cls)
    ignore = node.setting('ignore_index', default_of(cls, 'ignore_index', 255))
    if 'MaskFormerHead' in family or 'Mask2FormerHead' in family:
        losses = [_mask_loss(loss) for loss in node['loss_cls'].each()]
        return Head(size, 'pixels', ignores=(ignore,), losses=tuple(losses))
    if 'SideAdapterCLIPHead' in family:
        named = [n for n in node['loss_decode'].each() if 'loss_cls' in n.get('loss_name', '')]
        return Head(size, 'pixels', ignores=(ignore,), losses=tuple(map(_mask_loss, named)))
    losses, own_ignores = seg_losses(node, cls)
    channels = node.setting('out_channels')
    # In the user's own head it may be the width of a layer. That is hardly ever 1.
    means_outputs = cls and not methods_mention(cls, ['__init__'], ['out_channels'])
    return Head(
        size,
        'pixels',
        ignores=(ignore, *own_ignores),
        channels=channels if means_outputs or channels.value in (None, 1) else None,
        losses=tuple(losses),
        refines='PointHead' in family,
    )


def _note_own_code(head: Head, node: Node, cls: type | None, model: Node) -> Head:
    code = [*own_code_around(node, model)]
    if methods_mention(cls, ['__init__'], ['ignore_index', 'conv_seg']):
        code.append(node.type_name)
    if head.losses and all(loss.family == 'own' for loss in head.losses):
        losses = node['loss_decode'].each()
        # Without a loss in its config, the head uses its default one.
        used = losses or [replace(node, value=dict(type=head.losses[0].kind.value))]
        code += [name_own_code(one.resolve('MODELS'), one.type_name, 'forward') for one in used]
        given = [loss[name] for loss in losses for name in ('ignore_index', 'ignore_label')]
        ignores = tuple(one.here() for one in given if type(one.value) is int)
        head = replace(head, ignores=ignores or head.ignores)
    own_class = '' if is_stock(cls) else node.type_name
    return replace(head, own_class=own_class, own_code=tuple(dict.fromkeys(code)))


def _may_have_its_own_targets(head: Head, cls: type | None, main: Head) -> bool:
    """As a second head that learns boundaries, or groups of classes.

    An edit that every head of a clone shares, such as a line of logging, gives none of them those.
    """
    few = head.size.value <= 2 or overrides(cls, *TARGET_METHODS)
    is_special = bool(set(head.own_code) - set(main.own_code)) or not is_stock(cls)
    return bool(head.own_code) and is_special and few and head.size.value < main.size.value


def _mask_loss(node: Node) -> Loss:
    return replace(query_loss(node), per_mask=True)


def _add_det_heads(found: ModelConfig, nodes: list[Node]) -> None:
    model = found.node
    from_text = any(node['language_model'] or node['text_model'] for node in nodes)
    if from_text:
        found.not_checked.append('model: its numbers of classes, since they come from text prompts')
    if model.type_name == 'RPN':
        return
    counting = [
        node
        for node in nodes
        if not set(node.key.split('.')) & set(OWN_COUNTS) and not node.get('class_agnostic')
    ]
    heads = [head for node in counting if is_head_key(node.key) for head in _det_heads(node, model)]
    assigners = [node for node in counting if part_name(node.key) in _ASSIGNERS]
    counts = [count for node in assigners if (count := _size(node, None))]
    if counts and heads:  # MMYOLO's assigners fail in the first step unless they agree with it
        heads[0] = replace(heads[0], tied=(*heads[0].tied, *map(Tied, counts)))
    for head in heads:
        if from_text:
            found.heads.append(replace(head, target='prompts', losses=()))
        elif head.own_code and head.target == 'boxes' and head.size.value == 1 and not counts:
            found.skip(head)  # a detector that tells no classes apart
        else:
            found.heads.append(head)
    thresholds = list(filter(is_number, (n.get('score_thr') for n in model['test_cfg'].walk())))
    found.predicts_any_label = bool(found.heads) and min(thresholds, default=0) <= 0.001


def _det_heads(node: Node, model: Node) -> list[Head]:
    cls = node.resolve('MODELS')
    if any(name in lineage(cls) for name in NOT_CLASSES) or not node['type']:
        return []
    own_code = own_code_around(node, model)
    if not own_code and not any(derives_from_package(cls, package) for package in RELEASES):
        own_code = (node.type_name,)
    return [replace(head, own_code=own_code) for head in _counts_of(node, cls)]


def _counts_of(node: Node, cls: type | None) -> list[Head]:
    losses = tuple(map(query_loss, node['loss_cls'].each()))
    things, stuff = (_size(node, cls, f'num_{kind}_classes') for kind in ('things', 'stuff'))
    if things and stuff and not node['num_classes']:
        losses = tuple(replace(loss, extra_weights=stuff.value + 1) for loss in losses)
        return [Head(things, 'things', losses=losses), Head(stuff, 'stuff')]
    size = _size(node, cls)
    if size and part_name(node.key) == 'semantic_head':
        loss = node['loss_seg']
        ignore = loss.setting('ignore_index', None if loss else 255)
        return [Head(size, 'pixels', ignores=(ignore,))]
    if not size or node['head_module']:
        return []
    counts = [_size(loss, loss.resolve('MODELS')) for loss in node['loss_cls'].each()]
    tied = tuple(Tied(count) for count in counts if count)
    masks = '.roi_head.mask_head' in node.key
    return [Head(size, 'boxes', tied=tied, losses=losses, needs_instance_masks=masks)]
