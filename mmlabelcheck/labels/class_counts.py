"""How many classes each head should have."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from mmlabelcheck.core.heads import Head, Target
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.sources import BoxSource, Source
from mmlabelcheck.labels.allowed_labels import ignore_values


class Wanted(NamedTuple):
    """The classes that heads of one target should have."""

    names: tuple[str, ...]
    sources: Sequence[Source]
    counts: set[int]  # of every split, since any of them may be the one that is meant
    labels: set[int] | None  # those that train, where that is known

    @property
    def rests_on_defaults(self) -> bool:
        """Return True if the names came with the dataset class, and no label bears them out."""
        return self.labels is None and all(one.classes.stock_default for one in self.sources)


def wanted_classes(evidence: Evidence, target: Target) -> Wanted | None:
    setup = evidence.setup
    named: Sequence[Source] = setup.masks if target == 'pixels' else setup.boxes
    named = [source for source in named if source.classes.names and not source.classes.broken]
    if setup.trains:
        sources = [source for source in named if source.split == 'train']
    else:
        sources = [source for source in named if not source.classes.may_differ][:1]
    if not sources or target == 'prompts':
        return None
    wanted = Wanted(
        names=max((_names(source, target) for source in sources), key=len),
        sources=sources,
        counts={len(_names(s, target)) for s in named if not s.classes.may_differ or s in sources},
        labels=_labels(evidence, sources),
    )
    # Where the labels could not be read, the dataset class itself may be the mistake.
    was_looked_for = any(source.listing or source.failure for source in sources)
    return None if wanted.rests_on_defaults and was_looked_for else wanted


def _names(source: Source, target: Target) -> tuple[str, ...]:
    classes = source.classes
    panoptic = isinstance(source, BoxSource) and source.format.has_stuff
    if panoptic or (classes.things and classes.stuff):
        return (classes.stuff if target == 'stuff' else classes.things) or ()
    return () if target == 'stuff' else classes.names or ()


def _labels(evidence: Evidence, sources: Sequence[Source]) -> set[int] | None:
    masks = [outcome for outcome in evidence.masks if outcome.source in sources]
    boxes = [outcome for outcome in evidence.boxes if outcome.source in sources]
    labels = {label for outcome in masks for label in outcome.table.values()}
    for outcome in boxes:
        labels |= outcome.trained_labels
    return labels or None


def find_miscounted(evidence: Evidence, head: Head) -> int | None:
    """The right class count for a head that has another."""
    want = wanted_classes(evidence, head.target)
    if want is None or (not want.names and head.target != 'stuff'):
        return None
    count = len(want.names)
    if head.one_channel:
        return count if count > 2 else None
    # The last name may be that of void, which needs no output.
    named_void = head.target == 'pixels' and ignore_values(evidence.setup, 'train') == {count - 1}
    fits = head.capacity in want.counts or (named_void and head.capacity == count - 1)
    return None if fits else count
