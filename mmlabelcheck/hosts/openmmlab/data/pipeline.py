"""What a pipeline's config says about labels, sizes and fill values."""

from __future__ import annotations

from dataclasses import dataclass

from mmlabelcheck.core.pipeline import LabelTransform, Pipeline, Role
from mmlabelcheck.core.reading import ImageReader, Storage
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.sources import ImageLoading
from mmlabelcheck.hosts.openmmlab.code.classes import (
    default_of,
    is_stock,
    lineage,
    name_own_code,
    overrides,
)
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.data.datasets import Leaf

CHECK = 'CheckLabelRange'
_TRANSFORM_METHODS = ('transform', '__call__', '_load_seg_map', '_load_labels', '_load_bboxes')


@dataclass(frozen=True)
class TransformConfig:
    """One transform's config, and its class."""

    node: Node
    cls: type | None  # None where its package is not installed
    optional: bool  # nested in a wrapper such as RandomChoice

    @property
    def name(self) -> str:
        return self.node.type_name

    @property
    def custom(self) -> bool:
        return not is_stock(self.cls) or overrides(self.cls, *_TRANSFORM_METHODS)

    def is_a(self, *names: str) -> bool:
        return any(name in lineage(self.cls) for name in names)

    @property
    def loads_labels(self) -> bool:
        return self.is_a('LoadAnnotations', 'LoadOneDLAnnotations')

    @property
    def role(self) -> Role | None:
        if self.loads_labels:
            return Role.LOADS_LABELS
        if self.name == CHECK:
            voids = self.node.get('on_error') == 'ignore'
            return Role.VOIDS_BAD_LABELS if voids else Role.CHECKS_LABELS
        return Role.FILTERS_BOXES if self.name == 'FilterAnnotations' else None

    def setting(self, argument: str, fallback: object = None) -> Setting:
        return self.node.setting(argument, default_of(self.cls, argument, fallback))


def transforms_of(pipeline: Node, strict: bool = True) -> list[TransformConfig]:
    found = []
    for step in pipeline.each():
        foreign = '.' in str(step.get('type'))
        cls = step.must_resolve('TRANSFORMS') if strict and not foreign else None
        found.append(TransformConfig(step, cls or step.resolve('TRANSFORMS'), optional=False))
        # Nested dicts may also belong to another library, as Albu's do.
        for inner in list(step.walk())[1:] if 'Albu' not in step.type_name else ():
            if cls := inner.resolve('TRANSFORMS'):
                found.append(TransformConfig(inner, cls, optional=True))
    return found


class PipelineConfig:
    """The transforms of a dataset and of its wrappers, in the order that they run."""

    def __init__(self, leaf: Leaf) -> None:
        self.leaf = leaf
        # Captioning and the like borrow their transforms from other packages.
        detects = {'BaseDetDataset', 'DOTADataset'} & set(lineage(leaf.cls))
        strict = leaf.is_segmentation or bool(detects)
        self.transforms = [step for node in leaf.pipelines for step in transforms_of(node, strict)]
        self.loader = next((step for step in self.transforms if step.loads_labels), None)
        self.custom = [
            name_own_code(step.cls, step.name, *_TRANSFORM_METHODS)
            for step in self.transforms
            if step.custom
        ]
        # Plain functions in a pipeline are code that we know nothing about.
        if any(len(node.each()) < len(node.value) for node in leaf.pipelines):
            self.custom.append('a function in the pipeline')

    def named(self, *names: str) -> list[TransformConfig]:
        return [step for step in self.transforms if step.name in names]

    def list_from_loader(self) -> list[TransformConfig]:
        return self.transforms[self.transforms.index(self.loader) :] if self.loader else []

    def summary(self) -> Pipeline:
        """All that holds for masks and boxes alike."""
        leaf = self.leaf
        name = name_own_code(
            leaf.cls, leaf.node.type_name, '__getitem__', 'prepare_data', '__init__'
        )
        own_class = [name] if leaf.own_loading or leaf.edits_pipeline else []
        custom = (*own_class, *self.custom, *leaf.custom_wrappers)
        return Pipeline(
            setting=leaf.node.setting('pipeline', []),
            transforms=tuple(
                LabelTransform(role, step.node.here())
                for step in self.transforms
                if (role := step.role)
            ),
            custom=custom,
            own_loader=bool(own_class) or self._has_own_loader(),
            loads_labels=bool(self.loader or custom),
        )

    def _has_own_loader(self) -> bool:
        if self.loader is None:
            return bool(self.custom or self.leaf.custom_wrappers)
        # An earlier step may give it another path.
        return any(one.custom for one in self.transforms[: self.transforms.index(self.loader) + 1])

    def storage(self) -> Storage:
        """A mask loader fetches with its own backend_args, and a detection dataset with its own."""
        given = self.loader.node.get('backend_args') if self.loader else None
        if self.leaf.is_segmentation and self.loader and not self.loader.custom:
            return _storage(given)
        own = given if self.loader and self.loader.custom else None
        return _storage(own) or _storage(self.leaf.attribute('backend_args'))

    def image_loading(self) -> ImageLoading:
        reader = next(iter(self.named('LoadImageFromFile')), None)
        by_tifffile = reader and reader.node.get('imdecode_backend') == 'tifffile'
        if not reader or not (self.image_reader() or (by_tifffile and not reader.custom)):
            return ImageLoading(self.storage())
        return ImageLoading(
            _storage(reader.node.get('backend_args')),
            reader.setting('imdecode_backend', 'cv2'),
            reader.setting('color_type', 'color'),
        )

    def image_reader(self) -> ImageReader | None:
        reader = next(iter(self.named('LoadImageFromFile')), None)
        if (
            not reader
            or reader.custom
            or reader.node.get('ignore_empty')
            or reader.node['file_client_args'].get('backend', 'disk') != 'disk'
        ):
            return None
        if reader.node.get('imdecode_backend', 'cv2') not in ('cv2', 'pillow'):
            return None
        return 'exif' if reader.node.get('color_type', 'color') in ('color', 'grayscale') else 'raw'


def _storage(backend_args: object) -> Storage:
    return backend_args if backend_args and isinstance(backend_args, dict) else None
