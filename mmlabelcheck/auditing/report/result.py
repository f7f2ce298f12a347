"""The report of an audit, and its text."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Iterator, Mapping, Sequence

from mmlabelcheck.auditing.results import SplitScores, Suspect
from mmlabelcheck.core.report import Report
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import plural
from mmlabelcheck.report.lines import Line, fit_lines, plain_text
from mmlabelcheck.report.text import finding_lines, unseen
from mmlabelcheck.report.verdict import verdict

_SHOWN = 10
_AGREEING_SCORE = 0.9


@dataclass(frozen=True, repr=False)
class AuditReport(Report):
    """The result of an audit. It prints as the text report.

    ``ok`` and ``to_dict()`` are for programs.
    """

    checkpoint: str = ''
    scores: Mapping[Split, SplitScores] = field(default_factory=dict)
    suspects: Sequence[Suspect] = ()  # The most doubtful come first.

    all_clear = 'no cause of a bad score found, though single labels may be wrong'

    def to_dict(self) -> dict[str, Any]:
        return {
            **super().to_dict(),
            'checkpoint': self.checkpoint,
            'scores': {split: scores.to_dict() for split, scores in self.scores.items()},
            'suspects': [suspect.to_dict() for suspect in self.suspects],
        }

    def __repr__(self) -> str:
        return plain_text(lay_out_audit(self))


def describe_scores(report: AuditReport) -> str:
    every = list(report.scores.values())
    parts = [f'{100 * scores.mean:.1f} on {scores.split}' for scores in every]
    return f'{every[0].metric}: {", ".join(parts)}'


def lay_out_audit(report: AuditReport, notes: Sequence[str] = ()) -> Iterator[Line]:
    """``notes`` say where the other results are."""
    yield from fit_lines(_lay_out_suspects(report))
    yield Line()
    for finding in report.findings:
        yield from finding_lines(finding, '--ignore {}')
        yield Line()
    texts = [describe_scores(report), *unseen(report), *notes]
    yield from fit_lines(Line(text, 'dim') for text in texts)
    yield Line(verdict(report), 'bold')


def explain_no_suspects(report: AuditReport) -> str:
    agrees = all(scores.mean > _AGREEING_SCORE for scores in report.scores.values())
    why = 'agrees with all labels' if agrees else 'has not learned enough to doubt one'
    return f'No label is a suspect, since the model {why}.'


def _lay_out_suspects(report: AuditReport) -> Iterator[Line]:
    if not (suspects := report.suspects):
        yield Line(explain_no_suspects(report))
        return
    amount = f'{min(_SHOWN, len(suspects))} of {plural(len(suspects), "suspect")}'
    yield Line(f'The labels that the model doubts most ({amount}; it can be wrong too):', 'bold')
    for suspect in suspects[:_SHOWN]:
        left, top, right, bottom = (round(corner) for corner in suspect.box)
        place = f'x {left}..{right}, y {top}..{bottom}'
        yield Line(f'  {suspect.score:.2f}  {suspect.image} ({suspect.split}), {place}')
        yield Line(f'        {suspect.kind}: {suspect.reason}', 'dim')
