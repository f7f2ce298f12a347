"""Send a tracer sample through each training step, beside the real sample."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Callable, Iterator, Optional, Sequence

import numpy as np

from mmlabelcheck.core.observations import Harm, LabelKind, NotChecked, Observation, StepHarm
from mmlabelcheck.hosts.openmmlab.runtime.environment import keep_random_state
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import extract_labels
from mmlabelcheck.probe.made_up import run_on_made_up
from mmlabelcheck.probe.tracer_samples import (
    BoxTracer,
    box_tracer,
    mask_agrees,
    mask_tracer,
    objects_agree,
)
from mmlabelcheck.probe.watched import Results, Step, WatchedSplit, copy_of

_FAR_APART = (23, 71, 119, 167)  # so that a blend of two ids is none of them
_USUAL_IDS = (0, 1, 2)  # for own code that looks the ids up
_BLENDED_FROM = 6  # new values
_CUTS_OUT = re.compile(r'(?i)cut|eras|drop|grid|occlu|mask')
_Trial = Callable[[Step, Results, Optional[int]], Optional[StepHarm]]


class _NoVerdict(Exception):
    """The step does not take the tracer, or leaves nothing of it."""


def trace_steps(
    watched: WatchedSplit, indices: Sequence[int], of_masks: bool
) -> Iterator[Observation]:
    tracer = _Tracer(of_masks)
    for index in indices:
        tracer.resizer, tracer.turn = None, 0
        watched.fetch(index, inspector=tracer.inspect)
        yield from tracer.found
        tracer.found.clear()


class _Tracer:
    def __init__(self, of_masks: bool) -> None:
        self.of_masks = of_masks
        self.found: list[Observation] = []
        self.resizer: Step | None = None  # the step that gave the image another size than the mask
        self.turn: int | None = 0  # None once a step has refused a sample
        self._tried: set[str] = set()

    def inspect(self, step: Step, results: Results) -> Any:
        image, mask = results.get('img', 0), results.get('gt_seg_map', 0)
        if not _is_image(image):
            return step.run(results)
        sizes = np.shape(image)[:2], np.shape(mask) or np.shape(image)[:2]
        size_matters = step.own_code or 'Pad' in _types(step) or sizes[0] != sizes[1]
        identity = repr((step.node.value, bool(step.later_loader), size_matters and sizes))
        if identity not in self._tried and not _leaves_alone(step):
            self._tried.add(identity)
            self._trace(step, results)
        output = step.run(results, self.turn)
        if output is None:
            self.turn = None
        if isinstance(output, dict) and _is_image(output.get('img')):
            size = output['img'].shape[:2]
            if size != np.shape(image)[:2] and size != np.shape(output.get('gt_seg_map', 0)):
                self.resizer = self.resizer or step
        return output

    def _trace(self, step: Step, results: Results) -> None:
        if step.own_code and _ignores_its_image(step, results):
            what = f'whether {step.node.type_name} moves image and labels together'
            self.found.append(NotChecked(what, 'it takes its image from elsewhere'))
            return
        trials: list[_Trial] = []
        before_loader = bool(step.later_loader and not step.later_loader.own_code)
        if np.ndim(results.get('gt_seg_map', 0)) == 2 or (before_loader and self.of_masks):
            trials.append(_mask_trial)
        if extract_labels(results).boxes is not None or (before_loader and not self.of_masks):
            trials.append(_box_trial)
        # A step with several random parts hides a move behind a change of colours, now and then.
        has_parts = step.own_code or len(list(step.node.walk())) > 1
        turns = (0, 1, *[None] * (6 if has_parts else 0))
        for trial in trials:
            refusals = 0
            for seed, turn in enumerate(turns):
                try:
                    with keep_random_state(seed):
                        harm = trial(step, results, turn)
                except _NoVerdict:
                    refusals += 1
                    continue
                if harm:
                    self.found.append(self._blamed(harm, step, results))
                    return
            if refusals == len(turns) and step.own_code:
                what = f'whether {step.node.type_name} moves image and labels together'
                self.found.append(NotChecked(what, 'it does not take our test sample'))

    def _blamed(self, harm: StepHarm, step: Step, results: Results) -> StepHarm:
        """A crop cuts different parts from an image and a mask of different sizes."""
        differ = np.shape(results.get('gt_seg_map', 0)) not in ((), results['img'].shape[:2])
        if harm.harm is Harm.MOVES_APART and harm.labels == 'mask' and differ and self.resizer:
            return replace(_harm(Harm.MOVES_APART, self.resizer), shows_at=step.node.key)
        return harm


def _is_image(image: object) -> bool:
    return isinstance(image, np.ndarray) and image.ndim in (2, 3) and min(image.shape[:2]) >= 8


def _leaves_alone(step: Step) -> bool:
    return step.loads_labels or step.node.type_name.startswith(('Pack', 'CheckLabelRange'))


def _harm(harm: Harm, step: Step, labels: LabelKind = 'mask', fill: int = 0) -> StepHarm:
    loader = step.later_loader.node.key if step.later_loader else ''
    return StepHarm(harm, step.source_key, step.node.key, labels, step.own_code, loader, fill=fill)


def _run(step: Step, results: Results, changes: Results, turn: int | None) -> Results | None:
    """None where the step drops the sample, or packs it."""
    sample = copy_of({**results, **changes, 'mix_results': None})
    del sample['mix_results']
    if 'mix_results' in results:
        sample['mix_results'] = [copy_of(sample) for _ in results['mix_results']]
    try:
        output = run_on_made_up(partial(step.run, turn=turn), sample)
    except Exception as error:
        raise _NoVerdict from error
    return output if isinstance(output, dict) and _is_image(output.get('img')) else None


def _ignores_its_image(step: Step, results: Results) -> bool:
    """A step that reads a cache or a second file gives one image, whichever it is given."""
    images = []
    for image in (results['img'], mask_tracer(results['img'], None, _USUAL_IDS)[0]):
        with suppress(_NoVerdict), keep_random_state(seed=0):
            output = _run(step, results, {'img': image}, turn=None)
            images += [output['img']] if output else []
    return len(images) == 2 and np.array_equal(*images)


def _mask_trial(step: Step, results: Results, turn: int | None) -> StepHarm | None:
    try:
        return _trace_ids(step, results, turn, _FAR_APART)
    except _NoVerdict:
        return _trace_ids(step, results, turn, _USUAL_IDS)


def _trace_ids(
    step: Step, results: Results, turn: int | None, ids: Sequence[int]
) -> StepHarm | None:
    stored = results.get('gt_seg_map')
    image, mask = mask_tracer(results['img'], stored, ids)
    output = _run(
        step, results, {'img': image, **({} if stored is None else {'gt_seg_map': mask})}, turn
    )
    if output is None:
        return None
    # Before the loader, the mask stays as it is in its file.
    after = mask if stored is None else output.get('gt_seg_map')
    if not isinstance(after, np.ndarray) or after.ndim != 2:
        return None
    values = np.unique(after[::2, ::2])
    if len(values) < 2 and ids is _FAR_APART and step.own_code:
        raise _NoVerdict
    # Own code that changes only the labels may be mending them.
    suspect = not step.own_code or mask_agrees(output['img'], mask, ids) is False
    if suspect and mask_agrees(output['img'], after, ids) is False:
        return _harm(Harm.MOVES_APART, step)
    if ids is not _FAR_APART or stored is None or np.isin(values, ids).sum() < 2:
        return None
    between = (ids[0] < values) & (values < ids[-1]) & ~np.isin(values, ids)
    mixes = 'mix_results' in results or step.node.type_name.startswith('Cached')
    if between.sum() >= _BLENDED_FROM and np.isin(after[::2, ::2], ids).mean() > 0.25 and not mixes:
        return _harm(Harm.BLENDS, step)
    fills = [int(value) for value in after[[0, 0, -1, -1], [0, -1, 0, -1]] if value not in ids]
    if len(fills) < 2 or len(set(fills)) > 1 or mixes or _CUTS_OUT.search(_types(step)):
        return None
    if not step.own_code or _is_blank(output['img'], after == fills[0]):
        return _harm(Harm.PADS, step, fill=fills[0])
    return None


def _is_blank(image: np.ndarray, region: np.ndarray) -> bool:
    """A part that is pasted from another sample is not."""
    if image.shape[:2] != region.shape:
        return True
    pixels = image[region].reshape(int(region.sum()), -1)
    return bool((pixels == np.median(pixels, 0)).all(1).mean() > 0.5)


def _types(step: Step) -> str:
    return ' '.join(node.type_name for node in step.node.walk())


def _box_trial(step: Step, results: Results, turn: int | None) -> StepHarm | None:
    tracer = box_tracer(results['img'])
    loaded = 'gt_bboxes' in results
    output = _run(
        step, results, _add_objects(results, tracer) if loaded else {'img': tracer.image}, turn
    )
    boxes = extract_labels(output).boxes if loaded else tracer.boxes
    if output is None or boxes is None:
        return None
    if step.own_code and objects_agree(output['img'], tracer.boxes) is not False:
        return None
    if objects_agree(output['img'], boxes) is False:
        return _harm(Harm.MOVES_APART, step, 'boxes')
    masks: Any = output.get('gt_masks')
    if hasattr(masks, 'to_ndarray') and objects_agree(output['img'], masks.to_ndarray()) is False:
        return _harm(Harm.MOVES_APART, step, 'instance masks')
    return None


def _add_objects(results: Results, tracer: BoxTracer) -> Results:
    count, stored = len(tracer.boxes), results['gt_bboxes']
    changes: Results = {
        'img': tracer.image,
        'gt_bboxes': tracer.boxes if isinstance(stored, np.ndarray) else type(stored)(tracer.boxes),
        'gt_bboxes_labels': np.resize(results.get('gt_bboxes_labels', [0]), count).astype(np.int64),
        'gt_ignore_flags': np.zeros(count, bool),
    }
    if results.get('gt_masks') is not None:
        changes['gt_masks'] = tracer.masks_like(results['gt_masks'])
    return changes
