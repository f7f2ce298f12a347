"""The report as one self-contained page."""

from __future__ import annotations

import base64
import hashlib
import html
import os
from typing import NamedTuple, Optional, Sequence, Tuple

from mmlabelcheck.core import words
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.picture import Gallery, Picture
from mmlabelcheck.core.report import INFO, Finding, Report, Sample, Table
from mmlabelcheck.formats.common.output import write_atomically
from mmlabelcheck.report import text
from mmlabelcheck.report.chart import share_chart
from mmlabelcheck.report.name_tags import TAG_HEIGHT, place_tags
from mmlabelcheck.report.pictures import draw_thumbnail
from mmlabelcheck.report.settings import edit_rows, setting_rows
from mmlabelcheck.report.size_plots import plot_sizes
from mmlabelcheck.report.tallies import reason_texts
from mmlabelcheck.report.verdict import make_banner, verdict

Drawn = Sequence[Tuple[Sample, Optional[Picture]]]
_PER_FINDING = 4
_NO_GALLERY = Gallery()


class Page(NamedTuple):
    """A report as HTML."""

    text: str

    def write(self, path: str) -> None:
        if os.path.isfile(path) and not path.lower().endswith(('.html', '.htm')):
            raise CannotRun(f'{path} exists and is not an HTML file; choose a new name')
        write_atomically(path, self.text.encode('utf-8', 'backslashreplace'))

    def embed(self) -> str:
        """Return it in a frame, so that its styles and its script leave a notebook alone."""
        style = 'width: 100%; height: 720px; border: 0; resize: vertical'
        return (
            f'<iframe sandbox="allow-scripts allow-downloads" title="mmlabelcheck" '
            f'style="{style}" srcdoc="{html.escape(self.text)}"></iframe>'
        )


def _draw_samples(finding: Finding) -> Drawn:
    if finding.severity == INFO:
        return []
    samples = [one for sample in finding.samples[:_PER_FINDING] for one in (sample, sample.beside)]
    return [(sample, draw_thumbnail(sample)) for sample in samples if sample]


def render_report(
    report: Report,
    gallery: Gallery = _NO_GALLERY,
    tables: Sequence[tuple[str, Table]] = (),
    with_pictures: bool = True,
) -> Page:
    """``tables`` say what each dataset's stored values are trained as."""
    pictures = [_draw_samples(finding) if with_pictures else [] for finding in report.findings]
    return render_template(
        'report/report.html.jinja',
        report=report,
        findings=zip(report.findings, pictures),
        gallery=gallery,
        chart=share_chart(report.tallies),
        tables=tables,
        size_plots=plot_sizes(gallery.sizes),
    )


def render_template(name: str, report: Report, **values: object) -> Page:
    import jinja2

    def visible(value: object) -> object:
        return words.printable(value) if type(value) is str else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader('mmlabelcheck', ''),
        autoescape=True,
        finalize=visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters['zip'] = zip
    environment.globals.update(
        text=text,
        place_tags=place_tags,
        tag_height=TAG_HEIGHT,
        setting_rows=setting_rows,
        edit_rows=edit_rows,
        words=words,
        reason_texts=reason_texts,
    )
    template = environment.get_template(name)
    banner = make_banner(report)
    page = template.render(report=report, verdict=verdict(report), banner=banner, **values)
    # The page's policy lets only its own script run, which stands at the end.
    script = page.rpartition('<script type="module">')[2].rpartition('</script>')[0]
    checksum = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Page(page.replace('sha256-SCRIPT', f'sha256-{checksum}', 1))
