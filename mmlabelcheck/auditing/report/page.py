"""The page on which a person reviews the suspects."""

from __future__ import annotations

import hashlib
import os
from typing import Iterable, NamedTuple, Sequence

from mmlabelcheck.auditing.report.result import (
    AuditReport,
    count_likely,
    describe_scores,
    explain_no_suspects,
    tabulate_folders,
)
from mmlabelcheck.auditing.report.scenes import Place, Scene
from mmlabelcheck.auditing.report.score_tables import make_matrix, tabulate_classes, tabulate_sizes
from mmlabelcheck.auditing.results import Suspect
from mmlabelcheck.core.review import ReviewRow
from mmlabelcheck.core.words import printable
from mmlabelcheck.formats.common.spreadsheet import NOT_READ_AS_TEXT
from mmlabelcheck.formats.review import COLUMNS, TEXTS, name_cells
from mmlabelcheck.report.html import Page, render_template


class Question(NamedTuple):
    """What the reviewer is asked, and the words for the two verdicts."""

    text: str
    wrong: str
    fine: str


_QUESTIONS = {
    'wrong-class': Question(
        'Is this {given}?', 'No, it is another class', 'Yes, the label is fine'
    ),
    'missing': Question(
        'Is there an object that lacks its label?', 'Yes, it is missing', 'No, nothing is missing'
    ),
    'spurious': Question(
        'Is there really {given}?', 'No, it is not there', 'Yes, the label is fine'
    ),
    'misplaced': Question('Does the label fit its object?', 'No, it lies wrong', 'Yes, it fits'),
}


class Card(NamedTuple):
    """One suspect that has pictures."""

    suspect: Suspect
    scene: int
    place: Place
    question: Question


def is_audit_page(content: bytes) -> bool:
    return b'<title>mmlabelcheck audit: ' in content[:1000]


def render_audit(
    report: AuditReport, rows: Sequence[ReviewRow], scenes: Sequence[Scene], images: Iterable[str]
) -> Page:
    """``rows`` begin with those of the suspects. ``images`` are the paths of the whole dataset."""
    places = {
        one: (n, place) for n, scene in enumerate(scenes) for one, place in scene.places.items()
    }
    cards = [Card(one, *places[one], _ask(one)) for one in report.suspects if one in places]
    suspects = [card.suspect for card in cards]
    review = dict(
        columns=COLUMNS,
        texts=TEXTS,
        notText=NOT_READ_AS_TEXT.pattern,
        rows=list(map(name_cells, rows)),
        folders=_name_folders(images),
    )
    return render_template(
        'auditing/report/audit.html.jinja',
        report=report,
        headline=count_likely(report) if report.suspects else explain_no_suspects(report),
        folders=tabulate_folders(report),
        summary=describe_scores(report),
        scenes=scenes,
        cards=cards,
        review=review,
        classes=list(dict.fromkeys(name for one in report.scores.values() for name in one.names)),
        filters={
            'class': sorted({n for one in suspects for n in (one.given, one.suggested) if n}),
            'kind': sorted({one.kind for one in suspects}),
            'split': sorted({one.split for one in suspects}),
        },
        sections=[
            (scores, tabulate_classes(scores), tabulate_sizes(scores), make_matrix(scores))
            for scores in report.scores.values()
        ],
    )


def _ask(suspect: Suspect) -> Question:
    question = _QUESTIONS[suspect.kind]
    return question._replace(text=question.text.format(given=repr(suspect.given)))


def _name_folders(images: Iterable[str]) -> dict[str, str]:
    """Return a name for each folder, under which the browser keeps the verdicts on its images.

    All local pages share one storage. So the name tells projects apart, without showing a path.
    """
    folders = {path[: len(path) - len(os.path.basename(path))] for path in images}
    return {
        printable(folder): hashlib.sha256(os.fsencode(os.path.abspath(folder))).hexdigest()[:12]
        for folder in sorted(folders)
    }
