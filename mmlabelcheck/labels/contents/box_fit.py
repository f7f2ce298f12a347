"""Do a dataset's boxes fit its images far better at another scale, or flipped?

The sides of one box say little, so this judges only a dataset as a whole.
"""

from __future__ import annotations

from typing import Iterator, Mapping

import numpy as np

from mmlabelcheck.core.contents import DETAIL_SIDE, Arrangement, BoxChange, BoxMisfit
from mmlabelcheck.core.outcome import BoxOutcome
from mmlabelcheck.core.scan_results import DecodedImage

_ENOUGH_IMAGES, _MOST_BOXES = 8, 40
# In standard errors over the images: how well the changed boxes have to fit, and how much better
# than they do as drawn.
_PROOF, _CLEAR_GAIN = 4.8, 2.5
_FAR_BETTER = 2.5  # a factor
_SCALES = [scale for scale in 2 ** np.linspace(-3, 3, 289) if abs(np.log(scale)) > 0.1]
_GROWTHS = np.linspace(-0.25, 0.25, 11)
_USUAL_FRAMES = [(side, side) for side in (224, 256, 300, 320, 416, 512, 608, 640, 800, 1000, 1024)]


class _Sides:
    """The boxes of some images, with the running sums of the edges along rows and columns."""

    def __init__(self, outcome: BoxOutcome, images: Mapping[int, DecodedImage]) -> None:
        data, usable = outcome.data, (outcome.label >= 0) & np.isfinite(outcome.corners).all(1)
        rows = np.flatnonzero(usable & ~data.crowd & np.isin(data.image, list(images)))
        chosen = {at: rows[data.image[rows] == at][:_MOST_BOXES] for at in images}
        self.images = [at for at, own in chosen.items() if len(own)]
        rows = np.concatenate([rows[:0], *(chosen[at] for at in self.images)])
        self.owner = np.repeat(np.arange(len(self.images)), [len(chosen[at]) for at in self.images])
        self.sizes = np.array([images[at].size for at in self.images], float).reshape(-1, 2)[
            self.owner
        ]
        self.corners = outcome.corners[rows]
        if outcome.source.format.relative:
            self.corners = self.corners * np.tile(self.sizes, 2)
        planes = np.frombuffer(b''.join(images[at].detail for at in self.images), np.int8)
        planes = planes.reshape(-1, 2, DETAIL_SIDE, DETAIL_SIDE).astype(np.float32)
        # What all images share, such as a table or the grid of JPEG files, does not count.
        planes -= planes.sum(0) / max(1, len(planes))
        # By image, direction, place across the edge, and place along it.
        along = np.stack([planes[:, 0].swapaxes(1, 2), planes[:, 1]], 1)
        self.sums = np.pad(along.cumsum(3), [(0, 0), (0, 0), (0, 0), (1, 0)])

    def scores(self, change: BoxChange, margin: float = 0, growth: float = 0) -> np.ndarray:
        """For each image: the mean strength of the edges under the middle of its boxes' sides.

        Each side is first moved outwards by ``margin`` cells, and by ``growth`` of its box.
        """
        cells = change.applied(self.corners, self.sizes) * DETAIL_SIDE / np.tile(self.sizes, 2)
        outwards = margin + growth * (cells[:, 2:] - cells[:, :2])
        cells += np.hstack([-outwards, outwards])
        cells, total = cells.clip(-DETAIL_SIDE, 2 * DETAIL_SIDE), np.zeros(len(cells))
        for axis in (0, 1):
            low, high = cells[:, 1 - axis], cells[:, 3 - axis]
            start = (0.75 * low + 0.25 * high).astype(int).clip(0, DETAIL_SIDE - 1)
            end = np.clip((0.25 * low + 0.75 * high).astype(int) + 1, start + 1, DETAIL_SIDE)
            for side in (cells[:, axis] + 0.25, cells[:, axis + 2] - 0.25):
                inside = (side >= 2) & (side < DETAIL_SIDE - 2) & (low < DETAIL_SIDE) & (high > 0)
                at = (
                    self.owner,
                    axis,
                    side.astype(int).clip(0, DETAIL_SIDE - 1),
                )
                total += inside * (self.sums[(*at, end)] - self.sums[(*at, start)]) / (end - start)
        return np.bincount(self.owner, total) / np.bincount(self.owner) / 4


def _changes(sides: _Sides, relative: bool) -> Iterator[BoxChange]:
    yield from (BoxChange(arrangement) for arrangement in Arrangement)
    yield from (BoxChange(scale=float(scale)) for scale in _SCALES)
    if not relative:
        furthest = tuple(np.ceil(sides.corners[:, 2:].max(0)).clip(1).tolist())
        for frame in (*_USUAL_FRAMES, furthest):
            if np.abs(np.log(sides.sizes / frame)).max(1).mean() > 0.1:
                yield BoxChange(frame=frame)


def box_misfit(outcome: BoxOutcome, decoded: Mapping[str, DecodedImage]) -> BoxMisfit | None:
    if outcome.source.format.is_rotated:
        return None
    paths = enumerate(outcome.image_paths)
    images = {at: decoded[path] for at, path in paths if path in decoded and decoded[path].detail}
    # An image that is listed twice is no further evidence.
    first = {image.detail: at for at, image in reversed(images.items())}
    sides = _Sides(outcome, {at: images[at] for at in sorted(first.values())})
    if len(sides.images) < _ENOUGH_IMAGES:
        return None
    # People draw boxes loosely or tightly, and that is no fault.
    as_drawn = [sides.scores(BoxChange(), margin=margin) for margin in range(-6, 7)]
    as_drawn += [sides.scores(BoxChange(), growth=growth) for growth in _GROWTHS]
    own = max(as_drawn, key=np.mean)
    tried = {one: sides.scores(one) for one in _changes(sides, outcome.source.format.relative)}
    change = max(tried, key=lambda one: tried[one].mean())
    better, gains = tried[change].mean(), tried[change] - own
    # The best of hundreds of changes can agree by chance on a few images, so pool their spreads.
    spread = np.median([scores.std(ddof=1) for scores in tried.values()])
    root = np.sqrt(len(gains))
    fits = better * root >= _PROOF * max(spread, tried[change].std(ddof=1))
    has_gained = gains.mean() * root >= _CLEAR_GAIN * max(spread, gains.std(ddof=1))
    chance = np.percentile([np.abs(scores.mean()) for scores in tried.values()], 75)
    if not (fits and has_gained and better > _FAR_BETTER * max(own.mean(), chance)):
        return None
    clearest = [outcome.image_paths[sides.images[at]] for at in np.argsort(-gains)]
    return BoxMisfit(outcome.source.key, change, clearest, float(own.mean()), float(better))
