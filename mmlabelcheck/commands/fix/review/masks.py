"""Correct the regions of masks. A pixel whose class is not certain is ignored."""

from __future__ import annotations

import numpy as np

from mmlabelcheck.commands.convert.contents import find_stored_void
from mmlabelcheck.commands.convert.realign import encode_like
from mmlabelcheck.commands.fix.review.outcomes import (
    ALREADY_DONE,
    HAS_CHANGED,
    Done,
    Refused,
    find_correct_label,
    find_label,
)
from mmlabelcheck.core.outcome import Evidence, MaskOutcome
from mmlabelcheck.core.review import ReviewRow, cut_box, spell_fingerprint, take_fingerprint
from mmlabelcheck.core.setting import Patch
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES, own_pixel_limit
from mmlabelcheck.formats.common.storage import read_bytes
from mmlabelcheck.formats.masks.reader import open_image
from mmlabelcheck.labels.conversions import moved_folder
from mmlabelcheck.labels.values import trained_value

# The box of a suspect lacks the border of its region, so it is grown by this share of the image.
_MARGIN = 0.015
_WHOLE = 0.8  # A region with so much of its area in that box is the one that was reviewed.


class MaskCorrector:
    """It collects the corrected files of one folder of masks."""

    def __init__(self, evidence: Evidence, outcome: MaskOutcome) -> None:
        self._evidence, self._outcome, source = evidence, outcome, outcome.source
        assert source.listing
        self.source = source.masks.folder or ''
        self._mask_of = dict(zip(source.listing.images, source.listing.labels))
        heads = evidence.setup.heads
        self._names = source.classes.names or [f'class {n}' for n in range(heads[0].capacity)]
        self.files: dict[str, bytes] = {}

    def make_patch(self, destination: str) -> Patch:
        return moved_folder(self._evidence.setup, self.source, destination)

    def correct(self, image: str, row: ReviewRow) -> Done:
        if not row.given:
            return Done(task='move the whole mask onto its image')
        path, table = self._mask_of[image], self._outcome.table
        file, source = self._outcome.files.get(path), self._outcome.source
        if (
            not file
            or self._outcome.observed
            or (file.mode == 'P' and source.decoding.expands_palettes)
        ):
            raise Refused(f'{path} does not hold plain class ids; convert the masks first')
        given, correct = find_label(row.given, self._names), find_correct_label(row, self._names)
        with own_pixel_limit():
            stored = open_image(read_bytes(path, None, MOST_IMAGE_BYTES))
            pixels = np.array(open_image(self.files[path]) if path in self.files else stored)
        is_given = np.isin(
            np.asarray(stored), [value for value in file.counts if table[value] == given]
        )
        void = find_stored_void(self._evidence, source)
        now = spell_fingerprint(take_fingerprint(is_given, True, row.box))
        if row.fingerprint not in ('', now) or not cut_box(is_given, row.box).any():
            wanted = [self._find_value(correct), void]
            is_wanted = np.isin(
                cut_box(np.asarray(stored), row.box), [v for v in wanted if v is not None]
            )
            if is_wanted.sum() > cut_box(is_given, row.box).sum():
                return ALREADY_DONE
            raise Refused(HAS_CHANGED)
        region, is_whole = _find_region(is_given, row)
        is_certain = is_whole and correct not in (None, given)
        value = self._find_value(correct) if is_certain else void
        task = '' if is_certain else 'draw this region again'
        if value is None:
            return Done(task='draw this region again')
        pixels = pixels.astype(np.promote_types(pixels.dtype, np.uint8))
        pixels[region] = value
        self.files[path] = encode_like(stored, pixels)
        return Done('region given its class' if is_certain else 'region ignored', task)

    def _find_value(self, label: int | None) -> float | None:
        """Return a stored value that trains as this label. One that is in use comes first."""
        values = *self._outcome.table, *range(256)
        mapping = self._outcome.source.mapping.values
        return next((value for value in values if trained_value(value, mapping) == label), None)


def _find_region(is_given: np.ndarray, row: ReviewRow) -> tuple[np.ndarray, bool]:
    """Return the pixels that the row is about, and whether they are one whole labelled region."""
    import cv2

    margin = max(2, round(_MARGIN * max(is_given.shape)))
    near = np.zeros_like(is_given)
    cut_box(near, np.add(row.box, [-margin, -margin, margin, margin]).tolist())[:] = True
    regions = cv2.connectedComponents(is_given.view(np.uint8))[1]
    region = regions == np.bincount(cut_box(regions, row.box).ravel())[1:].argmax() + 1
    if row.kind != 'missing' and (region & near).sum() >= _WHOLE * region.sum():
        return region, True
    return region & near, False
