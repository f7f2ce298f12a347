"""Repairs in the words of one project's command line."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from mmlabelcheck.hosts.base import Project
from mmlabelcheck.model.report import Conversion, Finding, Fix
from mmlabelcheck.model.words import shell


def spelled_out(finding: Finding, project: Project) -> Finding:
    def fix(one: Fix) -> Fix:
        before = tuple(filter(None, map(project.current, one.patch)))
        return replace(one, before=before, cfg_options=project.cfg_options(one.patch))

    def conversion(one: Conversion) -> Conversion:
        words = ['mmlabelcheck', 'convert', _path(one.source), _path(one.destination), *one.options]
        if config := project.command_line():
            words += ['--config', *config]
        return replace(one, command=shell(words), cfg_options=project.cfg_options(one.patch))

    return replace(
        finding,
        fixes=tuple(map(fix, finding.fixes)),
        conversions=tuple(map(conversion, finding.conversions)),
    )


def fix_command(project: Project, ignored: Sequence[str], config_only: bool) -> str | None:
    """None where `fix` cannot take this config."""
    arguments = project.command_line()
    if not arguments:
        return None
    config, *cfg_options = arguments
    output = config.rpartition('.')[0] + '_fixed.py'
    words = ['mmlabelcheck', 'fix', _path(config), '-o', _path(output)]
    for name in ignored:
        words += ['--ignore', name]
    if config_only:
        words.append('--config-only')
    return shell([*words, *cfg_options])


def _path(path: str) -> str:
    return f'./{path}' if path.startswith('-') else path
