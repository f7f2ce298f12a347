"""The range check on training batches, which names a file that the first scan did not reach."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator

from mmlabelcheck.effects.allowed_labels import allowed_labels, class_count, sample_ignores
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import labels_of
from mmlabelcheck.model.setup import Setup
from mmlabelcheck.plugin.validator import Expected, SampleFault, validate


def expected_of_batches(setup: Setup) -> Expected:
    """Only what is certain. The user's own code may give boxes other labels than the named ones."""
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


def batch_faults(batch: object, expected: Expected) -> Iterator[SampleFault]:
    samples = batch.get('data_samples') if isinstance(batch, dict) else None
    # A semi-supervised batch has a list of samples for each branch.
    for branch in samples.values() if isinstance(samples, dict) else [samples]:
        for sample in branch if isinstance(branch, (list, tuple)) else ():
            yield from validate(labels_of(sample), expected)
