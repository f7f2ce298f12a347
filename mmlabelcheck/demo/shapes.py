"""Draw a small dataset of shapes, with masks and boxes."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from mmlabelcheck.core.exports import Item, Shape
from mmlabelcheck.formats.coco.writer import write_coco

SHAPES = ('circle', 'square', 'triangle')
SIDE = 96
SPLITS = {'train': 48, 'val': 12}
_COLOURS = ((220, 80, 70), (70, 180, 100), (80, 110, 230))
_CELLS = ((0, 0), (48, 0), (0, 48), (48, 48))


def _draw(random: np.random.Generator) -> tuple[Image.Image, Image.Image, list[list[int]]]:
    """A photo, its mask, and the box of each shape."""
    mask = Image.new('L', (SIDE, SIDE))
    pen, boxes = ImageDraw.Draw(mask), []
    for label, cell in enumerate(random.permutation(len(_CELLS))[: len(SHAPES)], 1):
        size = int(random.integers(28, 44))
        left, top = (int(start + random.integers(0, 48 - size)) for start in _CELLS[cell])
        right, bottom = left + size - 1, top + size - 1
        if label == 3:
            pen.polygon([(left, bottom), (right, bottom), (left + size // 2, top)], fill=label)
        else:
            (pen.ellipse if label == 1 else pen.rectangle)((left, top, right, bottom), fill=label)
        boxes.append([left, top, size, size])
    colours = np.array([random.integers(170, 215, 3), *_COLOURS]) + random.integers(-20, 20, (4, 3))
    pixels = colours[np.asarray(mask)] + random.normal(0, 8, (SIDE, SIDE, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), mask, boxes


def _outline(name: str, box: list[int]) -> dict[str, object]:
    left, top, size, _ = box
    right, bottom, middle = left + size - 1, top + size - 1, (size - 1) / 2
    kind, points = {
        'circle': ('circle', [(left + middle, top + middle), (right, top + middle)]),
        'square': ('rectangle', [(left, top), (right, bottom)]),
        'triangle': ('polygon', [(left, bottom), (right, bottom), (left + size // 2, top)]),
    }[name]
    return dict(label=name, shape_type=kind, points=points)


def write_export(root: Path, count: int) -> None:
    """As labelme leaves a folder: each photo with a file of shapes, and no split."""
    random = np.random.default_rng(1)
    root.mkdir(parents=True)
    for number in range(1, count + 1):
        photo, _, boxes = _draw(random)
        photo.save(root / f'{number:03}.jpg', quality=92)
        document = dict(
            shapes=list(map(_outline, SHAPES, boxes)),
            imagePath=f'{number:03}.jpg',
            imageWidth=SIDE,
            imageHeight=SIDE,
        )
        (root / f'{number:03}.json').write_text(json.dumps(document))


def rename_shape(file: Path, old: str, new: str) -> None:
    file.write_text(file.read_text().replace(f'"label": "{old}"', f'"label": "{new}"'))


def write_dataset(root: Path) -> None:
    random = np.random.default_rng(0)
    for split, count in SPLITS.items():
        items, folder = [], root / 'images' / split
        for kind in ('images', 'masks'):
            (root / kind / split).mkdir(parents=True)
        for number in range(1, count + 1):
            photo, mask, boxes = _draw(random)
            image = str(folder / f'{number:03}.jpg')
            photo.save(image, quality=92)
            mask.save(root / 'masks' / split / f'{number:03}.png')
            items.append(Item(image, shapes=list(map(Shape, SHAPES, boxes)), size=photo.size))
        (root / f'{split}.json').write_bytes(write_coco(items, SHAPES, str(folder)))
