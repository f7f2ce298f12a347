"""No repair is applied unasked if it rests on a sample, or on a guess about the user's code."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterable, Sequence

from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.report import Finding, Fix, Repair
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskSource, Source
from mmlabelcheck.core.words import listed

# Every head of the hosts takes these in one way, and a subclass hardly changes that.
_SAME_IN_ANY_HEAD = ('num_classes', 'ignore_index')


def add_doubts(finding: Finding, evidence: Evidence, reads_labels: bool) -> Finding:
    outcomes = [o for o in evidence.outcomes if o.source.split in finding.splits]
    from_sample = reads_labels and is_sampled(outcomes)
    doubt = ''
    if reads_labels:
        doubt = own_code_doubt(evidence, [o.source for o in outcomes]) or _subset_doubt(outcomes)

    def add_doubt(repair: Repair) -> Repair:
        both = ', and '.join(filter(None, (doubt, repair.doubt)))
        own = both or _own_head_doubt(evidence.setup, repair)
        return replace(repair, from_sample=repair.from_sample or from_sample, doubt=own)

    return finding.change_repairs(add_doubt)


def is_sampled(outcomes: Iterable[MaskOutcome | BoxOutcome]) -> bool:
    return any(outcome.checked < outcome.total for outcome in outcomes)


def own_code_doubt(evidence: Evidence, sources: Sequence[Source]) -> str:
    """Empty unless the user's own code changes or reads the labels of these datasets."""
    for outcome in (o for o in evidence.outcomes if o.source in sources):
        source = outcome.source
        if isinstance(outcome, MaskOutcome) and outcome.observed:
            return f'{outcome.changed_by} may change the labels on purpose'
        if isinstance(outcome, BoxOutcome) and outcome.relabelled:
            return f'{listed(source.pipeline.custom)} may change the labels on purpose'
        if isinstance(source, MaskSource) and source.mapping.unseen:
            return f'{source.kind.value} may map the values on purpose'
        if source.split == 'train' and (code := evidence.setup.name_own_code('train')):
            return f'{listed(code)} may read the labels in another way'
    return ''


def _subset_doubt(outcomes: Iterable[MaskOutcome | BoxOutcome]) -> str:
    if any(outcome.source.listing and outcome.source.listing.partial for outcome in outcomes):
        return 'it rests only on the samples that indices selects'
    return ''


def _own_head_doubt(setup: Setup, repair: Repair) -> str:
    if not isinstance(repair, Fix):  # A conversion only gives the heads the values of its files.
        return ''
    for head in setup.heads:
        for key in repair.patch:
            parent, _, name = key.rpartition('.')
            if parent == head.key and name == 'ignore_index' and head.own_code:
                return f'{listed(head.own_code)} may not read {name}'
            if parent == head.key and head.own_class and name not in _SAME_IN_ANY_HEAD:
                return f'{head.own_class} may use {name} in a way of its own'
    return ''
