"""Which masks lie wrongly on their images? The proof is a place where they fit far better."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import cached_property
from typing import Collection, Iterable, Iterator, Mapping, Sequence, Tuple

import numpy as np

from mmlabelcheck.core.contents import (
    DETAIL_SIDE,
    FAR_BETTER,
    WELL_FITTING,
    Arrangement,
    Fit,
    MaskFits,
    Misfit,
    Move,
)
from mmlabelcheck.core.scan_results import DecodedImage

Pair = Tuple[str, str]  # an image and a mask
# The scores that prove it for one file. The more there is to choose from, the higher chance gets.
_ARRANGED, _OTHER_IMAGE, _SHIFTED = 6.5, 8, 9
_MARGIN = 4  # The better score must also be this much higher.
# Where most files show the same, far less proves it.
_ENOUGH_FILES, _MOST, _HINT, _HINT_MARGIN = 8, 0.6, 3, 2
_CELL = 1 / DETAIL_SIDE
_STANDS_OUT = 4  # standard deviations of chance, for a coarse product to be tried in full
_BLOCK = 256


class DecodedPairs:
    """What was decoded so far, of all datasets. It is indexed once, as they may be thousands."""

    def __init__(self, listed: Iterable[Pair], read: Mapping[Pair, DecodedImage]) -> None:
        self.read = read
        self._listed = [pair for pair in dict.fromkeys(listed) if pair in read]

    @cached_property
    def edges(self) -> tuple[list[str], np.ndarray]:
        """The images that have edges, and a row for each."""
        pairs = [pair for pair in self._listed if self.read[pair].edges]
        return [pair[0] for pair in pairs], _unit_rows([self.read[pair].edges for pair in pairs])

    @cached_property
    def taken(self) -> set[str]:
        """The images that their own masks fit."""
        return {pair[0] for pair in self._listed if _fits_well(self.read[pair].fit)}

    @cached_property
    def fits_by_mask(self) -> Mapping[str, Mapping[str, Fit]]:
        """For each mask, the images that it was tried on."""
        fits: dict[str, dict[str, Fit]] = defaultdict(dict)
        for (image, mask), result in self.read.items():
            if result.fit:
                fits[mask][image] = result.fit
        return fits


def other_pairs(pairs: Sequence[Pair], decoded: DecodedPairs) -> Iterator[Pair]:
    """For each mask that fits no arrangement, the other images that are worth trying."""
    read = decoded.read
    own = [pair for pair in pairs if pair in read and read[pair].edges]
    lost = [pair for pair in own if read[pair].boundaries and not _judge_alone(read[pair].fit)]
    if not lost:
        return
    images, edges = decoded.edges
    for start in range(0, len(lost), _BLOCK):
        block, found = lost[start : start + _BLOCK], 0
        products = _unit_rows([read[pair].boundaries for pair in block]) @ edges.T
        for (image, mask), row in zip(block, products * np.sqrt(edges.shape[1])):
            best = np.argpartition(-row, min(2, len(row) - 1))[:3]
            least = max(_STANDS_OUT + np.log10(len(row)), 0.8 * row.max())
            others = [images[at] for at in best if row[at] >= least and images[at] != image]
            found += bool(others)
            yield from ((other, mask) for other in others)
        if 2 * len(lost) > len(own) and 10 * found < len(block):
            return  # these labels follow no edges, and comparing them all would take long


def _unit_rows(rows: Sequence[bytes]) -> np.ndarray:
    matrix = np.frombuffer(b''.join(rows), np.int8).reshape(len(rows), -1).astype(np.float32)
    matrix /= np.sqrt(np.einsum('ij,ij->i', matrix, matrix))[:, None] + 1e-9
    return matrix


def _is_far_better(score: float, own: float, least: float) -> bool:
    return score >= max(least, FAR_BETTER * own, own + _MARGIN)


def _judge_alone(fit: Fit | None) -> Misfit | None:
    if fit is None:
        return None
    moves = [(score, Move(one), _ARRANGED) for one, score in zip(Arrangement, fit.arranged)]
    # A loose outline, or a band of void, meets one side of its object at each of many offsets.
    if _is_far_better(fit.best, fit.opposite, _SHIFTED):
        moves.append((fit.best, Move(offset=fit.offset), _SHIFTED))
    proven = [
        (score, move) for score, move, least in moves if _is_far_better(score, fit.own, least)
    ]
    return Misfit(fit.own, *max(proven, key=lambda one: one[0])) if proven else None


def mask_fits(key: str, pairs: Sequence[Pair], decoded: DecodedPairs) -> MaskFits:
    """``decoded`` also has the pairs of ``other_pairs``."""
    read = decoded.read
    fits = {pair[1]: fit for pair in pairs if pair in read and (fit := read[pair].fit)}
    image_of = {mask: image for image, mask in pairs}
    own_images = set(image_of.values())
    tried: dict[str, list[Misfit]] = defaultdict(list)
    for mask, fit in fits.items():
        # Of two copies of an image, that of the mask's own dataset wins in every run.
        tried_on = decoded.fits_by_mask[mask]
        for image in sorted(tried_on, key=lambda image: (image not in own_images, image)):
            if image != image_of[mask]:
                tried[mask].append(Misfit(fit.own, tried_on[image].own, other_image=image))
    elsewhere = {mask: max(own, key=lambda one: one.better) for mask, own in tried.items()}
    mispaired, misfits = _mispaired(tried, decoded.taken), {}
    for mask, fit in fits.items():
        if found := [one for one in (_judge_alone(fit), mispaired.get(mask)) if one]:
            misfits[mask] = max(found, key=lambda one: one.better)
    typical = float(np.median([fit.own for fit in fits.values()])) if fits else 0
    masks_read = {pair[1] for pair in pairs if pair in read}
    if common := _one_move_for_all(fits) or _one_step_for_all(pairs, fits, elsewhere):
        misfits.update((mask, one) for mask, one in common.items() if mask in masks_read)
    elif typical < _HINT and (2 * len(misfits) < len(fits) or _fit_anywhere(misfits)):
        misfits = {}  # beside labels that follow no edges, one that does proves nothing
    fitting = frozenset(mask for mask, fit in fits.items() if _fits_well(fit))
    return MaskFits(key, len({*fits, *misfits}), typical, misfits, fitting - set(misfits))


def _fit_anywhere(misfits: Mapping[str, Misfit]) -> bool:
    """On a regular pattern, some masks fit when they are moved, and others on other images."""
    moved = sum(one.move is not None for one in misfits.values())
    return len(misfits) / 5 < moved < len(misfits) * 4 / 5


def _fits_well(fit: Fit | None) -> bool:
    return fit is not None and fit.own >= WELL_FITTING


def _mispaired(tried: Mapping[str, Sequence[Misfit]], taken: Collection[str]) -> dict[str, Misfit]:
    """``taken`` are the images that their own masks fit.

    Before a fixed camera, the mask of a dark image fits many of those, and is still its own.
    """
    best = {}
    for mask, own in tried.items():
        proven = [one for one in own if _is_far_better(one.better, one.own, _OTHER_IMAGE)]
        if proven and (len(proven) == 1 or any(one.other_image not in taken for one in proven)):
            best[mask] = max(proven, key=lambda one: one.better)
    claims = Counter(one.other_image for one in best.values())
    return {
        mask: one
        for mask, one in best.items()
        if one.other_image not in taken or claims[one.other_image] == 1
    }


def _hints(score: float, own: float) -> bool:
    return score >= max(_HINT, own + _HINT_MARGIN)


def _is_most(count: int, total: int) -> bool:
    return total >= _ENOUGH_FILES and count >= _MOST * total


def _one_move_for_all(fits: Mapping[str, Fit]) -> dict[str, Misfit]:
    """It holds for the undecided files too, unless some plainly fit as they lie."""
    moved = _one_arrangement(fits) or _one_shift(fits)
    shown = {mask: one for mask, one in moved.items() if _hints(one.better, one.own)}
    if any(
        _hints(fit.own, moved[mask].better if mask in moved else 0) for mask, fit in fits.items()
    ):
        return shown
    return {mask: one._replace(assumed=mask not in shown) for mask, one in moved.items()}


def _one_arrangement(fits: Mapping[str, Fit]) -> dict[str, Misfit]:
    hinted: Counter[int] = Counter()
    for fit in (fit for fit in fits.values() if fit.arranged):
        if _hints(max(fit.arranged), fit.own):
            hinted[int(np.argmax(fit.arranged))] += 1
    place, count = next(iter(hinted.most_common(1)), (0, 0))
    if not _is_most(count, len(fits)):
        return {}
    return {
        mask: Misfit(fit.own, fit.arranged[place], Move(list(Arrangement)[place]))
        for mask, fit in fits.items()
        if fit.arranged and not _is_far_better(max(fit.arranged), fit.arranged[place], _ARRANGED)
    }


def _one_shift(fits: Mapping[str, Fit]) -> dict[str, Misfit]:
    clear = [fit for fit in fits.values() if _hints(fit.best, max(fit.own, fit.opposite))]
    if not clear:
        return {}
    usual = np.median([fit.offset for fit in clear], 0)

    def agrees(fit: Fit) -> bool:
        return bool(np.abs(usual - fit.offset).max() <= 1.01 * _CELL)

    if not _is_most(sum(map(agrees, clear)), len(fits)):
        return {}
    return {
        mask: Misfit(fit.own, fit.best if agrees(fit) else 0, Move(offset=usual.tolist()))
        for mask, fit in fits.items()
        if agrees(fit) or not _is_far_better(fit.best, fit.opposite, _SHIFTED)
    }


def _one_step_for_all(
    pairs: Sequence[Pair], fits: Mapping[str, Fit], elsewhere: Mapping[str, Misfit]
) -> dict[str, Misfit]:
    """Masks and images that were numbered apart, so that each mask is some places off."""
    place = {path: at for at, pair in enumerate(pairs) for path in pair} if elsewhere else {}
    steps = {
        mask: place[one.other_image] - place[mask]
        for mask, one in elsewhere.items()
        if one.other_image in place and _hints(one.better, one.own)
    }
    step, count = next(iter(Counter(steps.values()).most_common(1)), (0, 0))
    shown = [place[mask] for mask in steps if steps[mask] == step]
    if count < _ENOUGH_FILES:
        return {}
    # Only between the first and the last that show it, since the shift may begin anywhere.
    between = [mask for _, mask in pairs[min(shown) : max(shown) + 1]]
    if not _is_most(count, sum(mask in fits for mask in between)):
        return {}
    misfits = {}
    for mask in between:
        if steps.get(mask) == step:
            misfits[mask] = elsewhere[mask]
        else:  # it is empty; or it fits a neighbouring frame fairly well, so no other was tried
            own, image = fits[mask].own if mask in fits else 0, pairs[place[mask] + step][0]
            misfits[mask] = Misfit(own, 0, other_image=image, assumed=True)
    return misfits
