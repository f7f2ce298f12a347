"""CheckLabelRange: every sample, as it passes through the pipeline."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable, Collection, Dict

import numpy as np

from mmlabelcheck.core.debugging import reraise_bugs
from mmlabelcheck.core.errors import LabelCheckError, describe
from mmlabelcheck.core.sources import Split, ValueMap
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import SampleLabels, extract_labels
from mmlabelcheck.labels.allowed_labels import AllowedLabels
from mmlabelcheck.labels.box_faults import FAULT_WORDS, BoxFault
from mmlabelcheck.labels.expected import Expected
from mmlabelcheck.plugin.transform_context import Place, TransformContext
from mmlabelcheck.plugin.validator import SampleFault, has_channels, validate
from mmlabelcheck.plugin.warn_once import WarnOnce
from mmlabelcheck.probe.isolation import is_rehearsal
from mmlabelcheck.report.text import sample_text

_Results = Dict[str, Any]  # a sample, as transforms hand it on
_ACTIONS = ('raise', 'warn', 'ignore')


class CheckLabelRange:
    """Check each sample's mask, labels and boxes. Put it after ``LoadAnnotations``.

    Args:
        num_classes: The number of classes. ``None`` takes that of the dataset, or that of a
            smaller head. If it finds neither, it warns that labels are not checked.
        ignore_index: The value of pixels without a label. ``None`` takes that of the main head,
            and in validation also that of the evaluator.
        on_error: ``'raise'`` raises a ``LabelCheckError``. ``'warn'`` warns once for each file.
            ``'ignore'`` warns too, and makes the training ignore the bad pixels and boxes.
    """

    def __init__(
        self,
        num_classes: int | None = None,
        ignore_index: int | None = None,
        on_error: str = 'raise',
    ) -> None:
        if on_error not in _ACTIONS:
            raise ValueError(
                f'CheckLabelRange: on_error must be one of {_ACTIONS}, not {on_error!r}'
            )
        if num_classes is not None and (not _is_whole(num_classes) or num_classes < 1):
            raise ValueError(
                f'CheckLabelRange: num_classes must be at least 1, not {num_classes!r}'
            )
        if ignore_index is not None and not _is_whole(ignore_index):
            raise ValueError(f'CheckLabelRange: ignore_index must be an int, not {ignore_index!r}')
        self.num_classes, self.ignore_index, self.on_error = num_classes, ignore_index, on_error
        self._warn_once = WarnOnce()
        self._context = TransformContext()
        self._has_run = False
        self._guarded(self._look_around)

    def __repr__(self) -> str:
        return (
            f'CheckLabelRange(num_classes={self.num_classes}, ignore_index={self.ignore_index}, '
            f'on_error={self.on_error!r})'
        )

    def __call__(self, results: _Results) -> _Results:
        if self.on_error == 'ignore' or not is_rehearsal():
            self._guarded(self._check, results)
        return results

    transform = __call__

    def _guarded(self, step: Callable[..., None], *arguments: object) -> None:
        try:
            step(*arguments)
        except (LabelCheckError, Warning):
            raise
        except Exception as error:
            if reraise_bugs():
                raise
            self._say(
                'bug', f'CheckLabelRange failed, so labels are not checked: {describe(error)}'
            )

    def _say(self, subject: str, text: str) -> None:
        if not is_rehearsal():
            self._warn_once.once(subject, text, self._context.in_job)

    def _look_around(self) -> None:
        self._context = self._context.add_runner().add_dataset(self)

    def _check(self, results: _Results) -> None:
        if not self._has_run:
            self._context, self._has_run = self._context.add_dataset(self), True
        sample = extract_labels(results)
        if sample.mask is None and sample.labels is None:
            self._check_place(results)
            return
        expected = self._expected(results, sample)
        bad_boxes = []
        for fault in validate(sample, expected):
            if fault.part == 'pixels':
                assert sample.mask is not None and expected.pixels
                void = expected.pixels.ignores[0]
                self._report(fault, f'These pixels are set to the ignore value {void}.')
                if self.on_error == 'ignore':
                    _make_void(results, sample.mask, expected.pixels.faulty(sample.mask), void)
            elif fault.boxes is not None:
                self._report(fault, 'These boxes are flagged as ignored.')
                bad_boxes.append(fault.boxes)
            else:
                self._report(fault, remedy=None)
        if bad_boxes and self.on_error == 'ignore':
            _flag_as_ignored(results, sample, np.logical_or.reduce(bad_boxes))

    def _check_place(self, results: _Results) -> None:
        place = self._context.place
        labelled = results.get('seg_map_path') is not None or bool(results.get('instances'))
        unloaded = labelled and not any(str(key).startswith('gt_') for key in results)
        too_early = place.before_loader if place else unloaded
        if too_early:
            text = 'CheckLabelRange stands before LoadAnnotations, so it has no labels to check'
            if self.on_error == 'raise':
                raise LabelCheckError(text)
            self._say('place', text)
        elif labelled and not self._context.evaluates:
            self._say(
                'place', 'CheckLabelRange finds no class labels here, so they are not checked'
            )

    def _expected(self, results: _Results, sample: SampleLabels) -> Expected:
        place = self._context.place or Place()
        shape = sample.image_shape
        if place.right_after_loader and sample.original_shape:  # it may follow a Resize
            shape = sample.original_shape
        refused: Collection[BoxFault] = FAULT_WORDS
        if self._context.evaluates:
            refused = ()
        elif place.before_box_filter:
            refused = [BoxFault.NOT_FINITE]
        return Expected(
            pixels=self._allowed_pixels(results, sample),
            labels=self._allowed_box_labels(sample),
            one_channel=True,
            refused_boxes=refused,
            image_size=(shape[1], shape[0]) if shape else None,
            mapping=ValueMap(
                uint8=sample.mask is not None and sample.mask.dtype == np.uint8,
                reduce_zero=bool(results.get('reduce_zero_label')),
                label_map=results.get('label_map'),
            ),
            storage=place.storage,
            augmented=not place.right_after_loader,
        )

    def _allowed_pixels(self, results: _Results, sample: SampleLabels) -> AllowedLabels | None:
        if sample.mask is None or has_channels(sample.mask):
            return None
        ignores = self._context.ignores or (results.get('ignore_index', 255),)
        if self.ignore_index is not None:
            ignores = (self.ignore_index,)
        if self.num_classes and sample.labels is None:  # in detection it counts the boxes' classes
            return AllowedLabels(self.num_classes, ignores, 'from num_classes')
        return self._or_warning(self._context.allowed_pixels(ignores), 'masks')

    def _allowed_box_labels(self, sample: SampleLabels) -> AllowedLabels | None:
        if sample.labels is None or not len(sample.labels) or sample.from_text:
            return None
        if self.num_classes:
            return AllowedLabels(self.num_classes, origin='from num_classes')
        return self._or_warning(self._context.allowed_box_labels(), 'labels')

    def _or_warning(self, allowed: AllowedLabels | None, what: str) -> AllowedLabels | None:
        if allowed is None:
            self._say(
                f'classes of {what}',
                f'CheckLabelRange cannot learn the number of classes, so {what} are not checked. '
                'Give the dataset metainfo=dict(classes=...), or the transform num_classes.',
            )
        return allowed

    def _report(self, fault: SampleFault, remedy: str | None) -> None:
        """``remedy`` says what on_error='ignore' does about it, if it can do anything."""
        if is_rehearsal():
            return
        if self.on_error == 'raise' or (self.on_error == 'ignore' and not remedy):
            finding = fault.finding()
            if self._context.report_file:
                splits: tuple[Split, ...] = () if self._context.evaluates else ('train',)
                self._context.report_file.add_finding(replace(finding, splits=splits))
            raise LabelCheckError(
                f'{sample_text(finding)}\n'
                '  `mmlabelcheck check CONFIG` reads all labels and offers a fix. '
                "To go on anyway: dict(type='CheckLabelRange', on_error='warn')"
            )
        if fault.path not in self._warn_once.seen:
            text = f'CheckLabelRange: {sample_text(fault.finding())}'
            self._say(fault.path, f'{text}\n  {remedy}' if self.on_error == 'ignore' else text)


def _make_void(results: _Results, mask: np.ndarray, bad: np.ndarray, void: int) -> None:
    if 'gt_seg_map' in results:  # a packed mask is wide enough, and is changed in place
        wide = np.result_type(mask.dtype, np.min_scalar_type(void))
        mask = results['gt_seg_map'] = mask.astype(wide)
    mask[bad] = void


def _flag_as_ignored(results: _Results, sample: SampleLabels, bad: np.ndarray) -> None:
    if 'gt_bboxes_labels' in results:
        results['gt_ignore_flags'] = (
            bad if sample.ignored is None else bad | sample.ignored.astype(bool)
        )
    else:
        packed = results['data_samples']
        packed.gt_instances = packed.gt_instances[np.flatnonzero(~bad)]


def _is_whole(value: object) -> bool:
    return isinstance(value, (int, np.integer)) and not isinstance(value, bool)
