"""The report as one self-contained page."""

from __future__ import annotations

from typing import Optional, Sequence, Tuple

from mmlabelcheck.core import words
from mmlabelcheck.core.picture import Gallery, Picture
from mmlabelcheck.core.report import Report, Sample, Table
from mmlabelcheck.report import text
from mmlabelcheck.report.chart import share_chart
from mmlabelcheck.report.settings import edit_rows, setting_rows
from mmlabelcheck.report.tallies import reason_texts
from mmlabelcheck.report.verdict import verdict

Drawn = Sequence[Tuple[Sample, Optional[Picture]]]


def page(
    report: Report, pictures: Sequence[Drawn], gallery: Gallery, tables: Sequence[tuple[str, Table]]
) -> str:
    """``pictures`` has an entry for each finding."""
    import jinja2

    def visible(value: object) -> object:
        return words.printable(value) if type(value) is str else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader('mmlabelcheck', 'report'),
        autoescape=True,
        finalize=visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template('report.html.jinja').render(
        report=report,
        findings=zip(report.findings, pictures),
        gallery=gallery,
        chart=share_chart(report.tallies),
        tables=tables,
        text=text,
        verdict=verdict(report),
        setting_rows=setting_rows,
        edit_rows=edit_rows,
        words=words,
        reason_texts=reason_texts,
    )
