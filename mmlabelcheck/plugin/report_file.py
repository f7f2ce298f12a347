"""mmlabelcheck.json under a job's work_dir: all that the job's checks have found so far.

Any process of the job may add to it, so each addition is merged with what is on disk.
"""

from __future__ import annotations

import json
import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, Dict

from filelock import FileLock

from mmlabelcheck.core.report import SEVERITIES, Finding, Report
from mmlabelcheck.formats.common.output import write_atomically

_Json = Dict[str, Any]  # as Report.to_dict() gives it
_LISTS = ('findings', 'gaps', 'checked', 'not_checked', 'best_scores')


@dataclass(frozen=True)
class ReportFile:
    """The JSON report of one job, and the HTML page beside it."""

    work_dir: str

    @property
    def json_path(self) -> str:
        return os.path.join(self.work_dir, 'mmlabelcheck.json')

    @property
    def html_path(self) -> str:
        return os.path.join(self.work_dir, 'mmlabelcheck.html')

    def clear(self) -> None:
        """Remove what an earlier run has left."""
        for path in (self.json_path, self.html_path):
            with suppress(FileNotFoundError):
                os.remove(path)

    def add(self, report: Report, outdated: Report | None = None) -> None:
        """``outdated`` is an earlier report of the same check, which this one replaces."""
        with ExitStack() as stack:
            with suppress(NotImplementedError, OSError):  # Not every storage offers locks.
                stack.enter_context(FileLock(os.path.join(self.work_dir, '.mmlabelcheck.lock'), 10))
            document = report.to_dict()
            with suppress(FileNotFoundError), open(self.json_path, 'rb') as file:
                known = _subtract(json.load(file), (outdated or Report()).to_dict())
                document = _merge(known, document)
            write_atomically(self.json_path, json.dumps(document, indent=1).encode())

    def add_finding(self, finding: Finding) -> None:
        """One about a sample of the running job. Failing to write it must not hide its error."""
        with suppress(OSError, ValueError):
            self.add(Report(findings=(finding,)))


def _subtract(document: _Json, part: _Json) -> _Json:
    rest = dict(document, silenced=document['silenced'] - part['silenced'])
    for name in ('coverage', 'labels'):
        rest[name] = {split: one for split, one in rest[name].items() if split not in part[name]}
    for name in _LISTS:
        rest[name] = [item for item in rest[name] if item not in part[name]]
    return rest


def _merge(old: _Json, new: _Json) -> _Json:
    merged = dict(old)
    for name in ('coverage', 'labels'):
        merged[name] = {**old[name], **new[name]}
    for name in _LISTS:
        merged[name] = old[name] + [item for item in new[name] if item not in old[name]]
    merged['silenced'] += new['silenced']
    merged['findings'].sort(key=lambda finding: SEVERITIES.index(finding['severity']))
    if new['coverage']:  # a rule is unused only if no check of the labels had a use for it
        before = old['unused_ignores'] if old['coverage'] else new['unused_ignores']
        merged['unused_ignores'] = [name for name in new['unused_ignores'] if name in before]
    return merged
