"""The page on which a person reviews the suspects."""

from __future__ import annotations

import hashlib
from typing import NamedTuple, Sequence

import numpy as np

from mmlabelcheck.auditing.report.crops import Crops
from mmlabelcheck.auditing.report.result import (
    AuditReport,
    count_likely,
    describe_scores,
    explain_no_suspects,
    tabulate_folders,
)
from mmlabelcheck.auditing.report.review_table import COLUMNS, spell_row, spell_suspect
from mmlabelcheck.auditing.results import SplitScores, Suspect
from mmlabelcheck.core.report import Table
from mmlabelcheck.core.words import share
from mmlabelcheck.report.html import Page, render_template

_MOST_IN_A_MATRIX = 30


class Cell(NamedTuple):
    """One entry of a confusion matrix."""

    share: float  # This is its share of the row.
    title: str


class Matrix(NamedTuple):
    """A confusion matrix, or the part of it with the most mistakes."""

    names: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    left_out: int


def is_audit_page(content: bytes) -> bool:
    return b'<title>mmlabelcheck audit: ' in content[:1000]


def render_audit(report: AuditReport, drawn: Sequence[tuple[Suspect, Crops]]) -> Page:
    suspects = [suspect for suspect, _ in drawn]
    rows = list(map(spell_suspect, suspects))
    return render_template(
        'auditing/report/audit.html.jinja',
        report=report,
        headline=count_likely(report) if report.suspects else explain_no_suspects(report),
        folders=tabulate_folders(report),
        summary=describe_scores(report),
        cards=[(*pair, row) for pair, row in zip(drawn, rows)],
        csv_header=spell_row(COLUMNS),
        # The browser keeps the ticks under this name, so that another audit does not inherit them.
        audit_id=hashlib.sha256(ascii(rows).encode()).hexdigest()[:16],
        filters={
            'class': sorted({n for one in suspects for n in (one.given, one.suggested) if n}),
            'kind': sorted({one.kind for one in suspects}),
            'split': sorted({one.split for one in suspects}),
        },
        sections=[
            (scores, _tabulate_classes(scores), _tabulate_sizes(scores), _make_matrix(scores))
            for scores in report.scores.values()
        ],
    )


def _tabulate_classes(scores: SplitScores) -> Table:
    columns = scores.names, scores.scores, scores.labelled, scores.predicted, scores.images
    rows = [
        (name, '-' if np.isnan(score) else f'{100 * score:.1f}', *(f'{n:,}' for n in counts))
        for name, score, *counts in zip(*columns)
    ]
    return Table(('class', scores.class_metric, 'labelled', 'predicted', 'images'), rows)


def _tabulate_sizes(scores: SplitScores) -> Table:
    rows = [
        (
            f'{row.least} to {row.below}' if row.below else f'{row.least} and more',
            f'{row.objects:,}',
            share(row.found, row.objects),
        )
        for row in scores.by_size
    ]
    return Table(("size at the network's input", 'objects', 'found'), rows)


def _make_matrix(scores: SplitScores) -> Matrix:
    confusion, classes = scores.confusion, len(scores.names)
    mistakes = scores.labelled + scores.predicted - 2 * confusion.diagonal()[:-1]
    shown = sorted(np.argsort(-mistakes, kind='stable')[:_MOST_IN_A_MATRIX].tolist())
    left_out = classes - len(shown)
    shown += [classes] if scores.unit == 'boxes' else []
    names = [*scores.names, '(nothing)']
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
