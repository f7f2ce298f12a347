"""The range check on training batches, which names a file that the worker has not reached."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from mmlabelcheck.hosts.openmmlab.config.own_code import own_code_on_batches
from mmlabelcheck.hosts.openmmlab.runtime.changes import list_changed_heads
from mmlabelcheck.hosts.openmmlab.runtime.runner import project_of
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import SampleLabels, extract_labels
from mmlabelcheck.labels.expected import Expected, expect_of_batches
from mmlabelcheck.plugin.validator import SampleFault, validate

if TYPE_CHECKING:
    from mmengine.runner import Runner


def expect_from_the_heads(runner: Runner, trusts_own_code: bool = False) -> Expected:
    """Until the worker has reported, the heads say which labels are allowed.

    With ``trusts_own_code``, the user's heads are taken to use the labels as stock ones do.
    """
    project = project_of(runner, (), traced=False)
    if list_changed_heads(runner.model, project):
        return Expected()
    setup = project.model_only()
    if trusts_own_code:
        heads = tuple(replace(head, observed=True) for head in setup.heads)
        return expect_of_batches(replace(setup, heads=heads))
    with project.host():
        changes_labels = own_code_on_batches(project.root({}), 'train')
    return Expected() if changes_labels else expect_of_batches(setup)


def list_labels(batch: object) -> list[SampleLabels]:
    samples = batch.get('data_samples') if isinstance(batch, dict) else None
    # A semi-supervised batch has a list of samples for each branch.
    branches = samples.values() if isinstance(samples, dict) else [samples]
    lists = [branch for branch in branches if isinstance(branch, (list, tuple))]
    return [extract_labels(sample) for branch in lists for sample in branch]


def find_faults(batch: object, expected: Expected) -> list[SampleFault]:
    return [fault for labels in list_labels(batch) for fault in validate(labels, expected)]
