"""Apply verified fixes until none is left, and write the result as a child config."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from typing import Sequence

from mmlabelcheck.commands.fix.child_config import Change, child_config
from mmlabelcheck.commands.fix.repairs import Repairs
from mmlabelcheck.commands.fix.review.steps import apply_review
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.report import Report, Table
from mmlabelcheck.core.review import ReviewRow
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.engine.fixes import FixTrial, name_changed_code, try_patch
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.plan import Plan
from mmlabelcheck.engine.run import finish_check
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.engine.workplace import Subject, open_workplace
from mmlabelcheck.formats.common.new_folder import Draft, choose_folder, open_draft
from mmlabelcheck.formats.common.output import write_atomically
from mmlabelcheck.formats.review import read_review
from mmlabelcheck.hosts.base import Project
from mmlabelcheck.hosts.imports import loading_user_code
from mmlabelcheck.hosts.openmmlab.config import loading
from mmlabelcheck.hosts.openmmlab.project import OpenMMLabProject
from mmlabelcheck.hosts.registry import MMENGINE, open_project, recognise
from mmlabelcheck.rules.trains import tabulate_training
from mmlabelcheck.sandbox.outside import run_outside


@dataclass(frozen=True)
class Fixed:
    """What `fix` did."""

    changes: list[Change]
    written: bool
    report: Report  # of the new config, or of the old one if nothing was written
    notes: Sequence[str] = ()  # about the conversions
    trains: Table | None = None
    failed: bool = False  # A conversion, a row of the review or the real code has failed.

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
    reviewed: str | None = None,
) -> Fixed:
    if (trainer := recognise(path)) is not MMENGINE:
        raise _refusal(path, trainer.name)
    if not output.endswith('.py'):
        raise CannotRun(f'the new config has to be a .py file, not {output}')
    review = read_review(reviewed) if reviewed else None
    if review is not None and (options.config_only or options.max_samples):
        raise CannotRun('--reviewed needs all labels, so leave out --config-only and --max-samples')
    folder, replaces = choose_folder(output, force)
    with open_workplace() as workplace, open_draft(folder) as draft:
        labels = draft if convert or reviewed else None
        exists = os.path.exists(output)
        task = _FixTask(
            path, output, exists, choices, force, labels, replaces, imports, convert, review
        )
        subject = Subject.from_config(path, cfg_options=cfg_options, imports=imports)
        return workplace.run(subject, task, options)


@dataclass(frozen=True)
class _FixTask:
    """The work of `fix`, in a worker."""

    path: str
    output: str
    output_exists: bool  # It did so before the first worker, which a crash may have ended.
    choices: Sequence[str]
    force: bool
    labels: Draft | None  # It takes the converted and the corrected labels, if there may be any.
    replaces_labels: bool
    imports: Sequence[str]
    converts: bool
    review: Sequence[ReviewRow] | None

    def __call__(self, project: Project, options: Options) -> Fixed:
        if not isinstance(project, OpenMMLabProject):
            raise _refusal(self.path, 'MMSegmentation 0.x or MMDetection 2.x')
        self._check_output(project)
        plan = replace(Plan.from_options(options), tries_fixes_on_the_model=True)
        folder = self.labels.path if self.labels and self.converts else None
        repairs = Repairs(Variant.open(project, options), plan, self.choices, folder)
        changes, original = repairs.run(), repairs.original
        notes = list(map(self.labels.respell, repairs.notes)) if self.labels else repairs.notes
        failed = False
        if self.labels and self.review is not None:
            corrections = apply_review(repairs.variant, self.review, self.labels.path)
            changes, notes = changes + corrections.changes, notes + corrections.describe()
            failed = bool(corrections.refusals)
            if failed and not changes:
                return Fixed([], False, finish_check(original, plan).report(), notes, failed=True)
        if not changes:
            report = finish_check(original, plan).report()
            unchanged = Fixed([], False, report, notes, failed=repairs.has_failed)
            if not report.ok or unchanged.awaits_a_choice:
                return unchanged
        trial = try_patch(original, plan, repairs.patch)
        notes += self._write(project, changes)
        # The verdict is on the file as written, not on what we meant it to say.
        with loading_user_code():
            new = open_project(self.output, imports=self.imports)
        written = Variant.open(new, options, original.scanner)
        trains = next(iter(tabulate_training(written.evidence).values()), None)
        notes += _describe_trial(trial, repairs.patch)
        if self.labels:
            changes = [one._replace(patch=_respell(one.patch, self.labels)) for one in changes]
        return Fixed(
            changes,
            True,
            finish_check(written).report(),
            notes,
            trains,
            failed or bool(trial.crash),
        )

    def _check_output(self, project: OpenMMLabProject) -> None:
        output = self.output
        if self.output_exists:
            if any(os.path.samefile(output, file) for file in project.files()):
                raise CannotRun(
                    f'{output} is the config itself or one of its bases; choose a new name'
                )
            if not self.force:
                raise CannotRun(f'{output} exists; --force replaces it')
        if self.labels and self.replaces_labels:
            folder = self.labels.place
            if re.search(rf'{re.escape(os.path.basename(folder))}[/\\]', repr(project.tree)):
                raise CannotRun(f'{self.path} itself reads from {folder}; choose a new name')

    def _write(self, project: OpenMMLabProject, changes: Sequence[Change]) -> list[str]:
        """Write the new config with its labels. Return what the user has to know about that."""
        path, output = self.path, self.output
        given = [Change('From --cfg-options.', project.options)] if project.options else []
        with loading_user_code():
            base = loading.make_tree(loading.load(path))
        text = child_config(base, path, output, [*given, *changes], loading.is_lazy(path))
        return run_outside(_publish, output, text, self.labels, self.replaces_labels)


def _publish(output: str, text: str, labels: Draft | None, replaces: bool) -> list[str]:
    notes = labels.publish(replaces) if labels else []
    write_atomically(output, (labels.respell(text) if labels else text).encode())
    return notes


def _respell(patch: Patch, labels: Draft) -> Patch:
    return {key: labels.respell(one) if isinstance(one, str) else one for key, one in patch.items()}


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
