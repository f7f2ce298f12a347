"""Generated data for the benchmarks."""

from __future__ import annotations

import io
import json
import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

_DISTINCT = 40


def street(seed: int, width: int = 2048, height: int = 1024) -> Image.Image:
    """Bands of sky and road, with a hundred polygons and some poles on them."""
    dice = np.random.default_rng(seed)
    mask = Image.new('L', (width, height), 10)
    pen = ImageDraw.Draw(mask)
    pen.rectangle((0, height // 2, width, height), 0)
    for radius in np.geomspace(width / 6, width / 150, 100):
        angles = np.sort(dice.uniform(0, 2 * np.pi, 14))
        reach = radius * dice.uniform(0.5, 1, 14)
        x, y = dice.uniform(0, width), dice.uniform(0.2, 0.8) * height
        points = list(zip(x + reach * np.cos(angles), y + reach * np.sin(angles)))
        pen.polygon(points, int(dice.choice([*range(19), 255])))
    for x in dice.uniform(0, width, 12):
        pen.line((x, height * 0.1, x + 6, height * 0.6), 5, max(1, width // 250))
    return mask


def noise(seed: int) -> Image.Image:
    return Image.fromarray(np.random.default_rng(seed).integers(0, 19, (1024, 2048), np.uint8))


def write_masks(folder: Path, count: int, draw) -> None:
    """Every third is a palette PNG. A few are drawn, and the rest are copies."""
    encoded = []
    for seed in range(min(count, _DISTINCT)):
        mask, file = draw(seed), io.BytesIO()
        if seed % 3 == 0:
            mask.putpalette(list(range(256)) * 3)
        mask.save(file, 'PNG')
        encoded.append(file.getvalue())
    folder.mkdir(parents=True)
    for number in range(count):
        (folder / f'{number:06}.png').write_bytes(encoded[number % len(encoded)])
    os.sync()  # or the disk is still being written to while we measure


def write_coco(path: Path, images: int, annotations: int) -> None:
    dice = np.random.default_rng(0)
    boxes = np.hstack(
        [dice.uniform(0, 300, (annotations, 2)), dice.uniform(4, 170, (annotations, 2))]
    )
    rows = [
        dict(
            id=number + 1,
            image_id=number % images,
            category_id=number % 80,
            bbox=[x, y, w, h],
            area=round(w * h, 2),
            iscrowd=0,
            segmentation=[
                [x, y, round(x + w, 2), y, round(x + w, 2), round(y + h, 2), x, round(y + h, 2)]
            ],
        )
        for number, (x, y, w, h) in enumerate(boxes.round(2).tolist())
    ]
    document = dict(
        images=[dict(id=n, file_name=f'{n:012}.jpg', width=640, height=480) for n in range(images)],
        annotations=rows,
        categories=[dict(id=number, name=f'class {number}') for number in range(80)],
    )
    path.write_text(json.dumps(document))
