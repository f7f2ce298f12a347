"""Thumbnails of samples, with faulty pixels and boxes marked."""

from __future__ import annotations

import base64
import colorsys
import io
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Iterable, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.picture import Mark, Picture
from mmlabelcheck.core.report import Sample
from mmlabelcheck.formats.common.limits import MOST_IMAGE_BYTES, memory_for, own_pixel_limit
from mmlabelcheck.formats.common.storage import read_bytes
from mmlabelcheck.formats.masks.reader import decode, open_image, pack_channels

if TYPE_CHECKING:
    from PIL.Image import Image

_SIDE = 360
_FAULT = (255, 0, 80)
_RINGED_BELOW = 0.01  # of the picture; larger faults are seen without help
_MOST_RINGS = 12


class View(NamedTuple):
    """A window of an image, and the size at which it is shown."""

    window: np.ndarray  # It has x1, y1, x2 and y2, in the pixels of the image.
    size: tuple[int, int]

    @classmethod
    def fit(cls, window: Any, side: int = _SIDE) -> View:
        """Return the view of this window whose longer side has so many pixels."""
        width, height = np.subtract(window[2:], window[:2]).tolist()
        scale = side / max(width, height)
        return cls(np.array(window), (max(1, round(width * scale)), max(1, round(height * scale))))

    def cut_image(self, image: Image) -> Image:
        return image.crop(tuple(self.window.tolist())).resize(self.size)

    def cut_mask(self, mask: np.ndarray, pixel_size: float = 1) -> np.ndarray:
        """Return the value at each pixel's centre. The image is ``pixel_size`` times as large."""
        left, top, right, bottom = self.window / pixel_size
        columns = left + (np.arange(self.size[0]) + 0.5) * (right - left) / self.size[0]
        rows = top + (np.arange(self.size[1]) + 0.5) * (bottom - top) / self.size[1]
        rows, columns = rows.clip(0, mask.shape[0] - 1), columns.clip(0, mask.shape[1] - 1)
        return mask[rows.astype(int)[:, None], columns.astype(int)]

    def mark_box(self, corners: Any, text: str = '') -> Mark:
        """Return the mark of a box that has two corners, or four if it is rotated."""
        start, end = self.window[:2], self.window[2:]
        points = (np.nan_to_num(corners).reshape(-1, 2) - start) * self.size / (end - start)
        # A box beyond the picture is drawn at its nearest edge.
        inside = np.clip(points, 0, self.size).round(1)
        (left, top), (right, bottom) = inside.min(0).tolist(), inside.max(0).tolist()
        outline = np.clip(points, -10 * _SIDE, 10 * _SIDE).round(1).ravel().tolist()
        return Mark('box', left, top, right, bottom, text, outline if len(points) > 2 else ())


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


def paint(pixels: np.ndarray, region: np.ndarray, colour: Any, opacity: float = 0.4) -> None:
    """Lay a colour over a region of these pixels (height x width x 3, as floats)."""
    pixels[region] = (1 - opacity) * pixels[region] + opacity * np.array(colour)


def encode_picture(pixels: np.ndarray | Image, marks: Sequence[Mark], quality: int = 85) -> Picture:
    from PIL.Image import fromarray

    image, file = fromarray(np.asarray(pixels).astype(np.uint8)), io.BytesIO()
    image.save(file, 'JPEG', quality=quality, optimize=True)
    uri = 'data:image/jpeg;base64,' + base64.b64encode(file.getvalue()).decode()
    return Picture(uri, image.width, image.height, marks)


def _box_picture(sample: Sample) -> Picture:
    photo = load_photo(sample)
    view = View.fit((0, 0, *photo.size))
    marks, names = [], list(dict.fromkeys(name for name, _ in sample.boxes))
    for name, corners in sample.boxes:
        scale = photo.size if sample.relative else 1
        mark = view.mark_box(np.reshape(corners, (-1, 2)) * scale, name)
        if min(mark.right - mark.left, mark.bottom - mark.top) < 3:
            mark = mark._replace(shape='ring')
        if len(names) > 1:
            mark = mark._replace(colour=spell_tint(names.index(name)))
        marks.append(mark)
    return encode_picture(photo.resize(view.size), marks)


def _mask_picture(sample: Sample) -> Picture:
    stored = load_mask(sample)
    if sample.move:
        stored = sample.move.applied(stored)
    height, width = stored.shape[:2]
    view = View.fit((0, 0, width, height))
    small, size = view.cut_mask(stored), view.size
    if small.ndim == 3 and small.shape[2] >= 3:
        return encode_picture(small[..., :3], [])
    values, index = np.unique(pack_channels(small), return_inverse=True)
    index = index.reshape(small.shape[:2])
    colours = np.array([tint(value) for value in values])[index]
    try:
        colours = 0.5 * colours + 0.5 * np.asarray(load_photo(sample).resize(size))
    except Exception:  # the mask alone still shows the place
        colours *= 0.8
    marks: list[Mark] = []
    if sample.values and stored.ndim == 2:
        # From the full mask, so that one pixel survives the shrinking.
        faulty = np.zeros(index.shape, bool)
        for row in range(0, height, 256):
            ys, xs = np.nonzero(_match_values(stored[row : row + 256], sample.values))
            faulty[(ys + row) * size[1] // height, xs * size[0] // width] = True
            if not marks and len(ys):
                x, y = (xs[0] + 0.5) * size[0] / width, (ys[0] + row + 0.5) * size[1] / height
                marks.append(Mark('ring', x, y, x, y, f'x={xs[0]}, y={ys[0] + row}'))
        faulty |= np.isin(small, sample.values)
        paint(colours, faulty, _FAULT, opacity=0.75)
        marks = _rings(faulty, marks) if faulty.mean() < _RINGED_BELOW else []
    return encode_picture(colours, marks)


def tint(value: float) -> tuple[float, float, float]:
    """No hue near the red of a fault."""
    return colorsys.hsv_to_rgb(value * 0.382 % 1 * 0.7 + 0.12, 0.6, 245)


def _match_values(pixels: np.ndarray, values: tuple[float, ...]) -> np.ndarray:
    """np.isin widens every pixel first, which costs seconds on an aerial mask."""
    return np.isin(pixels, values) if len(values) > 8 else np.any([pixels == v for v in values], 0)


def _rings(faulty: np.ndarray, marks: list[Mark]) -> list[Mark]:
    for y, x in np.argwhere(faulty).tolist():
        if len(marks) < _MOST_RINGS and all(abs(m.left - x) + abs(m.top - y) > 30 for m in marks):
            marks.append(Mark('ring', x, y, x, y))
    return marks


def spell_tint(label: int) -> str:
    """Lighter than the tint itself, so that black letters can be read on it."""
    return '#' + bytes(round(0.75 * part + 63) for part in tint(label)).hex()
