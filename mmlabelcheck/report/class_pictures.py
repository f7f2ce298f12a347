"""Pictures of valid labels: one class in one image, and a sample as the model gets it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mmlabelcheck.core.picture import AugmentedSample, Example, Mark, Picture
from mmlabelcheck.core.report import Sample
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES
from mmlabelcheck.formats.common.storage import read_bytes
from mmlabelcheck.formats.masks.reader import decode
from mmlabelcheck.report.pictures import encode_picture, fit_size, load_photo, spell_tint, tint

if TYPE_CHECKING:
    from PIL.Image import Image

_SIDES = (240, 176, 128, 96, 64)  # the largest that fits into its share of the page is taken
# A bright line within a dark one shows on any background.
_OUTLINE, _HALO = (25, 230, 140), (0, 0, 0)
_MOST_BOXES = 40


def draw_class_example(sample: Sample, most_bytes: int) -> Picture | None:
    """Its ``values`` or its box are marked, and it is cut to the part around them."""
    try:
        image = _draw_region(sample) if sample.decoder else _draw_box(sample)
    except Exception:  # the file's fault is in the report already; a picture is a courtesy
        return None
    for side in _SIDES:
        picture = encode_picture(image.resize((side, side * 3 // 4)), [], quality=72)
        if len(picture.uri) * 3 / 4 <= most_bytes:
            break
    return picture


def _window(box: np.ndarray, size: tuple[int, int]) -> tuple[float, ...]:
    """Of 4 to 3, with room around the box. It may pass the edges of the image."""
    centre, sides = (box[:2] + box[2:]) / 2, np.abs(box[2:] - box[:2])
    whole = max(size[0], size[1] * 4 / 3)
    width = min(whole, max(1.6 * sides[0], 1.6 * sides[1] * 4 / 3, whole / 6, 48))
    extent = np.array([width, width * 3 / 4])
    start = np.where(
        extent > size, (size - extent) / 2, np.clip(centre - extent / 2, 0, size - extent)
    )
    return (*start.round(), *(start + extent).round())


def _draw_box(sample: Sample) -> Image:
    from PIL import ImageDraw

    photo, width = load_photo(sample), _SIDES[0]
    points = np.reshape(sample.boxes[0][1], (-1, 2)) * (photo.size if sample.relative else 1)
    left, top, right, _ = window = _window(np.r_[points.min(0), points.max(0)], photo.size)
    image = photo.crop(window).resize((width, width * 3 // 4))  # type: ignore[arg-type]
    points = (points - (left, top)) * width / (right - left)
    if len(points) == 2:
        (x1, y1), (x2, y2) = points
        points = np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
    corners = [*map(tuple, points), *map(tuple, points[:2])]
    for colour, thickness in ((_HALO, 7), (_OUTLINE, 3)):
        ImageDraw.Draw(image).line(corners, colour, thickness, joint='curve')
    return image


def _draw_region(sample: Sample) -> Image:
    """The class keeps its colours and gets an outline. The rest is dimmed."""
    from PIL import Image, ImageFilter

    data = read_bytes(sample.path, sample.storage, MOST_IMAGE_BYTES)
    stored = decode(data, sample.decoder or 'pillow')
    region = Image.fromarray(np.any([stored == value for value in sample.values], 0)).convert('L')
    window, size = _window(np.array(region.getbbox()), region.size), (_SIDES[0], _SIDES[0] * 3 // 4)
    photo = load_photo(sample) if sample.image else region.convert('RGB')
    if photo.size != region.size:
        photo = photo.resize(region.size)
    photo, region = (one.crop(window).resize(size) for one in (photo, region))  # type: ignore[arg-type]
    inside = np.asarray(region) > 60
    pixels = np.where(inside[..., None], np.asarray(photo), np.asarray(photo) * 0.5)
    for colour, reach in ((_HALO, 9), (_OUTLINE, 5)):
        pixels[(np.asarray(region.filter(ImageFilter.MaxFilter(reach))) > 60) & ~inside] = colour
    return Image.fromarray(pixels.astype(np.uint8))


def draw_augmented(sample: AugmentedSample) -> Example:
    from PIL import Image

    pixels, mask, names = sample.pixels, sample.mask, sample.names
    height, width = pixels.shape[:2]
    size = fit_size(width, height)
    colours = np.asarray(Image.fromarray(pixels).resize(size), float)
    marks = []
    for label, corners in sample.boxes[:_MOST_BOXES]:
        left, top, right, bottom = (corners * size[0] / width).round(1).tolist()
        name = names.get(label, str(label))
        marks.append(Mark('box', left, top, right, bottom, name, colour=spell_tint(label)))
    if mask is not None:
        rows, columns = (np.arange(new) * old // new for new, old in zip(size[::-1], mask.shape))
        small = mask[rows][:, columns]
        for label in np.unique(small).tolist():
            region = small == label
            colours[region] = 0.6 * colours[region] + 0.4 * np.array(
                tint(label) if label in names else 0
            )
            if region.mean() > 0.01:
                x, y = _inner_point(region)
                colour = spell_tint(label) if label in names else '#cccccc'
                marks.append(Mark('text', x, y, x, y, names.get(label, 'ignored'), colour=colour))
    picture = encode_picture(Image.fromarray(colours.astype(np.uint8)), marks, quality=75)
    return Example(picture, sample.path, f'{width} x {height}')


def _inner_point(region: np.ndarray) -> tuple[int, int]:
    """A point deep inside the region, found by wearing it down from its edges."""
    region = np.pad(region, 1)
    while True:
        inner = region.copy()
        for axis, step in ((0, 1), (0, -1), (1, 1), (1, -1)):
            inner &= np.roll(region, step, axis)
        if not inner.any():
            points = np.argwhere(region)
            y, x = points[len(points) // 2] - 1
            return int(x), int(y)
        region = inner
