"""Whether a pipeline really pads. A pad value that never reaches a mask is no fault."""

from __future__ import annotations

from typing import Collection, Iterator, NamedTuple, Sequence, Tuple

from mmlabelcheck.core.outcome import MaskOutcome
from mmlabelcheck.core.pipeline import Step, StepKind
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.setting import Setting

Size = Tuple[int, int]  # width, height
# Without data, padding is certain only if it happens to all of these.
_ANY_IMAGE = ((8000, 8000), (16000, 8000), (8000, 16000), (32000, 8000), (12000, 8000))


class Fill(NamedTuple):
    """A value that a step may paint into masks."""

    step: Step
    setting: Setting
    happens: bool | None  # None where that cannot be told


def fills(
    steps: Sequence[Step], sizes: Collection[Size], observed: Collection[Size] = ()
) -> list[Fill]:
    """``observed`` are sizes that left the real pipeline. They decide the last step, if need be."""
    if sizes:
        verdicts = list(_follow(steps, set(sizes), observed))
    else:
        runs = [_follow(steps, {size}, ()) for size in _ANY_IMAGE]
        verdicts = [True if all(hits) else None for hits in zip(*runs)]
    filling = [(step, step.fill) for step in steps if step.fill]
    return [Fill(step, setting, happens) for (step, setting), happens in zip(filling, verdicts)]


def fills_of(outcome: MaskOutcome, scanned: ScanResults) -> list[Fill]:
    steps = outcome.source.pipeline.steps
    samples = scanned.samples(outcome.source)
    observed = {sample.size for sample in samples if sample.size and sample.augmented}
    if outcome.observed:
        return fills(steps, (), observed)
    sizes = {(file.width, file.height) for file in outcome.files.values()}
    tried = [(one.size, outcome.files.get(one.path)) for one in samples if one.size]
    if tried and all(file and size == (file.width, file.height) for size, file in tried):
        steps = tuple(step for step in steps if step.kind != 'custom')  # they keep the size
    return fills(steps, sizes, observed)


def _follow(
    steps: Sequence[Step], start: set[Size], observed: Collection[Size]
) -> Iterator[bool | None]:
    sizes: set[Size] | None = start
    for position, step in enumerate(steps, 1):
        if step.kind in ('paint', 'cut-out'):
            yield True
            continue
        if sizes is None or step.kind in ('unknown', 'custom'):
            last = position == len(steps) and step.kind != 'unknown'
            if step.fill:
                yield True if last and _changes(step, observed) else None
            sizes = None
            continue
        if step.fill:
            if _changes(step, sizes):
                yield True
            elif step.kind == 'pad-to-multiple' and len(sizes) > 1:
                yield None  # a batch is padded to its largest sample, but it may hold only one
            else:
                yield False
        sizes = {result for size in sizes for result in _results(step, size)}


def _changes(step: Step, sizes: Collection[Size]) -> bool:
    return any(_results(step, size) != {size} for size in sizes)


def _results(step: Step, size: Size) -> set[Size]:
    return {_apply(step.kind, target, *size) for target in step.sizes}


def _apply(kind: StepKind, target: tuple[float, float], width: int, height: int) -> Size:
    across, down = target
    if kind == 'resize':
        return int(across), int(down)
    if kind == 'crop':
        return min(width, int(across)), min(height, int(down))
    if kind == 'pad':
        return max(width, int(across)), max(height, int(down))
    if kind == 'pad-to-multiple':
        return width + -width % int(across), height + -height % int(down)
    if kind not in ('scale', 'mask-only'):
        long, short = (max(target), min(target)) if kind == 'fit' else target
        across = down = min(long / max(width, height), short / min(width, height))
    return max(1, int(width * across + 0.5)), max(1, int(height * down + 0.5))
