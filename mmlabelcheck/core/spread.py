"""Ways to take a fair sample."""

from __future__ import annotations

from itertools import chain, zip_longest
from typing import Iterable, Iterator, TypeVar

import numpy as np

Item = TypeVar('Item')


def take_turns(queues: Iterable[Iterable[Item]]) -> Iterator[Item]:
    """Yield the first item of each queue, then the second of each, and so on."""
    return (item for item in chain.from_iterable(zip_longest(*queues)) if item is not None)


def spread_evenly(length: int, most: int) -> list[int]:
    """Return up to ``most`` positions of a sequence, from its first to its last."""
    return list(np.linspace(0, length - 1, min(most, length)).astype(int).tolist())
