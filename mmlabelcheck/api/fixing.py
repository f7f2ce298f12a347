"""Apply verified fixes until none is left, and write the result as a child config."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Sequence

from mmlabelcheck.api.session import Options, Session
from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.registry import MMENGINE, open_project, recognise
from mmlabelcheck.model.errors import CannotRun
from mmlabelcheck.model.report import INFO, Finding, Fix, Report
from mmlabelcheck.model.setting import Patch
from mmlabelcheck.model.words import listed
from mmlabelcheck.repair.child_config import Change, child_config
from mmlabelcheck.repair.output import write_atomically
from mmlabelcheck.repair.verify import combined

_MOST_ROUNDS = 25


@dataclass(frozen=True)
class Fixed:
    """What `fix` did."""

    changes: list[Change]
    written: bool
    report: Report  # of the new config, or of the old one if nothing was written


def fix(
    path: str,
    output: str,
    options: Options,
    cfg_options: Sequence[str] = (),
    choices: Sequence[str] = (),
    force: bool = False,
) -> Fixed:
    if (trainer := recognise(path)) is not MMENGINE:
        raise CannotRun(
            f'fix writes only MMEngine configs, and {path} is for {trainer.name}. '
            '`mmlabelcheck check` shows the edits to make.'
        )
    project = open_project(path, cfg_options)
    assert isinstance(project, OpenMMLabProject)
    _check_output(project, output, force)
    session = Session(project, options)
    changes = _changes(session, choices)
    if not changes and not (report := session.report()).ok:
        return Fixed([], False, report)
    given = [Change('From --cfg-options.', project.options)] if project.options else []
    base = loading.as_tree(loading.load(path))
    text = child_config(base, path, output, [*given, *changes], loading.is_lazy(path))
    write_atomically(output, text.encode())
    # The verdict is on the file as written, not on what we meant it to say.
    result = Session(open_project(output), options)
    result.scanner = session.scanner
    return Fixed(changes, True, result.report())


def _check_output(project: OpenMMLabProject, output: str, force: bool) -> None:
    if not output.endswith('.py'):
        raise CannotRun(f'the new config has to be a .py file, not {output}')
    if os.path.exists(output):
        if any(os.path.samefile(output, file) for file in project.files()):
            raise CannotRun(f'{output} is the config itself or one of its bases; choose a new name')
        if not force:
            raise CannotRun(f'{output} exists; --force replaces it')


def _changes(session: Session, choices: Sequence[str]) -> list[Change]:
    patch: Patch = {}
    changes: list[Change] = []
    offered: set[str] = set()
    tried = [patch]
    for _ in range(_MOST_ROUNDS):
        findings = [f for f in session.judgement(patch).findings if f.severity != INFO]
        offered |= {name for finding in findings for name in _names(finding)}
        steps = [(f, one) for f in findings if (one := _chosen(f, choices))]
        steps = [(f, one) for f, one in steps if combined(patch, one.patch) not in tried]
        if not steps:
            break
        finding, step = steps[0]
        patch = combined(patch, step.patch)
        tried.append(patch)
        changes.append(Change(f'{finding.rule}: {step.summary}.', step.patch))
    if unknown := [choice for choice in choices if choice not in offered]:
        have = (
            f'the choices are {listed(sorted(offered))}'
            if offered
            else 'there is nothing to choose'
        )
        raise CannotRun(f'--choose {unknown[0]} matches no reading; {have}')
    return changes


def _names(finding: Finding) -> list[str]:
    named = [one.name for one in finding.fixes if one.name]
    return named + [str(number) for number in range(1, len(named) + 1)]


def _chosen(finding: Finding, choices: Sequence[str]) -> Fix | None:
    if len(finding.fixes) == 1:
        return finding.fixes[0]
    numbered = enumerate(finding.fixes, 1)
    return next((one for n, one in numbered if one.name in choices or str(n) in choices), None)
