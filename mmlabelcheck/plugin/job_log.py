"""What the hook tells a running job: its log, the files under work_dir, and the error's text."""

from __future__ import annotations

import logging
from contextlib import contextmanager
from typing import TYPE_CHECKING, Callable, Iterator, Sequence

from mmlabelcheck.core.debugging import bug_text
from mmlabelcheck.core.errors import CannotRun, LabelCheckError
from mmlabelcheck.core.report import Finding, Report
from mmlabelcheck.core.shell import make_path_argument, shell
from mmlabelcheck.core.words import printable
from mmlabelcheck.plugin.report_file import ReportFile
from mmlabelcheck.report.lines import plain_text
from mmlabelcheck.report.text import (
    describe_checked,
    finding_lines,
    report_lines,
    shorten_notes,
    summary_lines,
    unseen,
)
from mmlabelcheck.report.verdict import coverage_text, verdict

if TYPE_CHECKING:
    from mmengine.runner import Runner

    from mmlabelcheck.report.html import Page

SILENCE = "dict(type='LabelSanityHook', ignore=['{}'])"
_MOST_LINES_OF_NOTES = 2
_HEADLINE = 'mmlabelcheck has stopped the run'


def describe_failure(error: Exception) -> str:
    """Why we could not check something. MMLABELCHECK_DEBUG raises a bug instead."""
    return str(error) if isinstance(error, CannotRun) else bug_text(error)


@contextmanager
def log_failure(runner: Runner, what: str) -> Iterator[None]:
    """A bug of ours never ends a job."""
    try:
        yield
    except LabelCheckError:
        raise
    except Exception as error:
        runner.logger.warning(f'mmlabelcheck: not checked: {what}; {describe_failure(error)}')


def write_report(runner: Runner, report: Report, outdated: Report | None = None) -> list[str]:
    """A line that says where it is. Failing to write it does not change the verdict."""
    file = ReportFile(runner.work_dir)
    with log_failure(runner, 'whether the report could be written'):
        file.add(report, outdated)
        return [f'report: {file.json_path}']
    return []


def _format_report(report: Report, written: Sequence[str]) -> str:
    return '\n'.join([plain_text(report_lines(report, silence=SILENCE)), *written])


def log_progress(runner: Runner, report: Report, written: Sequence[str]) -> None:
    """For a run that starts before its check has ended."""
    parts = ['mmlabelcheck: the check goes on beside the job', coverage_text(report), *written]
    runner.logger.info('; '.join(filter(None, parts)))


def log_early_errors(runner: Runner, errors: Sequence[Finding]) -> None:
    """For a run that waits for the repairs, and then stops."""
    text = plain_text(summary_lines(errors))
    runner.logger.error(f'mmlabelcheck: the run will stop, once the repairs are tried:\n{text}')


def log_report(
    runner: Runner, report: Report, written: Sequence[str], with_findings: bool = True
) -> None:
    """For a run that goes on. A clean one gets a few lines."""
    config = getattr(runner.cfg, 'filename', None) or 'CONFIG'
    page = ['mmlabelcheck', 'check', make_path_argument(str(config)), '--html', 'report.html']
    ending = [*written, f'to see the data: {shell(page)}']
    if report.gaps or (report.alarms and with_findings):
        runner.logger.warning(f'mmlabelcheck:\n{_format_report(report, ending)}')
        return
    notes = shorten_notes(unseen(report), _MOST_LINES_OF_NOTES, 'the report')
    lines = [f'mmlabelcheck: {verdict(report)}', *describe_checked(report), *notes, *ending]
    runner.logger.info('\n  '.join(map(printable, lines)))


def log_finding(runner: Runner, finding: Finding) -> None:
    """Log a warning that the running job has shown, and add it to the report."""
    runner.logger.warning(f'mmlabelcheck:\n{plain_text(finding_lines(finding, SILENCE))}')
    ReportFile(runner.work_dir).add_finding(finding)


def log_stop(runner: Runner, text: str) -> None:
    """The exception shows it on the terminal, so only the log file needs it from the logger."""
    logger = runner.logger
    message = f'mmlabelcheck:\n{text}'
    record = logger.makeRecord(
        logger.name, logging.ERROR, __file__, 0, message, (), None, 'log_stop'
    )
    for handler in logger.handlers:
        if isinstance(handler, logging.FileHandler):
            handler.handle(record)


def make_stop_error(
    runner: Runner,
    report: Report,
    draw: Callable[[], Page] | None = None,
    outdated: Report | None = None,
) -> LabelCheckError:
    """The message is in the log before any picture is drawn."""
    text = _format_report(report, write_report(runner, report, outdated))
    log_stop(runner, text)
    with log_failure(runner, 'whether the page could be written'):
        if draw:
            path = ReportFile(runner.work_dir).html_path
            draw().write(path)
            text += f'\nas a web page: {path}'
    return LabelCheckError(f'{_HEADLINE}\n\n{text}')


def make_short_stop_error(runner: Runner, stoppers: Sequence[Finding]) -> LabelCheckError:
    """For the ranks other than 0. A launcher may show the error of any one of them alone."""
    where = f'The fixes are in the log of rank 0, and in {ReportFile(runner.work_dir).json_path}'
    return LabelCheckError(f'{_HEADLINE}\n\n{plain_text(summary_lines(stoppers))}\n{where}')
