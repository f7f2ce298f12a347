"""What is kept of a decoded image and its mask: a few thousand bytes."""

from __future__ import annotations

import cv2
import numpy as np

from mmlabelcheck.core.contents import LABELS_SIDE, THUMBNAIL_SIDE, WELL_FITTING
from mmlabelcheck.core.scan_results import DecodedImage
from mmlabelcheck.formats.images import edges
from mmlabelcheck.formats.masks.reader import pack_channels

_LEAST_SIDE = 48  # a smaller image has too few edges to prove anything


def three_bands(pixels: np.ndarray) -> np.ndarray:
    """Or one, in 8 bits. Other types are stretched to that range."""
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    if pixels.dtype == np.uint8:
        return np.ascontiguousarray(pixels)
    numbers = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    low, high = np.percentile(numbers[::4, ::4], (1, 99))
    return np.clip((numbers - low) * (255 / (high - low + 1e-12)), 0, 255).astype(np.uint8)


def shrink_mask(mask: np.ndarray, size: tuple[int, int] | None = None) -> np.ndarray:
    """One byte for each pixel, whatever the mask stores."""
    if size and mask.dtype == np.uint8:
        mask = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
    elif size:
        rows, columns = (
            ((np.arange(new) + 0.5) * old / new).astype(int)
            for new, old in zip(size[::-1], mask.shape)
        )
        mask = mask[rows][:, columns]
    values = pack_channels(mask)
    return values if values.dtype == np.uint8 else (values.astype(np.int64) % 251).astype(np.uint8)


def summarise_image(
    image: DecodedImage, pixels: np.ndarray, mask: np.ndarray | None, with_detail: bool
) -> DecodedImage:
    small = edges.shrink_to_grid(three_bands(pixels))
    grey = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY) if small.ndim == 3 else small
    tiny = cv2.resize(grey.astype(np.float32), (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    if np.ptp(tiny) >= 4:  # a blank tile is a copy of nothing
        stretched = (tiny - tiny.min()) * (255 / np.ptp(tiny))
        image = image._replace(thumbnail=stretched.round().astype(np.uint8).tobytes())
    classes = None if mask is None else shrink_mask(mask, (2 * edges.SIDE,) * 2)
    if classes is not None:
        image = image._replace(labels=shrink_mask(classes, (LABELS_SIDE,) * 2).tobytes())
    if min(image.size) < _LEAST_SIDE:
        return image
    if with_detail:
        return image._replace(detail=edges.upright_and_level(small))
    if classes is None:
        return image
    of_the_image = edges.spectrum(edges.image_edges(small))
    of_the_mask = edges.spectrum(edges.mask_boundaries(classes))
    fit = edges.fit_of(of_the_image, of_the_mask)
    boundaries = edges.coarse(of_the_mask) if fit and fit.own < WELL_FITTING else b''
    return image._replace(fit=fit, edges=edges.coarse(of_the_image), boundaries=boundaries)
