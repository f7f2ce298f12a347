"""What a real step has shown about the user's own loss code, in the place of our assumptions."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterable, Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.heads import Head
from mmlabelcheck.core.keys import is_within
from mmlabelcheck.core.observations import (
    Crash,
    Holders,
    LossCall,
    Observation,
    ScoredLabels,
    select_observations,
)
from mmlabelcheck.core.outcome import Evidence, MaskOutcome
from mmlabelcheck.core.pipeline import Role
from mmlabelcheck.core.scan_results import entries
from mmlabelcheck.core.setting import Setting
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.labels.allowed_labels import ignore_values
from mmlabelcheck.labels.masks import map_again

_SEEN = 'as its loss was called in a real step'
_PATHS = 5


class SeenHead(NamedTuple):
    """What a head's loss was given. A part is None where that is what the config says."""

    size: Setting | None = None
    ignore: Setting | None = None


class SeenLosses(NamedTuple):
    """It holds for a patched config too, since a patch changes no code."""

    heads: Mapping[str, SeenHead]  # by key
    table: Mapping[int, int] = {}  # what the code makes of the labels on their way


def has_own_loss_code(setup: Setup) -> bool:
    return bool(setup.name_own_code('train')) or any(head.is_assumed for head in setup.heads)


def training_labels(evidence: Evidence) -> dict[int, Holders]:
    """The labels that are sure to leave the training pipeline."""
    paths: dict[int, list[str]] = {}
    amounts: dict[int, int] = {}

    def add(label: int, holders: Sequence[str], amount: int) -> None:
        paths[label] = [*paths.get(label, ()), *holders][:_PATHS]
        amounts[label] = amounts.get(label, 0) + amount

    for outcome in evidence.outcomes:
        source = outcome.source
        if source.split != 'train' or outcome.assumes or source.pipeline.has(Role.VOIDS_BAD_LABELS):
            continue
        if isinstance(outcome, MaskOutcome) and not outcome.source.is_semantic_map:
            for part in entries(outcome.files):
                for value in np.unique(part.value).tolist():
                    owners = part.owner[part.value == value]
                    add(outcome.table[value], [part.paths[i] for i in owners[:_PATHS]], len(owners))
        elif not isinstance(outcome, MaskOutcome) and not outcome.relabelled:
            labels, images = outcome.label[outcome.trains], outcome.data.image[outcome.trains]
            for label in np.unique(labels)[-1:].tolist():  # only the highest can be too high
                holders = np.unique(images[labels == label])
                add(label, [outcome.image_paths[i] for i in holders[:_PATHS]], len(holders))
    return {label: Holders(amounts[label], paths[label]) for label in sorted(paths)}


def seen_losses(observations: Iterable[Observation], setup: Setup) -> SeenLosses | None:
    """``setup`` is the config with which the step ran."""
    observations = list(observations)
    for crash in select_observations(observations, Crash):
        if crash.label is not None:
            failing = [h for h in setup.heads if any(is_within(k, h.key) for k in crash.keys)]
            return SeenLosses({head.key: SeenHead() for head in failing}) if failing else None
    heads = {head.key: head for head in setup.pixel_heads}
    calls = sorted(select_observations(observations, LossCall), key=lambda call: -call.classes)
    # With more outputs than classes, the code may have a use of its own for a label.
    most = max((head.capacity for head in heads.values()), default=0)
    if direct := [c for c in calls if c.table is None and (c.classes <= most or not heads)]:
        return SeenLosses({call.key: _seen(call, heads.get(call.key)) for call in direct})
    tables = [
        _map_targets_to_labels(call, heads[call.key], setup) for call in calls if call.key in heads
    ]
    of_every_head = bool(heads) and {call.key for call in calls} == set(heads)
    if of_every_head and all(table == tables[0] for table in tables):
        return SeenLosses(dict.fromkeys(heads, SeenHead()), tables[0])
    return None


def _seen(call: LossCall, head: Head | None) -> SeenHead:
    def setting(name: str, value: int) -> Setting:
        return Setting(f'{call.key}.{name}', value, origin=_SEEN, default=True, editable=False)

    size = None if head and head.capacity == call.classes else setting('num_classes', call.classes)
    agrees = head and head.ignores and head.ignores[0].value == call.ignore
    return SeenHead(size, None if agrees else setting('ignore_index', call.ignore))


def _map_targets_to_labels(call: LossCall, head: Head, setup: Setup) -> dict[int, int]:
    """A target that the loss takes, and that is no class of the head, counts as void."""
    void = min(ignore_values(setup, 'train'))
    table = call.table or {label: label for label in range(head.capacity, call.classes)}
    return {
        label: void if target == call.ignore or head.capacity <= target < call.classes else target
        for label, target in table.items()
    }


def apply_observed_losses(evidence: Evidence, seen: SeenLosses) -> Evidence:
    setup = evidence.setup
    heads = [_corrected(head, seen.heads.get(head.key)) for head in setup.heads]
    known = {head.key for head in heads}
    heads += [
        Head(size, 'pixels', ignores=(ignore,), observed=True)
        for key, (size, ignore) in seen.heads.items()
        if key not in known and size and ignore
    ]
    unseen = tuple(code for code in setup.own_code if code.touches != 'loss')
    masks = [
        map_again(outcome, seen.table) if outcome.source.split == 'train' else outcome
        for outcome in evidence.masks
    ]
    setup = replace(setup, heads=tuple(heads), own_code=unseen)
    return replace(evidence, setup=setup, masks=tuple(masks))


def _corrected(head: Head, seen: SeenHead | None) -> Head:
    if seen is None:
        return head
    if seen.size:
        head = replace(head, size=seen.size, channels=None)
    return replace(head, ignores=(seen.ignore,) if seen.ignore else head.ignores, observed=True)


def apply_scored_labels(evidence: Evidence, seen: Sequence[ScoredLabels]) -> Evidence:
    """Test is observed apart only where it differs from val."""
    setup, tables = evidence.setup, {one.split: one.table for one in seen}
    if 'val' in tables:
        tables.setdefault('test', tables['val'])
    unseen = [c for c in setup.own_code if c.touches != 'prediction' or c.split not in tables]
    masks = [map_again(one, tables.get(one.source.split, {})) for one in evidence.masks]
    setup = replace(setup, own_code=tuple(unseen))
    return replace(evidence, setup=setup, masks=tuple(masks))
