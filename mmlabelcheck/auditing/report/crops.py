"""Each suspect as two crops: the labels on the left, and the prediction on the right."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.auditing.predictions import (
    BoxPrediction,
    MaskPrediction,
    Objects,
    Prediction,
    intersect_boxes,
)
from mmlabelcheck.auditing.results import SplitScores, Suspect
from mmlabelcheck.core.picture import Mark, Picture
from mmlabelcheck.core.report import Sample
from mmlabelcheck.formats.common.limits import own_pixel_limit
from mmlabelcheck.report.pictures import encode_picture, fit_size, load_photo

if TYPE_CHECKING:
    from PIL.Image import Image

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
        from PIL import Image

        self._prediction, self._names = prediction, scores.names
        self._threshold, self._background = scores.threshold or 0, scores.background
        try:
            with own_pixel_limit():
                self._photo = load_photo(Sample(path, image=path)).resize(prediction.size)
        except Exception:  # Only the user's own loader may be able to read it.
            self._photo = Image.new('RGB', prediction.size, 'grey')

    def draw(self, suspect: Suspect) -> Crops:
        window = _choose_window(np.array(suspect.box), np.array(self._prediction.size))
        width, height = (window[2:] - window[:2]).tolist()
        size = fit_size(width, height, _SIDE)
        photo = self._photo.crop(tuple(window.tolist())).resize(size)
        if isinstance(self._prediction, MaskPrediction):
            return self._draw_masks(self._prediction, suspect, photo, window)
        return self._draw_objects(self._prediction, suspect, photo, window)

    def _draw_masks(
        self, one: MaskPrediction, suspect: Suspect, photo: Image, window: np.ndarray
    ) -> Crops:
        masks = [
            _cut(mask, window / one.pixel_size, photo.size) for mask in (one.given, one.predicted)
        ]
        mark = _mark_box(suspect.box, window, photo.size)
        labels, counts = np.unique(masks, return_counts=True)
        shown = [n for n in labels[np.argsort(-counts)].tolist() if 0 <= n < len(self._names)]
        if suspect.given and suspect.suggested:
            shown = [self._names.index(suspect.given), self._names.index(suspect.suggested)]
        # A tint on the background would only hide the photo.
        colours = {n: colour for n, colour in zip(shown, _COLOURS) if n != self._background}
        given, predicted = (encode_picture(_paint(photo, mask, colours), [mark]) for mask in masks)
        legend = [(self._names[label], colour) for label, colour in colours.items()]
        return Crops(given, predicted, legend)

    def _draw_objects(
        self, one: BoxPrediction, suspect: Suspect, photo: Image, window: np.ndarray
    ) -> Crops:
        labelled = suspect.box if suspect.given is not None else None
        return Crops(
            self._draw_boxes(one.given, labelled, suspect.given, photo, window),
            self._draw_boxes(one.found, suspect.suggested_box, suspect.suggested, photo, window),
        )

    def _draw_boxes(
        self,
        objects: Objects,
        box: Sequence[float] | None,
        name: str | None,
        photo: Image,
        window: np.ndarray,
    ) -> Picture:
        """The object with this box and name is drawn in red, and the others around it in white."""
        is_meant = np.zeros(len(objects.labels), bool)
        if box is not None:
            is_meant = abs(objects.boxes - box).max(1) < 1
        is_inside = intersect_boxes(window[None], objects.boxes)[0] > 0
        others = np.flatnonzero(is_inside & ~is_meant & (objects.scores >= self._threshold))
        marks = [
            _mark_box(objects.boxes[index], window, photo.size)._replace(colour=_OTHERS)
            for index in others[:_MOST_BOXES]
        ]
        if box is not None:
            marks.append(_mark_box(box, window, photo.size)._replace(text=name or ''))
        for index in np.flatnonzero(is_meant)[:1]:
            if objects.masks and objects.masks[index]:
                inside = _cut(_decode_outline(objects.masks[index]), window, photo.size)
                photo = _paint(photo, inside, {1: _COLOURS[0]})
        return encode_picture(photo, marks)


def _decode_outline(outline: Any) -> np.ndarray:
    from pycocotools import mask

    return np.asarray(mask.decode(outline))


def _choose_window(box: np.ndarray, size: np.ndarray) -> np.ndarray:
    side = max(_CONTEXT * (box[2:] - box[:2]).max(), _LEAST_SHARE * size.max(), 1)
    sides = np.minimum(side, size).astype(int)
    start = np.clip((box[:2] + box[2:] - sides) / 2, 0, size - sides).astype(int)
    return np.concatenate([start, start + sides])


def _cut(mask: np.ndarray, window: np.ndarray, size: Sequence[int]) -> np.ndarray:
    columns, rows = (
        (start + (np.arange(count) + 0.5) * (end - start) / count).astype(int).clip(0, side - 1)
        for start, end, count, side in zip(window[:2], window[2:], size, mask.shape[::-1])
    )
    return mask[rows[:, None], columns]


def _paint(photo: Image, labels: np.ndarray, colours: Mapping[int, str]) -> Image:
    from PIL import Image, ImageColor

    pixels = np.array(photo, float)
    for label, colour in colours.items():
        inside = labels == label
        pixels[inside] = 0.6 * pixels[inside] + 0.4 * np.array(ImageColor.getrgb(colour))
    return Image.fromarray(pixels.astype(np.uint8))


def _mark_box(box: Any, window: np.ndarray, size: Sequence[int]) -> Mark:
    corners = (np.reshape(box, (2, 2)) - window[:2]) * size / (window[2:] - window[:2])
    return Mark('box', *np.clip(corners, 0, size).round(1).ravel().tolist())
