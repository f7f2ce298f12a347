"""A report as Markdown, and as the commands with which GitHub Actions marks a line."""

from __future__ import annotations

import os
import re
from typing import Iterable, Iterator, Mapping

from mmlabelcheck.core.paths import is_library_file, make_relative
from mmlabelcheck.core.report import INFO, Finding, Report
from mmlabelcheck.core.words import printable
from mmlabelcheck.report.lines import Line, plain_text
from mmlabelcheck.report.text import finding_lines, unseen
from mmlabelcheck.report.verdict import make_banner, verdict

_SILENCE = '--ignore {}'


def _select(report: Report, show_info: bool) -> list[Finding]:
    return [finding for finding in report.findings if show_info or finding.severity != INFO]


def render_markdown(report: Report, show_info: bool) -> Iterator[str]:
    """Yield its lines. All names stand in code blocks, where they can be no link and no mention."""
    yield f'### mmlabelcheck: {make_banner(report).headline}'
    yield from _fence(map(Line, [report.subject, verdict(report), *unseen(report)]))
    for finding in _select(report, show_info):
        yield f'**{finding.severity.capitalize()}** `{finding.rule}`'
        yield from _fence(finding_lines(finding, _SILENCE))


def _fence(lines: Iterable[Line]) -> list[str]:
    text = plain_text(lines)
    fence = '`' * max([3, *(len(run) + 1 for run in re.findall('`+', text))])
    return ['', f'{fence}text', *text.split('\n'), fence, '']


def render_github(report: Report, show_info: bool) -> Iterator[str]:
    """Yield its lines. Each is one of our commands, so that no name can start another."""
    for finding in _select(report, show_info):
        kind = 'notice' if finding.severity == INFO else finding.severity
        properties = {**_locate(finding, report.subject), 'title': finding.rule}
        yield _spell_command(kind, properties, plain_text(finding_lines(finding, _SILENCE)))
    summary = plain_text(map(Line, [f'{report.subject}: {verdict(report)}', *unseen(report)]))
    yield _spell_command('notice', {'title': 'mmlabelcheck'}, summary)


def _locate(finding: Finding, config: str) -> dict[str, object]:
    """Return the first line that the user has written, or else the config as a whole."""
    own = [one for one in finding.config if one.file and one.line and not is_library_file(one.file)]
    file = own[0].file if own else config
    # GitHub wants the path from the root of the repository, also where a step runs in a subfolder.
    root = os.environ.get('GITHUB_WORKSPACE') or os.getcwd()
    path = make_relative(file or '.', root).replace(os.sep, '/')
    return dict(file=path, line=own[0].line) if own else dict(file=path)


def _spell_command(kind: str, properties: Mapping[str, object], message: str) -> str:
    def escape(text: str, characters: str) -> str:
        return re.sub(characters, lambda match: f'%{ord(match[0]):02X}', text)

    pairs = (f'{key}={escape(printable(str(one)), "[%:,]")}' for key, one in properties.items())
    return f'::{kind} {",".join(pairs)}::' + escape(message, '[%\n]')
