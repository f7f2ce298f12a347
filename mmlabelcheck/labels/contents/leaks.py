"""Which images of an evaluation split are nearly images of train?"""

from __future__ import annotations

import os
import re
from typing import Callable, Iterator, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.contents import LABELS_SIDE, THUMBNAIL_SIDE, Leak, LeakSearch
from mmlabelcheck.core.sources import Split

_ALIKE = 0.85  # the correlation of two thumbnails without their blur
_CROWD, _CROWDED = 8, 0.75  # so many training images are this alike where a camera stands still
_FREQUENCIES = 12  # of each axis, for the search; the candidates are then compared in full
_LABELS_AGREE = 0.3
_OBJECTS_ALIKE = 0.9
_CLOSER_THAN_ANY = 0.2  # of the least distance between two training images of one scene
_NEIGHBOURS_BY_NAME = 2
_COMPARED = 200  # training images, to learn how alike any two are
_BLOCK = 2**24  # products at once

_PLACES = np.arange(THUMBNAIL_SIDE)
_COSINES = np.cos(np.pi * np.outer(_PLACES, _PLACES + 0.5) / THUMBNAIL_SIDE).astype(np.float32)
_COSINES /= np.linalg.norm(_COSINES, axis=1, keepdims=True)
# What is left of each frequency once a blur of two pixels has been subtracted.
_KEPT = 1 - np.exp(-2 * (np.pi / THUMBNAIL_SIDE) ** 2 * np.add.outer(_PLACES**2, _PLACES**2))
_MIRRORING = np.tile(1 - 2 * (_PLACES % 2), THUMBNAIL_SIDE).astype(np.float32)


class Image(NamedTuple):
    """What the search knows of one image."""

    source_key: str
    path: str
    thumbnail: bytes
    labels: Callable[[], np.ndarray | None]  # a small map of its classes, made on request


def _spectra(images: Sequence[Image], frequencies: int = THUMBNAIL_SIDE) -> np.ndarray:
    """Rows of length one. In them, a mirror image has the other sign in every odd column."""
    rows = []
    for start in range(0, len(images), 4096):
        data = b''.join(image.thumbnail for image in images[start : start + 4096])
        pixels = np.frombuffer(data, np.uint8).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
        basis = _COSINES[:frequencies]
        spectra = basis @ (pixels.astype(np.float32) @ basis.T) * _KEPT[:frequencies, :frequencies]
        rows.append(spectra.reshape(len(pixels), -1).astype(np.float32))
    matrix = np.concatenate(rows)
    return matrix / (np.linalg.norm(matrix, axis=1, keepdims=True) + 1e-9)


