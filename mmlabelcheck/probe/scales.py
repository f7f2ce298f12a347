"""Measure how much a pipeline enlarges the objects of a sample."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np

from mmlabelcheck.core.observations import NetworkScale
from mmlabelcheck.core.spread import spread_evenly
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import extract_labels
from mmlabelcheck.probe.watched import Fetched, Results, Step, WatchedSplit

_SAMPLES = 4
# These change the size of objects, and leave no scale_factor behind.
_UNMEASURED = ('Affine', 'Mosaic', 'MixUp', 'Albu', 'MultiBranch', 'TestTimeAug')


def measure_scale(watched: WatchedSplit, after_hook: str = '') -> Iterator[NetworkScale]:
    """Nothing where a step may resize without saying so."""
    if watched.root['model']['data_preprocessor']['batch_augments']:
        return
    factors: list[float] = []
    sides: list[float] = []
    steps: dict[str, None] = {}
    is_measurable = True

    def inspect(step: Step, results: Results) -> Any:
        nonlocal is_measurable
        names = [node.type_name for node in step.node.walk()]
        if step.own_code or any(word in name for name in names for word in _UNMEASURED):
            is_measurable = False
        before = results.get('scale_factor')
        output = step.run(results)
        after = output.get('scale_factor') if isinstance(output, dict) else None
        if after is not None and after is not before:
            factors[-1] *= float(np.sqrt(np.prod(np.resize(after, 2))))
            steps[step.node.key] = None
        return output

    spread = spread_evenly(len(watched.dataset), _SAMPLES)
    for index in filter(watched.is_safe, spread):
        factors.append(1.0)
        fetched = watched.fetch(index, inspector=inspect)
        sample = fetched.data if isinstance(fetched, Fetched) else None
        shape = extract_labels(sample).original_shape
        if not is_measurable or not shape or not watched.has_steps:
            return
        sides.append(float(np.sqrt(shape[0] * shape[1])))
    if factors:
        yield NetworkScale(watched.split, factors, float(np.median(sides)), list(steps), after_hook)
