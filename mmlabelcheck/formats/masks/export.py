"""Folders of images and masks, whose names may differ at the start and at the end."""

from __future__ import annotations

import os
from collections import defaultdict
from typing import Sequence

import numpy as np

from mmlabelcheck.core.exports import Export, Item
from mmlabelcheck.core.words import quoted
from mmlabelcheck.formats.common.class_lists import read_exported_classes
from mmlabelcheck.formats.common.export_folder import ExportFolder, left_out, stem_of, words_in
from mmlabelcheck.formats.common.items import list_unlabelled
from mmlabelcheck.formats.common.limits import own_pixel_limit
from mmlabelcheck.formats.masks.pairing import TOKEN, pair_masks
from mmlabelcheck.formats.masks.stored import read_stored

_LOOKED_AT = 4  # files of each kind
_SURELY_A_PHOTO, _FLAT = 0.5, 0.85  # shares of pixels that equal their neighbours
_MOST_VALUES = 300
_MASK_WORDS = ('mask', 'label', 'gt', 'seg')


def read_export(folder: ExportFolder) -> Export | None:
    masks, photos = tell_masks_from_photos(folder)
    masks = [mask for mask in masks if folder.answers.labels in folder.relative(mask)]
    pairings = pair_masks(folder, masks, photos)
    if not pairings:
        return None
    items = [
        Item(one.image, folder.split_of(one.image) or folder.split_of(one.mask), one.mask)
        for one in pairings
    ]
    used = {one.mask for one in pairings}
    kinds = set(map(_kind, used))
    lost = [mask for mask in masks if mask not in used and _kind(mask) in kinds]
    notes = left_out('mask', 'without an image', lost)
    notes += left_out(
        'image', 'without a mask', sorted(set(list_unlabelled(folder, items)) & set(photos))
    )
    if len(marks := sorted({one.mark for one in pairings} - {''})) > 1:
        notes.append(
            f'the masks are of several kinds ({quoted(marks, 4)}). A value was taken for the same '
            'class in all of them; if each kind is a class, give each its own value first'
        )
    return Export(
        'masks',
        sorted(items, key=lambda item: item.image),
        read_exported_classes(folder),
        notes=notes,
    )


def _kind(path: str) -> tuple[str, ...]:
    """Files of one kind lie in one folder, and start and end alike."""
    first, *_, last = ['', *TOKEN.findall(stem_of(path))][1:] * 2 or ['', '']
    ends = [token if len(token) > 1 and token.isalpha() else '' for token in (first, last)]
    return os.path.dirname(path), *ends, _mask_word(path), os.path.splitext(path)[1].lower()


def _mask_word(path: str) -> str:
    return next((word for word in words_in(stem_of(path)) if word in _MASK_WORDS), '')


def tell_masks_from_photos(folder: ExportFolder) -> tuple[list[str], list[str]]:
    kinds = defaultdict(list)
    for path in folder.images:
        kinds[_kind(path)].append(path)
    masks: list[str] = []
    photos: list[str] = []
    jpegs = {os.path.splitext(path)[0] for path in folder.images if _is_jpeg(path)}
    for paths in kinds.values():
        # Even in a folder of images, x.png beside x.jpg is likely to be its mask.
        is_twin = not _is_jpeg(paths[0]) and os.path.splitext(paths[0])[0] in jpegs
        by_folder = None if is_twin else folder.is_in_a_mask_folder(paths[0])
        (masks if _are_masks(paths, by_folder) else photos).extend(paths)
    return masks, photos


def _is_jpeg(path: str) -> bool:
    return path.lower().endswith(('.jpg', '.jpeg'))


def _are_masks(paths: Sequence[str], by_folder: bool | None) -> bool:
    """Scans and X-rays are flat too, so the name of the folder counts before the pixels."""
    if by_folder is False and not _mask_word(paths[0]):
        return False
    looks = [look for path in paths[:: 1 + len(paths) // _LOOKED_AT] if (look := _look(path))]
    if not looks:
        return bool(by_folder)
    flatness, has_few_values = np.median(looks, 0)
    if by_folder and not _is_jpeg(paths[0]) and has_few_values:
        return True
    return bool(flatness >= (_SURELY_A_PHOTO if by_folder else _FLAT) and has_few_values)


def _look(path: str) -> tuple[float, bool] | None:
    try:
        with own_pixel_limit():
            stored = read_stored(path)
    except Exception:  # decoders raise all kinds; its use will say what is wrong with it
        return None
    step = max(1, len(stored.array) // 128)
    rows = np.atleast_3d(stored.array[::step]).astype(np.float32)
    if rows.shape[1] < 2:
        return None
    is_flat = np.abs(np.diff(rows, axis=1)).max(2) <= (1 if stored.lossy else 0)
    flat = rows[:, 1:][is_flat] // (16 if stored.lossy else 1)
    counts = np.sort(np.unique(flat @ 257.0 ** np.arange(flat.shape[1]), return_counts=True)[1])
    most = 12 if stored.lossy else _MOST_VALUES
    is_few = counts[-most:].sum() >= 0.99 * counts.sum() and bool(len(counts))
    has_few = stored.lossy or len(np.unique(rows[..., 0])) < 200 or is_flat.mean() > 0.9
    return float(is_flat.mean()), bool(is_few and has_few)
