"""Whether a pipeline really pads. A pad value that never reaches a mask is no fault."""

from __future__ import annotations

from typing import Collection, Iterator, Sequence, Tuple

from mmlabelcheck.model.setup import Setting, Step

Size = Tuple[int, int]  # width, height
# Without data, padding is certain only if it happens to all of these.
_ANY_IMAGE = ((8000, 8000), (16000, 8000), (8000, 16000), (32000, 8000), (12000, 8000))


def fills(
    steps: Sequence[Step], sizes: Collection[Size], observed: Collection[Size] = ()
) -> list[tuple[Setting, bool | None]]:
    """Each fill value, and whether it reaches a mask; None where that cannot be told.

    ``observed`` are sizes that left the real pipeline. They decide the last step, if need be.
    """
    settings = [step.fill for step in steps if step.fill]
    if sizes:
        return list(zip(settings, _follow(steps, set(sizes), observed)))
    runs = [_follow(steps, {size}, ()) for size in _ANY_IMAGE]
    return [(setting, all(hits) or None) for setting, hits in zip(settings, zip(*runs))]


def _follow(
    steps: Sequence[Step], start: set[Size], observed: Collection[Size]
) -> Iterator[bool | None]:
    sizes: set[Size] | None = start
    for position, step in enumerate(steps, 1):
        if step.kind == 'paint':
            yield True
            continue
        if sizes is None or step.kind in ('unknown', 'custom'):
            last = position == len(steps) and step.kind != 'unknown'
            if step.fill:
                yield (last and any(_results(step, size) != {size} for size in observed)) or None
            sizes = None
            continue
        if step.fill:
            grows = any(_results(step, size) != {size} for size in sizes)
            # A batch of different sizes is padded to the largest, but it may hold one sample.
            mixed = step.kind == 'pad-to-multiple' and len(sizes) > 1
            yield grows or (None if mixed else False)
        sizes = {result for size in sizes for result in _results(step, size)}


def _results(step: Step, size: Size) -> set[Size]:
    return {_apply(step.kind, target, *size) for target in step.sizes}


def _apply(kind: str, target: tuple[float, float], width: int, height: int) -> Size:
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
