"""Build the real data loader, and draw an epoch of indices from its sampler."""

from __future__ import annotations

import sys
from dataclasses import replace
from itertools import islice
from typing import Any, Iterator

from mmlabelcheck.core.observations import BadEpoch, Crash, Observation, Stage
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
    if not isinstance(loader.value, dict) or loader['type']:
        return
    size, is_by_epoch = len(dataset), _counts_epochs(root[f'{split}_cfg'], split)
    try:
        built = _build_loader(loader, dataset)
        sampler = built.batch_sampler.sampler if loader['batch_sampler'] else built.sampler
        # A faulty sampler has to fail in torch's code, since an error in ours counts as our bug.
        singles = require('torch.utils.data').BatchSampler(sampler, 1, drop_last=False)
        indices, most_lines = iter(singles), _MOST_LINES + _MOST_LINES_FOR_A_SAMPLE * size
        drawn = _draw_with_a_limit(indices, most_lines)
        most = 2 * max(size, len(singles)) + _WATCHED_DRAWS if is_by_epoch else drawn
        drawn += sum(1 for _ in islice(indices, most - drawn))
        if not isinstance(dataset, range):  # A batch sampler may look at the samples.
            _draw_with_a_limit(islice(built.batch_sampler, 1), most_lines * _WATCHED_DRAWS)
    except _Hang:
        yield BadEpoch(split, 'hangs', size)
        return
    except Exception as error:
        crash = describe_crash(error, Stage.SAMPLER, split, within=loader)
        yield replace(crash, keys=crash.keys or [loader.key]) if isinstance(crash, Crash) else crash
        return
    drops_last = (loader['batch_sampler'] or loader).get('drop_last')
    if is_by_epoch and drawn == most:
        yield BadEpoch(split, 'endless', size)
    elif drops_last and drawn < _WATCHED_DRAWS and -(-drawn // ranks) < loader.get('batch_size', 1):
        yield BadEpoch(split, 'empty', size)


def _build_loader(loader: Node, dataset: Any) -> Any:
    """The host's runner builds it as the job would, around a dataset that is built already."""
    config = make_config_dict({**loader.value, 'dataset': dict(type=lambda: dataset)})
    return require('mmengine.runner').Runner.build_dataloader(config, seed=0)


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
