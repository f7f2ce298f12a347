"""Choose and draw the pictures of the HTML report."""

from __future__ import annotations

import os
from typing import NamedTuple

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.picture import Gallery
from mmlabelcheck.core.report import INFO, Finding, Report, Table
from mmlabelcheck.engine.session import Session
from mmlabelcheck.formats.common.output import write_atomically
from mmlabelcheck.labels.encodings.mask_group import mask_groups
from mmlabelcheck.report.gallery import MOST_EXAMPLES, class_gallery
from mmlabelcheck.report.html import Drawn, page
from mmlabelcheck.report.pictures import thumbnail
from mmlabelcheck.rules.masks.wording import value_table

_PER_FINDING = 4
_FOR_A_STOP = 12  # examples, since a job that is stopped has little time to draw


class Page(NamedTuple):
    """A report as HTML."""

    text: str

    def write(self, path: str) -> None:
        if os.path.isfile(path) and not path.lower().endswith(('.html', '.htm')):
            raise CannotRun(f'{path} exists and is not an HTML file; choose a new name')
        write_atomically(path, self.text.encode('utf-8', 'backslashreplace'))


def render_page(session: Session, report: Report) -> Page:
    pictures = [_pictures(finding) for finding in report.findings]
    gallery = Gallery() if report.about else _gallery(session, report)
    return Page(page(report, pictures, gallery, _label_tables(session.evidence())))


def render_findings(report: Report, with_pictures: bool = True) -> Page:
    """All that a report can show without its session."""
    pictures = [_pictures(finding) if with_pictures else [] for finding in report.findings]
    return Page(page(report, pictures, Gallery(), ()))


def _gallery(session: Session, report: Report) -> Gallery:
    evidence, observer = session.evidence(), session.observing.observer
    in_a_job = bool(observer and observer.project.job)
    most = _FOR_A_STOP if in_a_job else MOST_EXAMPLES
    gallery = class_gallery(evidence, report.tallies, session.scanner.workers, most)
    # After an error in the files, running the pipeline may take long, or crash.
    if in_a_job or not observer or not session.observing.extremes or 'train' not in report.tallies:
        return gallery
    return gallery._replace(augmented=observer.augmented())


def _pictures(finding: Finding) -> Drawn:
    if finding.severity == INFO:
        return []
    samples = [one for sample in finding.samples[:_PER_FINDING] for one in (sample, sample.beside)]
    return [(sample, thumbnail(sample)) for sample in samples if sample]


def _label_tables(evidence: Evidence) -> list[tuple[str, Table]]:
    tables = [
        (outcome.source.key, value_table(group.only([outcome])))
        for group in mask_groups(evidence)
        for outcome in group.distinct
        if outcome.pixels
    ]
    for box in evidence.boxes:
        rows = []
        for index, category in enumerate(box.data.categories[:200]):
            own = box.data.category == index
            label = int(box.label[own].max(initial=-1))
            names = box.source.classes.names or ()
            if label < 0:
                meaning = 'dropped' if own.any() else 'no boxes'
            else:
                meaning = repr(names[label]) if label < len(names) else f'label {label}'
            rows.append((repr(category.name), meaning, f'{int((own & box.trains).sum()):,}'))
        if rows:
            tables.append((box.source.key, Table(('in the files', 'trained as', 'boxes'), rows)))
    return tables
