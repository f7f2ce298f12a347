"""Training samples as they leave the pipeline, with their labels."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from mmlabelcheck.core.picture import AugmentedSample
from mmlabelcheck.hosts.openmmlab.runtime.sample_labels import extract_labels
from mmlabelcheck.probe.watched import Fetched, WatchedSplit, class_names

_SAMPLES = 8


def fetch_augmented_samples(watched: WatchedSplit) -> Iterator[AugmentedSample]:
    from mmlabelcheck.formats.images.summaries import three_bands  # It imports OpenCV.

    length, metainfo = len(watched.dataset), getattr(watched.dataset, 'metainfo', None)
    names = dict(enumerate(map(str, class_names(metainfo) or range(255))))
    for index in np.random.default_rng(0).permutation(length)[:_SAMPLES].tolist():
        fetched = watched.fetch(index) if watched.is_safe(index) else None
        if not isinstance(fetched, Fetched) or len(fetched.seen.shape) != 3:
            continue
        pixels = three_bands(np.asarray(fetched.data['inputs']).transpose(1, 2, 0))
        pixels = np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels[..., ::-1]
        seen = extract_labels(fetched.data)
        boxes = []
        if seen.boxes is not None and seen.labels is not None:
            boxes = list(zip(seen.labels.tolist(), seen.boxes))
        mask = seen.mask if seen.mask is not None and seen.mask.ndim == 2 and not boxes else None
        yield AugmentedSample(fetched.seen.path, np.ascontiguousarray(pixels), mask, boxes, names)
