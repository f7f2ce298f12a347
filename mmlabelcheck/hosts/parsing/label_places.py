"""Where the labels of a folder of photos lie, as far as the names of files tell."""

from __future__ import annotations

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Iterator, Sequence

from mmlabelcheck.core.paths import find_common_folder
from mmlabelcheck.core.sources import LabelPlace
from mmlabelcheck.formats.coco.export import is_coco
from mmlabelcheck.formats.common.export_folder import stem_of
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES
from mmlabelcheck.formats.registry import FORMATS

_PER_IMAGE = {one.suffix: one.name for one in FORMATS if one.suffix}
LABEL_SUFFIXES = tuple(_PER_IMAGE)
_IMAGE_FOLDERS = ('images', 'image', 'img', 'imgs', 'img_dir', 'JPEGImages', 'leftImg8bit')
_LABEL_FOLDERS = (
    'masks',
    'mask',
    'labels',
    'annotations',
    'Annotations',
    'ann_dir',
    'SegmentationClass',
    'gtFine',
)
_MOST_DOCUMENTS = 4
_MOST_FOLDERS = 40


def label_places(folder: str, images: Sequence[str], others: Sequence[str]) -> list[LabelPlace]:
    """``images`` and ``others`` are the files under the folder, the others by LABEL_SUFFIXES."""
    places = _find_places(others, images)
    for beside in _folders_beside(folder):
        try:
            with os.scandir(beside) as entries:
                files = [entry.path for entry in islice(entries, 50)]
        except OSError:
            continue
        places += _find_places(
            [path for path in files if path.lower().endswith(LABEL_SUFFIXES)], images
        )
        if any(path.lower().endswith(IMAGE_SUFFIXES) for path in files):
            places.append(LabelPlace('masks', beside))
    return places


def find_labels_near(missing: str) -> list[LabelPlace]:
    """Return the labels under the last folder of this path that exists, the nearest first."""
    start = next((one for one in Path(missing).parents if one.is_dir()), None)
    if start is None or start == Path(start.anchor):  # That would search all of a project or disk.
        return []
    places: list[LabelPlace] = []
    folders = [str(start)]
    for folder in islice(folders, _MOST_FOLDERS):
        with suppress(OSError), os.scandir(folder) as scanned:
            entries = sorted(islice(scanned, 50), key=lambda entry: entry.name)
            folders += [entry.path for entry in entries if entry.is_dir()]
            files = [one.path for one in entries if one.name.lower().endswith(('.json', '.xml'))]
            places += _find_places(files, ())
    return places


def _find_places(files: Sequence[str], images: Sequence[str]) -> list[LabelPlace]:
    if not files:
        return []
    stems = set(map(stem_of, images))
    places = []
    documents = [
        path for path in files if path.lower().endswith('.json') and stem_of(path) not in stems
    ]
    coco = list(filter(is_coco, documents[: 4 * _MOST_DOCUMENTS]))
    for suffix, form in _PER_IMAGE.items():
        own = [path for path in files if path.lower().endswith(suffix) and path not in coco]
        if own := [path for path in own if stem_of(path) in stems or not images]:
            places.append(LabelPlace(form, find_common_folder(map(os.path.dirname, own)) or '.'))
    return places + [LabelPlace('COCO', path) for path in coco[:_MOST_DOCUMENTS]]


def _folders_beside(folder: str) -> Iterator[str]:
    parts = os.path.normpath(folder).split(os.sep)
    for place, part in enumerate(parts):
        for name in _LABEL_FOLDERS if part in _IMAGE_FOLDERS else ():
            alike = os.sep.join([*parts[:place], name, *parts[place + 1 :]])
            yield alike if os.path.isdir(alike) else os.sep.join([*parts[:place], name])
