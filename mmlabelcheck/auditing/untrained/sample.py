"""The training images from which the heads learn. Their number has a limit, and so has memory."""

from __future__ import annotations

import random
from collections import Counter
from typing import Sequence

import numpy as np

from mmlabelcheck.auditing.passes import describe_failure
from mmlabelcheck.auditing.untrained.features import Features
from mmlabelcheck.auditing.untrained.grids import choose_tiles
from mmlabelcheck.auditing.untrained.images import LabelledData, LabelledImage
from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.words import plural
from mmlabelcheck.engine.ranks import Ranks
from mmlabelcheck.scan.scanner import Progress

_FEWEST_IMAGES = 10
_MOST_TILES = 1000


def choose_sample(data: LabelledData, most: int | None) -> tuple[list[LabelledImage], int]:
    """Return the images, and the tiles along each side of one. ``most`` limits their number."""
    images = _order_by_need([one for split in data.teaching_splits for one in data.splits[split]])
    images = images[: min(most or _MOST_TILES, _MOST_TILES)]
    if (count := sum(bool(image.classes) for image in images)) < _FEWEST_IMAGES:
        raise CannotRun(
            'an audit without a checkpoint learns from the labels themselves. That needs '
            f'{_FEWEST_IMAGES} training images with labels, and it has {plural(count, "image")}.'
        )
    tiles = choose_tiles(images, len(data.names))
    return images[: _MOST_TILES // tiles**2], tiles


def keep_features(
    sample: Sequence[LabelledImage], features: Features, ranks: Ranks, progress: Progress | None
) -> list[LabelledImage]:
    """Compute the features of the sample, and return the images for which that has worked.

    Each rank begins with its own share. It then finds the other shares in the cache.
    """
    failures: dict[str, str] = {}

    def keep(images: Sequence[LabelledImage]) -> None:
        for done, image in enumerate(images, 1):
            try:
                features.keep(image)
            except Exception as error:
                failures[image.path] = describe_failure(image.path, error)
            if progress:
                progress(done, len(images))

    keep(ranks.take_share(sample))
    ranks.wait_for_all()
    keep(sample)
    kept = [image for image in sample if image.path not in failures]
    if failures and sum(bool(image.classes) for image in kept) < _FEWEST_IMAGES:
        raise CannotRun(f'the backbone cannot read the images: {next(iter(failures.values()))}.')
    return kept


def _order_by_need(images: Sequence[LabelledImage]) -> list[LabelledImage]:
    """Return them in a seeded order, whose start shows each class as often as it can."""
    shuffled = random.Random(0).sample(sorted(images, key=lambda one: one.path), len(images))
    seen: Counter[int] = Counter()
    ranks = []
    for image in shuffled:
        classes = image.classes or {-1}  # Images without labels count as one more class.
        ranks.append(min(seen[label] for label in classes))
        seen.update(classes)
    return [shuffled[place] for place in np.argsort(ranks, kind='stable')]
