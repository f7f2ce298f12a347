"""Apply verified fixes until none is left, and write the result as a child config."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Sequence

from mmlabelcheck.commands.convert.contents import convert_by_contents
from mmlabelcheck.commands.convert.steps import Request, convert_document, convert_folder
from mmlabelcheck.commands.fix.child_config import Change, child_config
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.recipes import CocoRecipe, ContentRecipe
from mmlabelcheck.core.report import INFO, Conversion, Finding, Fix, Report, Table
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.words import listed
from mmlabelcheck.engine.fix_trials import FixTrial, name_changed_code
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.repair_commands import full_title
from mmlabelcheck.engine.session import Session
from mmlabelcheck.engine.verify import combine_patches
from mmlabelcheck.formats.common.output import write_atomically
from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.registry import MMENGINE, open_project, recognise
from mmlabelcheck.labels.patches import merge_patches
from mmlabelcheck.rules.trains import tabulate_training
from mmlabelcheck.scan.scanner import Share

_MOST_ROUNDS = 25


@dataclass(frozen=True)
class Fixed:
    """What `fix` did."""

    changes: list[Change]
    written: bool
    report: Report  # of the new config, or of the old one if nothing was written
    notes: Sequence[str] = ()  # about the conversions
    trains: Table | None = None
    failed: bool = False  # A conversion, or the real code, has failed. The notes say why.

    @property
    def awaits_a_choice(self) -> bool:
        """Whether it is still open what the labels mean."""
        return any(len(finding.fixes) > 1 for finding in self.report.alarms)


def fix(
    path: str,
    output: str,
    options: Options,
    cfg_options: Sequence[str] = (),
    choices: Sequence[str] = (),
    force: bool = False,
    convert: bool = False,
    imports: Sequence[str] = (),
) -> Fixed:
    if (trainer := recognise(path)) is not MMENGINE:
        raise _refusal(path, trainer.name)
    project = open_project(path, cfg_options, imports=imports)
    if not isinstance(project, OpenMMLabProject):
        raise _refusal(path, 'MMSegmentation 0.x or MMDetection 2.x')
    _check_output(project, output, force)
    session = Session(project, options)
    session.tries_fixes_on_the_model = True
    folder = os.path.splitext(output)[0] + '_labels'
    repairs = Repairs(session, choices, folder if convert else None, force)
    changes = repairs.run()
    if not changes:
        unchanged = Fixed([], False, session.report(), repairs.notes, failed=repairs.has_failed)
        if not unchanged.report.ok or unchanged.awaits_a_choice:
            return unchanged
    given = [Change('From --cfg-options.', project.options)] if project.options else []
    base = loading.make_tree(loading.load(path))
    text = child_config(base, path, output, [*given, *changes], loading.is_lazy(path))
    write_atomically(output, text.encode())
    # The verdict is on the file as written, not on what we meant it to say.
    result = Session(open_project(output, imports=imports), replace(options, deep=False))
    result.scanner.absorb(Share(session.scanner.results))
    trains = next(iter(tabulate_training(result.evidence()).values()), None)
    trial = session.try_patch(repairs.patch)
    notes = [*repairs.notes, *_describe_trial(trial, repairs.patch)]
    return Fixed(changes, True, result.report(), notes, trains, failed=bool(trial.crash))


def _describe_trial(trial: FixTrial, patch: Patch) -> list[str]:
    part = name_changed_code(patch)
    if trial.crash:
        return [
            f'with these changes, {trial.why}',
            '`mmlabelcheck check --deep` looks for the cause',
        ]
    if trial.untried:
        return [f'these changes were not tried on {part}; {trial.why}']
    return [f'{part} was run with these changes, and has passed'] if part else []


def _refusal(path: str, trainer: str) -> CannotRun:
    return CannotRun(
        f'fix writes only MMEngine configs, and {path} is for {trainer}. '
        '`mmlabelcheck check` shows the edits to make.'
    )


def _check_output(project: OpenMMLabProject, output: str, force: bool) -> None:
    if not output.endswith('.py'):
        raise CannotRun(f'the new config has to be a .py file, not {output}')
    if os.path.exists(output):
        if any(os.path.samefile(output, file) for file in project.files()):
            raise CannotRun(f'{output} is the config itself or one of its bases; choose a new name')
        if not force:
            raise CannotRun(f'{output} exists; --force replaces it')


class Repairs:
    """Takes one step at a time, since each can change what the others should be."""

    def __init__(
        self,
        session: Session,
        choices: Sequence[str],
        folder: str | None,
        force: bool,
        by_contents: bool = True,
    ) -> None:
        """``folder`` is for converted labels, and None where none may be written."""
        self.by_contents = by_contents  # whether labels may be moved, renamed or left out
        self.session, self.choices, self.folder, self.force = session, choices, folder, force
        self.patch: Patch = {}
        self.notes: list[str] = []
        self.has_failed = False
        self._patches_tried: list[Patch] = [{}]
        self._conversions_tried: list[object] = []
        self._destinations: set[str] = set()
        self._offered: set[str] = set()

    def run(self) -> list[Change]:
        changes = []
        for _ in range(_MOST_ROUNDS):
            findings = self.session.judgement(self.patch).findings
            alarms = [finding for finding in findings if finding.severity != INFO]
            self._offered.update(name for finding in alarms for name in _choices_of(finding))
            change = self._next_fix(alarms) or self._next_conversion(alarms)
            if change is None:
                break
            self.patch = combine_patches(self.patch, change.patch)
            self._patches_tried.append(self.patch)
            changes.append(change)
        self._refuse_unknown_choices()
        return changes

    def _next_fix(self, findings: Sequence[Finding]) -> Change | None:
        for finding in findings:
            fix = _chosen(finding, self.choices)
            if fix and combine_patches(self.patch, fix.patch) not in self._patches_tried:
                return Change(f'{finding.rule}: {full_title(fix)}.', fix.patch)
        return None

    def _next_conversion(self, findings: Sequence[Finding]) -> Change | None:
        for finding in findings if self.folder else ():
            conversions, chosen = finding.conversions, finding.rule in self.choices
            identity = [(one.source, one.options) for one in conversions]
            wanted = all(one.patch and (one.automatic or chosen) for one in conversions)
            wanted &= self.by_contents or not any(
                isinstance(one.recipe, ContentRecipe) or getattr(one.recipe, 'rename', ())
                for one in conversions
            )
            if not conversions or not wanted or identity in self._conversions_tried:
                continue
            self._conversions_tried.append(identity)
            try:
                # All or none, so that the splits never end up in different encodings.
                patch = merge_patches([self._convert(one) for one in conversions])
            except CannotRun as error:
                self.notes.append(f'{finding.rule} was not repaired: {error}')
                self.has_failed = True
                continue
            return Change(f'{finding.rule}: {conversions[0].recipe.summary}.', patch)
        return None

    def _convert(self, conversion: Conversion) -> Patch:
        options, recipe = self.session.options, conversion.recipe
        request = Request(
            conversion.source,
            self._destination(conversion),
            self.session.project,
            force=self.force,
            patch=self.patch,
        )
        if isinstance(recipe, CocoRecipe):
            done = convert_document(request, recipe)
        elif isinstance(recipe, ContentRecipe):
            done = convert_by_contents(request, recipe, options)
        else:
            progress = options.progress or (lambda done, total: None)
            done = convert_folder(request, recipe, options.workers, progress)
        self.notes += done.lines
        return done.patch

    def _destination(self, conversion: Conversion) -> str:
        source = conversion.source
        stem, ending = os.path.basename(os.path.abspath(source)), ''
        if os.path.isfile(source):
            stem, ending = os.path.splitext(stem)
        elif conversion.destination.endswith('.txt'):  # a list in the place of a folder
            ending = '.txt'
        name, number = stem + ending, 1
        while name in self._destinations:
            number += 1
            name = f'{stem}_{number}{ending}'
        self._destinations.add(name)
        return os.path.join(self.folder or '', name)

    def _refuse_unknown_choices(self) -> None:
        if unknown := [choice for choice in self.choices if choice not in self._offered]:
            have = 'there is nothing to choose'
            if self._offered:
                have = f'the choices are {listed(sorted(self._offered))}'
            raise CannotRun(f'--choose {unknown[0]} matches no option; {have}')


def _choices_of(finding: Finding) -> list[str]:
    names = [fix.name for fix in finding.fixes]
    names += [str(number) for number in range(1, len(names) + 1)]
    if finding.conversions:
        names.append(finding.rule)
    return names


def _chosen(finding: Finding, choices: Sequence[str]) -> Fix | None:
    fixes = finding.fixes
    if len(fixes) == 1 and fixes[0].automatic:
        return fixes[0]
    numbered = {str(number): fix for number, fix in enumerate(fixes, 1)} if len(fixes) > 1 else {}
    by_choice = {**numbered, **{fix.name: fix for fix in fixes}}
    return next((by_choice[choice] for choice in choices if choice in by_choice), None)
