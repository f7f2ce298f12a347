"""Find everything in a model config that counts classes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from mmlabelcheck.hosts.base import number_of_classes
from mmlabelcheck.hosts.openmmlab.config.losses import query_loss, refused_arguments, seg_losses
from mmlabelcheck.hosts.openmmlab.config.node import (
    Node,
    default_of,
    derives_from_package,
    is_stock,
    lineage,
    overrides,
)
from mmlabelcheck.hosts.openmmlab.config.value_kinds import is_number, mistyped
from mmlabelcheck.model.heads import Head, Loss, Tied
from mmlabelcheck.model.setting import Setting
from mmlabelcheck.model.setup import Mistyped

_HEAD_KEYS = ('decode_head', 'auxiliary_head', 'bbox_head', 'mask_head')
_LOSS_METHODS = ('loss', 'loss_by_feat', '_stack_batch_gt', 'loss_and_target', 'get_targets')
_MODEL_METHODS = ('loss', 'train_step', 'forward', '_decode_head_forward_train')
# Heads whose outputs are no classes of the dataset: boundaries, depth, identities, text tokens.
_NOT_CLASSES = ('STDCHead', 'VPDDepthHead', 'RPNHead', 'LinearReIDHead', 'GroundingDINOHead')
# Parts of a detector that count classes of their own.
_OWN_COUNTS = ('rpn_head', 'reid', 'backbone', 'neck', 'data_preprocessor', 'teacher_config')


@dataclass
class ModelConfig:
    """What was found in a model's config."""

    heads: list[Head] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    untyped: list[Setting] = field(default_factory=list)
    refused: list[Setting] = field(default_factory=list)
    mistyped: list[Mistyped] = field(default_factory=list)
    own_loss: bool = False
    predicts_any_label: bool = False

    def skip(self, node: Node) -> None:
        self.not_checked.append(f'{node.key}: {node.type_name} has loss code of its own')


def read_model(model: Node) -> ModelConfig:
    found = ModelConfig()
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
        _add_det_heads(found, model, nodes)
    custom = [(model, _MODEL_METHODS), (model['data_preprocessor'], ('forward',))]
    for node, methods in custom:
        if seg_heads and overrides(node.resolve('MODELS'), *methods):
            found.skip(node)
            found.own_loss = True
    if (
        seg_heads
        and (found.not_checked or found.heads)
        and all(map(_has_only_own_losses, found.heads))
    ):
        found.own_loss = True
    found.refused = [setting for head in seg_heads for setting in refused_arguments(head)]
    return found


def _has_only_own_losses(head: Head) -> bool:
    return bool(head.losses) and all(loss.family == 'own' for loss in head.losses)


def _untyped_heads(parent: Node) -> list[Node]:
    heads = [head for name in _HEAD_KEYS for head in parent[name].each()]
    return [head for head in heads if head['num_classes'] and not head['type']]


def _size(node: Node, cls: type | None, name: str = 'num_classes') -> Setting | None:
    size = node.setting(name, default_of(cls, name))
    return number_of_classes(size, least=0) if type(size.value) is int else None


def _add_seg_head(found: ModelConfig, node: Node) -> None:
    cls = node.resolve('MODELS')
    family = lineage(cls)
    if any(name in family for name in _NOT_CLASSES) or not node['type']:
        return
    if overrides(cls, *_LOSS_METHODS):
        return found.skip(node)
    if cls is None:
        found.not_checked.append(f'{node.key}: the type {node.get("type")!r} is not registered')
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
    if wrong := [w for one in (node, *losses_given) for w in mistyped(one, 'ignore_index')]:
        if is_stock(cls):
            found.mistyped += wrong
        found.not_checked.append(f'{node.key}: {wrong[0].setting.key} is not {wrong[0].wanted}')
        return
    ignore = node.setting('ignore_index', default_of(cls, 'ignore_index', 255))
    if 'MaskFormerHead' in family or 'Mask2FormerHead' in family:
        losses = [_mask_loss(loss) for loss in node['loss_cls'].each()]
        found.heads.append(Head(size, 'pixels', ignores=(ignore,), losses=tuple(losses)))
    elif 'SideAdapterCLIPHead' in family:
        named = [n for n in node['loss_decode'].each() if 'loss_cls' in n.get('loss_name', '')]
        found.heads.append(
            Head(size, 'pixels', ignores=(ignore,), losses=tuple(map(_mask_loss, named)))
        )
    else:
        losses, own_ignores = seg_losses(node, cls)
        channels = node.setting('out_channels')
        if losses and all(loss.family == 'own' for loss in losses) and found.heads:
            return found.skip(node)
        refines = 'PointHead' in family
        ignores = (ignore, *own_ignores)
        found.heads.append(
            Head(
                size,
                'pixels',
                ignores=ignores,
                channels=channels,
                losses=tuple(losses),
                refines=refines,
                own_class='' if is_stock(cls) or cls is None else node.type_name,
            )
        )


def _mask_loss(node: Node) -> Loss:
    return replace(query_loss(node), per_mask=True)


def _add_det_heads(found: ModelConfig, model: Node, nodes: list[Node]) -> None:
    if model['language_model'] or any(node['language_model'] for node in nodes):
        found.not_checked.append('model: its classes come from text prompts')
        return
    if model.type_name == 'RPN':
        return
    for node in nodes:
        parts = node.key.split('.')
        part = next(part for part in reversed(parts) if not part.isdigit())
        counts = part.endswith('head') or part in ('head_module', 'assigner', 'initial_assigner')
        if counts and not set(parts) & set(_OWN_COUNTS) and not node.get('class_agnostic'):
            _add_det_head(found, node, part)
    thresholds = list(filter(is_number, (n.get('score_thr') for n in model['test_cfg'].walk())))
    found.predicts_any_label = bool(found.heads) and min(thresholds, default=0) <= 0.001


def _add_det_head(found: ModelConfig, node: Node, part: str) -> None:
    cls = node.resolve('MODELS') if part.endswith('head') or part == 'head_module' else None
    family = lineage(cls)
    if any(name in family for name in _NOT_CLASSES) or not node['type']:
        return
    known = derives_from_package(cls, 'mmdet') or is_stock(cls)
    if cls and (not known or overrides(cls, *_LOSS_METHODS)) and 'RoIHead' not in node.type_name:
        return found.skip(node)
    losses = tuple(map(query_loss, node['loss_cls'].each()))
    things, stuff = (_size(node, cls, f'num_{kind}_classes') for kind in ('things', 'stuff'))
    if things and stuff and not node['num_classes']:
        losses = tuple(replace(loss, extra_weights=stuff.value + 1) for loss in losses)
        found.heads += [Head(things, 'things', losses=losses), Head(stuff, 'stuff')]
    elif (size := _size(node, cls)) and part == 'semantic_head':
        loss = node['loss_seg']
        ignore = loss.setting('ignore_index', None if loss else 255)
        found.heads.append(Head(size, 'pixels', ignores=(ignore,)))
    elif size and not node['head_module'] and (cls or node['num_classes']):
        counts = [_size(loss, loss.resolve('MODELS')) for loss in node['loss_cls'].each()]
        tied = tuple(Tied(count) for count in counts if count)
        masks = '.roi_head.mask_head' in node.key
        found.heads.append(
            Head(size, 'boxes', tied=tied, losses=losses, needs_instance_masks=masks)
        )
