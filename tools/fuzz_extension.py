"""Random rows and sizes for a sanitised build of the extension; see fuzz.sh."""

import _pixels
import numpy as np
from pngs import damaged, filtered, random_mask

ROUNDS = 100_000
EXTREMES = [0, -1, 1, 2**31, 2**63 - 1, -(2**63)]

dice, counted = np.random.default_rng(0), 0
for number in range(ROUNDS):
    pixels = random_mask(dice)
    height, width = pixels.shape
    rows = filtered(pixels, dice.integers(0, 5, height))
    if number % 2:
        rows = damaged(rows, dice)
    if number % 7 == 0:
        width, height = (int(dice.choice([size, size + 1, *EXTREMES])) for size in (width, height))
    if packed := _pixels.count_png(rows, width, height):
        assert np.frombuffer(packed)[1::2].sum() == width * height
        counted += 1
    decoded = _pixels.png_pixels(rows, width, height)
    assert bool(decoded) == bool(packed)
    if number % 2 == 0 and number % 7:
        assert decoded == pixels.tobytes()
        assert (
            np.frombuffer(packed).tolist()
            == np.ravel(np.unique(pixels, return_counts=True), 'F').tolist()
        )
    _pixels.all_valid(
        rows, int(dice.choice([1, 8])), int(dice.integers(1, 300)), int(dice.choice(EXTREMES))
    )
print(f'{ROUNDS} inputs, {counted} of them regular; no sanitiser report')
