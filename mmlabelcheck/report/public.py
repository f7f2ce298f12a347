"""The report that a program gets."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mmlabelcheck.core import report
from mmlabelcheck.report.lines import plain_text
from mmlabelcheck.report.text import report_lines

if TYPE_CHECKING:
    from mmlabelcheck.report.html import Page


def is_in_a_notebook() -> bool:
    return 'ipykernel' in sys.modules


@dataclass(frozen=True, repr=False)
class Report(report.Report):
    """The result of a check. It prints as the text report, and shows as a page in a notebook.

    ``ok`` and ``to_dict()`` are for programs.
    """

    page: Page | None = field(default=None, compare=False)  # It has the gallery too.

    def __repr__(self) -> str:
        return plain_text(report_lines(self))

    def _repr_html_(self) -> str:
        from mmlabelcheck.report.html import render_report

        return (self.page or render_report(self)).embed()
