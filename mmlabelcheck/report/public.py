"""The report that a program gets."""

from __future__ import annotations

import html

from mmlabelcheck.core import report
from mmlabelcheck.report.lines import plain_text
from mmlabelcheck.report.text import report_lines


class Report(report.Report):
    """The result of a check. It prints as the text report, and shows as a page in a notebook.

    ``ok`` and ``to_dict()`` are for programs.
    """

    def __repr__(self) -> str:
        return plain_text(report_lines(self))

    def _repr_html_(self) -> str:
        from mmlabelcheck.report.html import render_report

        # In a frame, so that its styles leave the notebook alone.
        style = (
            f'width: 100%; height: {640 if self.findings else 420}px; border: 0; resize: vertical'
        )
        page = html.escape(render_report(self).text)
        return f'<iframe sandbox title="mmlabelcheck" style="{style}" srcdoc="{page}"></iframe>'
