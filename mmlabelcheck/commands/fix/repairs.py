"""Apply the fixes and conversions that work, until none is left."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from mmlabelcheck.commands.convert.for_config import convert
from mmlabelcheck.commands.convert.steps import Request, name_copy
from mmlabelcheck.commands.fix.child_config import Change
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.keys import combine_patches
from mmlabelcheck.core.recipes import ContentRecipe
from mmlabelcheck.core.report import INFO, Conversion, Finding, Fix
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.core.words import listed
from mmlabelcheck.engine.plan import Depth, Plan
from mmlabelcheck.engine.repair_commands import full_title
from mmlabelcheck.engine.run import finish_check
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.labels.patches import merge_patches

_MOST_ROUNDS = 25


class Repairs:
    """Takes one step at a time, since each can change what the others should be."""

    def __init__(
        self,
        variant: Variant,
        plan: Plan,
        choices: Sequence[str],
        folder: str | None,
        by_contents: bool = True,
    ) -> None:
        """``folder`` is a draft for converted labels, and None where none may be written."""
        self.by_contents = by_contents  # whether labels may be moved, renamed or left out
        self.choices, self.folder = choices, folder
        self.original = self.variant = variant  # The second has the changes so far.
        self._plan = replace(plan, applies_user_rules=False)
        self.notes: list[str] = []
        self.has_failed = False
        self._patches_tried: list[Patch] = [{}]
        self._conversions_tried: list[object] = []
        self._offered: set[str] = set()

    @property
    def patch(self) -> Patch:
        return self.variant.patch

    def run(self) -> list[Change]:
        changes: list[Change] = []
        plan = self._plan
        for _ in range(_MOST_ROUNDS):
            standing = finish_check(self.variant, plan)
            if not changes:  # The model has run once, and has shown what it does with its labels.
                self.original = self.variant = standing.variant
                plan = replace(
                    plan,
                    depth=min(plan.depth, Depth.PIPELINES),
                    tries_fixes_on_the_model=plan.tries_fixes_on_the_model
                    or plan.depth is Depth.MODEL,
                    experiment_seconds=0,
                )
            alarms = [one for one in standing.judgement.findings if one.severity != INFO]
            for finding in alarms:
                numbers = (str(n) for n in range(1, len(finding.fixes) + 1))
                self._offered.update(list_choices(finding), numbers)
            change = self._next_fix(alarms) or self._next_conversion(alarms)
            if change is None:
                break
            self.variant = self.variant.patched(change.patch)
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
            groups = finding.group_conversions()
            chosen = next((groups[name] for name in self.choices if name in groups), None)
            conversions = chosen or next(iter(groups.values()), [])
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
        variant = self.variant
        request = Request(conversion.source, self._destination(conversion))
        done = convert(request, conversion.recipe, self.patch, variant.project, variant.options)
        self.notes += done.lines
        return done.patch

    def _destination(self, conversion: Conversion) -> str:
        # A list may take the place of a folder.
        ending = '.txt' if conversion.destination.endswith('.txt') else ''
        return name_copy(conversion.source, self.folder or '', ending)

    def _refuse_unknown_choices(self) -> None:
        if unknown := [choice for choice in self.choices if choice not in self._offered]:
            have = 'there is nothing to choose'
            if self._offered:
                have = f'the choices are {listed(sorted(self._offered))}'
            raise CannotRun(f'--choose {unknown[0]} matches no option; {have}')


def list_choices(finding: Finding) -> list[str]:
    """Return the name of each of its repairs, as --choose takes it."""
    return [*(fix.name for fix in finding.fixes), *finding.group_conversions()]


def _chosen(finding: Finding, choices: Sequence[str]) -> Fix | None:
    fixes = finding.fixes
    if len(fixes) == 1 and fixes[0].automatic:
        return fixes[0]
    numbered = {str(number): fix for number, fix in enumerate(fixes, 1)} if len(fixes) > 1 else {}
    by_choice = {**numbered, **{fix.name: fix for fix in fixes}}
    return next((by_choice[choice] for choice in choices if choice in by_choice), None)
