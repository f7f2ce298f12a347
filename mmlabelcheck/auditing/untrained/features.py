"""The features of each image, from the cache or from the backbone."""

from __future__ import annotations

import os
import tempfile
from typing import Sequence

import numpy as np

from mmlabelcheck.auditing.untrained.backbone import Backbone
from mmlabelcheck.auditing.untrained.grids import CELL, Grid
from mmlabelcheck.auditing.untrained.images import LabelledImage
from mmlabelcheck.formats.common.limits import own_pixel_limit
from mmlabelcheck.report.pictures import load_photo, measure_span
from mmlabelcheck.scan.cache import Cache, Row, most_bytes
from mmlabelcheck.scan.stamps import stamp_path

_VERSION = 1
_MEASURED_IMAGES = 16
_CACHE_SHARE = 0.75  # The rest of the cache stays for `check` and the hook.


class Features:
    """They are always rounded to 8 bits, so that the cache changes no result."""

    def __init__(
        self, backbone: Backbone, tiles: int, sample: Sequence[LabelledImage], use_cache: bool
    ) -> None:
        self._backbone, self._tiles, self._cache = backbone, tiles, Cache(use_cache)
        # All images of more than 8 bits get one scale, so that a class keeps its brightness.
        self._span = measure_span(image.files for image in sample[:_MEASURED_IMAGES])
        # Images beyond this are not cached. They would only push out those before them.
        self._room = _CACHE_SHARE * most_bytes()
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._spooled: dict[str, tuple[int, int]] = {}  # Each image has its start and its length.

    def close(self) -> None:
        self._cache.close()
        self._spool.close()

    def get_grid(self, image: LabelledImage) -> Grid:
        return Grid.fit(image.size, self._tiles)

    def keep(self, image: LabelledImage) -> None:
        """Hold the features of this image in a temporary file, since they are needed repeatedly."""
        if image.path not in self._spooled:
            packed = self._fetch(image)
            self._spooled[image.path] = self._spool.seek(0, os.SEEK_END), len(packed)
            self._spool.write(packed)

    def load(self, image: LabelledImage) -> np.ndarray:
        """Return an array of rows x columns x channels."""
        if image.path in self._spooled:
            start, length = self._spooled[image.path]
            self._spool.seek(start)
            packed = self._spool.read(length)
        else:
            packed = self._fetch(image)
        rows, columns, _ = self.get_grid(image)
        channels = len(packed) // (rows * columns + 4)
        values = np.frombuffer(packed, np.int8, offset=4 * channels).reshape(rows, columns, -1)
        return values * np.frombuffer(packed, np.float32, channels)

    def _fetch(self, image: LabelledImage) -> bytes:
        """Return the scale of each channel, followed by a byte for each channel of each cell."""
        way = _VERSION, self._backbone.checksum, tuple(self.get_grid(image)), image.is_turned
        key = os.fsencode(f'features {way} {self._span} {os.path.abspath(image.path)}')
        stamp = stamp_path(image.path)
        row = self._cache.get([key]).get(key)
        if row and row.stamp == stamp:
            self._room -= len(row.data)
            return row.data
        values = self._compute(image)
        scales = np.abs(values).max((0, 1)) / 127 + np.float32(1e-9)
        packed = scales.tobytes() + np.rint(values / scales).astype(np.int8).tobytes()
        self._room -= len(packed)
        if stamp and self._room > 0:
            self._cache.put([Row(key, stamp, packed)])
        return packed

    def _compute(self, image: LabelledImage) -> np.ndarray:
        rows, columns, tiles = self.get_grid(image)
        with own_pixel_limit():
            photo = load_photo(image.files, image.is_turned, self._span)
        pixels = np.asarray(photo.resize((columns * CELL, rows * CELL)))
        strips = [
            np.hstack([self._backbone.describe(tile) for tile in np.hsplit(strip, tiles)])
            for strip in np.vsplit(pixels, tiles)
        ]
        return np.vstack(strips)
