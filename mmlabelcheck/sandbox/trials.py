"""A trial is one use of real code, which may hang or end the process.

The worker announces each trial. If it does not come back, a new worker does the task without it.
"""

from __future__ import annotations

from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Callable, Iterator, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.observations import Crash, NotChecked, SeenSample, Stage
from mmlabelcheck.core.sources import Split
from mmlabelcheck.sandbox.refusals import RECORD, Abandoned, explain_by_the_sandbox


class Trying(NamedTuple):
    """The step that a trial takes next."""

    stage: Stage
    samples: Sequence[SeenSample] = ()
    split: Split | None = None  # It is given where the trial turns to another split.


class TrialKey(NamedTuple):
    """Tells one trial from another, in any worker."""

    subject: str  # completes "not checked: ..."
    patch: str = '{}'


class Trial(NamedTuple):
    """The announcement of a trial's next step."""

    key: TrialKey
    split: Split | None
    step: Trying
    refusal: str = ''  # The user's code was refused this in that step, which may explain its end.

    def describe_failure(self, cause: str, crashed: bool) -> Crash | NotChecked:
        """``crashed`` says that the code has ended the process, as a segmentation fault does."""
        stage, samples, _ = self.step
        if self.refusal:
            cause = f'{self.refusal}, and then {cause}'
        elif crashed and stage is Stage.PIPELINE and self.split:
            return Crash(stage, self.split, cause, samples, killed=True)
        why = f'{cause} in {stage.value}'
        return NotChecked(self.key.subject, why, self.split, stage, is_gap=True)


@dataclass
class _Trials:
    """The trials of this process's task. Outside a worker, nobody listens and none has failed."""

    tell_the_parent: Callable[[Trial | None], None] = lambda trial: None
    failed: Mapping[TrialKey, Crash | NotChecked] = field(default_factory=dict)
    current: Trial | None = None

    def announce(self, trial: Trial | None) -> None:
        """None follows the last step."""
        self.current, RECORD.recent = trial, None
        self.tell_the_parent(trial)

    def note_refusal(self, reason: str) -> None:
        """Tell the parent of the first one in a step, since the code may now abort or wait."""
        if self.current and not self.current.refusal:
            self.current = self.current._replace(refusal=reason)
            self.tell_the_parent(self.current)

    def find_failure(self, key: TrialKey) -> Crash | NotChecked | None:
        """What has ended a worker with the user's config is not tried with a patched one."""
        return self.failed.get(key) or self.failed.get(TrialKey(key.subject))


TRIALS = _Trials()


@contextmanager
def as_trial(subject: str, stage: Stage) -> Iterator[None]:
    """Run a block as a trial of one step.

    It raises Abandoned if the block fails through the sandbox, or has ended an earlier worker.
    """
    key, outer = TrialKey(subject), TRIALS.current
    if isinstance(failure := TRIALS.find_failure(key), NotChecked):
        raise Abandoned(failure.why)
    TRIALS.announce(Trial(key, None, Trying(stage)))
    try:
        yield
    except Exception as error:
        if why := explain_by_the_sandbox(error):
            raise Abandoned(why) from error
        raise
    finally:
        TRIALS.announce(outer)
