"""The edges of an image and the boundaries of a mask on one small grid, and how well they agree.

An edge is a complex number whose angle is twice its direction, so a boundary only matches an edge
that runs its way, and texture cancels out.
"""

from __future__ import annotations

import cv2
import numpy as np

from mmlabelcheck.core.contents import DETAIL_SIDE, FAR_BETTER, Arrangement, Fit

SIDE = DETAIL_SIDE
_WHITENING = 0.7  # long straight lines would otherwise match at many offsets
_COARSE = np.r_[:12, -12:0]  # the frequencies that are kept to search among many images
_CLASS_COLOURS = np.random.default_rng(0).integers(0, 256, (256, 1, 3)).astype(np.uint8)
_FAINT_BOUNDARY = 13_500  # squared gradient; stronger boundaries all count alike
_REACH = SIDE // 4  # of a shift
_DOWN, _ACROSS = np.ogrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1]
_DISTANCE = np.hypot(_DOWN, _ACROSS)
_UNBEATABLE = SIDE / FAR_BETTER  # No score is higher than SIDE.
_SUM = np.ones((1, 3), np.float32)


def shrink_to_grid(pixels: np.ndarray) -> np.ndarray:
    """Averaging all pixels of a large image would take longer than decoding it."""
    doubled = cv2.resize(pixels, (2 * SIDE, 2 * SIDE), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(doubled, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def _gradients(pixels: np.ndarray) -> list[np.ndarray]:
    """x squared, y squared, and x times y, each summed over the channels."""
    x, y = cv2.Sobel(pixels, cv2.CV_32F, 1, 0), cv2.Sobel(pixels, cv2.CV_32F, 0, 1)
    products = [cv2.multiply(one, other) for one, other in ((x, x), (y, y), (x, y))]
    return [cv2.transform(one, _SUM) if one.ndim == 3 else one for one in products]


def _field(xx: np.ndarray, yy: np.ndarray, xy: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    field = cv2.merge([(xx - yy) / divisor, 2 * xy / divisor])
    field[:2] = field[-2:] = field[:, :2] = field[:, -2:] = 0  # a frame is no edge
    return field


def image_edges(pixels: np.ndarray) -> np.ndarray:
    """Each against its surroundings, so that a faint outline counts beside a busy texture."""
    xx, yy, xy = _gradients(pixels)
    strength = cv2.sqrt(xx + yy)
    around = cv2.blur(strength, (9, 9)) + (0.3 * cv2.mean(strength)[0] + 1e-3)
    return _field(xx, yy, xy, (strength + 1e-3) * cv2.scaleAdd(strength, 0.5, around))


def mask_boundaries(classes: np.ndarray, size: tuple[int, int] = (SIDE, SIDE)) -> np.ndarray:
    """``classes`` has 8 bits. Colours keep neighbouring ids as far apart as any others."""
    coloured = cv2.applyColorMap(classes, _CLASS_COLOURS)
    xx, yy, xy = _gradients(cv2.resize(coloured, size, interpolation=cv2.INTER_AREA))
    return _field(xx, yy, xy, xx + yy + _FAINT_BOUNDARY)


def spectrum(field: np.ndarray) -> np.ndarray:
    transformed = cv2.dft(field).view(np.complex64)[..., 0]
    magnitude = np.abs(transformed)
    weights = cv2.exp(-_WHITENING * cv2.log(magnitude + (0.5 * magnitude.mean() + 1e-6)))
    return transformed * weights


def _inverse(frequencies: np.ndarray) -> np.ndarray:
    pairs = frequencies.view(np.float32).reshape(*frequencies.shape, 2)
    return cv2.idft(pairs, flags=cv2.DFT_SCALE).view(np.complex64)[..., 0]


def correlation(edges: np.ndarray, boundaries: np.ndarray) -> np.ndarray:
    """Of two spectra, for each offset of the mask; the offset zero comes first."""
    return np.ascontiguousarray(_inverse(edges * boundaries.conj()).real)


def coarse(frequencies: np.ndarray) -> bytes:
    """The dot product of two of these is the coarse part of their correlation."""
    numbers = frequencies[np.ix_(_COARSE, _COARSE)].view(np.float32)
    return (numbers * (127 / (np.abs(numbers).max() + 1e-9))).round().astype(np.int8).tobytes()


def fit_of(edges: np.ndarray, boundaries: np.ndarray) -> Fit | None:
    """None where either of the two spectra is blank."""
    scores = correlation(edges, boundaries)
    mean, spread = (float(one[0, 0]) for one in cv2.meanStdDev(scores))
    if spread < 1e-6:
        return None
    near = np.roll(scores, (_REACH, _REACH), (0, 1))[: 2 * _REACH + 1, : 2 * _REACH + 1]
    own = (float(near[_REACH - 1 : _REACH + 2, _REACH - 1 : _REACH + 2].max()) - mean) / spread
    _, highest, _, (x, y) = cv2.minMaxLoc(near)
    x, y = x - _REACH, y - _REACH
    fit = Fit(own, (highest - mean) / spread, (x / SIDE, y / SIDE))
    if fit.best > own:
        away = (_ACROSS * x + _DOWN * y <= 0) & (1.5 * np.hypot(x, y) + 2 >= _DISTANCE)
        fit = fit._replace(opposite=(float(near[away].max()) - mean) / spread)
    # A mask that is partly symmetric can fit well, and still far better when it is turned.
    if own >= _UNBEATABLE:
        return fit
    image, mask = (_split_parts(_inverse(one)) for one in (edges, boundaries))
    arranged = [_product(image, mask, arrangement) for arrangement in Arrangement]
    return fit._replace(arranged=[(one - mean) / spread for one in arranged])


def _split_parts(field: np.ndarray) -> list[np.ndarray]:
    return [np.ascontiguousarray(part) for part in (field.real, field.imag)]


def _product(image: list[np.ndarray], mask: list[np.ndarray], arrangement: Arrangement) -> float:
    """Each of its steps also turns the direction of every boundary."""
    transposes, mirrors, flips = arrangement.steps
    real, imaginary = (
        np.einsum('ij,ij', one, arrangement.undone(other)) for one, other in zip(image, mask)
    )
    return float((-real if transposes else real) + (-imaginary if mirrors != flips else imaginary))


def upright_and_level(pixels: np.ndarray) -> bytes:
    """How far the edges of each of the two directions stand out from their surroundings."""
    planes = []
    for squares in _gradients(pixels)[:2]:
        strength = cv2.sqrt(cv2.sqrt(squares))
        ridges = strength - cv2.blur(strength, (15, 15))
        planes.append(ridges * (24 / (ridges.std() + 1e-6)))
    return np.clip(planes, -127, 127).astype(np.int8).tobytes()


def exact_offset(image: np.ndarray, classes: np.ndarray, near: tuple[int, int]) -> tuple[int, int]:
    """In pixels of the two, which have one size; within two cells of ``near``."""
    height, width = classes.shape
    edges, boundaries = image_edges(image), mask_boundaries(classes, (width, height))
    scores = correlation(spectrum(edges), spectrum(boundaries))
    across, down = (
        np.arange(-2 * side // SIDE - 1, 2 * side // SIDE + 2) for side in (width, height)
    )
    window = scores[np.ix_((near[1] + down) % height, (near[0] + across) % width)]
    row, column = np.unravel_index(window.argmax(), window.shape)
    return near[0] + int(across[column]), near[1] + int(down[row])
