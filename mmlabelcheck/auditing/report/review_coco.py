"""The suspect images as a COCO file, with their labels and our suggestions."""

from __future__ import annotations

from typing import Iterator, Sequence

import numpy as np

from mmlabelcheck.auditing.predictions import UNLABELLED, MaskPrediction, Prediction
from mmlabelcheck.auditing.results import Suspect
from mmlabelcheck.core.exports import Item, Shape
from mmlabelcheck.formats.common.shapes import make_box_shape, make_painted_shape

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
            # Polygons would lose the holes, and CVAT takes run lengths only from a crowd.
            yield make_painted_shape(names[label], mask == label)._replace(crowd=True)
        return
    given = prediction.given
    for box, label, outline in zip(given.boxes.tolist(), given.labels, prediction.stored_outlines):
        yield make_box_shape(names[label], box)._replace(outline=outline)
