"""What a pipeline's config says about labels, sizes and fill values."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from mmlabelcheck.hosts.openmmlab.config.node import Node, default_of, is_stock, lineage
from mmlabelcheck.hosts.openmmlab.config.value_kinds import is_number
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf
from mmlabelcheck.model.setup import Setting, Step

CHECK = 'CheckLabelRange'
_NO_SIZE = (TypeError, LookupError, ValueError)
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


@dataclass(frozen=True)
class Transform:
    node: Node
    cls: Any  # None where its package is not installed
    optional: bool  # nested in a wrapper such as RandomChoice

    @property
    def name(self) -> str:
        return self.node.type_name

    @property
    def custom(self) -> bool:
        return not is_stock(self.cls)

    def is_a(self, *names: str) -> bool:
        return any(name in lineage(self.cls) for name in names)

    @property
    def loads_labels(self) -> bool:
        return self.is_a('LoadAnnotations', 'LoadOneDLAnnotations')

    def setting(self, argument: str, fallback: Any = None) -> Setting:
        return self.node.setting(argument, default_of(self.cls, argument, fallback))


def transforms_of(pipeline: Node, strict: bool = True) -> list[Transform]:
    found = []
    for step in pipeline.each():
        foreign = '.' in str(step.get('type'))
        cls = step.must_resolve('TRANSFORMS') if strict and not foreign else None
        found.append(Transform(step, cls or step.resolve('TRANSFORMS'), False))
        # Nested dicts may also belong to another library, as Albu's do.
        for inner in list(step.walk())[1:] if 'Albu' not in step.type_name else ():
            if cls := inner.resolve('TRANSFORMS'):
                found.append(Transform(inner, cls, True))
    return found


class Pipeline:
    def __init__(self, leaf: Leaf) -> None:
        # Captioning and the like borrow their transforms from other packages.
        strict = leaf.is_segmentation or 'BaseDetDataset' in lineage(leaf.cls)
        self.transforms = [step for node in leaf.pipelines for step in transforms_of(node, strict)]
        self.loader = next((step for step in self.transforms if step.loads_labels), None)
        self.custom = [step.name for step in self.transforms if step.custom]
        # Plain functions in a pipeline are code that we know nothing about.
        if any(len(node.each()) < len(node.value) for node in leaf.pipelines):
            self.custom.append('a function in the pipeline')

    def named(self, *names: str) -> list[Transform]:
        return [step for step in self.transforms if step.name in names]

    def shared_fields(self, leaf: Leaf) -> dict[str, Any]:
        """The fields of a Source that both hosts fill alike."""
        checks = self.named(CHECK)
        before = self.transforms[: self.transforms.index(self.loader)] if self.loader else []
        early = next((step for step in checks if step in before), None)
        own_class = [leaf.node.type_name] if leaf.own_loading else []
        storage = self.loader and self.loader.node.get('backend_args')
        storage = storage if isinstance(storage, dict) else None
        return dict(
            key=leaf.node.key,
            split=leaf.split,
            kind=leaf.node.setting('type'),
            custom=(*own_class, *self.custom, *leaf.custom_wrappers),
            image_reader=self.image_reader(),
            storage=storage or leaf.attribute('backend_args'),
            pipeline=leaf.node.setting('pipeline', []),
            early_check=early.node.here() if early else None,
            ignores_bad=any(step.node.get('on_error') == 'ignore' for step in checks),
        )

    def image_reader(self) -> str | None:
        reader = next(iter(self.named('LoadImageFromFile')), None)
        if not reader or reader.custom or reader.node.get('ignore_empty'):
            return None
        if reader.node.get('imdecode_backend', 'cv2') not in ('cv2', 'pillow'):
            return None
        return 'exif' if reader.node.get('color_type', 'color') in ('color', 'grayscale') else 'raw'

    def steps(self) -> list[Step]:
        after = self.transforms[self.transforms.index(self.loader) :] if self.loader else []
        return [step for transform in after for step in _steps(transform)]


def _pair(size: Any) -> tuple[float, float]:
    pair = (size, size) if is_number(size) else (size[0], size[1])
    if not all(is_number(side) and side > 0 for side in pair):
        raise ValueError(f'{size!r} is no size')
    return pair


def _steps(transform: Transform) -> list[Step]:
    node, name = transform.node, transform.name
    if transform.custom:
        return [Step('custom')]
    if name in _KEEPS_SIZE:
        return []
    if name in ('RandomRotate', 'RandomMosaic', 'RandomCutOut'):
        fill = transform.setting('seg_fill_in' if name == 'RandomCutOut' else 'seg_pad_val')
        paints = node.get('prob') != 0 and is_number(fill.value)
        reshapes = name == 'RandomMosaic' or node.get('auto_bound')
        return [Step('paint', fill=fill)] * paints + [Step('unknown')] * bool(reshapes)
    try:
        step = _sizing(transform)
    except _NO_SIZE:  # the real pipeline will say what is wrong with it
        step = Step('unknown')
    return [Step('unknown'), step, Step('unknown')] if transform.optional else [step]


def _sizing(transform: Transform) -> Step:
    node, name = transform.node, transform.name
    kind = 'fit' if node.get('keep_ratio') else 'resize'
    inner = str(node.get('resize_type', 'Resize')).rpartition('.')[2]
    if name == 'RandomCrop':
        return Step('crop', (_pair(node.get('crop_size'))[::-1],))
    if name == 'SegRescale':
        return Step('mask-only', (_pair(node.get('scale_factor', 1)),))
    if name == 'Pad':
        return _pad(node)
    if name == 'Resize' and node.get('scale') is None:
        return Step('scale', (_pair(node.get('scale_factor')),))
    if name == 'Resize':
        return Step(kind, (_pair(node.get('scale')),))
    if name == 'RandomResize' and inner == 'Resize':
        if isinstance(node.get('scale')[0], (list, tuple)):
            return Step(kind, tuple(map(_pair, node.get('scale'))))
        width, height = node.get('scale')
        return Step(kind, tuple((int(width * r), int(height * r)) for r in node.get('ratio_range')))
    if name == 'RandomChoiceResize' and inner == 'Resize':
        return Step(kind, tuple(map(_pair, node.get('scales'))))
    if name == 'ResizeShortestEdge' or (name, inner) == (
        'RandomChoiceResize',
        'ResizeShortestEdge',
    ):
        scales = node.get('scales') or [node.get('scale')]
        return Step('short-edge', tuple((node.get('max_size'), min(_pair(s))) for s in scales))
    return Step('unknown')


def _pad(node: Node) -> Step:
    value = node['pad_val']
    scalar = value and not isinstance(value.value, dict)
    fill = value['seg'].here(255, 'Pad', {value['img'].key: value.value} if scalar else None)
    if node.get('padding_mode', 'constant') != 'constant' or not is_number(fill.value):
        return Step('unknown')
    if node.get('size') is not None:
        return Step('pad', (_pair(node.get('size')),), fill)
    if node.get('size_divisor') and not node.get('pad_to_square'):
        return Step('pad-to-multiple', (_pair(node.get('size_divisor')),), fill)
    return Step('unknown', fill=fill)


def batch_padding(preprocessor: Node) -> list[Step]:
    """SegDataPreProcessor pads training batches after the pipeline."""
    if 'SegDataPreProcessor' not in lineage(preprocessor.resolve('MODELS')):
        return []
    fill = preprocessor.setting('seg_pad_val', 255)
    fill = replace(fill, value=0) if fill.value is None else fill  # as torch pads
    with suppress(*_NO_SIZE):
        if is_number(fill.value) and (size := preprocessor.get('size')):
            return [Step('pad', (_pair(size)[::-1],), fill)]
        if is_number(fill.value):
            return [Step('pad-to-multiple', (_pair(preprocessor.get('size_divisor') or 1),), fill)]
    return [Step('unknown')]
