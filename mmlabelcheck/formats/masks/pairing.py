"""Which image each mask of an export belongs to."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from typing import Callable, Hashable, Iterator, NamedTuple, Sequence

from mmlabelcheck.core.errors import OpenChoice
from mmlabelcheck.formats.common.export_folder import (
    PREVIEW,
    SPLIT_WORDS,
    ExportFolder,
    Namesakes,
    stem_of,
    words_in,
)

TOKEN = re.compile(r'[^\W\d_]+|\d+|.', re.DOTALL)
_COMMON_CORE = 100  # A part that so many different names have tells nothing.
_NOT_CLASSES = re.compile(f'{PREVIEW.pattern}|object|instance|panoptic|depth|edge')


class Pairing(NamedTuple):
    """A mask with its image, and what sets its path apart from the image's."""

    mask: str
    image: str
    mark: str


def pair_masks(folder: ExportFolder, masks: Sequence[str], photos: Sequence[str]) -> list[Pairing]:
    photos = [photo for photo in photos if not PREVIEW.search(stem_of(photo))] or photos
    found = list(_pair_by_name(folder, masks, photos))
    # The weaker signs count only where no name matches.
    found = (
        found
        or _pair_by_key(masks, photos, os.path.dirname)
        or _pair_by_key(masks, photos, _numbers)
    )
    return _one_set(folder, found)


def _pair_by_key(
    masks: Sequence[str], photos: Sequence[str], key: Callable[[str], Hashable]
) -> list[Pairing]:
    """A mask goes to the only image that has its key."""
    images = defaultdict(list)
    for photo in photos:
        images[key(photo)].append(photo)
    own = [mask for mask in masks if key(mask) and len(images[key(mask)]) == 1]
    return [Pairing(mask, images[key(mask)][0], '') for mask in own if len(own) > 1]


def _numbers(path: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r'\d+', stem_of(path))))


def _cores(path: str) -> Iterator[tuple[str, str, str]]:
    """Each way to cut a name into a start, a core and an end. The cuts take off only words."""
    tokens = TOKEN.findall(stem_of(path))
    for first in range(min(3, len(tokens))):
        for last in range(len(tokens), max(first, len(tokens) - 5), -1):
            start, end = ''.join(tokens[:first]), ''.join(tokens[last:])
            if not any(map(str.isdigit, start)) and tokens[first].isalnum():
                yield start, ''.join(tokens[first:last]), end


def _pair_by_name(
    folder: ExportFolder, masks: Sequence[str], photos: Sequence[str]
) -> Iterator[Pairing]:
    by_core: dict[str, dict[tuple[str, str], Namesakes]] = defaultdict(dict)
    for photo in photos:
        for start, core, end in _cores(photo):
            by_core[core].setdefault((start, end), Namesakes()).paths.append(photo)
    # A rule says what to take off the names of both. The right one gives most masks their image.
    matches: dict[str, dict[tuple[str, ...], Namesakes]] = {}
    for mask in masks:
        matches[mask] = {
            (start, end, *other_cuts): namesakes
            for start, core, end in _cores(mask)
            if len(candidates := by_core.get(core, {})) < _COMMON_CORE
            for other_cuts, namesakes in candidates.items()
        }
    votes = Counter(rule for own in matches.values() for rule in own)
    for mask, own in matches.items():
        rule = max(own, key=lambda rule: (votes[rule], -len(''.join(rule))), default=None)
        if rule is None or (any(rule) and not _is_trusted(rule, votes[rule])):
            continue
        if (image := folder.nearest(own[rule], mask)) is None:
            continue
        folders = [part for part in folder.folders_of(mask) if part not in folder.folders_of(image)]
        folders = [part for part in folders if SPLIT_WORDS.keys().isdisjoint(words_in(part))]
        shared = os.path.commonprefix([rule[1][::-1], rule[3][::-1]])
        yield Pairing(
            mask, image, rule[1][: len(rule[1]) - len(shared)] or rule[0] or os.sep.join(folders)
        )


def _is_trusted(rule: Sequence[str], votes: int) -> bool:
    """Otherwise the mask a_2 would go to the image a_1, where its own is missing."""
    cuts_numbers = any(re.search(r'(?<![^\W\d_])\d+(?![^\W\d_])', part) for part in rule)
    return votes > 1 and not (cuts_numbers and rule[1] != rule[3] and rule[1] and rule[3])


def _one_set(folder: ExportFolder, pairings: Sequence[Pairing]) -> list[Pairing]:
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
            answers = [(['--labels', mark], f'use only {mask}') for mark, mask in marks.items()]
            question = f'{image} has {len(own)} masks. If each holds a part of the labels, merge '
            raise OpenChoice(question + 'them into one first, or the others are lost', answers)
        chosen += own
    return chosen


def _telling_part(folder: ExportFolder, one: Pairing, rivals: Sequence[Pairing]) -> str:
    others = [folder.relative(other.mask) for other in rivals if other is not one]
    ending = os.path.splitext(one.mask)[1]
    parts = [*(name + os.sep for name in folder.folders_of(one.mask)), one.mark + ending, one.mark]
    own = folder.relative(one.mask)
    fitting = (part for part in parts if part in own and all(part not in path for path in others))
    return next(fitting, own)
