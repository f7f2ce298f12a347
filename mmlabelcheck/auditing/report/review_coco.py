"""The suspect images as a COCO file, with their labels and our suggestions."""

from __future__ import annotations

from typing import Iterator, Sequence

import numpy as np

from mmlabelcheck.auditing.predictions import UNLABELLED, MaskPrediction, Prediction
from mmlabelcheck.auditing.results import Suspect
from mmlabelcheck.core.exports import Item, Shape
from mmlabelcheck.formats.common.outlines import region_of
from mmlabelcheck.formats.common.shapes import make_box_shape, make_outlined_shape

DESCRIPTION = 'The suspects of mmlabelcheck audit'


def is_review_file(content: bytes) -> bool:
    return content.startswith(f'{{"info": {{"description": "{DESCRIPTION}"'.encode())


def make_review_item(
    prediction: Prediction, suspects: Sequence[Suspect], names: Sequence[str]
) -> Item:
    """``suspects`` are those of this image."""
    shapes = [*_list_labels(prediction, names), *map(_mark_suspect, suspects)]
    return Item(suspects[0].image, shapes=shapes, size=prediction.size)


def _mark_suspect(suspect: Suspect) -> Shape:
    """Labelling tools drop the fields that they do not know, so the category says it all."""
    name = f'suggested: {suspect.suggested}' if suspect.suggested else f'suspect: {suspect.kind}'
    return make_box_shape(name, suspect.suggested_box or suspect.box)


def _list_labels(prediction: Prediction, names: Sequence[str]) -> Iterator[Shape]:
    if isinstance(prediction, MaskPrediction):
        mask = prediction.full_mask
        assert mask is not None
        for label in np.unique(mask[mask != UNLABELLED]):
            for polygon in _trace_polygons(mask == label):
                yield make_outlined_shape(names[label], [polygon])
        return
    given = prediction.given
    for box, label, outline in zip(given.boxes.tolist(), given.labels, prediction.stored_outlines):
        if isinstance(outline, dict):
            region = region_of(outline, tuple(outline['size'][::-1]), with_border=False)
            outline = [polygon.ravel().tolist() for polygon in _trace_polygons(region)]
        yield make_box_shape(names[label], box)._replace(outline=outline)


def _trace_polygons(region: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the corners of each part, since one run length ends an import into Label Studio.

    The outline goes to each hole and back on one line, so that the hole stays empty.
    """
    import cv2

    # At twice the size, a contour runs a quarter of a pixel inside the edge, and not half a pixel.
    doubled = region.repeat(2, 0).repeat(2, 1).view(np.uint8)
    contours, links = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    parts: dict[int, list[np.ndarray]] = {}
    for number, contour in enumerate(contours):
        ring, parent = (contour[:, 0] + 0.5) / 2, links[0, number, 3]
        if parent < 0:
            parts[number] = [ring, ring[:1]]
        else:
            parts[parent] += [ring, ring[:1], parts[parent][0][:1]]
    return (np.vstack(rings) for rings in parts.values())
