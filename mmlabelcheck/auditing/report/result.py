"""The report of an audit, and its text."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Iterator, Mapping, Sequence

from mmlabelcheck.auditing.results import SplitScores, Suspect
from mmlabelcheck.core.report import Report, Table
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import agreeing, listed, plural
from mmlabelcheck.report.html import Page
from mmlabelcheck.report.lines import Line, fit_lines, plain_text
from mmlabelcheck.report.text import finding_lines, unseen
from mmlabelcheck.report.verdict import verdict

_SHOWN, _SHOWN_FOLDERS = 10, 4
_AGREEING_SCORE = 0.9


@dataclass(frozen=True, repr=False)
class AuditReport(Report):
    """The result of an audit. It prints as the text report, and is a page in a notebook.

    ``ok`` and ``to_dict()`` are for programs.
    """

    checkpoint: str = ''
    backbone: str = ''  # Without a checkpoint, these weights have made the predictions.
    tiles: int = 1  # The backbone has seen a large image in so many pieces.
    scores: Mapping[Split, SplitScores] = field(default_factory=dict)
    folders: Mapping[Split, Mapping[str, SplitScores]] = field(default_factory=dict)
    suspects: Sequence[Suspect] = ()  # The likely errors come first.
    blind: Mapping[str, str] = field(default_factory=dict)  # Each unjudged class has its reason.
    marked_fine: int = 0  # So many suspects are left out because of a review.
    page: Page | None = field(default=None, compare=False)

    @property
    def likely(self) -> list[Suspect]:
        """The suspects that are likely errors."""
        return [suspect for suspect in self.suspects if suspect.likely]

    def spell_no_alarms(self) -> str:
        if self.likely:
            return f'{plural(len(self.likely), "label")} to review'
        if self.gaps:
            return super().spell_no_alarms()
        if self.backbone:
            return 'no likely error found, though single labels may be wrong'
        return 'no cause of a bad score found, though single labels may be wrong'

    def to_dict(self) -> dict[str, Any]:
        return {
            **super().to_dict(),
            'checkpoint': self.checkpoint,
            'scores': {split: scores.to_dict() for split, scores in self.scores.items()},
            'backbone': self.backbone,
            'tiles': self.tiles,
            'folders': [
                {'split': split, 'folder': name, **scores.summarise()}
                for split, folders in self.folders.items()
                for name, scores in folders.items()
            ],
            'blind': dict(self.blind),
            'marked_fine': self.marked_fine,
            'likely': len(self.likely),
            'suspects': [suspect.to_dict() for suspect in self.suspects],
        }

    def __repr__(self) -> str:
        return plain_text(lay_out_audit(self))

    def _repr_html_(self) -> str | None:
        return self.page.embed() if self.page else None


def name_split(split: str, form: str = ' ({})') -> str:
    """Return the split in this form, or nothing for an export that has no splits."""
    return '' if split == 'files' else form.format(split)


def describe_scores(report: AuditReport) -> str:
    every = list(report.scores.values())
    parts = [f'{100 * one.mean:.1f}{name_split(one.split, " on {}")}' for one in every]
    text = f'{every[0].metric}: {", ".join(parts)}'
    if not report.backbone:
        return text
    tiles = f', in {report.tiles} tiles for each image' if report.tiles > 1 else ''
    return f'{text}, by a head on the frozen {report.backbone}{tiles}'


def tabulate_folders(report: AuditReport) -> Table | None:
    """Return the folders with the lowest score first, or None if each split has only one."""
    every = [(name, one) for folders in report.folders.values() for name, one in folders.items()]
    if len(every) <= len(report.folders):
        return None
    rows = [
        (name, scores.split, f'{scores.samples:,}', f'{100 * scores.mean:.1f}')
        for name, scores in sorted(every, key=lambda pair: pair[1].mean)
    ]
    return Table(('folder', 'split', 'images', every[0][1].metric), rows)


def count_likely(report: AuditReport) -> str:
    """Return the headline of the suspects."""
    if not (likely := report.likely):
        where = ' in the classes that were judged' if report.blind else ''
        if report.alarms:
            return f'No single label stands out{where}, but read the findings below'
        return f'No label is likely to be wrong{where}'
    images = plural(len({suspect.image for suspect in likely}), 'image')
    verb = agreeing(len(likely), 'is', 'are')
    return f'{plural(len(likely), "label")} in {images} {verb} likely to be wrong'


def lay_out_audit(report: AuditReport, notes: Sequence[str] = ()) -> Iterator[Line]:
    """``notes`` say where the other results are."""
    yield from fit_lines(_lay_out_suspects(report))
    yield Line()
    for finding in report.findings:
        yield from finding_lines(finding, '--ignore {}')
        yield Line()
    texts = [describe_scores(report), *_describe_folders(report), *unseen(report), *notes]
    if report.marked_fine:
        texts.append(f'left out {plural(report.marked_fine, "suspect")} that the review calls fine')
    yield from fit_lines(Line(text, 'dim') for text in texts)
    yield Line(verdict(report), 'bold')


def explain_no_suspects(report: AuditReport) -> str:
    if report.marked_fine:
        return 'No suspect is left.'
    agrees = all(scores.mean > _AGREEING_SCORE for scores in report.scores.values())
    why = 'agrees with all labels' if agrees else 'has not learned enough to doubt one'
    return f'No label is a suspect, since the model {why}.'


def _lay_out_suspects(report: AuditReport) -> Iterator[Line]:
    if not report.suspects:
        yield Line(explain_no_suspects(report))
        return
    likely = report.likely
    first = f'. These are the first {_SHOWN}' if len(likely) > _SHOWN else ''
    yield Line(f'{count_likely(report)}{first}{":" if likely else "."}', 'bold')
    for suspect in likely[:_SHOWN]:
        left, top, right, bottom = (round(corner) for corner in suspect.box)
        place = f'x {left}..{right}, y {top}..{bottom}'
        image = suspect.image + name_split(suspect.split)
        yield Line(f'  {suspect.score:.2f}  {image}, {place}')
        yield Line(f'        {suspect.kind}: {suspect.reason}', 'dim')
    if others := len(report.suspects) - len(likely):
        weaker = plural(others, 'weaker suspect')
        yield Line(f'--html, --csv and --format json also list {weaker}.', 'dim')


def _describe_folders(report: AuditReport) -> list[str]:
    if not (table := tabulate_folders(report)):
        return []
    parts = [f'{score} in {name}{name_split(split)}' for name, split, _, score in table.rows]
    return [f'by folder, the lowest first: {listed(parts, _SHOWN_FOLDERS)}']
