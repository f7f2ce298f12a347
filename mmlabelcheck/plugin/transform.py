"""CheckLabelRange: every sample, as it passes through the pipeline."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import SampleLabels, labels_of
from mmlabelcheck.model.errors import LabelCheckError, describe
from mmlabelcheck.model.sources import ValueMap
from mmlabelcheck.plugin import faults
from mmlabelcheck.plugin.faults import Allowed
from mmlabelcheck.plugin.transform_context import TransformContext, reraise_bugs
from mmlabelcheck.plugin.warn_once import WarnOnce
from mmlabelcheck.scan.fast import all_valid

_ACTIONS = ('raise', 'warn', 'ignore')


class CheckLabelRange:
    """Check each sample's mask, labels and boxes. Put it after ``LoadAnnotations``.

    Args:
        num_classes: The number of classes. By default it is that of the dataset.
        ignore_index: The ignore value. By default it is that of the model's heads.
        on_error: ``'raise'`` a ``LabelCheckError``; ``'warn'`` once per file; or ``'ignore'``,
            which also turns bad pixels into the ignore value and flags bad boxes as ignored.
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

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        self._guarded(self._check, results)
        return results

    transform = __call__

    def _guarded(self, step: Callable[..., None], *arguments: Any) -> None:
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
        self._warn_once.once(subject, text, self._context.in_job)

    def _look_around(self) -> None:
        self._context = self._context.with_runner().with_dataset(self)

    def _check(self, results: dict[str, Any]) -> None:
        if not self._has_run:
            self._context, self._has_run = self._context.with_dataset(self), True
        sample = labels_of(results)
        if sample.mask is not None:
            self._check_mask(results, sample, sample.mask)
        if sample.labels is not None and len(sample.labels):
            self._check_instances(results, sample, sample.labels)
        if sample.mask is None and sample.labels is None:
            self._check_place(results)

    def _check_place(self, results: dict[str, Any]) -> None:
        around = self._context
        labelled = results.get('seg_map_path') is not None or bool(results.get('instances'))
        unloaded = labelled and not any(str(key).startswith('gt_') for key in results)
        if around.loader_follows or (unloaded and not around.in_pipeline):
            text = 'CheckLabelRange stands before LoadAnnotations, so it has no labels to check'
            if self.on_error == 'raise':
                raise LabelCheckError(text)
            self._say('place', text)
        elif labelled and not around.evaluates:
            self._say(
                'place', 'CheckLabelRange finds no class labels here, so they are not checked'
            )

    def _allowed(self, results: dict[str, Any], pixels: bool, overridden: bool) -> Allowed | None:
        ignores = self._context.ignores or (results.get('ignore_index', 255),)
        ignores = (ignores if self.ignore_index is None else (self.ignore_index,)) * pixels
        if self.num_classes and overridden:
            return Allowed(self.num_classes, ignores, 'from num_classes')
        allowed = self._context.allowed(pixels, ignores)
        if allowed is None:
            what = 'masks' if pixels else 'labels'
            self._say(
                f'classes of {what}',
                f'CheckLabelRange cannot learn the number of classes, so {what} are not checked. '
                'Give the dataset metainfo=dict(classes=...), or the transform num_classes.',
            )
        return allowed

    def _report(self, path: str, text: Callable[[], str], remedy: str | None) -> bool:
        """Raise or warn. True if the caller is to apply the remedy."""
        if self.on_error == 'raise' or (self.on_error == 'ignore' and not remedy):
            raise LabelCheckError(
                f'{text()}\n  `mmlabelcheck check CONFIG` reads all labels and offers a fix. '
                "To go on anyway: dict(type='CheckLabelRange', on_error='warn')"
            )
        repairs = self.on_error == 'ignore'
        if path not in self._warn_once.seen:
            self._say(path, f'CheckLabelRange: {text()}' + f'\n  {remedy}' * repairs)
        return repairs

    def _check_mask(self, results: dict[str, Any], sample: SampleLabels, mask: np.ndarray) -> None:
        path = sample.mask_path
        if mask.ndim == 3 and mask.shape[2] in (2, 3, 4) and mask.dtype.kind != 'f':
            self._report(path, lambda: faults.colour_fault(path, mask.shape[2]), None)
            return
        allowed = self._allowed(results, pixels=True, overridden=sample.labels is None)
        if allowed is None or all_valid(mask, allowed.classes, allowed.ignores):
            return
        mapping = ValueMap(
            uint8=mask.dtype == np.uint8,
            reduce_zero=bool(results.get('reduce_zero_label')),
            label_map=results.get('label_map'),
        )
        void, storage = next(iter(allowed.ignores)), self._context.storage
        remedy = f'These pixels are set to the ignore value {void}.'
        if self._report(
            path, lambda: faults.mask_fault(path, mask, allowed, mapping, storage), remedy
        ):
            bad = allowed.faulty(mask)
            if 'gt_seg_map' in results:
                wide = np.result_type(mask.dtype, np.min_scalar_type(void))
                mask = results['gt_seg_map'] = mask.astype(wide)
            mask[bad] = void

    def _check_instances(
        self, results: dict[str, Any], sample: SampleLabels, labels: np.ndarray
    ) -> None:
        around, path = self._context, sample.path
        live = (
            np.ones(len(labels), bool) if sample.ignored is None else ~sample.ignored.astype(bool)
        )
        bad = np.zeros(len(labels), bool)
        remedy = 'These boxes are flagged as ignored.'
        allowed = (
            None if sample.from_text else self._allowed(results, pixels=False, overridden=True)
        )
        if allowed and (bad := live & allowed.faulty(labels)).any():
            self._report(path, lambda: faults.label_fault(path, labels[bad], allowed), remedy)
        if sample.boxes is not None and len(sample.boxes) == len(labels) and not around.evaluates:
            boxes = sample.boxes
            shape = sample.image_shape
            if around.follows_loader and sample.original_shape:  # it may follow a Resize
                shape = sample.original_shape
            found = faults.box_faults(boxes, shape, sized=not around.filter_follows)
            if (wrong := live & (found != '')).any():
                augmented = not around.follows_loader
                self._report(
                    path,
                    lambda: faults.box_fault(path, boxes[wrong], found[wrong], augmented),
                    remedy,
                )
                bad = bad | wrong
        if bad.any() and self.on_error == 'ignore':
            if 'gt_bboxes_labels' in results:
                results['gt_ignore_flags'] = ~live | bad
            else:
                packed = results['data_samples']
                packed.gt_instances = packed.gt_instances[np.flatnonzero(~bad)]


def _is_whole(value: Any) -> bool:
    return isinstance(value, (int, np.integer)) and not isinstance(value, bool)
