"""What trains after a repair: stored value, class and share."""

from __future__ import annotations

import math
from collections import Counter
from typing import Mapping, Sequence

import numpy as np

from mmlabelcheck.core.annotations import Annotations
from mmlabelcheck.core.box_formats import Fate
from mmlabelcheck.core.classes import is_background
from mmlabelcheck.core.outcome import BoxOutcome, Evidence, MaskOutcome
from mmlabelcheck.core.recipes import MaskRecipe, Stored, make_rgb, spelled
from mmlabelcheck.core.report import Table
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.core.sources import MaskSource, Split, splits_of
from mmlabelcheck.core.words import plural, share
from mmlabelcheck.labels.allowed_labels import class_count, ignore_values
from mmlabelcheck.labels.encodings.levels import palette_mapping
from mmlabelcheck.labels.values import trained_value

_ROWS = 24
_MOST_VALUES = 2000  # of a damaged colour mask; the others are next to no pixels


def tabulate_training(evidence: Evidence) -> dict[Split, Table]:
    """For each split that has labels."""
    tables = {}
    for split in splits_of(evidence.setup.sources):
        boxes = [o for o in evidence.boxes if o.source.split == split and len(o.fate)]
        masks = [o for o in evidence.masks if o.source.split == split and o.pixels]
        if boxes:
            tables[split] = _box_table(boxes)
        elif masks:
            tables[split] = _mask_table(evidence.setup, masks)
    return tables


def ignored_share(evidence: Evidence) -> float:
    """Of the pixels of all masks."""
    ignored = total = 0
    for outcome in evidence.masks:
        voids = ignore_values(evidence.setup, outcome.source.split)
        ignored += sum(count for label, count in outcome.trained.items() if label in voids)
        total += sum(outcome.pixels.values())
    return ignored / total if total else 0


def converted_table(
    setup: Setup, source: MaskSource, pixels: Mapping[Stored, int], recipe: MaskRecipe
) -> Table:
    """As it will be once these stored values are converted. Damaged edges join their levels."""
    amounts: Counter[tuple[Stored, str]] = Counter()
    for stored, count in Counter(pixels).most_common(_MOST_VALUES):
        key = recipe.key_of(stored)
        if recipe.stray == 'nearest':
            key = recipe.nearest(key)
        label = recipe.id_of(key)
        if label is not None:
            amounts[key, _meaning(setup, source, trained_value(label, source.mapping.values))] += (
                count
            )
    return _table(_sort_by_value(amounts), 'pixels')


def conversion_doubt(
    setup: Setup, source: MaskSource, pixels: Mapping[Stored, int], recipe: MaskRecipe
) -> str:
    """Empty unless the commonest value, which is often the background, fares in an odd way."""
    stored, count = Counter(pixels).most_common(1)[0]
    key, names = recipe.key_of(stored), source.classes.names or ()
    label = recipe.id_of(key)
    if label is None or 2 * count <= sum(pixels.values()) or (label == key and key != 255):
        return ''
    trained = trained_value(label, source.mapping.values)
    if label and trained in ignore_values(setup, source.split) and recipe.mapping is not None:
        return f'it ignores most of the pixels; {spelled(key)} may be a background class'
    is_listed = source.classes.colours and palette_mapping(source).get(key) == label
    if key == 255 and trained and names and is_background(names[0]) and not is_listed:
        return f'most pixels are 255, so that may be {names[0]!r}'
    return ''


def shifted_table(data: Annotations, step: int) -> Table:
    """As it will be once ``step`` is added to each category_id. Only one id may be unknown."""
    names = {category.id: category.name for category in data.categories}
    stored = [*(category.id for category in data.categories), *data.unknown_categories]
    positions, counts = np.unique(data.category, return_counts=True)
    ids = {int(stored[at]): count for at, count in zip(positions.tolist(), counts.tolist())}
    return _table({(str(i), repr(names[i + step])): ids[i] for i in sorted(ids)}, 'boxes')


def _meaning(setup: Setup, source: MaskSource, label: int) -> str:
    names = source.classes.names or ()
    if label in ignore_values(setup, source.split):
        return 'ignored'
    if not 0 <= label < (class_count(source, setup) or math.inf):
        return 'out of range'
    return repr(names[label]) if label < len(names) else f'class {label}'


def _mask_table(setup: Setup, outcomes: Sequence[MaskOutcome]) -> Table:
    amounts: Counter[tuple[Stored, str]] = Counter()
    learned: Counter[tuple[str, str]] = Counter()
    for outcome in outcomes:
        meanings = {label: _meaning(setup, outcome.source, label) for label in outcome.trained}
        for value, count in outcome.pixels.items():
            if outcome.learned:
                learned[outcome.stored_as(value), meanings[outcome.table[value]]] += count
            else:
                amounts[value, meanings[outcome.table[value]]] += count
    return _table(Counter(_sort_by_value(amounts)) + learned, 'pixels')


def _sort_by_value(amounts: Mapping[tuple[Stored, str], int]) -> dict[tuple[str, str], int]:
    ordered = sorted(amounts, key=lambda pair: make_rgb(pair[0]))
    return {(spelled(value), meaning): amounts[value, meaning] for value, meaning in ordered}


def _box_table(outcomes: Sequence[BoxOutcome]) -> Table:
    amounts: Counter[tuple[str, str]] = Counter()
    for outcome in outcomes:
        names, data = outcome.source.classes.names or (), outcome.data
        stored = [*(repr(category.name) for category in data.categories), 'no category']
        used = outcome.trains | (outcome.fate == Fate.STUFF)
        _, firsts, counts = np.unique(
            data.category * len(Fate) + outcome.fate, return_index=True, return_counts=True
        )
        for first, count in zip(firsts.tolist(), counts.tolist()):
            label = int(outcome.label[first])
            meaning = repr(names[label]) if 0 <= label < len(names) else f'class {label}'
            if not used[first]:
                meaning = f'left out ({Fate(outcome.fate[first]).reason})'
            amounts[stored[data.category[first]], meaning] += count
    return _table(amounts, 'boxes')


def _table(amounts: Mapping[tuple[str, str], int], unit: str) -> Table:
    total = sum(amounts.values())
    shown = {pair for pair, _ in Counter(amounts).most_common(_ROWS)}
    rows = [(*pair, share(count, total)) for pair, count in amounts.items() if pair in shown]
    if rest := [count for pair, count in amounts.items() if pair not in shown]:
        rows.append((plural(len(rest), 'other'), '', share(sum(rest), total)))
    return Table(('in the files', 'trained as', unit), rows)
