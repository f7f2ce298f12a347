"""What the samples of a running job have to meet."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Collection

from mmlabelcheck.core.reading import Storage
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import ValueMap
from mmlabelcheck.labels.allowed_labels import (
    AllowedLabels,
    allowed_labels,
    class_count,
    sample_ignores,
)
from mmlabelcheck.labels.box_faults import BoxFault


@dataclass(frozen=True)
class Expected:
    """What a sample has to meet. A part that is None or empty is not checked."""

    pixels: AllowedLabels | None = None
    labels: AllowedLabels | None = None
    one_channel: bool = False
    refused_boxes: Collection[BoxFault] = ()
    image_size: tuple[int, int] | None = None  # of the frame that the boxes are in
    # The rest serves to explain a fault.
    mapping: ValueMap = ValueMap()
    storage: Storage = None
    augmented: bool = False


def expect_of_batches(setup: Setup) -> Expected:
    """Only what is certain. The user's own code may give boxes other labels than the named ones."""
    if setup.changed_in_the_job:
        return Expected()
    if any(source.pipeline.on_batches for source in setup.sources if source.split == 'train'):
        return Expected()
    certain = replace(setup, heads=setup.certain_heads)
    expected = Expected(labels=allowed_labels(None, certain.box_heads, in_loss=True))
    if not certain.pixel_heads:
        return expected
    setup = certain
    masks = [source for source in setup.masks if source.split == 'train']
    named = max((class_count(source, setup) or 0 for source in masks), default=None)
    ignores = sample_ignores(setup, evaluates=False)
    expected = replace(
        expected, pixels=allowed_labels(named, setup.pixel_heads, ignores, in_loss=True)
    )
    if masks:
        expected = replace(expected, mapping=masks[0].mapping.values, storage=masks[0].storage)
    return expected
