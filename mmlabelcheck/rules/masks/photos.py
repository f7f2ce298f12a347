"""Photos that stand where masks are expected."""

from __future__ import annotations

import os
from collections import Counter
from typing import Mapping

from mmlabelcheck.core.outcome import Evidence, MaskOutcome
from mmlabelcheck.core.paths import find_common_folder
from mmlabelcheck.core.regions import MANY_VALUES
from mmlabelcheck.core.report import ERROR
from mmlabelcheck.core.scan_results import MaskFile
from mmlabelcheck.core.shell import shell
from mmlabelcheck.core.sources import LabelPlace
from mmlabelcheck.core.words import agreeing, plural
from mmlabelcheck.labels.allowed_labels import class_count
from mmlabelcheck.labels.masks import masks_read
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.listing import limit
from mmlabelcheck.rules.masks.values import MASK_VALUE_RULES
from mmlabelcheck.rules.masks.wording import mask_sample
from mmlabelcheck.rules.rule import Affected, Rule, Stock, interleave

PHOTOS_AS_MASKS = Rule(
    'photos-as-masks',
    """The files that are read as masks are photos.
    The path leads to the images, or to a folder that holds images and labels together. No
    conversion makes labels of a photo. The notes say where the labels seem to be.""",
    example='seg_map_path is the same folder as img_path, with the same suffix.',
    repair='Point it at the masks. For other labels, use `mmlabelcheck init`.',
    blocks_checks=True,
    hides=[*MASK_VALUE_RULES, 'pipeline-fails', 'colour-masks', 'ignore-mismatch'],
    assumes=Stock.PIPELINE,
)
IMAGES_THEMSELVES = 'These are the images themselves: the mask path leads to the image folder.'

_ADVICE = {
    'labelme': 'They are polygons, which labelme can export as masks.',
    'YOLO': "Give `mmlabelcheck check` the trainer's .yaml or .data file.",
}


@check('whether the masks are photos', emits=[PHOTOS_AS_MASKS], reads=['labels'])
def check_photos_as_masks(evidence: Evidence) -> Results:
    read = {
        outcome: masks_read(outcome.source, evidence.scanned)
        for outcome in evidence.masks
        if any(one.is_photo for one in outcome.regions.values())
    }
    photos = {outcome.source: _photos(outcome, files) for outcome, files in read.items()}
    photos = {source: paths for source, paths in photos.items() if paths}
    every = {path for paths in photos.values() for path in paths}
    if not every:
        return
    files = {path for own in read.values() for path in own}
    samples = interleave(
        [mask_sample(source, path, 'is a photo') for path in limit(paths)]
        for source, paths in photos.items()
    )
    first = next(iter(photos))
    places = list(first.labels_nearby)
    if not first.places:  # a folder with no config, which may hold the masks as well
        places += _mask_folders(files - every, every)
    count = class_count(first, evidence.setup)
    notes = [_describe_place(place, count) for place in places]
    if any(sample.path == sample.image for sample in samples):
        notes.append(IMAGES_THEMSELVES)
    yield PHOTOS_AS_MASKS.found(
        ERROR,
        f'{len(every):,} of {plural(len(files), "file")} '
        f'{agreeing(len(every), "is a photo, not a mask", "are photos, not masks")}',
        affected=Affected(list(photos), len(every), samples),
        config=[source.masks.folder_setting for source in photos],
        notes=notes or ['A mask holds one value for each class, in flat regions.'],
    )


def _photos(outcome: MaskOutcome, files: Mapping[str, MaskFile]) -> list[str]:
    """A few files of each folder were measured, and they speak for those that are like them."""
    votes: Counter[str] = Counter()
    for path, regions in outcome.regions.items():
        if files[path].value_count >= MANY_VALUES:
            votes[os.path.dirname(path)] += 1 if regions.is_photo else -1
    return [
        path
        for path, file in files.items()
        if file.value_count >= MANY_VALUES and votes[os.path.dirname(path)] > 0
    ]


def _mask_folders(masks: set[str], photos: set[str]) -> list[LabelPlace]:
    folders = {os.path.dirname(path) for path in masks} - set(map(os.path.dirname, photos))
    if not folders:
        return []
    common = find_common_folder(folders)
    if (
        common
        and common != '.'
        and not any(path.startswith(os.path.join(common, '')) for path in photos)
    ):
        folders = {common}
    return [LabelPlace('masks', folder) for folder in sorted(folders)[:4]]


def _describe_place(place: LabelPlace, classes: int | None) -> str:
    if place.format not in ('COCO', 'masks'):
        advice = _ADVICE.get(place.format, 'Give `mmlabelcheck check` the config that reads them.')
        return f'{place.path} holds {place.format} labels. {advice}'
    command = shell(['mmlabelcheck', 'scan', place.path, '--num-classes', str(classes)])
    what = 'is a COCO file' if place.format == 'COCO' else 'seems to hold the masks'
    return f'{place.path} {what}: `{command}`'
