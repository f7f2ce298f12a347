"""Random rows and sizes for sanitised builds of the extensions; see fuzz.sh."""

import json
import random

import _pixels
import _rows
import numpy as np
from mangling import mangled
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

row = dict(
    id=1, image_id=2, category_id=3, bbox=[1, 2.5, 1 / 3, -4], area=5, iscrowd=0, note=[{'a': 0}]
)
rows = [row, dict(row, segmentation=[[0.25] * 60]), dict(row, segmentation=dict(counts='[{'))]
document, choices, scanned = json.dumps(rows), random.Random(0), 0
for _ in range(ROUNDS):
    data = mangled(document.encode(), choices)
    scanned += bool(_rows.scan_rows(data))
    _rows.scan_rows(data[: choices.randrange(len(data) + 1)])
print(f'{2 * ROUNDS} lists of annotations, {scanned} of them regular; no sanitiser report')
