"""Thumbnails of samples, with faulty pixels and boxes marked."""

from __future__ import annotations

import base64
import colorsys
import io
from typing import TYPE_CHECKING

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


def draw_thumbnail(sample: Sample) -> Picture | None:
    try:
        with own_pixel_limit():
            return _mask_picture(sample) if sample.decoder else _box_picture(sample)
    except Exception:  # the file's fault is in the report already; a picture is a courtesy
        return None


def fit_size(width: int, height: int, side: int = _SIDE) -> tuple[int, int]:
    scale = side / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def load_photo(sample: Sample) -> Image:
    from PIL import ImageOps
    from PIL.Image import fromarray

    image = open_image(read_bytes(sample.image or '', sample.image_storage, MOST_IMAGE_BYTES))
    with memory_for(image.width * image.height):
        image = ImageOps.exif_transpose(image) or image
        if image.mode[0] not in 'IF':
            return image.convert('RGB')
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        low, high = np.percentile(values[::4, ::4], (1, 99))
        grey = np.clip((values - low) * (255 / (high - low + 1e-12)), 0, 255)
        return fromarray(grey.astype(np.uint8)).convert('RGB')


def encode_picture(image: Image, marks: list[Mark], quality: int = 85) -> Picture:
    file = io.BytesIO()
    image.save(file, 'JPEG', quality=quality, optimize=True)
    uri = 'data:image/jpeg;base64,' + base64.b64encode(file.getvalue()).decode()
    return Picture(uri, image.width, image.height, marks)


def _box_picture(sample: Sample) -> Picture:
    photo = load_photo(sample)
    size = fit_size(*photo.size)
    scale = size if sample.relative else np.divide(size, photo.size)
    marks, names = [], list(dict.fromkeys(name for name, _ in sample.boxes))
    for name, corners in sample.boxes:
        points = np.nan_to_num(corners).reshape(-1, 2) * scale
        # A box beyond the picture is drawn at its nearest edge.
        inside = np.clip(points, 0, size)
        (left, top), (right, bottom) = inside.min(0).tolist(), inside.max(0).tolist()
        tiny = min(right - left, bottom - top) < 3
        outline = np.clip(points, -10 * _SIDE, 10 * _SIDE).round(1).ravel().tolist()
        mark = Mark('ring' if tiny else 'box', left, top, right, bottom, name)
        if len(names) > 1:
            mark = mark._replace(colour=spell_tint(names.index(name)))
        marks.append(mark._replace(outline=outline) if len(points) > 2 else mark)
    return encode_picture(photo.resize(size), marks)


def _mask_picture(sample: Sample) -> Picture:
    from PIL import Image

    stored = decode(
        read_bytes(sample.path, sample.storage, MOST_IMAGE_BYTES), sample.decoder or 'pillow'
    )
    if sample.move:
        stored = sample.move.applied(stored)
    height, width = stored.shape[:2]
    size = fit_size(width, height)
    rows, columns = np.arange(size[1]) * height // size[1], np.arange(size[0]) * width // size[0]
    small = stored[rows][:, columns]
    if small.ndim == 3 and small.shape[2] >= 3:
        return encode_picture(Image.fromarray(small[..., :3].astype(np.uint8)), [])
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
        colours[faulty] = 0.25 * colours[faulty] + 0.75 * np.array(_FAULT)
        marks = _rings(faulty, marks) if faulty.mean() < _RINGED_BELOW else []
    return encode_picture(Image.fromarray(colours.astype(np.uint8)), marks)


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