def _candidates(train: np.ndarray, images: Sequence[Image]) -> Iterator[tuple[Image, np.ndarray]]:
    """For each image, the few training images that come closest; none if none is close."""
    even, odd = (np.ascontiguousarray(train[:, first::2].T) for first in (0, 1))
    step = max(1, _BLOCK // len(train))
    for start in range(0, len(images), step):
        block = images[start : start + step]
        rows = _spectra(block, _FREQUENCIES)
        alike = np.ascontiguousarray(rows[:, 1::2]) @ odd
        np.abs(alike, out=alike)  # the better of the image and its mirror image
        alike += np.ascontiguousarray(rows[:, ::2]) @ even
        for image, row, highest in zip(block, alike, alike.max(1)):
            count = min(2 * _CROWD, len(row))
            is_close = highest >= _ALIKE - 0.05
            yield image, np.argpartition(-row, count - 1)[:count] if is_close else _PLACES[:0]


class _Match(NamedTuple):
    """The training image that is most like an image."""

    image: Image
    original: Image
    similarity: float
    mirrored: bool
    crowded: bool
    stands_out: bool  # even among the images of its scene


def _match(image: Image, near: Sequence[Image], crowd: int, usual: float) -> _Match | None:
    own, others = _spectra([image])[0], _spectra(near)
    plain, mirrored = others @ own, others @ (own * _MIRRORING)
    alike = np.maximum(plain, mirrored)
    best = int(alike.argmax())
    is_mirrored = bool(mirrored[best] > plain[best] + 0.02)
    if alike[best] < _ALIKE or not _labels_agree(image, near[best], is_mirrored):
        return None
    among = (others @ others.T)[np.triu_indices(len(near), 1)]
    stands_out = 1 - alike[best] < _CLOSER_THAN_ANY * (1 - among.max(initial=-1))
    is_usual = alike[best] < usual + (1 - usual) * _ALIKE
    crowded = is_usual or (alike >= _CROWDED).sum() >= crowd
    # Before a fixed camera the ground is the same in every image, so only the objects can tell.
    if crowded and _compare_objects(image, near[best], is_mirrored) < _OBJECTS_ALIKE:
        return None
    return _Match(image, near[best], float(alike[best]), is_mirrored, crowded, stands_out)


def _find_labelled(image: Image, original: Image, mirrored: bool) -> tuple[np.ndarray, np.ndarray]:
    """The cells in which either has a label, and those in which the two have the same one.

    The commonest class does not count, since it is often an empty background.
    """
    own, other = image.labels(), original.labels()
    if own is None or other is None:
        return np.zeros(LABELS_SIDE**2, bool), np.ones(LABELS_SIDE**2, bool)
    own = own.reshape(LABELS_SIDE, -1)[:, :: -1 if mirrored else 1].ravel()
    usual = np.bincount(np.r_[own, other]).argmax()
    return (own != usual) | (other != usual), own == other


def _compare_objects(image: Image, original: Image, mirrored: bool) -> float:
    """The correlation of the fine detail of two thumbnails, where they are labelled."""
    cells = _find_labelled(image, original, mirrored)[0].reshape(LABELS_SIDE, -1)
    if not cells.any():
        return 1
    inside = np.kron(cells, np.ones((THUMBNAIL_SIDE // LABELS_SIDE,) * 2)) > 0
    spectra = _spectra([image, original])
    spectra[0] *= _MIRRORING if mirrored else 1
    pixels = _COSINES.T @ spectra.reshape(2, THUMBNAIL_SIDE, -1) @ _COSINES
    own, other = pixels[:, inside]
    return float(own @ other / (np.linalg.norm(own) * np.linalg.norm(other) + 1e-9))


def _labels_agree(image: Image, original: Image, mirrored: bool) -> bool:
    labelled, same = _find_labelled(image, original, mirrored)
    return not labelled.any() or bool(same[labelled].mean() >= _LABELS_AGREE)


def _frames_of_a_video(matches: Sequence[_Match], every: Sequence[Image]) -> list[_Match]:
    """In a video, and not before a fixed camera, the likest image has the next name."""

    def natural(path: str) -> list[str]:
        return [part.zfill(20) for part in re.split(r'(\d+)', os.path.basename(path))]

    names = sorted({tuple(natural(image.path)) for image in every}) if matches else []
    place = {name: at for at, name in enumerate(names)}

    def distance(match: _Match) -> int:
        one, other = (place[tuple(natural(i.path))] for i in (match.image, match.original))
        return abs(one - other)

    near = [match for match in matches if 0 < distance(match) <= _NEIGHBOURS_BY_NAME]
    by_chance = len(matches) * 2 * _NEIGHBOURS_BY_NAME / max(1, len(names))
    return near if len(near) >= max(3, len(matches) / 2, 3 * by_chance) else []


class TrainingImages:
    """Searched in blocks of matrix products, and never pair by pair."""

    def __init__(self, images: Sequence[Image]) -> None:
        self.images, self._spectra = images, _spectra(images, _FREQUENCIES)
        # Scans of different patients, or pages of one form, are alike from the start.
        some = _spectra(images[:: 1 + len(images) // _COMPARED])
        alike = (some @ some.T)[np.triu_indices(len(some), 1)]
        self._usual = max(0, float(np.percentile(alike, 75))) if len(some) >= _CROWD else 0

    def search(self, split: Split, images: Sequence[Image]) -> LeakSearch:
        crowd, matches = max(2, min(_CROWD, len(self.images) // 3)), []
        for image, near in _candidates(self._spectra, images):
            others = [self.images[at] for at in near]
            if others and (match := _match(image, others, crowd, self._usual)):
                matches.append(match)
        in_doubt = [match for match in matches if match.crowded and not match.stands_out]
        sure = [match for match in matches if not match.crowded or match.stands_out]
        if len(in_doubt) > len(sure):  # the few others of such a dataset are its unusual moments
            in_doubt += [match for match in sure if not match.stands_out]
            sure = [match for match in sure if match.stands_out]
        frames = _frames_of_a_video(in_doubt, [*self.images, *images])
        leaks = [
            Leak(m.image.source_key, split, m.image.path, m.original.path, m.similarity, m.mirrored)
            for m in sorted([*sure, *frames], key=lambda match: -match.similarity)
        ]
        return LeakSearch(split, len(images), leaks, len(in_doubt) - len(frames))


def alike_pairs(images: Sequence[Image]) -> list[tuple[str, str]]:
    """The paths of images that are nearly one another, the closest first."""
    if not images:
        return []
    pairs = []
    for image, near in _candidates(_spectra(images, _FREQUENCIES), images):
        if len(near):
            own, others = _spectra([image])[0], _spectra([images[at] for at in near])
            alike = np.maximum(others @ own, others @ (own * _MIRRORING))
            pairs += [
                (-float(score), image.path, images[at].path)
                for at, score in zip(near, alike)
                if score >= _ALIKE and images[at] is not image
            ]
    return [(one, other) for _, one, other in sorted(pairs)]
