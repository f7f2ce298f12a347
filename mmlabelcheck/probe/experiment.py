"""Find the cause of a crash: run the same trial again, with one change of the config at a time."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Callable, Iterator, Sequence

from mmlabelcheck.core.misfits import Cure
from mmlabelcheck.core.observations import (
    Crash,
    Observation,
    Stage,
    has_passed,
    select_observations,
)
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.probe import candidates
from mmlabelcheck.probe.remedies import list_remedies

_TRIED_ALONE = 8  # of the user's changes; more of them are halved


class Experiment:
    """``repeat`` runs the trial with a patch. No trial is started after ``seconds``."""

    def __init__(
        self,
        crash: Crash,
        root: Node,
        repeat: Callable[[Patch], Sequence[Observation]],
        seconds: float,
    ) -> None:
        self.crash, self.root, self._repeat = crash, root, repeat
        self._deadline = time.monotonic() + seconds
        self._outcomes: dict[str, bool] = {}

    def run(self) -> Crash:
        for cure in self._list_cures():
            if self._passes(cure.patch):
                # A crash that comes by chance would be cured by any change.
                if not select_observations(self._repeat({}), Crash):
                    break
                patch = cure.patch if cure.summary else candidates.spell_defaults(self.root, cure)
                return replace(self.crash, cure=cure._replace(patch=patch))
            if time.monotonic() > self._deadline:
                break
        return self.crash

    def _list_cures(self) -> Iterator[Cure]:
        """Small changes that keep what the user meant come first."""
        crash, root = self.crash, self.root
        yield from candidates.list_likely_slips(crash, root)
        yield from list_remedies(crash, root)
        steps = candidates.list_other_steps(crash, root)
        if not crash.needs_model:
            yield from (one for one in steps if one.why)
        yield from candidates.list_agreeing_sizes(crash, root)
        overrides = candidates.list_overrides(crash, root)
        values = [one for one in overrides if one.keeps_meaning]
        yield from values[:_TRIED_ALONE]
        yield from self._bisect(values[_TRIED_ALONE:])
        yield from candidates.list_arguments(crash, root)
        yield from steps
        yield from candidates.list_removals(crash, root)
        yield from (one for one in overrides if not one.keeps_meaning)
        yield from self._bisect(values)  # Two of the values may be at fault together.

    def _bisect(self, cures: Sequence[Cure]) -> Iterator[Cure]:
        """If all of them together help, halve them for as long as one half does."""
        if not cures or not self._passes(_join(cures).patch):
            return
        while len(cures) > 1:
            halves = cures[: len(cures) // 2], cures[len(cures) // 2 :]
            half = next((one for one in halves if self._passes(_join(one).patch)), None)
            if half is None:
                break
            cures = half
        for cure in list(cures) if len(cures) > 2 else ():
            rest = [one for one in cures if one is not cure]
            cures = rest if rest and self._passes(_join(rest).patch) else cures
        if len(cures) <= _TRIED_ALONE:
            yield _join(cures)

    def _passes(self, patch: Patch) -> bool:
        if repr(patch) not in self._outcomes and time.monotonic() < self._deadline:
            self._outcomes[repr(patch)] = _has_passed(self.crash, self._repeat(patch))
        return self._outcomes.get(repr(patch), False)


def _join(cures: Sequence[Cure]) -> Cure:
    return Cure({key: value for cure in cures for key, value in cure.patch.items()})


def _has_passed(crash: Crash, found: Sequence[Observation]) -> bool:
    """Return True if the stage that has crashed has now run to its end."""
    if crash.after_hook:
        return has_passed(found, Stage.HOOK)
    if crash.stage is Stage.UPDATE or (crash.stage is Stage.METRIC and not crash.needs_model):
        return has_passed(found, crash.stage)
    if crash.stage is Stage.METRIC:
        return has_passed(found, Stage.PREDICTION) and has_passed(found, Stage.METRIC)
    if crash.needs_model:
        return has_passed(found, Stage.TRAINING, Stage.PREDICTION)
    return has_passed(found, Stage.PIPELINE)
