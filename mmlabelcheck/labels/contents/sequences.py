"""Which images are the frames of one video, or of another sequence."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Mapping, Sequence

import numpy as np

_LAST_NUMBER = re.compile(r'(.*?)(\d+)([^\d/\\]*)')
_VIDEO = re.compile(
    r'(?i)(?<![a-z])(videos?|vid|clips?|seq(uence)?s?|frames?|mp4|mov|avi)(?![a-z])'
)
_ROBOFLOW_ENDING = re.compile(r'\.rf\.[0-9a-f]+')  # It differs for every file.
_FEWEST_FRAMES = 3
_ALIKE = 0.5  # the correlation of two thumbnails
_COMPARED = 200


def link_frames(paths: Sequence[str], thumbnails: Mapping[str, bytes]) -> list[tuple[int, int]]:
    """Return the places of each frame and the next.

    The paths of a sequence differ only in their last number. So do those of any numbered photos,
    and of a folder for each class. So a path has to speak of video, or most frames have to be far
    more like the next one than like other images.
    """
    groups: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    for place, path in enumerate(paths):
        if match := _LAST_NUMBER.fullmatch(_ROBOFLOW_ENDING.sub('', path)):
            groups[match[1], match[3]].append((int(match[2]), place))
    others = np.random.default_rng(0).integers(len(paths), size=(_COMPARED, 2)).tolist()

    def compare(pairs: Sequence[Sequence[int]]) -> np.ndarray:
        return np.array([_correlate(*(thumbnails.get(paths[at]) for at in one)) for one in pairs])

    # Where any two images correlate by 0.6, as before a fixed camera, frames need 0.8.
    least = max(_ALIKE, (1 + float(np.percentile(compare(others), 25))) / 2)
    links: list[tuple[int, int]] = []
    for (start, _), frames in groups.items():
        places = [place for _, place in sorted(frames)]
        pairs = list(zip(places, places[1:]))
        if len(frames) < _FEWEST_FRAMES:
            continue
        are_alike = compare(pairs) > least
        is_a_video = 2 * are_alike.sum() > len(pairs)
        if len(groups) > 1 and (is_a_video or _VIDEO.search(start)):
            links += pairs
        elif is_a_video:  # One folder may have several scenes, and is cut where they change.
            links += [pair for pair, is_alike in zip(pairs, are_alike) if is_alike]
    return links


def _correlate(one: bytes | None, other: bytes | None) -> float:
    if not one or not other:
        return 0
    first, second = (np.frombuffer(data, np.uint8).astype(np.float32) for data in (one, other))
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))
