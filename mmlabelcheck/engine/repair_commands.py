"""Repairs in the words of one project's command line."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Sequence

from mmlabelcheck.core.paths import shorten_path
from mmlabelcheck.core.report import Conversion, Finding, Fix
from mmlabelcheck.core.shell import make_path_argument, shell
from mmlabelcheck.core.words import listed
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.rules.files.export_changed import EXPORT_CHANGED

_SAYS_LITTLE_ALONE = ('type', 'seg')  # the key before it is named with it


@dataclass(frozen=True)
class Commands:
    """Spells the repairs of one check."""

    project: Project
    ignored: Sequence[str] = ()
    config_only: bool = False
    writable: Sequence[str] = ()

    def spelled_out(self, finding: Finding) -> Finding:
        # The conversions of a finding are carried out together, or not at all.
        doubt = next((one.doubt for one in finding.conversions if one.doubt), '')
        return replace(
            finding,
            notes=(*finding.notes, *self._advise_update(finding)),
            fixes=tuple(self._fix(one, len(finding.fixes) > 1) for one in finding.fixes),
            conversions=tuple(
                self._conversion(replace(one, doubt=doubt), finding.rule)
                for one in finding.conversions
            ),
        )

    def _advise_update(self, finding: Finding) -> list[str]:
        # A finding about an outdated copy brings its own advice, since no update would help.
        if finding.rule != EXPORT_CHANGED.name or finding.notes:
            return []
        command = shell(
            ['mmlabelcheck', 'update', make_path_argument(self.project.path or 'CONFIG')]
        )
        return [f'Run `{command}`. It keeps the splits, the class ids and your edits.']

    def fix(self, *options: str) -> str | None:
        """None where `fix` cannot take this config."""
        arguments = self.project.command_line()
        if not arguments:
            return None
        config, *cfg_options = arguments
        output = config.rpartition('.')[0] + '_fixed.py'
        words = [
            'mmlabelcheck',
            'fix',
            make_path_argument(config),
            '-o',
            make_path_argument(output),
        ]
        for name in self.ignored:
            words += ['--ignore', name]
        for folder in self.writable:
            words += ['--writable', make_path_argument(shorten_path(folder))]
        if self.config_only:
            words.append('--config-only')
        return shell([*words, *options, *cfg_options])

    def _fix(self, fix: Fix, competes: bool) -> Fix:
        choice = ['--choose', fix.name] if competes or fix.doubt else []
        choice += ['--deep'] if fix.needs_model else []
        return replace(
            fix,
            summary=full_title(fix),
            before=tuple(filter(None, map(self.project.current, fix.patch))),
            cfg_options=self.project.cfg_options(fix.patch),
            command=self.fix(*choice) or self.project.command_with(fix.patch),
        )

    def _conversion(self, one: Conversion, rule: str) -> Conversion:
        paths = make_path_argument(one.source), make_path_argument(one.destination)
        words = ['mmlabelcheck', 'convert', *paths, *one.options]
        if config := self.project.command_line():
            words += ['--config', *config]
        name = one.name or rule
        choice = ['--choose', name] if one.doubt else []
        return replace(
            one,
            name=name,
            command=shell(words),
            cfg_options=self.project.cfg_options(one.patch),
            fix_command=self.fix('--convert', *choice) if one.patch else None,
        )


def full_title(fix: Fix) -> str:
    """Its summary, with every kind of setting that it changes."""
    names = dict.fromkeys(map(_setting_name, fix.patch))
    unsaid = [name for name in names if not re.search(rf'\b{re.escape(name)}\b', fix.summary)]
    if not unsaid:
        return fix.summary
    also = 'also changes' if len(unsaid) < len(names) else 'changes'
    return f'{fix.summary} ({also} {listed(unsaid, len(unsaid))})'


def _setting_name(key: str) -> str:
    parts = [part for part in key.split('.') if not part.isdigit()]
    return '.'.join(parts[-2:]) if parts[-1] in _SAYS_LITTLE_ALONE else parts[-1]
