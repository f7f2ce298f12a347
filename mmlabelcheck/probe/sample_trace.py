"""One sample on its way through a pipeline: what it was, and what leaves."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from mmlabelcheck.core.pipeline import PipelineSample
from mmlabelcheck.core.scan_results import whole
from mmlabelcheck.core.sources import MaskSource, Source
from mmlabelcheck.formats.masks.reader import histogram
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import SampleLabels, extract_labels
from mmlabelcheck.probe.value_map import Run, ValueTrace
from mmlabelcheck.probe.watched import Results


class SampleTrace:
    """``info`` is the dataset's entry, before any step has changed it."""

    def __init__(
        self, source: Source, info: Results, moves_only: dict[str, set[float]], unnamed: str = ''
    ) -> None:
        self.image = info.get('img_path')
        self.path = str(self.image or unnamed)
        self.instances = copy.deepcopy(info.get('instances'))
        self.values: ValueTrace | None = None
        self.hidden = False  # a wrapper kept its entry from us
        if isinstance(source, MaskSource) and info.get('seg_map_path'):
            self.path = str(info['seg_map_path'])
            self.values = ValueTrace(source, self.path, moves_only)

    @classmethod
    def from_output(cls, source: Source, output: object) -> SampleTrace:
        seen = extract_labels(output)
        trace = cls(source, {}, {}, seen.mask_path if isinstance(source, MaskSource) else seen.path)
        trace.hidden = True
        return trace

    def is_about(self, results: Results) -> bool:
        """A step that mixes samples loads others in between."""
        return bool(results.get('img_path', self.image) == self.image)

    def step(self, key: str, run: Run, results: Results, own_code: bool) -> Any:
        return self.values.step(key, run, results, own_code) if self.values else run(results)

    def sample(self, output: object, augmented: bool) -> PipelineSample:
        seen = extract_labels(output)
        counts = size = None
        if seen.mask is not None and seen.mask.ndim == 2:
            values, amounts = histogram(seen.mask)
            counts = {whole(value): int(n) for value, n in zip(values.tolist(), amounts)}
            size = seen.mask.shape[1], seen.mask.shape[0]
        relabelled, reshaped = self._changes(seen)
        return PipelineSample(
            self.path,
            counts=counts,
            value_map=self.values.value_map(output) if self.values and not augmented else None,
            size=size,
            image_size=_image_size(output),
            labels=() if seen.labels is None else tuple(map(int, seen.labels)),
            boxes=seen.boxes,
            boxes_changed=reshaped,
            labels_changed=relabelled,
            augmented=augmented,
        )

    def _changes(self, seen: SampleLabels) -> tuple[bool, bool]:
        """Whether the labels of its boxes, and whether the boxes, are other than they were."""
        instances = self.instances
        if seen.labels is None or instances is None:
            unknown = self.hidden and seen.labels is not None
            return unknown, unknown
        if seen.ignored is None:  # packing has set the ignored ones aside
            instances = [instance for instance in instances if not instance.get('ignore_flag')]
        if list(map(int, seen.labels)) != [int(one.get('bbox_label', 0)) for one in instances]:
            return True, True
        if seen.boxes is None:
            return False, False
        stored = np.array([instance.get('bbox', ()) for instance in instances], np.float32)
        return False, not np.array_equal(stored.ravel(), seen.boxes.ravel(), equal_nan=True)


def _image_size(output: object) -> tuple[int, int] | None:
    shape: Any = getattr(output.get('inputs'), 'shape', ()) if isinstance(output, dict) else ()
    return (shape[-1], shape[-2]) if len(shape) > 1 else None
