"""What CheckLabelRange finds out about the job that it is part of."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Sequence

from mmlabelcheck.core.heads import Head
from mmlabelcheck.core.reading import Storage
from mmlabelcheck.hosts.openmmlab.code.classes import derives_from_package, lineage
from mmlabelcheck.hosts.openmmlab.runtime.changes import list_changed_heads
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import callers, calling
from mmlabelcheck.hosts.openmmlab.runtime.runner import project_of
from mmlabelcheck.labels.allowed_labels import AllowedLabels, allowed_labels, sample_ignores
from mmlabelcheck.plugin.hook import LabelSanityHook
from mmlabelcheck.plugin.report_file import ReportFile

_LOADERS = ('LoadAnnotations', 'LoadOneDLAnnotations', 'LoadBiomedicalAnnotation')


class Place(NamedTuple):
    """Where a transform stands in its pipeline."""

    before_loader: bool = False
    right_after_loader: bool = False
    before_box_filter: bool = False
    storage: Storage = None  # the loader's


@dataclass(frozen=True)
class TransformContext:
    """The model, the dataset and the pipeline around a transform.

    It is plain data, so that it reaches spawned workers.
    """

    in_job: bool = False
    evaluates: bool = False
    pixel_heads: tuple[Head, ...] = ()
    box_heads: tuple[Head, ...] = ()
    ignores: tuple[int, ...] = ()
    classes: int | None = None  # that the dataset names
    names_only_boxes: bool = False  # a detector's semantic maps have classes of their own
    place: Place | None = None  # None outside a pipeline
    report_file: ReportFile | None = None  # where the hook keeps one

    def add_runner(self) -> TransformContext:
        """Only while the dataset is built is the runner on the stack of every process."""
        runner = calling('build_dataloader')
        if runner is None or not hasattr(runner, 'model'):
            return self
        project = project_of(runner, (), traced=False)
        setup, changed = project.model_only(), list_changed_heads(runner.model, project)
        certain = replace(setup, heads=() if changed else setup.certain_heads)
        evaluates = any({'ValLoop', 'TestLoop'} & set(lineage(type(c))) for c in callers())
        hooked = any(isinstance(hook, LabelSanityHook) and hook.enabled for hook in runner.hooks)
        return replace(
            self,
            in_job=True,
            evaluates=evaluates,
            pixel_heads=tuple(map(_counts_only, certain.pixel_heads)),
            box_heads=tuple(map(_counts_only, certain.box_heads)),
            ignores=sample_ignores(setup, evaluates),
            report_file=ReportFile(runner.work_dir) if hooked else None,
        )

    def add_dataset(self, transform: object) -> TransformContext:
        """Some datasets learn their classes only after they have built the pipeline."""
        found = replace(self, place=_place_of(transform) or self.place)
        dataset = calling('get_data_info')
        if dataset is None:
            return found
        metainfo = getattr(dataset, '_metainfo', None) or {}
        panoptic = isinstance(metainfo, dict) and bool(metainfo.get('stuff_classes'))
        # With no model in sight, the dataset's value is the only sign of what is meant.
        own_ignores = tuple(dict.fromkeys([getattr(dataset, 'ignore_index', 255), 255]))
        return replace(
            found,
            classes=_named_classes(metainfo) or self.classes,
            names_only_boxes=derives_from_package(type(dataset), 'mmdet') and not panoptic,
            evaluates=self.evaluates or bool(getattr(dataset, 'test_mode', False)),
            ignores=self.ignores if self.in_job else own_ignores,
        )

    def allowed_pixels(self, ignores: Sequence[int]) -> AllowedLabels | None:
        named = self.classes
        if self.names_only_boxes and (self.pixel_heads or self.box_heads or not self.in_job):
            named = None
        return allowed_labels(named, self.pixel_heads, ignores, in_loss=not self.evaluates)

    def allowed_box_labels(self) -> AllowedLabels | None:
        return allowed_labels(self.classes, self.box_heads, in_loss=not self.evaluates)


def _counts_only(head: Head) -> Head:
    """Without its losses, whose config may hold objects that cannot be pickled."""
    return Head(head.size, head.target, channels=head.channels)


def _named_classes(metainfo: dict | list[dict]) -> int:
    """A concatenated dataset may have one metainfo for each of its parts."""
    lists = [one.get('classes') for one in (metainfo if isinstance(metainfo, list) else [metainfo])]
    counts = [1 if isinstance(names, str) else len(names) for names in lists if names is not None]
    return max(counts, default=0)


def _is_loader(step: object) -> bool:
    return any(name in _LOADERS for name in lineage(type(step)))


def _place_of(transform: object) -> Place | None:
    for caller in callers():
        attributes = getattr(caller, '__dict__', {})
        steps = attributes.get('transforms') or attributes.get('pipeline')
        if isinstance(steps, list) and any(step is transform for step in steps):
            position = steps.index(transform)
            before, after = steps[:position], steps[position + 1 :]
            loader = next(filter(_is_loader, before), None)
            return Place(
                before_loader=any(map(_is_loader, after)),
                right_after_loader=bool(before) and before[-1] is loader,
                before_box_filter=any('FilterAnnotations' in lineage(type(step)) for step in after),
                storage=getattr(loader, 'backend_args', None),
            )
    return None
