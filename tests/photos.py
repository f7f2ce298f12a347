"""Small datasets whose images really show their labels."""

import json

import cv2
import numpy as np
from kit import write

SIZE = (192, 144)
COUNTS = {'train': 24, 'val': 10}
COLOURS = np.array([(70, 90, 60), (200, 80, 70), (80, 110, 210)])


def texture(rng, size=SIZE):
    coarse = rng.normal(0, 14, (6, 8, 3))
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC) + rng.normal(
        0, 6, (*size[::-1], 3)
    )


def shapes(seed, size=SIZE):
    """A photo of some polygons, and its ids."""
    rng, ids = np.random.default_rng(seed), np.zeros(size[::-1], np.uint8)
    for label in (1, 2) * 4:
        angles = np.sort(rng.uniform(0, 2 * np.pi, 7))
        reach = rng.uniform(10, 30, (7, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
        cv2.fillPoly(ids, [(rng.uniform(0.1, 0.9, 2) * size + reach).astype(np.int32)], label)
    return (COLOURS[ids] + texture(rng, size)).clip(0, 255).astype(np.uint8), ids


def truth(split, number):
    return shapes([number, COUNTS[split]])


def segmentation(project, *lines, change=lambda number, ids: ids, draw=truth):
    """``change`` gives each training mask."""
    for split, count in COUNTS.items():
        for number in range(count):
            image, ids = draw(split, number)
            write(f'data/images/{split}/{number:02}.jpg', image)
            mask = change(number, ids) if split == 'train' else ids
            write(f'data/masks/{split}/{number:02}.png', np.ascontiguousarray(mask))
    project.config('segmentation', *lines)


def detection(project, *lines, change=lambda corners: corners):
    """``change`` gives x1, y1, x2, y2 of each training box."""
    categories = [dict(id=at, name=name) for at, name in enumerate(('ant', 'bee', 'fly'), 1)]
    for split, count in COUNTS.items():
        images, rows = [], []
        for number in range(1, count + 1):
            rng, name = np.random.default_rng([number, count]), f'{split}{number}.jpg'
            image = COLOURS[0] + texture(rng)
            for category in (1, 2, 3):
                x, y, width, height = rng.integers((4, 4, 20, 20), (98, 98, 44, 44)).tolist()
                image[y : y + height, x : x + width] += rng.choice([-60, 70, 110], 3)
                corners = x, y, x + width, y + height
                x1, y1, x2, y2 = change(corners) if split == 'train' else corners
                box, area = [x1, y1, x2 - x1, y2 - y1], (x2 - x1) * (y2 - y1)
                row = dict(image_id=number, category_id=category, bbox=box, area=area, iscrowd=0)
                rows.append(dict(row, id=len(rows) + 1))
            write(f'data/images/{name}', image.clip(0, 255).astype(np.uint8))
            images.append(dict(id=number, file_name=name, width=SIZE[0], height=SIZE[1]))
        document = dict(info={}, images=images, annotations=rows, categories=categories)
        write(f'data/{split}.json', json.dumps(document))
    project.config('detection', *lines)


def checkpoint(classes, outputs=None, path='old.pth', **options):
    import torch

    weights = {'decode_head.conv_seg.weight': torch.zeros(outputs or len(classes), 4, 1, 1)}
    meta = dict(dataset_meta=dict(classes=classes))
    torch.save(dict(state_dict=weights, meta=meta), path, **options)
