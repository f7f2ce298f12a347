"""How the time of a check is divided. Each value is a moment of time.monotonic(), or None."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

_SECONDS_FOR_THE_DATA = 120  # without a budget, only a stalled child has to be stopped
_SECONDS_FOR_THE_MODEL = 1800


@dataclass(frozen=True)
class Budget:
    """A stage that ends early leaves its time to the next."""

    seconds: float | None = None
    start: float = field(default_factory=time.monotonic)

    def _at(self, share: float, grace: float = 0) -> float | None:
        return None if self.seconds is None else self.start + share * self.seconds + grace

    @property
    def labels(self) -> float | None:
        return self._at(0.7)

    @property
    def regions(self) -> float | None:
        return self._at(0.8, grace=0.5)

    @property
    def own_code(self) -> float:
        """It has some time in any budget: without its samples, such labels are not judged."""
        return self._at(0.9, grace=1) or time.monotonic() + _SECONDS_FOR_THE_DATA

    @property
    def images(self) -> float | None:
        """It leaves time for the pipelines, however early the labels were done."""
        if self.seconds is None:
            return None
        return min(self.start + 0.8 * self.seconds, time.monotonic() + 0.25 * self.seconds)

    @property
    def data(self) -> float:
        return self._at(0.9) or time.monotonic() + _SECONDS_FOR_THE_DATA

    @property
    def model(self) -> float:
        """A large model on a CPU would use up every budget, at every start."""
        if self.seconds is None:
            return time.monotonic() + _SECONDS_FOR_THE_MODEL
        return min(self.start + self.seconds, time.monotonic() + 0.4 * self.seconds)

    @property
    def fixes(self) -> float | None:
        return self._at(1, grace=1.3)

    @property
    def report(self) -> float | None:
        return self._at(1, grace=2)

    @property
    def end(self) -> float | None:
        """Within three seconds of the budget."""
        return self._at(1, grace=2.6)


def is_past(deadline: float | None) -> bool:
    return deadline is not None and time.monotonic() >= deadline


def halfway_to(deadline: float | None) -> float | None:
    return None if deadline is None else (time.monotonic() + deadline) / 2
