"""Damage 15% of the labels of a dataset, and see how well an audit with no checkpoint finds them.

    python benchmarks/wrong_labels.py IMAGES MASKS            # a PNG file for each image
    python benchmarks/wrong_labels.py IMAGES annotations.json # COCO

It works on a copy. In masks, the commonest value is the background.
"""

from __future__ import annotations

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Mapping

import numpy as np
from PIL import Image
from scipy import ndimage

import mmlabelcheck

SHARE = 0.15
Rows = list  # These are the COCO annotations of one image.


def pick_region(mask: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return one of the three largest regions that are not background."""
    regions = []
    for label in np.unique(mask[mask > 0]):
        numbered, count = ndimage.label(mask == label)
        regions += [numbered == number for number in range(1, count + 1)]
    largest = sorted(regions, key=np.sum)[-3:]
    return largest[random.integers(len(largest))]


def widen_region(mask: np.ndarray, random: np.random.Generator) -> None:
    region = pick_region(mask, random)
    mask[ndimage.distance_transform_edt(~region) <= 0.03 * max(mask.shape)] = mask[region][0]


def leave_out_half(mask: np.ndarray, random: np.random.Generator) -> None:
    region = pick_region(mask, random)
    mask[region & (np.arange(mask.shape[1]) > ndimage.center_of_mass(region)[1])] = 0


def paint_a_blob(mask: np.ndarray, random: np.random.Generator) -> None:
    centre = random.choice(np.argwhere(mask == 0))
    distances = np.linalg.norm(np.indices(mask.shape).T - centre, axis=2).T
    mask[distances < 0.06 * max(mask.shape)] = random.choice(np.unique(mask[mask > 0]))


def rotate_classes(mask: np.ndarray, random: np.random.Generator) -> None:
    mask[mask > 0] = mask[mask > 0] % max(mask.max(), 2) + 1


def mirror_mask(mask: np.ndarray, random: np.random.Generator) -> None:
    mask[:] = mask[:, ::-1].copy()


def widen_box(rows: Rows, random: np.random.Generator) -> None:
    box, factor = random.choice(rows)['bbox'], random.uniform(1.4, 1.8)
    box[:2] = [max(0, box[n] - box[n + 2] * (factor - 1) / 2) for n in (0, 1)]
    box[2:] = [side * factor for side in box[2:]]


def halve_box(rows: Rows, random: np.random.Generator) -> None:
    random.choice(rows)['bbox'][3] /= 2


def merge_boxes(rows: Rows, random: np.random.Generator) -> None:
    """Give one object and its nearest neighbour a single box."""
    first = rows.pop(random.integers(len(rows)))['bbox']
    second = min(rows, key=lambda row: np.hypot(*np.subtract(row['bbox'], first)[:2]))['bbox']
    start = np.minimum(first[:2], second[:2])
    end = np.maximum(np.add(first[:2], first[2:]), np.add(second[:2], second[2:]))
    second[:] = [*start.tolist(), *(end - start).tolist()]


def stop_halfway(rows: Rows, random: np.random.Generator) -> None:
    del rows[len(rows) // 2 :]


def exchange_classes(rows: Rows, random: np.random.Generator) -> None:
    first = random.choice(rows)
    second = random.choice([row for row in rows if row['category_id'] != first['category_id']])
    first['category_id'], second['category_id'] = second['category_id'], first['category_id']


MASK_DAMAGE = widen_region, leave_out_half, paint_a_blob, rotate_classes, mirror_mask
BOX_DAMAGE = widen_box, halve_box, merge_boxes, stop_halfway, exchange_classes


def damage(
    labels: Mapping[str, Any], count: int, kinds: tuple[Callable[..., None], ...], seed: int
) -> dict[str, str]:
    """Edit so many of the labels in place, and return the kind of damage of each."""
    random, truth = np.random.default_rng(seed), {}
    for number, name in enumerate(random.permutation(sorted(labels))[:count].tolist()):
        kind = kinds[number % len(kinds)]
        kind(labels[name], random)
        truth[name] = kind.__name__
    return truth


def write_masks(source: Path, folder: Path, seed: int) -> dict[str, str]:
    stored = {path.stem: np.array(Image.open(path).convert('L')) for path in source.glob('*.png')}
    pixels = sum(np.bincount(mask.ravel(), minlength=256) for mask in stored.values())
    values = np.argsort(-pixels)[: np.count_nonzero(pixels > 1e-3 * pixels.sum())]
    table = np.zeros(256, np.uint8)
    table[values] = range(len(values))
    masks = {name: table[mask] for name, mask in stored.items()}
    usable = {name: mask for name, mask in masks.items() if mask.any()}
    truth = damage(usable, round(SHARE * len(masks)), MASK_DAMAGE, seed)
    (folder / 'masks').mkdir(exist_ok=True)
    for name, mask in masks.items():
        Image.fromarray(mask).save(folder / f'masks/{name}.png')
    return truth


def write_boxes(source: Path, folder: Path, seed: int) -> dict[str, str]:
    document = json.loads(source.read_text('utf-8'))
    names = {image['id']: Path(image['file_name']).stem for image in document['images']}
    rows: dict[str, Rows] = {name: [] for name in names.values()}
    for row in document['annotations']:
        rows[names[row['image_id']]].append(row)
    usable = {name: own for name, own in rows.items() if len({r['category_id'] for r in own}) > 1}
    truth = damage(usable, round(SHARE * len(rows)), BOX_DAMAGE, seed)
    document['annotations'] = [row for own in rows.values() for row in own]
    (folder / 'annotations.json').write_text(json.dumps(document))
    return truth


def measure(folder: Path, truth: Mapping[str, str]) -> str:
    """Audit the folder. A damaged image that is not listed counts as 0 in the precision."""
    start = time.process_time()
    report = mmlabelcheck.audit(folder)
    seconds = time.process_time() - start
    ranked = list(dict.fromkeys(Path(one.image).stem for one in report.suspects))
    hits = np.array([name in truth for name in ranked])
    precision = (hits * hits.cumsum() / np.arange(1, len(hits) + 1)).sum() / len(truth)
    likely = {Path(one.image).stem for one in report.likely}
    found = sorted(truth[name] for name in likely & set(truth))
    return (
        f'average precision {precision:.2f}, in {seconds:.0f} CPU seconds. {len(likely)} images '
        f'have likely errors, among them {len(found)} of the {len(truth)} damaged ones: {found}'
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('images', type=Path)
    parser.add_argument('labels', type=Path)
    parser.add_argument('--seeds', type=int, nargs='+', default=[0, 1, 2])
    options = parser.parse_args()
    write = write_masks if options.labels.is_dir() else write_boxes
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(options.images, folder / 'images', ignore=shutil.ignore_patterns('*.json'))
        for seed in options.seeds:
            print(f'seed {seed}: {measure(folder, write(options.labels, folder, seed))}')


if __name__ == '__main__':
    main()
