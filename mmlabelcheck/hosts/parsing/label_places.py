"""Where the labels of a folder of photos lie, as far as the names of files tell."""

from __future__ import annotations

import os
from itertools import islice
from typing import Iterator, Literal, Sequence

from mmlabelcheck.core.sources import LabelPlace
from mmlabelcheck.hosts.parsing.lists import IMAGE_SUFFIXES

LABEL_SUFFIXES = ('.json', '.txt', '.xml')
_PER_IMAGE: dict[str, Literal['labelme', 'YOLO', 'Pascal VOC']] = {
    '.json': 'labelme',
    '.txt': 'YOLO',
    '.xml': 'Pascal VOC',
}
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
_PEEK = 2**16


def label_places(folder: str, images: Sequence[str], others: Sequence[str]) -> list[LabelPlace]:
    """``images`` and ``others`` are the files under the folder, the others by LABEL_SUFFIXES."""
    places = _among(others, images)
    for beside in _folders_beside(folder):
        try:
            with os.scandir(beside) as entries:
                files = [entry.path for entry in islice(entries, 50)]
        except OSError:
            continue
        places += _among([path for path in files if path.lower().endswith(LABEL_SUFFIXES)], images)
        if any(path.lower().endswith(IMAGE_SUFFIXES) for path in files):
            places.append(LabelPlace('masks', beside))
    return places


def is_coco(path: str) -> bool:
    """By its start, since such a file can be very large."""
    if not os.path.isfile(path):
        return False
    try:
        with open(path, 'rb') as file:
            start = file.read(_PEEK).replace(b'\0', b'')  # UTF-16 too
    except OSError:
        return False
    return any(key in start for key in (b'"images"', b'"annotations"', b'"categories"'))


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _among(files: Sequence[str], images: Sequence[str]) -> list[LabelPlace]:
    if not files:
        return []
    stems = set(map(_stem, images))
    places = []
    documents = [
        path for path in files if path.lower().endswith('.json') and _stem(path) not in stems
    ]
    coco = list(filter(is_coco, documents[: 4 * _MOST_DOCUMENTS]))
    for suffix, form in _PER_IMAGE.items():
        own = [path for path in files if path.lower().endswith(suffix) and path not in coco]
        if own := [path for path in own if _stem(path) in stems or not images]:
            places.append(
                LabelPlace(form, os.path.commonpath([os.path.dirname(p) for p in own]) or '.')
            )
    return places + [LabelPlace('COCO', path) for path in coco[:_MOST_DOCUMENTS]]


def _folders_beside(folder: str) -> Iterator[str]:
    parts = os.path.normpath(folder).split(os.sep)
    for place, part in enumerate(parts):
        for name in _LABEL_FOLDERS if part in _IMAGE_FOLDERS else ():
            alike = os.sep.join([*parts[:place], name, *parts[place + 1 :]])
            yield alike if os.path.isdir(alike) else os.sep.join([*parts[:place], name])
