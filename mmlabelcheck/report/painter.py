"""The one painter of labels, for all pages: a window of a photo, with masks and boxes on it."""

from __future__ import annotations

import base64
import colorsys
import io
from typing import TYPE_CHECKING, Any, Mapping, NamedTuple

import numpy as np

from mmlabelcheck.core.picture import Mark, Picture

if TYPE_CHECKING:
    from PIL.Image import Image

_SIDE = 360
_OPACITY = 0.55
# They are easy to tell apart, black letters can be read on them, and none is the red of a fault.
_COLOURS = (
    '#4da3ff #ffb000 #2fd07a #c77dff #f4f04a #22e0e0 #ff8ad8 #a4c400 '
    '#c08552 #8f9bff #b8ffc8 #ffd3a8 #1fa89a #e3ccff #ff7f2a #bfe6ff'
).split()


def choose_colour(label: float) -> str:
    """Return the colour of a class, or of a stored value, as #rrggbb."""
    if label in range(len(_COLOURS)):
        return _COLOURS[int(label)]
    hue, saturation = label * 0.382 % 1 * 0.7 + 0.1, 0.45 + label % 3 * 0.2
    return _spell(colorsys.hsv_to_rgb(hue, saturation, 250 - label % 2 * 60))


def _spell(parts: Any) -> str:
    return '#' + bytes(round(part) for part in parts).hex()


def _parse(colour: str) -> np.ndarray:
    return np.array(list(bytes.fromhex(colour[1:])))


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


class Painter:
    """It collects what is drawn in one view. Under a legend the photo is grey, so colours match."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.marks: list[Mark] = []
        self._layer = np.zeros((*view.size[::-1], 4), np.uint8)
        self._legend: dict[str, str] = {}

    def fill(
        self, region: np.ndarray, colour: str, name: str = '', opacity: float = _OPACITY
    ) -> None:
        """Lay a colour over a region of the view. With a name, it gets into the legend."""
        self._layer[region] = *_parse(colour), round(255 * opacity)
        if name and region.any():
            self._legend[name] = _spell(opacity * _parse(colour) + (1 - opacity) * 128)

    def add_mask(self, labels: np.ndarray, names: Mapping[Any, str]) -> None:
        """Paint the labels that have a name. ``labels`` has the size of the view."""
        for label in np.unique(labels).tolist():
            if label in names:
                self.fill(labels == label, choose_colour(label), names[label])

    def add_box(self, corners: Any, name: str = '', colour: str | None = None) -> None:
        """Without a colour, it is the red of a fault. A tiny box is drawn as a ring."""
        mark = self.view.mark_box(corners, name)
        if min(mark.right - mark.left, mark.bottom - mark.top) < 3 and not colour:
            mark = mark._replace(shape='ring')
        self.marks.append(mark._replace(colour=colour or mark.colour))

    def lay_on(self, photo: Image, quality: int = 85, shrinking: float = 1) -> Picture:
        """Return the picture on this photo, which has the size of the view."""
        from PIL.Image import alpha_composite, fromarray

        if self._legend:
            photo = photo.convert('L')
        whole = alpha_composite(photo.convert('RGBA'), fromarray(self._layer)).convert('RGB')
        whole = whole.resize((round(whole.width * shrinking), round(whole.height * shrinking)))
        return self._finish(make_data_uri(whole, 'JPEG', quality=quality))

    def lift_off(self) -> Picture:
        """Return the picture without a photo, for a page that shows several on one photo."""
        from PIL.Image import fromarray

        return self._finish(make_data_uri(fromarray(self._layer), 'PNG') if self._legend else '')

    def _finish(self, uri: str) -> Picture:
        return Picture(uri, *self.view.size, self.marks, list(self._legend.items()))


def make_data_uri(image: Image, kind: str, **options: Any) -> str:
    file = io.BytesIO()
    image.save(file, kind, optimize=kind == 'JPEG', **options)
    return f'data:image/{kind.lower()};base64,{base64.b64encode(file.getvalue()).decode()}'
