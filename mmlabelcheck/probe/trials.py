"""A trial is one use of real code, which may hang or end the process.

The worker announces each trial. If it does not come back, a new worker does the task without it.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable, Mapping, NamedTuple, Sequence

from mmlabelcheck.core.observations import Crash, Observation, SeenSample, Stage, Unobserved
from mmlabelcheck.core.sources import Split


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
    split: Split
    step: Trying

    def describe_failure(self, cause: str, crashed: bool) -> Observation:
        """``crashed`` says that the code has ended the process, as a segmentation fault does."""
        stage, samples, _ = self.step
        if crashed and stage is Stage.PIPELINE:
            return Crash(stage, self.split, cause, samples, killed=True)
        return Unobserved(f'{self.key.subject}, since {cause} in {stage.value}')


@dataclass(frozen=True)
class Trials:
    """The trials of one task. Outside a worker, nobody listens and none has failed."""

    announce: Callable[[Trial | None], None] = lambda trial: None  # None follows the last step
    failed: Mapping[TrialKey, Observation] = field(default_factory=dict)

    def find_failure(self, key: TrialKey) -> Observation | None:
        """What has ended a worker with the user's config is not tried with a patched one."""
        return self.failed.get(key) or self.failed.get(TrialKey(key.subject))
