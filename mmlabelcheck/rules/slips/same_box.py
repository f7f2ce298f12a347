"""One box that was carried into many different photos."""

from __future__ import annotations

import numpy as np

from mmlabelcheck.core.outcome import BoxOutcome, Evidence
from mmlabelcheck.core.report import WARNING
from mmlabelcheck.rules.boxes.hits import Hits, select_annotated, sort_repeated
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule

SAME_BOX = Rule(
    'same-box',
    """The same box, to the last digit, is in many different photos.
    A track in CVAT, or "keep previous annotation" in labelme, carries a box on into every later
    image. Before a fixed camera a box can rightly stay, so the photos have to differ in their size,
    or in what they show.""",
    example='A box was drawn as a track in the first of 200 unrelated photos.',
    repair='End the track in the labelling tool, or delete the copies.',
)
_FEWEST_PHOTOS, _FEWEST_SIZES, _FEWEST_COMPARED = 5, 3, 3
_WHOLE_IMAGE = 0.9  # Some tools give a tag of the whole image as a box.
_ALIKE = 0.5  # This is the correlation of two thumbnails of one scene.


def _show_different_scenes(evidence: Evidence, outcome: BoxOutcome, images: np.ndarray) -> bool:
    decoded = evidence.scanned.decoded(outcome.source)
    paths = (outcome.image_paths[image] for image in images.tolist())
    small = [decoded[path].thumbnail for path in paths if path in decoded][:20]
    pixels = np.array([np.frombuffer(one, np.uint8) for one in small if one], float)
    if len(pixels) < _FEWEST_COMPARED:
        return False
    return bool(np.nanmedian(np.corrcoef(pixels)[np.triu_indices(len(pixels), 1)]) < _ALIKE)


def _find_copies(evidence: Evidence, outcome: BoxOutcome) -> np.ndarray:
    data, is_copy = outcome.data, np.zeros(len(outcome.fate), bool)
    sides = outcome.corners[:, 2:] - outcome.corners[:, :2]
    rows = np.flatnonzero(outcome.trains & ~(sides >= _WHOLE_IMAGE * outcome.image_size).all(1))
    if outcome.source.format.relative or len(rows) < _FEWEST_PHOTOS:
        return is_copy
    # One number for each box makes the search quick. Equal boxes get the same one.
    x1, y1, x2, y2 = outcome.corners.T
    keys = ((x1 + np.pi * y1 + np.e * x2 + np.sqrt(2) * y2) * 1e3 + outcome.label)[rows]
    order = sort_repeated(keys)
    starts = np.flatnonzero(np.r_[True, np.diff(keys[order]) != 0, True])
    for group in np.flatnonzero(np.diff(starts) >= _FEWEST_PHOTOS).tolist():
        own = rows[order[starts[group] : starts[group + 1]]]
        images, corners = np.unique(data.image[own]), outcome.corners[own[0]]
        sizes = data.sizes[images]
        has_sizes = len(np.unique(sizes[np.isfinite(sizes).all(1)], axis=0)) >= _FEWEST_SIZES
        # Round numbers can meet by chance, or come from a generator.
        is_drawn = np.count_nonzero(abs(corners * 10 - np.round(corners * 10)) > 1e-3) >= 2
        is_odd = has_sizes or (is_drawn and _show_different_scenes(evidence, outcome, images))
        is_copy[own] = len(images) >= _FEWEST_PHOTOS and is_odd
    return is_copy


@check(
    'whether a box is repeated in many photos', emits=[SAME_BOX], reads=['labels'], observes=True
)
def check_same_box(evidence: Evidence) -> Results:
    if hits := Hits.where(select_annotated(evidence), lambda one: _find_copies(evidence, one)):
        yield SAME_BOX.found(
            WARNING,
            f'{hits.subject} stand at the same place, to the last digit, in different photos',
            affected=hits.affected(),
            notes=['A track in a labelling tool carries a box on into every later image.'],
        )
