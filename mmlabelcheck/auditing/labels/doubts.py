"""Choose the suspects among the doubts of all splits, and put them in order."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Iterable, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.auditing.predictions import MaskPrediction
from mmlabelcheck.auditing.results import Suspect
from mmlabelcheck.core.review import round_corners, take_fingerprint

_MOST_PER_IMAGE = 5
_LISTED_SHARE = 0.5  # After the likely errors, the list ends once it has this share of the images.
_FEWEST_LISTED = 20
_EVEN_STRENGTH = 3  # A doubt of this strength gets the score 0.5.


class Doubts(NamedTuple):
    """The doubts about one split. They stay in arrays, since most never become suspects."""

    positions: np.ndarray  # Each is the place of a doubt's image in its split.
    # Each says how unusual its disagreement is. Like a z-score, 3 is rare where labels are right.
    strengths: np.ndarray
    is_likely: np.ndarray  # On the benchmarks, most doubts like this one are real errors.
    describe: Callable[[int, float], Suspect]  # It is given the doubt's index, and its score.

    def keep_images(self, positions: Sequence[int]) -> Doubts:
        """Return these doubts without those about other images."""
        is_kept = np.isin(self.positions, positions)
        return self._replace(strengths=np.where(is_kept, self.strengths, np.nan))


def rank_suspects(splits: Sequence[Doubts], images: int) -> list[Suspect]:
    """Return the likely errors and then the other suspects, each with the most doubtful first."""
    wanted = max(_FEWEST_LISTED, _LISTED_SHARE * images)
    suspects: list[Suspect] = []
    by_image: dict[str, list[Suspect]] = {}
    for doubts, index in _order_doubts(splits):
        strength = float(doubts.strengths[index])
        suspect = doubts.describe(index, _convert_to_score(strength))
        suspect = replace(suspect, likely=bool(doubts.is_likely[index]))
        if not suspect.likely and suspect.image not in by_image and len(by_image) >= wanted:
            break
        earlier = by_image.setdefault(suspect.image, [])
        # An image may be listed twice, or in both splits.
        is_new = all((one.kind, one.box) != (suspect.kind, suspect.box) for one in earlier)
        if is_new and len(earlier) < _MOST_PER_IMAGE:
            earlier.append(suspect)
            suspects.append(suspect)
    return suspects


def _order_doubts(splits: Sequence[Doubts]) -> Iterable[tuple[Doubts, int]]:
    if not splits:
        return
    owners = np.concatenate([np.full(len(one.strengths), n) for n, one in enumerate(splits)])
    indices = np.concatenate([np.arange(len(one.strengths)) for one in splits])
    strengths = np.concatenate([one.strengths for one in splits])
    order = np.lexsort((-strengths, ~np.concatenate([one.is_likely for one in splits])))
    for place in order[np.isfinite(strengths[order])]:
        yield splits[owners[place]], int(indices[place])


def _convert_to_score(strength: float) -> float:
    positive = np.logaddexp(0, 2 * strength) / 2
    return round(float(positive / (positive + _EVEN_STRENGTH)), 4)


def round_box(box: np.ndarray) -> tuple[float, ...]:
    return tuple(round(corner, 1) for corner in box.tolist())


def fingerprint_region(one: MaskPrediction, label: int, box: np.ndarray) -> int:
    """Return the checksum by which `fix` sees that the label in this box is still the same."""
    labels = one.given if one.full_mask is None else one.full_mask
    return take_fingerprint(labels, label, round_corners(box.astype(np.float32).tolist()))


def group_rows(keys: np.ndarray) -> list[np.ndarray]:
    """The indices of each set of equal keys."""
    order = np.argsort(keys, kind='stable')
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []
