"""Images that are in two splits."""

from __future__ import annotations

from collections import Counter
from typing import Sequence

from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.reading import Storage
from mmlabelcheck.core.report import WARNING, Sample
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.words import agreeing, plural
from mmlabelcheck.labels.conversions import cleaned_splits
from mmlabelcheck.rules.files.file_sets import OpenedFiles, image_files
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.rule import Rule, places_of

TRAIN_VAL_OVERLAP = Rule(
    'train-val-overlap',
    """The same image is in train and in val.
    The scores then measure memory. Copies are recognised by their size and two stretches of their
    bytes. An image that repeats within a split, as a blank tile does, is not counted.""",
    example='val.txt repeats ten names of train.txt.',
    repair='Convert val with --without-leaks --config CONFIG.',
)


@check('whether train and val share images', emits=[TRAIN_VAL_OVERLAP], reads=['images'])
def check_overlap_of_splits(evidence: Evidence) -> Results:
    opened = [files for files in image_files(evidence) if files.source.split in ('train', 'val')]
    shared, val = exact_overlap(evidence), _fingerprints(evidence.scanned, opened, 'val')
    if not shared:
        return
    sources, is_all = [files.source for files in opened], len(shared) == len(val)
    evaluated = [f.source for f in opened if f.source.split == 'val' and shared.keys() & {*f.paths}]
    storage = evaluated[0].image_loading.storage
    yield TRAIN_VAL_OVERLAP.found(
        WARNING,
        f'{len(shared):,} of {plural(len(val), "val image")} '
        f'{agreeing(len(shared), "is", "are")} also in train, which inflates the scores',
        sources,
        config=places_of(sources) if is_all else (),
        count=len(shared),
        samples=[_sample(*pair, storage) for pair in limit(shared.items())],
        conversions=() if is_all else cleaned_splits(evidence.setup, evaluated),
    )


def _sample(path: str, original: str, storage: Storage) -> Sample:
    if path == original:
        return Sample(path, 'also in train')
    beside = Sample(original, 'in train', image=original, image_storage=storage)
    return Sample(path, f'a copy of {original}', image=path, image_storage=storage, beside=beside)


def exact_overlap(evidence: Evidence) -> dict[str, str]:
    """The val images that train has too, each with its path there."""
    opened = list(image_files(evidence))
    train, val = (_fingerprints(evidence.scanned, opened, split) for split in ('train', 'val'))
    in_train, in_val = Counter(train.values()), Counter(val.values())
    originals = {mark: path for path, mark in train.items() if in_train[mark] == in_val[mark] == 1}
    found = {path: path if path in train else originals.get(mark) for path, mark in val.items()}
    return {path: original for path, original in found.items() if original}


def _fingerprints(
    scanned: ScanResults, opened: Sequence[OpenedFiles], split: str
) -> dict[str, str]:
    images = scanned.images
    paths = (path for files in opened if files.source.split == split for path in files.paths)
    return {p: images[p].fingerprint for p in paths if p in images and not images[p].error}
