"""What the losses of a head make of class weights and ignore values."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from mmlabelcheck.core.heads import Loss, WeightDefect
from mmlabelcheck.core.setting import Patch, Setting
from mmlabelcheck.hosts.openmmlab.code.classes import (
    default_of,
    is_stock,
    lineage,
    overrides,
    package_of,
)
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.environment import require, version

SAFE_LOSS = 'mmlabelcheck.WeightedCrossEntropyLoss'


def list_unreadable_weights(head: Node) -> list[Setting]:
    """Return each class_weight that names a file which a stock loss cannot read."""
    losses = [loss for loss in head['loss_decode'].each() if is_stock(loss.resolve('MODELS'))]
    files = [one.setting('class_weight') for one in losses]
    local = [one for one in files if isinstance(one.value, str) and '://' not in one.value]
    return [one for one in local if _load_weights(one.value) is None]


def _load_weights(path: str) -> Any:
    try:
        return require('mmseg.models.losses.utils').get_class_weight(path)
    except Exception:  # each format's reader has errors of its own
        return None


def _weights(node: Node, along: Patch | None = None) -> dict[str, Any]:
    weights = node['class_weight'].here(None, node.type_name, along)
    value = weights.value
    if isinstance(value, str):
        value = _load_weights(value)
    # Nested weights, as of the shape C x 1 x 1, are broadcast by the loss.
    is_flat = hasattr(value, '__len__') and not any(hasattr(item, '__len__') for item in value)
    return dict(weights=weights, weight_count=len(value) if is_flat else None)


def query_loss(node: Node) -> Loss:
    """A loss over the classes and one more label, for background or no object."""
    stock = 'CrossEntropyLoss' in lineage(cls := node.resolve('MODELS')) and is_stock(cls)
    if not stock or node.get('use_sigmoid') or isinstance(node.get('class_weight'), float):
        return Loss(node.setting('type'), 'other')
    return Loss(node.setting('type'), 'softmax', **_weights(node), extra_weights=1)


def seg_losses(head: Node, head_class: type | None) -> tuple[list[Loss], list[Setting]]:
    place = head['loss_decode']
    if not place:
        # The default is replaced as a whole, so a patch has to name the type as well.
        default = default_of(head_class, 'loss_decode', {})
        if not isinstance(default, dict) or default.get('type') != 'CrossEntropyLoss':
            return [], []
        if overrides(replace(place, value=default).resolve('MODELS'), 'forward'):
            return [Loss(place['type'].here(default['type'], 'the head'), 'own')], []
        return [cross_entropy(place, True, {place['type'].key: 'CrossEntropyLoss'})], []
    losses, ignores = [], []
    for node in place.each():
        cls, kind = node.resolve('MODELS'), node.setting('type')
        ours = package_of(cls) == 'mmlabelcheck'
        name = node.type_name if package_of(cls) == 'mmseg' and is_stock(cls) else ''
        if cls is None or overrides(cls, 'forward'):
            losses.append(Loss(kind, 'own'))
        elif ours or name == 'CrossEntropyLoss':
            losses.append(cross_entropy(node, not ours, {}))
        elif name == 'OhemCrossEntropy':
            losses.append(Loss(kind, 'softmax', **_weights(node)))
            ignores.append(node.setting('ignore_label', 255))
        elif name == 'FocalLoss':
            losses.append(Loss(kind, 'focal', **_weights(node)))
        elif name in ('LovaszLoss', 'TverskyLoss') and node.get('loss_type') != 'binary':
            losses.append(Loss(kind, 'overlap', **_weights(node), spare_weights_ok=True))
            if name == 'TverskyLoss':
                ignores.append(node.setting('ignore_index', 255))
        elif name == 'DiceLoss':
            losses.append(Loss(kind, 'dice'))
        else:
            losses.append(Loss(kind, 'other'))
    return losses, ignores


def cross_entropy(node: Node, stock: bool, along: Patch) -> Loss:
    sigmoid = node['use_sigmoid'].here(False, 'CrossEntropyLoss', along)
    defect = _weight_defect(node) if stock and not sigmoid.value else None
    return Loss(
        node['type'].here('CrossEntropyLoss', 'the head'),
        'sigmoid' if sigmoid.value else 'softmax',
        **_weights(node, along),
        sigmoid=sigmoid,
        weight_defect=defect,
        replacement={node['type'].key: SAFE_LOSS} if defect else {},
    )


def _weight_defect(node: Node) -> WeightDefect | None:
    """When the installed CrossEntropyLoss fails if it has class weights."""
    if node.get('reduction', 'mean') != 'mean':
        return None
    if version('onedl-mmsegmentation'):
        return 'always' if node.get('avg_non_ignore') else None
    return 'on-ignored' if (version('mmsegmentation') or '1.2').startswith('1.2') else None
