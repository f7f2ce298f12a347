"""Box labels out of range: where a format stores the label, or the user's own code makes it."""

from __future__ import annotations

import numpy as np

from mmlabelcheck.core.box_formats import Fate, LabelledBy
from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.report import ERROR, Finding, Sample
from mmlabelcheck.core.sources import BoxSource
from mmlabelcheck.core.words import label_range, listed, spans
from mmlabelcheck.labels.allowed_labels import AllowedLabels, allowed_labels
from mmlabelcheck.rules.boxes.hits import Hits, select_annotated
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.masks.out_of_range import LABEL_OUT_OF_RANGE


@check('the range of the box labels', emits=[LABEL_OUT_OF_RANGE], reads=['labels'])
def check_box_label_range(evidence: Evidence) -> Results:
    if finding := _stored_labels(evidence):
        yield finding
    for outcome in evidence.boxes:
        if outcome.relabelled and outcome.source.split == 'train':
            yield from _judge_pipeline_output(evidence, outcome.source)


def _stored_labels(evidence: Evidence) -> Finding | None:
    heads = evidence.setup.box_heads
    outcomes = [
        outcome
        for outcome in select_annotated(evidence)
        if outcome.source.format.labelled_by is LabelledBy.STORED_ID and not outcome.relabelled
    ]

    def allowed(outcome: BoxOutcome) -> AllowedLabels | None:
        classes = outcome.source.classes
        return allowed_labels(
            None if classes.broken else len(classes.names or ()), heads, in_loss=False
        )

    def beyond(outcome: BoxOutcome) -> np.ndarray:
        counted = np.isin(outcome.fate, [Fate.TRAINS, Fate.NO_SUCH_CATEGORY])
        own = allowed(outcome)
        return counted & (own.faulty(outcome.label) if own else outcome.label < 0)

    hits = Hits.where(outcomes, beyond)
    if not hits:
        return None
    limit = allowed(hits.first)
    count = limit.classes if limit else 0
    labels = {int(label) for o, indices in hits.indices.items() for label in o.label[indices]}
    every = np.concatenate([outcome.label for outcome in outcomes])
    notes = []
    if every.min() > 0 and every.max() - every.min() < count:
        notes.append(f'No box has the id 0, so the ids seem to start at {every.min()}.')
    return LABEL_OUT_OF_RANGE.found(
        ERROR,
        f'{hits.subject} {hits.verb("has", "have")} the class id {spans(labels, 6)}, '
        f'outside {label_range(count)}',
        affected=hits.affected(),
        config=[hits.first.source.classes.setting, *(head.size for head in heads)],
        notes=notes,
    )


def _judge_pipeline_output(evidence: Evidence, source: BoxSource) -> Results:
    heads = [head for head in evidence.setup.box_heads if not head.is_assumed]
    allowed = allowed_labels(None, heads, in_loss=True)  # the names are those of the old labels
    if allowed is None:
        return
    samples = [
        Sample(sample.path, f'leaves the pipeline with the label {spans(bad)}')
        for sample in evidence.scanned.samples(source)
        if (bad := {label for label in sample.labels if label not in allowed})
    ]
    if samples:
        yield LABEL_OUT_OF_RANGE.found(
            ERROR,
            f'after {listed(source.pipeline.custom)}, labels are outside '
            f'{label_range(allowed.classes)} in {len(samples):,} of the samples that were tried',
            [source],
            config=[min(heads, key=lambda head: head.capacity).size],
            samples=samples,
        )
