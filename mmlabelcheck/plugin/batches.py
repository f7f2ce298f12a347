"""The range check on training batches, which names a file that the first scan did not reach."""

from __future__ import annotations

from typing import Any, Iterator

from mmlabelcheck.effects.allowed_labels import class_count, ignore_values
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import labels_of
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.model.sources import ValueMap
from mmlabelcheck.plugin.faults import Allowed, label_fault, mask_fault
from mmlabelcheck.scan.fast import all_valid


class BatchCheck:
    def __init__(self, setup: Setup) -> None:
        self.pixels: Allowed | None = None
        self.boxes: Allowed | None = None
        masks = [source for source in setup.masks if source.split == 'train']
        self.mapping = masks[0].mapping.values if masks else ValueMap()
        self.storage = masks[0].storage if masks else None
        if setup.pixel_heads and 'train' not in setup.opaque_splits:
            counts = [head.capacity for head in setup.pixel_heads]
            named = max((class_count(source, setup) or 0 for source in masks), default=0)
            origin = (
                "from the dataset's metainfo"
                if 0 < named < min(counts)
                else "from the model's head"
            )
            self.pixels = Allowed(
                min(*counts, named or counts[0]), ignore_values(setup, 'train'), origin
            )
        if counts := [head.capacity for head in setup.box_heads]:
            self.boxes = Allowed(min(counts), (), "from the model's head")

    def faults(self, batch: Any) -> Iterator[tuple[str, str]]:
        """The path and the message for each faulty sample."""
        samples = batch.get('data_samples') if isinstance(batch, dict) else None
        branches = samples.values() if isinstance(samples, dict) else [samples]
        for branch in branches:
            for sample in map(labels_of, branch if isinstance(branch, (list, tuple)) else ()):
                pixels, boxes, mask = self.pixels, self.boxes, sample.mask
                if (
                    pixels
                    and mask is not None
                    and not all_valid(mask, pixels.classes, pixels.ignores)
                ):
                    path = sample.mask_path
                    yield path, mask_fault(path, mask, pixels, self.mapping, self.storage)
                if boxes and sample.labels is not None and not sample.from_text:
                    bad = sample.labels[boxes.faulty(sample.labels)]
                    yield from (
                        [(sample.path, label_fault(sample.path, bad, boxes))] if len(bad) else ()
                    )
