"""How each stock transform changes the size of a mask, and what it paints into it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from mmlabelcheck.core.pipeline import Step, StepKind
from mmlabelcheck.hosts.openmmlab.code.classes import lineage
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.config.value_kinds import is_number
from mmlabelcheck.hosts.openmmlab.data.pipeline import TransformConfig

NO_SIZE = (TypeError, LookupError, ValueError)


_KEEPS_SIZE = frozenset(
    [
        'LoadImageFromFile',
        'LoadAnnotations',
        'LoadOneDLAnnotations',
        'LoadSingleRSImageFromFile',
        'LoadMultipleRSImageFromFile',
        'LoadImageFromNpyFile',
        'ConcatCDInput',
        'RandomFlip',
        'Normalize',
        'CLAHE',
        'PhotoMetricDistortion',
        'Rerange',
        'RGB2Gray',
        'AdjustGamma',
        'GenerateEdge',
        'RandomGrayscale',
        'PackSegInputs',
        'CheckLabelRange',
    ]
)


def size_pair(size: Any) -> tuple[float, float]:
    pair = (size, size) if is_number(size) else (size[0], size[1])
    if not all(is_number(side) and side > 0 for side in pair):
        raise ValueError(f'{size!r} is no size')
    return pair


def steps_of(transform: TransformConfig) -> list[Step]:
    name = transform.name
    if transform.custom:
        return [Step('custom')]
    if name in _KEEPS_SIZE:
        return []
    if name in ('RandomRotate', 'RandomMosaic', 'RandomCutOut'):
        return _painting(transform)
    try:
        step = _sizing(transform)
    except NO_SIZE:  # the real pipeline will say what is wrong with it
        step = Step('unknown')
    return [Step('unknown'), step, Step('unknown')] if transform.optional else [step]


def _painting(transform: TransformConfig) -> list[Step]:
    node, steps = transform.node, []
    cuts_out = transform.name == 'RandomCutOut'
    fill = transform.setting('seg_fill_in' if cuts_out else 'seg_pad_val')
    if node.get('prob') != 0 and is_number(fill.value):
        steps.append(Step('cut-out' if cuts_out else 'paint', fill=fill))
    if transform.name == 'RandomMosaic' or node.get('auto_bound'):
        steps.append(Step('unknown'))
    return steps


def _sizing(transform: TransformConfig) -> Step:
    node, name = transform.node, transform.name
    kind: StepKind = 'fit' if node.get('keep_ratio') else 'resize'
    inner = str(node.get('resize_type', 'Resize')).rpartition('.')[2]
    if name == 'RandomCrop':
        return Step('crop', (size_pair(node.get('crop_size'))[::-1],))
    if name == 'SegRescale':
        return Step('mask-only', (size_pair(node.get('scale_factor', 1)),))
    if name == 'Pad':
        return _pad(node)
    if name == 'Resize' and node.get('scale') is None:
        return Step('scale', (size_pair(node.get('scale_factor')),))
    if name == 'Resize':
        return Step(kind, (size_pair(node.get('scale')),))
    if name == 'RandomResize' and inner == 'Resize':
        if isinstance(node.get('scale')[0], (list, tuple)):
            return Step(kind, tuple(map(size_pair, node.get('scale'))))
        width, height = node.get('scale')
        return Step(kind, tuple((int(width * r), int(height * r)) for r in node.get('ratio_range')))
    if name == 'RandomChoiceResize' and inner == 'Resize':
        return Step(kind, tuple(map(size_pair, node.get('scales'))))
    if (inner if name == 'RandomChoiceResize' else name) == 'ResizeShortestEdge':
        scales = node.get('scales') or [node.get('scale')]
        return Step('short-edge', tuple((node.get('max_size'), min(size_pair(s))) for s in scales))
    return Step('unknown')


def _pad(node: Node) -> Step:
    value = node['pad_val']
    scalar = value and not isinstance(value.value, dict)
    fill = value['seg'].here(255, 'Pad', {value['img'].key: value.value} if scalar else None)
    if node.get('padding_mode', 'constant') != 'constant' or not is_number(fill.value):
        return Step('unknown')
    if node.get('size') is not None:
        return Step('pad', (size_pair(node.get('size')),), fill)
    if node.get('size_divisor') and not node.get('pad_to_square'):
        return Step('pad-to-multiple', (size_pair(node.get('size_divisor')),), fill)
    return Step('unknown', fill=fill)


def batch_padding(preprocessor: Node) -> list[Step]:
    """SegDataPreProcessor pads training batches after the pipeline."""
    if 'SegDataPreProcessor' not in lineage(preprocessor.resolve('MODELS')):
        return []
    fill = preprocessor.setting('seg_pad_val', 255)
    fill = replace(fill, value=0) if fill.value is None else fill  # as torch pads
    with suppress(*NO_SIZE):
        if is_number(fill.value) and (size := preprocessor.get('size')):
            return [Step('pad', (size_pair(size)[::-1],), fill)]
        if is_number(fill.value):
            return [
                Step('pad-to-multiple', (size_pair(preprocessor.get('size_divisor') or 1),), fill)
            ]
    return [Step('unknown')]
