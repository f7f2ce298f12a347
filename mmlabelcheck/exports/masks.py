"""Folders of images and masks, whose names may differ at the start and at the end."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.exports.class_lists import exported_classes
from mmlabelcheck.exports.folder import SPLIT_WORDS, ExportFolder, left_out, stem_of, words_in
from mmlabelcheck.exports.per_image import unlabelled
from mmlabelcheck.model.errors import OpenChoice
from mmlabelcheck.model.exports import Export, Item
from mmlabelcheck.scan.limits import own_pixel_limit
from mmlabelcheck.scan.stored import read_stored

_LOOKED_AT = 4  # files of each kind
_SURELY_A_PHOTO, _FLAT = 0.5, 0.85  # shares of pixels that equal their neighbours
_MOST_VALUES = 300
_TOKEN = re.compile(r'[^\W\d_]+|\d+|.', re.DOTALL)
# What tools write beside the masks of classes.
_NOT_CLASSES = re.compile(r'(?i)object|instance|panoptic|visuali[sz]|overlay|preview|depth|edge')


class _Pairing(NamedTuple):
    """A mask with its image, and what sets its path apart from the image's."""

    mask: str
    image: str
    mark: str


def read_masks(folder: ExportFolder) -> Export | None:
    masks, photos = _masks_and_photos(folder)
    masks = [mask for mask in masks if folder.only in folder.relative(mask)]
    pairings = _one_set(folder, list(_pairings(folder, masks, photos)))
    if not pairings:
        return None
    items = [Item(one.image, folder.split_of(one.image), one.mask) for one in pairings]
    paired = {one.mask for one in pairings}
    kinds = set(map(_kind, paired))
    lost = [mask for mask in masks if mask not in paired and _kind(mask) in kinds]
    notes = left_out('mask', 'without an image', lost)
    notes += left_out(
        'image', 'without a mask', sorted(set(unlabelled(folder, items)) & set(photos))
    )
    return Export(
        'masks', sorted(items, key=lambda item: item.image), exported_classes(folder), notes=notes
    )


def _kind(path: str) -> tuple[str, ...]:
    """Files of one kind lie in one folder, and start and end alike."""
    first, *_, last = ['', *_TOKEN.findall(stem_of(path))][1:] * 2 or ['', '']
    ends = [token if len(token) > 1 and token.isalpha() else '' for token in (first, last)]
    return os.path.dirname(path), *ends, os.path.splitext(path)[1].lower()


def _masks_and_photos(folder: ExportFolder) -> tuple[list[str], list[str]]:
    kinds = defaultdict(list)
    for path in folder.images:
        kinds[_kind(path)].append(path)
    masks: list[str] = []
    photos: list[str] = []
    for paths in kinds.values():
        (masks if _are_masks(folder, paths) else photos).extend(paths)
    return masks, photos


def _are_masks(folder: ExportFolder, paths: Sequence[str]) -> bool:
    """Scans and X-rays are flat too, so the name of the folder counts before the pixels."""
    by_folder = folder.is_in_a_mask_folder(paths[0])
    named = {'mask', 'label', 'gt', 'seg'} & set(words_in(stem_of(paths[0])))
    if by_folder is False and not named:
        return False
    looks = [look for path in paths[:: 1 + len(paths) // _LOOKED_AT] if (look := _look(path))]
    if not looks:
        return bool(by_folder)
    flatness, has_few_values = np.median(looks, 0)
    if by_folder and not paths[0].lower().endswith(('.jpg', '.jpeg')) and has_few_values:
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


def _cores(path: str) -> Iterator[tuple[str, str, str]]:
    """Each way to cut a name into a start, a core and an end. The cuts take off only words."""
    tokens = _TOKEN.findall(stem_of(path))
    for first in range(min(3, len(tokens))):
        for last in range(len(tokens), max(first, len(tokens) - 5), -1):
            start, end = ''.join(tokens[:first]), ''.join(tokens[last:])
            if not any(map(str.isdigit, start)) and tokens[first].isalnum():
                yield start, ''.join(tokens[first:last]), end


def _pairings(
    folder: ExportFolder, masks: Sequence[str], photos: Sequence[str]
) -> Iterator[_Pairing]:
    by_core = defaultdict(list)
    for photo in photos:
        for start, core, end in _cores(photo):
            by_core[core].append((start, end, photo))
    # A rule says what to take off the names of both. The right one gives most masks their image.
    matches: dict[str, dict[tuple[str, ...], list[str]]] = {}
    for mask in masks:
        matches[mask] = defaultdict(list)
        for start, core, end in _cores(mask):
            candidates = by_core.get(core, ())
            for other_start, other_end, photo in candidates if len(candidates) < 100 else ():
                matches[mask][start, end, other_start, other_end].append(photo)
    votes = Counter(rule for own in matches.values() for rule in own)
    for mask, own in matches.items():
        rule = max(own, key=lambda rule: (votes[rule], -len(''.join(rule))), default=None)
        if rule is None or (any(rule) and not _is_trusted(rule, votes[rule])):
            continue
        image = folder.nearest(own[rule], mask)
        folders = [part for part in folder.folders_of(mask) if part not in folder.folders_of(image)]
        folders = [part for part in folders if part.lower() not in SPLIT_WORDS]
        shared = os.path.commonprefix([rule[1][::-1], rule[3][::-1]])
        yield _Pairing(
            mask, image, rule[1][: len(rule[1]) - len(shared)] or rule[0] or os.sep.join(folders)
        )


def _is_trusted(rule: Sequence[str], votes: int) -> bool:
    """Otherwise the mask a_2 would go to the image a_1, where its own is missing."""
    cuts_numbers = any(re.search(r'(?<![^\W\d_])\d+(?![^\W\d_])', part) for part in rule)
    return votes > 1 and not (cuts_numbers and rule[1] != rule[3] and rule[1] and rule[3])


def _one_set(folder: ExportFolder, pairings: Sequence[_Pairing]) -> list[_Pairing]:
    """An image may have several masks, such as one of classes and one of objects."""
    by_image = defaultdict(list)
    for one in pairings:
        by_image[one.image].append(one)
    chosen = []
    for image, own in by_image.items():
        own = [one for one in own if not _NOT_CLASSES.search(folder.relative(one.mask))] or own
        own = [one for one in own if 'TrainIds' in one.mask] or own
        if len(own) > 1:
            marks = {_telling_part(folder, one, own): one.mask for one in own}
            readings = [(['--labels', mark], f'use {mask}') for mark, mask in marks.items()]
            raise OpenChoice(f'{image} has {len(own)} masks', readings)
        chosen += own
    return chosen


def _telling_part(folder: ExportFolder, one: _Pairing, rivals: Sequence[_Pairing]) -> str:
    others = [folder.relative(other.mask) for other in rivals if other is not one]
    ending = os.path.splitext(one.mask)[1]
    parts = [*(name + os.sep for name in folder.folders_of(one.mask)), one.mark + ending, one.mark]
    own = folder.relative(one.mask)
    fitting = (part for part in parts if part in own and all(part not in path for path in others))
    return next(fitting, own)
