"""Pictures of valid labels: one class in one image, and a sample as the model gets it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mmlabelcheck.core.picture import AugmentedSample, Example, Mark, Picture
from mmlabelcheck.core.report import Sample
from mmlabelcheck.report.painter import Painter, View, choose_colour
from mmlabelcheck.report.pictures import load_mask, load_photo

if TYPE_CHECKING:
    from PIL.Image import Image

_SIDES = (240, 176, 128, 96, 64)  # the largest that fits into its share of the page is taken
# A bright line within a dark one shows on any background.
_OUTLINE, _HALO = '#19e68c', '#000000'
_MOST_BOXES = 40


def draw_class_example(sample: Sample, most_bytes: int) -> Picture | None:
    """Its ``values`` or its box are marked, and it is cut to the part around them."""
    try:
        painter, photo = _draw_region(sample) if sample.decoder else _draw_box(sample)
    except Exception:  # the file's fault is in the report already; a picture is a courtesy
        return None
    for side in _SIDES:
        picture = painter.lay_on(photo, quality=72, shrinking=side / _SIDES[0])
        if len(picture.uri) * 3 / 4 <= most_bytes:
            break
    return picture


def _choose_view(box: np.ndarray, size: tuple[int, int]) -> View:
    """Return a view of 4 to 3, with room around the box. It may pass the edges of the image."""
    centre, sides = (box[:2] + box[2:]) / 2, np.abs(box[2:] - box[:2])
    whole = max(size[0], size[1] * 4 / 3)
    width = min(whole, max(1.6 * sides[0], 1.6 * sides[1] * 4 / 3, whole / 6, 48))
    extent = np.array([width, width * 3 / 4])
    start = np.where(
        extent > size, (size - extent) / 2, np.clip(centre - extent / 2, 0, size - extent)
    )
    return View(np.r_[start, start + extent].round(), (_SIDES[0], _SIDES[0] * 3 // 4))


def _draw_box(sample: Sample) -> tuple[Painter, Image]:
    photo = load_photo(sample)
    points = np.reshape(sample.boxes[0][1], (-1, 2)) * (photo.size if sample.relative else 1)
    view = _choose_view(np.r_[points.min(0), points.max(0)], photo.size)
    painter = Painter(view)
    painter.add_box(points, colour=_OUTLINE)
    return painter, view.cut_image(photo)


def _draw_region(sample: Sample) -> tuple[Painter, Image]:
    """The class keeps its colours and gets an outline. The rest is dimmed."""
    from PIL import Image, ImageFilter

    stored = load_mask(sample)
    region = Image.fromarray(np.any([stored == value for value in sample.values], 0)).convert('L')
    view = _choose_view(np.array(region.getbbox()), region.size)
    photo = load_photo(sample) if sample.image else region.convert('RGB')
    if photo.size != region.size:
        photo = photo.resize(region.size)
    photo, region = view.cut_image(photo), view.cut_image(region)
    inside = np.asarray(region) > 60
    painter = Painter(view)
    painter.fill(~inside, _HALO, opacity=0.5)
    for colour, reach in ((_HALO, 9), (_OUTLINE, 5)):
        grown = np.asarray(region.filter(ImageFilter.MaxFilter(reach))) > 60
        painter.fill(grown & ~inside, colour, opacity=1)
    return painter, photo


def draw_augmented(sample: AugmentedSample) -> Example:
    from PIL import Image

    pixels, mask, names = sample.pixels, sample.mask, sample.names
    height, width = pixels.shape[:2]
    painter = Painter(View.fit((0, 0, width, height)))
    for label, corners in sample.boxes[:_MOST_BOXES]:
        painter.add_box(corners, names.get(label, str(label)), choose_colour(label))
    if mask is not None:
        small = View(np.array([0, 0, *mask.shape[::-1]]), painter.view.size).cut_mask(mask)
        for label in np.unique(small).tolist():
            region, name = small == label, names.get(label, 'ignored')
            # The photo keeps its colours, since the augmentations change them.
            painter.fill(region, choose_colour(label) if label in names else _HALO, opacity=0.4)
            if region.mean() > 0.01:
                x, y = _inner_point(region)
                colour = choose_colour(label) if label in names else '#cccccc'
                painter.marks.append(Mark('text', x, y, x, y, name, colour=colour))
    picture = painter.lay_on(painter.view.cut_image(Image.fromarray(pixels)), quality=75)
    return Example(picture, sample.path, f'{width} x {height}')


def _inner_point(region: np.ndarray) -> tuple[int, int]:
    """Return a point deep inside the region, as far from its edges as any."""
    import cv2

    depth = cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_L1, 3)
    points = np.argwhere(depth == depth.max())
    y, x = points[len(points) // 2] - 1
    return int(x), int(y)
