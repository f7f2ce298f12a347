"""Thumbnails of samples, with faulty pixels and boxes marked."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Iterable

import numpy as np

from mmlabelcheck.core.picture import Mark, Picture
from mmlabelcheck.core.report import Sample
from mmlabelcheck.core.words import listed
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES, memory_for, own_pixel_limit
from mmlabelcheck.formats.common.storage import read_bytes
from mmlabelcheck.formats.masks.reader import decode, open_image, pack_channels
from mmlabelcheck.report.painter import Painter, View, choose_colour

if TYPE_CHECKING:
    from PIL.Image import Image

_FAULT, _MOST_IN_A_LEGEND = '#ff0050', 16
_RINGED_BELOW = 0.01  # of the picture; larger faults are seen without help
_MOST_RINGS = 12


def draw_thumbnail(sample: Sample) -> Picture | None:
    try:
        with own_pixel_limit():
            return _mask_picture(sample) if sample.decoder else _box_picture(sample)
    except Exception:  # the file's fault is in the report already; a picture is a courtesy
        return None


def load_mask(sample: Sample) -> np.ndarray:
    data = read_bytes(sample.path, sample.storage, MOST_IMAGE_BYTES)
    return decode(data, sample.decoder or 'pillow')


def load_photo(
    sample: Sample, is_turned: bool = True, span: tuple[float, float] | None = None
) -> Image:
    """Return the sample's image in RGB. ``is_turned`` says whether its EXIF orientation counts.

    In an image of more than 8 bits, the values of ``span`` become black and white. Without it,
    the image's own darkest and brightest parts do.
    """
    from PIL import ImageOps
    from PIL.Image import fromarray

    image = _open_photo(sample)
    with memory_for(image.width * image.height):
        if is_turned:
            image = ImageOps.exif_transpose(image) or image
        if not _is_deep(image):
            return image.convert('RGB')
        values = _read_values(image)
        low, high = span or np.percentile(values[::4, ::4], (1, 99))
        grey = np.clip((values - low) * (255 / (high - low + 1e-12)), 0, 255)
        return fromarray(grey.astype(np.uint8)).convert('RGB')


def measure_span(samples: Iterable[Sample]) -> tuple[float, float] | None:
    """Return round values between which nearly all pixels lie, or None for images of 8 bits."""
    ends = []
    for sample in samples:
        with own_pixel_limit(), suppress(Exception):  # Whoever loads that image reports its fault.
            if _is_deep(image := _open_photo(sample)):
                ends += np.percentile(_read_values(image)[::4, ::4], (0.1, 99.9)).tolist()
    if not ends or min(ends) == max(ends):
        return None
    step = 2.0 ** np.floor(np.log2((max(ends) - min(ends)) / 4))
    return float(min(ends) // step * step), float(-(-max(ends) // step) * step)


def _open_photo(sample: Sample) -> Image:
    return open_image(read_bytes(sample.image or '', sample.image_storage, MOST_IMAGE_BYTES))


def _is_deep(image: Image) -> bool:
    return image.mode[0] in 'IF'


def _read_values(image: Image) -> np.ndarray:
    return np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)


def _box_picture(sample: Sample) -> Picture:
    photo = load_photo(sample)
    painter = Painter(View.fit((0, 0, *photo.size)))
    names = list(dict.fromkeys(name for name, _ in sample.boxes))
    for name, corners in sample.boxes:
        points = np.reshape(corners, (-1, 2)) * (photo.size if sample.relative else 1)
        painter.add_box(points, name, choose_colour(names.index(name)) if len(names) > 1 else None)
    return painter.lay_on(photo.resize(painter.view.size))


def _mask_picture(sample: Sample) -> Picture:
    from PIL import Image

    stored = load_mask(sample)
    if sample.move:
        stored = sample.move.applied(stored)
    painter = Painter(View.fit((0, 0, *stored.shape[1::-1])))
    small, size = painter.view.cut_mask(stored), painter.view.size
    if small.ndim == 3 and small.shape[2] >= 3:
        return painter.lay_on(Image.fromarray(small[..., :3].astype(np.uint8)))
    values = pack_channels(small)
    present = np.unique(values).tolist()
    painter.add_mask(values, {one: f'value {one}' for one in present if one not in sample.values})
    if sample.values and stored.ndim == 2:
        _mark_faulty_pixels(painter, stored, sample.values)
    try:
        photo = load_photo(sample).resize(size)
    except Exception:  # the mask alone still shows the place
        photo = Image.new('L', size, 128)
    picture = painter.lay_on(photo)
    return picture._replace(legend=()) if len(present) > _MOST_IN_A_LEGEND else picture


def _mark_faulty_pixels(painter: Painter, stored: np.ndarray, values: tuple[float, ...]) -> None:
    """They are taken from the full mask, so that one pixel survives the shrinking."""
    (height, width), size = stored.shape, painter.view.size
    marks: list[Mark] = []
    faulty = np.isin(painter.view.cut_mask(stored), values)
    for row in range(0, height, 256):
        ys, xs = np.nonzero(_match_values(stored[row : row + 256], values))
        faulty[(ys + row) * size[1] // height, xs * size[0] // width] = True
        if not marks and len(ys):
            x, y = (xs[0] + 0.5) * size[0] / width, (ys[0] + row + 0.5) * size[1] / height
            marks.append(Mark('ring', x, y, x, y, f'x={xs[0]}, y={ys[0] + row}'))
    painter.fill(faulty, _FAULT, f'value {listed(values, 4)}', opacity=0.75)
    painter.marks += _rings(faulty, marks) if faulty.mean() < _RINGED_BELOW else []


def _match_values(pixels: np.ndarray, values: tuple[float, ...]) -> np.ndarray:
    """np.isin widens every pixel first, which costs seconds on an aerial mask."""
    return np.isin(pixels, values) if len(values) > 8 else np.any([pixels == v for v in values], 0)


def _rings(faulty: np.ndarray, marks: list[Mark]) -> list[Mark]:
    for y, x in np.argwhere(faulty).tolist():
        if len(marks) < _MOST_RINGS and all(abs(m.left - x) + abs(m.top - y) > 30 for m in marks):
            marks.append(Mark('ring', x, y, x, y))
    return marks
