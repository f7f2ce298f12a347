"""Find everything in a model config that counts classes."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from typing import Any

from mmlabelcheck.hosts.base import number_of_classes
from mmlabelcheck.hosts.openmmlab.config.node import (
    Node,
    accepts,
    default_of,
    derives_from_package,
    is_stock,
    lineage,
    overrides,
    package_of,
)
from mmlabelcheck.hosts.openmmlab.config.value_kinds import is_number, mistyped
from mmlabelcheck.hosts.openmmlab.runtime.environment import require, version
from mmlabelcheck.model.setup import UNSET, Head, Loss, Mistyped, Patch, Setting, Tied

SAFE_LOSS = 'mmlabelcheck.WeightedCrossEntropyLoss'
_HEAD_KEYS = ('decode_head', 'auxiliary_head', 'bbox_head', 'mask_head')
_LOSS_METHODS = ('loss', 'loss_by_feat', '_stack_batch_gt', 'loss_and_target', 'get_targets')
_MODEL_METHODS = ('loss', 'train_step', 'forward', '_decode_head_forward_train')
# Heads whose outputs are no classes of the dataset: boundaries, depth, identities, text tokens.
_NOT_CLASSES = ('STDCHead', 'VPDDepthHead', 'RPNHead', 'LinearReIDHead', 'GroundingDINOHead')
# Parts of a detector that count classes of their own.
_OWN_COUNTS = ('rpn_head', 'reid', 'backbone', 'neck', 'data_preprocessor', 'teacher_config')


@dataclass
class Model:
    heads: list[Head] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    untyped: list[Setting] = field(default_factory=list)
    refused: list[Setting] = field(default_factory=list)
    mistyped: list[Mistyped] = field(default_factory=list)
    own_loss: bool = False
    predicts_any_label: bool = False

    def skip(self, node: Node) -> None:
        self.not_checked.append(f'{node.key}: {node.type_name} has loss code of its own')


def read_model(model: Node) -> Model:
    found = Model()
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
    judged = [h for h in found.heads if not h.losses or any(x.family != 'own' for x in h.losses)]
    found.own_loss |= bool(seg_heads and (found.not_checked or found.heads)) and not judged
    found.refused = [setting for head in seg_heads for setting in _refused(head)]
    return found


def _untyped_heads(parent: Node) -> list[Node]:
    heads = [head for name in _HEAD_KEYS for head in parent[name].each()]
    return [head for head in heads if head['num_classes'] and not head['type']]


def _refused(head: Node) -> list[Setting]:
    found = []
    for loss in head['loss_decode'].each():
        cls = loss.resolve('MODELS')
        for name in ('ignore_index', 'class_weight') if is_stock(cls) else ():
            value = loss.get(name, UNSET)
            absent_file = (
                isinstance(value, str) and '://' not in value and not os.path.isfile(value)
            )
            if absent_file or (value is not UNSET and not accepts(cls, name)):
                found.append(loss.setting(name))
    return found


def _size(node: Node, cls: Any, name: str = 'num_classes') -> Setting | None:
    size = node.setting(name, default_of(cls, name))
    return number_of_classes(size, least=0) if type(size.value) is int else None


def _add_seg_head(found: Model, node: Node) -> None:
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
        found.mistyped += wrong if is_stock(cls) else []
        found.not_checked.append(f'{node.key}: {wrong[0].setting.key} is not {wrong[0].wanted}')
        return
    ignore = node.setting('ignore_index', default_of(cls, 'ignore_index', 255))
    if 'MaskFormerHead' in family or 'Mask2FormerHead' in family:
        losses = [_query_loss(loss) for loss in node['loss_cls'].each()]
        found.heads.append(Head(size, ignores=(ignore,), losses=tuple(losses)))
    elif 'SideAdapterCLIPHead' in family:
        named = [n for n in node['loss_decode'].each() if 'loss_cls' in n.get('loss_name', '')]
        found.heads.append(Head(size, ignores=(ignore,), losses=tuple(map(_query_loss, named))))
    else:
        losses, own_ignores = _seg_losses(node, cls)
        channels = node.setting('out_channels')
        if losses and all(loss.family == 'own' for loss in losses) and found.heads:
            return found.skip(node)
        refines = 'PointHead' in family
        ignores = (ignore, *own_ignores)
        found.heads.append(Head(size, 'pixels', ignores, channels, (), tuple(losses), refines))


def _weights(node: Node, along: Patch | None = None) -> dict[str, Any]:
    weights = node['class_weight'].here(None, node.type_name, along)
    value = weights.value
    if isinstance(value, str):
        try:
            value = require('mmseg.models.losses.utils').get_class_weight(value)
        except Exception:  # the model's own build reports a file that it cannot read
            value = None
    return dict(weights=weights, weight_count=len(value) if hasattr(value, '__len__') else None)


def _query_loss(node: Node) -> Loss:
    """A loss over the classes and one more label, for background or no object."""
    stock = 'CrossEntropyLoss' in lineage(cls := node.resolve('MODELS')) and is_stock(cls)
    if not stock or node.get('use_sigmoid') or isinstance(node.get('class_weight'), float):
        return Loss(node.setting('type'), 'other')
    return Loss(node.setting('type'), 'softmax', **_weights(node), extra_weights=1)


def _seg_losses(head: Node, head_class: Any) -> tuple[list[Loss], list[Setting]]:
    place = head['loss_decode']
    if not place:
        # The default is replaced as a whole, so a patch has to name the type as well.
        default = default_of(head_class, 'loss_decode', {})
        if not isinstance(default, dict) or default.get('type') != 'CrossEntropyLoss':
            return [], []
        return [_cross_entropy(place, True, {place['type'].key: 'CrossEntropyLoss'})], []
    losses, ignores = [], []
    for node in place.each():
        cls, kind = node.resolve('MODELS'), node.setting('type')
        ours = package_of(cls) == 'mmlabelcheck'
        name = node.type_name if package_of(cls) == 'mmseg' else ''
        if ours or name == 'CrossEntropyLoss':
            losses.append(_cross_entropy(node, not ours, {}))
        elif name == 'OhemCrossEntropy':
            losses.append(Loss(kind, 'softmax', **_weights(node)))
            ignores.append(node.setting('ignore_label', 255))
        elif name == 'FocalLoss':
            losses.append(Loss(kind, 'other', **_weights(node)))
        elif name in ('LovaszLoss', 'TverskyLoss') and node.get('loss_type') != 'binary':
            losses.append(Loss(kind, 'other', **_weights(node), spare_weights_ok=True))
            if name == 'TverskyLoss':
                ignores.append(node.setting('ignore_index', 255))
        else:
            family = 'dice' if name == 'DiceLoss' else 'other'
            losses.append(Loss(kind, 'own' if overrides(cls, 'forward') else family))
    return losses, ignores


def _cross_entropy(node: Node, stock: bool, along: Patch) -> Loss:
    sigmoid = node['use_sigmoid'].here(False, 'CrossEntropyLoss', along)
    crash = ''
    if stock and not sigmoid.value and node.get('reduction', 'mean') == 'mean':
        if not version('onedl-mmsegmentation'):
            crash = 'on-ignored' if (version('mmsegmentation') or '1.2').startswith('1.2') else ''
        elif node.get('avg_non_ignore'):
            crash = 'always'
    return Loss(
        node['type'].here('CrossEntropyLoss', 'the head'),
        'sigmoid' if sigmoid.value else 'softmax',
        **_weights(node, along),
        sigmoid=sigmoid,
        weight_crash=crash,
        replacement={node['type'].key: SAFE_LOSS} if crash else {},
    )


def _add_det_heads(found: Model, model: Node, nodes: list[Node]) -> None:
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


def _add_det_head(found: Model, node: Node, part: str) -> None:
    cls = node.resolve('MODELS') if part.endswith('head') or part == 'head_module' else None
    family = lineage(cls)
    if any(name in family for name in _NOT_CLASSES) or not node['type']:
        return
    known = derives_from_package(cls, 'mmdet') or is_stock(cls)
    if cls and (not known or overrides(cls, *_LOSS_METHODS)) and 'RoIHead' not in node.type_name:
        return found.skip(node)
    losses = tuple(map(_query_loss, node['loss_cls'].each()))
    things, stuff = (_size(node, cls, f'num_{kind}_classes') for kind in ('things', 'stuff'))
    if things and stuff and not node['num_classes']:
        losses = tuple(replace(loss, extra_weights=stuff.value + 1) for loss in losses)
        found.heads += [Head(things, 'things', losses=losses), Head(stuff, 'stuff')]
    elif (size := _size(node, cls)) and part == 'semantic_head':
        loss = node['loss_seg']
        ignore = loss.setting('ignore_index', None if loss else 255)
        found.heads.append(Head(size, ignores=(ignore,)))
    elif size and not node['head_module'] and (cls or node['num_classes']):
        counts = [_size(loss, loss.resolve('MODELS')) for loss in node['loss_cls'].each()]
        tied = tuple(Tied(count) for count in counts if count)
        found.heads.append(Head(size, 'boxes', tied=tied, losses=losses))
