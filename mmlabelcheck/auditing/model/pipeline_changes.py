"""Changes of one step that make the val pipeline more like the training pipeline."""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.auditing.model.predictor import PipelineStep, Predictor
from mmlabelcheck.auditing.outputs import measure_network_scale
from mmlabelcheck.auditing.results import PipelineChange

_COMPARED_IMAGES = 4
_OTHER_SCALE = 1.3


class Variant(NamedTuple):
    """The val pipeline with one change."""

    change: PipelineChange
    steps: Sequence[PipelineStep]


def list_variants(
    predictor: Predictor,
    positions: Sequence[int],
    training: Sequence[PipelineStep],
    training_scale: float,
) -> list[Variant]:
    """Those that give the model other images, and the same ones each time.

    That leaves out the random augmentations, whatever their names are.
    """
    data, steps = predictor.splits['train'], predictor.steps

    def fingerprint_inputs(seed: int) -> int:
        inputs = [data.load(one, seed + one)['inputs'] for one in positions[:_COMPARED_IMAGES]]
        return hash(tuple((one.shape, one.float().numpy().tobytes()) for one in inputs))

    loaded = (data.load(one)['data_samples'] for one in positions)
    scale = float(np.median([measure_network_scale(one) for one in loaded]))
    seen, variants = {fingerprint_inputs(0)}, []
    for variant in (*_edit_steps(steps, training), *_rescale(steps, scale, training_scale)):
        try:
            data.set_pipeline(variant.steps)
            first, second = fingerprint_inputs(0), fingerprint_inputs(len(data))
        except Exception:  # The step does not work in this place.
            continue
        if first == second and first not in seen:
            seen.add(first)
            variants.append(variant)
    data.set_pipeline(steps)
    return variants


def _name_type(step: PipelineStep) -> str:
    kind: Any = step.config.get('type') if isinstance(step.config, dict) else step.config
    return str(getattr(kind, '__name__', kind))


def _edit_steps(
    steps: Sequence[PipelineStep], training: Sequence[PipelineStep]
) -> Iterator[Variant]:
    """The last step of each pipeline packs the sample, and is left alone."""
    own = [one for one in training[:-1] if one.config not in [step.config for step in steps]]
    for place, step in enumerate(steps[:-1]):
        if step.config in [one.config for one in training]:
            continue
        before, after = steps[:place], steps[place + 1 :]
        for other in own:
            if _name_type(other) == _name_type(step) or (place == 0 and other is training[0]):
                change = PipelineChange('replace', step.key, other.key)
                yield Variant(change, [*before, other, *after])
        yield Variant(PipelineChange('remove', step.key), [*before, *after])
    pipeline_key = steps[0].key.rpartition('.')[0]
    for other in own:
        for place in dict.fromkeys((1, len(steps) - 1)):
            change = PipelineChange('add', pipeline_key, other.key)
            yield Variant(change, [*steps[:place], other, *steps[place:]])


def _rescale(steps: Sequence[PipelineStep], scale: float, wanted: float) -> Iterator[Variant]:
    """A random resize of training cannot be copied, but its usual factor can."""
    if 1 / _OTHER_SCALE < wanted / scale < _OTHER_SCALE:
        return
    resizes = [place for place, step in enumerate(steps) if 'Resize' in _name_type(step)]
    key = steps[resizes[0]].key if resizes else steps[0].key.rpartition('.')[0]
    resize = PipelineStep(key, dict(type='Resize', scale_factor=wanted, keep_ratio=True))
    start, end = (resizes[0], resizes[0] + 1) if resizes else (1, 1)
    change = PipelineChange('resize', key, factor=wanted / scale)
    yield Variant(change, [*steps[:start], resize, *steps[end:]])
