"""Images that are in two splits."""

from __future__ import annotations

from collections import Counter
from typing import Sequence

from mmlabelcheck.model.census import Census
from mmlabelcheck.model.outcome import Evidence
from mmlabelcheck.model.report import WARNING, Sample
from mmlabelcheck.model.words import agreeing, plural
from mmlabelcheck.rules.engine import Results, check
from mmlabelcheck.rules.files.file_sets import OpenedFiles, image_files
from mmlabelcheck.rules.rule import Rule, places_of

TRAIN_VAL_OVERLAP = Rule(
    'train-val-overlap',
    """The same image is in train and in val.
    The scores then measure memory. Copies are recognised by their size and two stretches of their
    bytes. An image that repeats within a split, as a blank tile does, is not counted.""",
)


@check('whether train and val share images', emits=[TRAIN_VAL_OVERLAP], reads=['images'])
def overlap_of_splits(evidence: Evidence) -> Results:
    opened = [files for files in image_files(evidence) if files.source.split in ('train', 'val')]
    train, val = (_fingerprints(evidence.census, opened, split) for split in ('train', 'val'))
    in_train, in_val = Counter(train.values()), Counter(val.values())
    originals = {mark: path for path, mark in train.items() if in_train[mark] == in_val[mark] == 1}
    shared = []
    for path, mark in val.items():
        if path in train:
            shared.append(Sample(path, 'also in train'))
        elif mark in originals:
            shared.append(Sample(path, f'a copy of {originals[mark]}'))
    if shared:
        sources = [files.source for files in opened]
        yield TRAIN_VAL_OVERLAP.found(
            WARNING,
            f'{len(shared):,} of {plural(len(val), "val image")} '
            f'{agreeing(len(shared), "is", "are")} also in train, which inflates the scores',
            sources,
            config=places_of(sources) if len(shared) == len(val) else (),
            samples=shared,
        )


def _fingerprints(census: Census, opened: Sequence[OpenedFiles], split: str) -> dict[str, str]:
    images = census.images
    paths = (path for files in opened if files.source.split == split for path in files.paths)
    return {p: images[p].fingerprint for p in paths if p in images and not images[p].error}
