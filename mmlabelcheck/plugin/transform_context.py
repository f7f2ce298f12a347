"""What CheckLabelRange finds out about the job that it is part of."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

from mmlabelcheck.hosts.openmmlab.config.node import derives_from_package, lineage
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import callers, calling
from mmlabelcheck.hosts.openmmlab.runtime.runner import project_of
from mmlabelcheck.plugin.faults import Allowed

_LOADERS = ('LoadAnnotations', 'LoadOneDLAnnotations', 'LoadBiomedicalAnnotation')


def reraise_bugs() -> bool:
    return bool(os.environ.get('MMLABELCHECK_DEBUG'))


@dataclass(frozen=True)
class TransformContext:
    """Plain data, so that it reaches spawned workers."""

    in_job: bool = False
    evaluates: bool = False
    head_pixels: int | None = None
    head_boxes: int | None = None
    ignores: tuple[int, ...] = ()
    classes: int | None = None
    detects: bool = False
    panoptic: bool = False
    in_pipeline: bool = False
    loader_follows: bool = False
    filter_follows: bool = False
    follows_loader: bool = False  # directly
    storage: Any = None

    def with_runner(self) -> TransformContext:
        """Only while the dataset is built is the runner on the stack of every process."""
        runner = calling('build_dataloader')
        if runner is None or not hasattr(runner, 'model'):
            return self
        setup = project_of(runner, (), traced=False).model_only()
        evaluates = any({'ValLoop', 'TestLoop'} & set(lineage(type(c))) for c in callers())
        ignores = [head.ignores[0] for head in setup.pixel_heads if head.ignores][:1]
        ignores += [e.ignore for e in setup.evaluators if e.ignore and evaluates]
        return replace(
            self,
            in_job=True,
            evaluates=evaluates,
            head_pixels=min((head.capacity for head in setup.pixel_heads), default=None),
            head_boxes=min((head.capacity for head in setup.box_heads), default=None),
            ignores=tuple(dict.fromkeys(s.value for s in ignores if s.value is not None)),
        )

    def with_dataset(self, transform: object) -> TransformContext:
        """Some datasets learn their classes only after they have built the pipeline."""
        found, dataset = self, calling('get_data_info')
        if dataset is not None:
            metainfo = getattr(dataset, '_metainfo', None) or {}
            lists = [
                one.get('classes')
                for one in (metainfo if isinstance(metainfo, list) else [metainfo])
            ]
            counts = [
                1 if isinstance(names, str) else len(names) for names in lists if names is not None
            ]
            own = getattr(dataset, 'ignore_index', 255)
            found = replace(
                found,
                classes=max(counts, default=0) or found.classes,
                detects=derives_from_package(type(dataset), 'mmdet'),
                panoptic=isinstance(metainfo, dict) and bool(metainfo.get('stuff_classes')),
                evaluates=found.evaluates or bool(getattr(dataset, 'test_mode', False)),
                # With no model in sight, the dataset's value is the only sign of what is meant.
                ignores=found.ignores if found.in_job else tuple(dict.fromkeys([own, 255])),
            )
        for caller in callers():
            attributes = getattr(caller, '__dict__', {})
            steps = attributes.get('transforms') or attributes.get('pipeline')
            if isinstance(steps, list) and any(step is transform for step in steps):
                return found._placed(steps, steps.index(transform))
        return found

    def _placed(self, steps: list[Any], position: int) -> TransformContext:
        def loads(step: Any) -> bool:
            return bool(set(_LOADERS) & set(lineage(type(step))))

        before, after = steps[:position], steps[position + 1 :]
        loader = next(filter(loads, before), None)
        return replace(
            self,
            in_pipeline=True,
            loader_follows=any(map(loads, after)),
            filter_follows=any('FilterAnnotations' in lineage(type(step)) for step in after),
            follows_loader=bool(before) and before[-1] is loader,
            storage=getattr(loader, 'backend_args', None),
        )

    def allowed(self, pixels: bool, ignores: tuple[int, ...]) -> Allowed | None:
        head, classes = self.head_pixels if pixels else self.head_boxes, self.classes
        if (
            pixels
            and self.detects
            and not self.panoptic
            and (head or self.head_boxes or not self.in_job)
        ):
            classes = None  # a detector's semantic maps have classes of their own
        if pixels and classes == 1 and head == 2:
            classes = None  # only the foreground is named
        if head and (not classes or (head < classes and not self.evaluates)):
            return Allowed(head, ignores, "from the model's head")
        return Allowed(classes, ignores, "from the dataset's metainfo") if classes else None
