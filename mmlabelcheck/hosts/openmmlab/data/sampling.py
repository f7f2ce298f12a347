"""Which samples of a very large dataset are listed first."""

from __future__ import annotations

import math
from typing import NamedTuple

_RUN = 16  # samples in a row, since a mispaired mask mostly belongs to a neighbour
_FEWEST = 2048  # so that a small val split beside a large train split is listed whole


class Sampling(NamedTuple):
    """The share of the samples that is wanted, and the number of datasets that hold them."""

    share: float
    datasets: int

    def positions(self, length: int) -> list[int] | None:
        """None for all."""
        runs = math.ceil(length / _RUN)
        wanted = math.ceil(max(self.share * length, _FEWEST / self.datasets) / _RUN)
        if wanted >= runs:
            return None
        # A stride without a common divisor reaches every run once, and needs no list of them.
        stride = round(runs * 0.618)
        while math.gcd(stride, runs) > 1:
            stride += 1
        starts = sorted(step * stride % runs * _RUN for step in range(wanted))
        return [at for start in starts for at in range(start, min(start + _RUN, length))]
