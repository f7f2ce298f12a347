"""The report as one self-contained page."""

from __future__ import annotations

from typing import Optional, Sequence, Tuple

from mmlabelcheck.model import words
from mmlabelcheck.model.picture import Gallery, Picture
from mmlabelcheck.model.report import Report, Sample, Table
from mmlabelcheck.render import text
from mmlabelcheck.render.chart import share_chart
from mmlabelcheck.render.settings import edit_rows, setting_rows
from mmlabelcheck.render.tallies import reason_texts
from mmlabelcheck.render.verdict import verdict

Drawn = Sequence[Tuple[Sample, Optional[Picture]]]


def page(
    report: Report, pictures: Sequence[Drawn], gallery: Gallery, tables: Sequence[tuple[str, Table]]
) -> str:
    """``pictures`` has an entry for each finding."""
    import jinja2

    def visible(value: object) -> object:
        return words.printable(value) if type(value) is str else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader('mmlabelcheck', 'render'),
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
