"""The scores of one split as tables, with the worst classes first."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from mmlabelcheck.auditing.results import SplitScores
from mmlabelcheck.core.report import Table
from mmlabelcheck.core.words import share

_MOST_IN_A_MATRIX = 20
_PARTNERS = 2  # A class brings along so many others for each direction of its mistakes.
_NOTHING = '(nothing)'


class Cell(NamedTuple):
    """One entry of a confusion matrix."""

    share: float  # This is its share of the row.
    title: str


class Matrix(NamedTuple):
    """A confusion matrix, or its part with the worst classes and what they are confused with."""

    names: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    left_out: int


def _order_classes(scores: SplitScores) -> list[int]:
    """Return the labels with the worst first. Those without a score come last."""
    return list(np.argsort(scores.scores, kind='stable').tolist())


def _rank_partners(counts: np.ndarray, label: int) -> list[int]:
    """Return the others with which this class is confused, the most frequent first."""
    order = np.argsort(-counts, kind='stable').tolist()
    return [other for other in order if other != label and counts[other]]


def tabulate_classes(scores: SplitScores) -> Table:
    names, rows = [*scores.names, _NOTHING], []
    for label in _order_classes(scores):
        score, partners = scores.scores[label], []
        for counts in (scores.confusion[label], scores.confusion[:, label]):
            first = _rank_partners(counts, label)[:1]
            partners.append(
                ''.join(f'{names[n]} ({share(counts[n], counts.sum())})' for n in first)
            )
        amounts = (f'{one[label]:,}' for one in (scores.labelled, scores.predicted, scores.images))
        rows.append(
            (names[label], '-' if np.isnan(score) else f'{100 * score:.1f}', *amounts, *partners)
        )
    mistakes = 'its labels are taken for', 'its predictions lie on'
    return Table(('class', scores.class_metric, 'labelled', 'predicted', 'images', *mistakes), rows)


def tabulate_sizes(scores: SplitScores) -> Table:
    rows = [
        (
            f'{row.least} to {row.below}' if row.below else f'{row.least} and more',
            f'{row.objects:,}',
            share(row.found, row.objects),
        )
        for row in scores.by_size
    ]
    return Table(("size at the network's input", 'objects', 'found'), rows)


def make_matrix(scores: SplitScores) -> Matrix:
    confusion, classes = scores.confusion, len(scores.names)
    order, wanted = _order_classes(scores), []
    for label in order[:_MOST_IN_A_MATRIX]:
        directions = confusion[label, :-1], confusion[:-1, label]
        wanted += [
            label,
            *(n for one in directions for n in _rank_partners(one, label)[:_PARTNERS]),
        ]
    shown = sorted(list(dict.fromkeys(wanted))[:_MOST_IN_A_MATRIX], key=order.index)
    left_out = classes - len(shown)
    shown += [classes] if scores.unit == 'boxes' else []
    names = [*scores.names, _NOTHING]
    rows = [
        [
            Cell(
                confusion[given, found] / max(1, confusion[given].sum()),
                f'labelled {names[given]}, predicted {names[found]}: {confusion[given, found]:,}',
            )
            for found in shown
        ]
        for given in shown
    ]
    return Matrix([names[label] for label in shown], rows, left_out)
