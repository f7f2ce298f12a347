"""An image with suspects, as the review page shows it: the photo, its labels and the prediction."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np
from PIL import Image

from mmlabelcheck.auditing.predictions import BoxPrediction, MaskPrediction, Objects, Prediction
from mmlabelcheck.auditing.results import SplitScores, Suspect
from mmlabelcheck.core.picture import Picture
from mmlabelcheck.core.report import Sample
from mmlabelcheck.formats.common.limits import own_pixel_limit
from mmlabelcheck.formats.common.outlines import region_of
from mmlabelcheck.report.painter import Painter, View, choose_colour, make_data_uri
from mmlabelcheck.report.pictures import load_photo

_SIDE = 1024  # A larger image is shrunk. The place of each suspect then gets a sharper patch.
_PATCH_SIDE = 512
_CONTEXT = 2.5  # The close view is so many times as large as its suspect.
_LEAST_CONTEXT = 96  # It has at least so many pixels of the image.
_MOST_BOXES = 300


class Place(NamedTuple):
    """Where a suspect lies in its scene. Each rectangle has x, y, width and height."""

    frame: Sequence[float]  # It surrounds the disputed pixels at a distance, and covers none.
    window: Sequence[float]  # This is the close view.
    patch: str  # It shows that window more sharply than the photo, or is empty.


class Scene(NamedTuple):
    """The pictures have the size of the photo, which is a data URI."""

    photo: str
    given: Picture
    predicted: Picture
    legend: Mapping[str, str]  # Each class in the two pictures has its colour, as it is seen.
    places: Mapping[Suspect, Place]


def draw_scene(prediction: Prediction, suspects: Sequence[Suspect], scores: SplitScores) -> Scene:
    """``suspects`` are those of this image."""
    size, path = prediction.size, suspects[0].image
    try:
        with own_pixel_limit():
            photo = load_photo(Sample(path, image=path)).resize(size)
    except Exception:  # Only the user's own loader may be able to read it.
        photo = Image.new('RGB', size, 'grey')
    view = View.fit((0, 0, *size), min(_SIDE, max(size)))
    painters = Painter(view), Painter(view)
    if isinstance(prediction, MaskPrediction):
        _paint_masks(painters, prediction, scores)
    else:
        _paint_objects(painters, prediction, suspects, scores)
    given, predicted = (painter.lift_off() for painter in painters)
    legend = {mark.text: mark.colour for mark in (*given.marks, *predicted.marks)}
    legend = {**dict(given.legend), **dict(predicted.legend), **legend}
    places = {suspect: _locate(suspect, photo, view) for suspect in suspects}
    uri = make_data_uri(view.cut_image(photo), 'JPEG', quality=85)
    return Scene(uri, given, predicted, legend, places)


def _paint_masks(painters: Sequence[Painter], one: MaskPrediction, scores: SplitScores) -> None:
    # A tint on the background would only hide the photo.
    names = {label: name for label, name in enumerate(scores.names) if label != scores.background}
    given = one.given if one.full_mask is None else one.full_mask
    for painter, mask in zip(painters, (given, one.predicted)):
        painter.add_mask(painter.view.cut_mask(mask, one.size[0] / mask.shape[1]), names)


def _paint_objects(
    painters: Sequence[Painter],
    one: BoxPrediction,
    suspects: Sequence[Suspect],
    scores: SplitScores,
) -> None:
    def paint(painter: Painter, objects: Objects, is_shown: np.ndarray) -> None:
        for index in np.flatnonzero(is_shown)[:_MOST_BOXES]:
            label = int(objects.labels[index])
            name, colour = scores.names[label], choose_colour(label)
            painter.add_box(objects.boxes[index], name, colour)
            if objects.masks and (outline := objects.masks[index]):
                region = region_of(outline, tuple(outline['size'][::-1]), with_border=False)
                region = painter.view.cut_mask(region, one.size[0] / region.shape[1])
                painter.fill(region, colour, name)

    is_shown = one.found.scores >= (scores.threshold or 0)
    for suspect in (one for one in suspects if one.suggested_box):
        is_shown |= abs(one.found.boxes - suspect.suggested_box).max(1) < 0.2
    paint(painters[0], one.given, np.ones(len(one.given.labels), bool))
    paint(painters[1], one.found, is_shown)


def _locate(suspect: Suspect, photo: Image.Image, view: View) -> Place:
    box, size = np.array(suspect.box), np.array(photo.size)
    extent = (box[2:] - box[:2]).max()
    sides = np.minimum(max(_CONTEXT * extent, _LEAST_CONTEXT), size).astype(int)
    start = np.clip((box[:2] + box[2:] - sides) / 2, 0, size - sides).astype(int)
    window, scale = np.concatenate([start, start + sides]), view.size[0] / size[0]
    margin = 0.06 * extent + 0.006 * size.max()
    patch = ''
    if sides.max() * scale < 0.75 * min(_PATCH_SIDE, sides.max()):
        sharp = View.fit(window, min(_PATCH_SIDE, sides.max())).cut_image(photo)
        patch = make_data_uri(sharp, 'JPEG', quality=85)

    def to_rectangle(corners: Any) -> list[float]:
        return list((np.r_[corners[:2], corners[2:] - corners[:2]] * scale).round(2).tolist())

    return Place(to_rectangle(box + np.array([-1, -1, 1, 1]) * margin), to_rectangle(window), patch)
