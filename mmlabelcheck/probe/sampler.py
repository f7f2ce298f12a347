"""Draw an epoch of indices from the real sampler."""

from __future__ import annotations

import sys
from itertools import islice
from typing import Any, Iterator

from mmlabelcheck.core.observations import BadEpoch, Observation, Stage
from mmlabelcheck.core.sources import Split
from mmlabelcheck.hosts.openmmlab.code.classes import is_stock, lineage
from mmlabelcheck.hosts.openmmlab.config.loading import make_config_dict
from mmlabelcheck.hosts.openmmlab.config.node import Node
from mmlabelcheck.hosts.openmmlab.runtime.environment import require
from mmlabelcheck.probe.crashes import describe_crash

_WATCHED_DRAWS = 500
# A sampler that runs so many lines for one index, beyond those that its dataset's size explains,
# is in an endless loop. Lines are counted, because seconds would depend on the machine.
_MOST_LINES = 200_000
_MOST_LINES_FOR_A_SAMPLE = 50
_LOOPS_BY_EPOCH = ('EpochBasedTrainLoop', 'ValLoop', 'TestLoop')


class _Hang(BaseException):
    """The sampler's own `except` must not catch this."""


def try_sampler(root: Node, split: Split, dataset: Any, ranks: int) -> Iterator[Observation]:
    loader = root[f'{split}_dataloader']
    if not loader['sampler'].type_name:
        return
    size, is_by_epoch = len(dataset), _counts_epochs(root[f'{split}_cfg'], split)
    try:
        sampler = require('mmengine.registry').DATA_SAMPLERS.build(
            make_config_dict(loader['sampler'].value), default_args=dict(dataset=dataset, seed=0)
        )
        indices = iter(sampler)
        drawn = _draw_with_a_limit(indices, _MOST_LINES + _MOST_LINES_FOR_A_SAMPLE * size)
        most = 2 * max(size, len(sampler)) + _WATCHED_DRAWS if is_by_epoch else drawn
        drawn += sum(1 for _ in islice(indices, most - drawn))
    except _Hang:
        yield BadEpoch(split, 'hangs', size)
        return
    except Exception as error:
        yield describe_crash(error, Stage.SAMPLER, split, within=loader['sampler'])
        return
    drops_last = (loader['batch_sampler'] or loader).get('drop_last')
    if is_by_epoch and drawn == most:
        yield BadEpoch(split, 'endless', size)
    elif drops_last and drawn < _WATCHED_DRAWS and -(-drawn // ranks) < loader.get('batch_size', 1):
        yield BadEpoch(split, 'empty', size)


def _counts_epochs(loop: Node, split: Split) -> bool:
    """Whether the loop waits for the end of its data loader."""
    if not loop.type_name:
        return split != 'train' or bool(loop.get('by_epoch'))
    cls = loop.resolve('LOOPS')
    return is_stock(cls) and any(name in lineage(cls) for name in _LOOPS_BY_EPOCH)


def _draw_with_a_limit(indices: Iterator[object], most_lines: int) -> int:
    """Returns how many of the first indices there are."""
    lines = drawn = 0

    def count_line(frame: object, event: str, argument: object) -> Any:
        nonlocal lines
        lines += 1
        if lines > most_lines:
            raise _Hang
        return count_line

    earlier = sys.gettrace()
    sys.settrace(count_line)
    try:
        for _ in islice(indices, _WATCHED_DRAWS):
            lines, drawn = 0, drawn + 1
    finally:
        sys.settrace(earlier)
    return drawn
