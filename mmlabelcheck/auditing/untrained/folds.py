"""Deal the images into folds, so that no head has seen a copy of an image that it judges."""

from __future__ import annotations

import os
import random
from typing import Mapping

from mmlabelcheck.auditing.untrained.images import LabelledData
from mmlabelcheck.core.paths import find_common_folder
from mmlabelcheck.labels.contents.copies import link_by_name
from mmlabelcheck.labels.contents.sequences import link_frames
from mmlabelcheck.labels.contents.splitting import join_linked

FOLDS = 5
# Without a sequence that holds more than this share of the images, a head would learn too little.
_LONGEST_SHARE = 0.4
_RUN = 10  # The sequences of such data are cut into runs of so many frames.


def assign_folds(data: LabelledData, thumbnails: Mapping[str, bytes]) -> LabelledData:
    """Return the data with a fold for each image. A sequence, or a photo's copies, share one."""
    paths = sorted({image.path for images in data.splits.values() for image in images})
    teaching = {image.path for split in data.teaching_splits for image in data.splits[split]}
    if not paths:
        return data
    root = find_common_folder(map(os.path.dirname, paths)) or ''
    names = [path[len(root) :] if path.startswith(root) else path for path in paths]
    links = link_by_name(paths)
    links += link_frames(names, {name: thumbnails[path] for name, path in zip(names, paths)})

    def count_teaching(group: list[int]) -> int:
        return sum(paths[place] in teaching for place in group)

    groups = join_linked(len(paths), links, most=len(paths))
    if max(map(count_teaching, groups)) > _LONGEST_SHARE * len(teaching):
        groups = join_linked(len(paths), links, most=max(1, min(_RUN, len(teaching) // FOLDS)))
    random.Random(0).shuffle(groups)
    sizes, folds = [0] * FOLDS, {}
    for group in sorted(groups, key=count_teaching, reverse=True):
        fold = sizes.index(min(sizes))
        sizes[fold] += count_teaching(group) or 1
        folds.update({paths[place]: fold for place in group})
    splits = {
        split: [image._replace(fold=folds[image.path]) for image in images]
        for split, images in data.splits.items()
    }
    return data._replace(splits=splits)
