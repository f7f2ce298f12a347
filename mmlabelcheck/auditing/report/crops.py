"""Each suspect as two crops: the labels on the left, and the prediction on the right."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence

import numpy as np
from PIL import Image
from PIL.ImageColor import getrgb

from mmlabelcheck.auditing.predictions import (
    MaskPrediction,
    Objects,
    Prediction,
    intersect_boxes,
)
from mmlabelcheck.auditing.results import SplitScores, Suspect
from mmlabelcheck.core.picture import Picture
from mmlabelcheck.core.report import Sample
from mmlabelcheck.formats.common.limits import own_pixel_limit
from mmlabelcheck.formats.common.outlines import region_of
from mmlabelcheck.report.pictures import View, encode_picture, load_photo, paint

_SIDE = 260
_CONTEXT = 2.2  # A crop is so many times as large as its suspect.
_LEAST_SHARE = 0.2  # It is also at least this share of the image's longer side.
_MOST_BOXES = 12
# Only the classes in question are painted, so that these few distinct colours suffice.
_COLOURS = ('#1e90ff', '#ffb000', '#00c878', '#c050ff', '#ff4060', '#00e0e0')
_OTHERS = '#e8e8e8'


class Crops(NamedTuple):
    """The pictures of one suspect."""

    given: Picture
    predicted: Picture
    legend: Sequence[tuple[str, str]] = ()  # Each is the name and the colour of a class of a mask.


class Canvas:
    """One image, from which its suspects are cut."""

    def __init__(self, path: str, prediction: Prediction, scores: SplitScores) -> None:
        self._prediction, self._names = prediction, scores.names
        self._threshold, self._background = scores.threshold or 0, scores.background
        try:
            with own_pixel_limit():
                self._photo = load_photo(Sample(path, image=path)).resize(prediction.size)
        except Exception:  # Only the user's own loader may be able to read it.
            self._photo = Image.new('RGB', prediction.size, 'grey')

    def draw(self, suspect: Suspect) -> Crops:
        window = _choose_window(np.array(suspect.box), np.array(self._prediction.size))
        view, one = View.fit(window, _SIDE), self._prediction
        if isinstance(one, MaskPrediction):
            return self._draw_masks(one, suspect, view)
        labelled = suspect.box if suspect.given is not None else None
        return Crops(
            self._draw_boxes(one.given, labelled, suspect.given, view),
            self._draw_boxes(one.found, suspect.suggested_box, suspect.suggested, view),
        )

    def _draw_masks(self, one: MaskPrediction, suspect: Suspect, view: View) -> Crops:
        masks = [view.cut_mask(mask, one.pixel_size) for mask in (one.given, one.predicted)]
        photo, mark = view.cut_image(self._photo), view.mark_box(suspect.box)
        labels, counts = np.unique(masks, return_counts=True)
        shown = [n for n in labels[np.argsort(-counts)].tolist() if 0 <= n < len(self._names)]
        if suspect.given and suspect.suggested:
            shown = [self._names.index(suspect.given), self._names.index(suspect.suggested)]
        # A tint on the background would only hide the photo.
        colours = {n: colour for n, colour in zip(shown, _COLOURS) if n != self._background}
        given, predicted = (
            encode_picture(_paint_classes(photo, mask, colours), [mark]) for mask in masks
        )
        legend = [(self._names[label], colour) for label, colour in colours.items()]
        return Crops(given, predicted, legend)

    def _draw_boxes(
        self, objects: Objects, box: Sequence[float] | None, name: str | None, view: View
    ) -> Picture:
        """The object with this box and name is drawn in red, and the others around it in white."""
        is_meant = np.zeros(len(objects.labels), bool)
        if box is not None:
            is_meant = abs(objects.boxes - box).max(1) < 1
        is_inside = intersect_boxes(view.window[None], objects.boxes)[0] > 0
        others = np.flatnonzero(is_inside & ~is_meant & (objects.scores >= self._threshold))
        marks = [
            view.mark_box(corners)._replace(colour=_OTHERS)
            for corners in objects.boxes[others[:_MOST_BOXES]]
        ]
        if box is not None:
            marks.append(view.mark_box(box, name or ''))
        pixels = np.array(view.cut_image(self._photo), float)
        for index in np.flatnonzero(is_meant)[:1]:
            if objects.masks and (outline := objects.masks[index]):
                region = region_of(outline, tuple(outline['size'][::-1]), with_border=False)
                pixel_size = self._prediction.size[0] / region.shape[1]
                paint(pixels, view.cut_mask(region, pixel_size), getrgb(_COLOURS[0]))
        return encode_picture(pixels, marks)


def _choose_window(box: np.ndarray, size: np.ndarray) -> np.ndarray:
    side = max(_CONTEXT * (box[2:] - box[:2]).max(), _LEAST_SHARE * size.max(), 1)
    sides = np.minimum(side, size).astype(int)
    start = np.clip((box[:2] + box[2:] - sides) / 2, 0, size - sides).astype(int)
    return np.concatenate([start, start + sides])


def _paint_classes(
    photo: Image.Image, labels: np.ndarray, colours: Mapping[int, str]
) -> np.ndarray:
    pixels = np.array(photo, float)
    for label, colour in colours.items():
        paint(pixels, labels == label, getrgb(colour))
    return pixels
