"""Follow printed advice to the letter, and read the labels that the real dataset then gives."""

import json
import shlex

import cv2
import numpy as np
from kit import COUNTS, alarms, photo, write

SIZE = (160, 120)


def scene(seed, count=3):
    """Discs and boxes of each class on a background, some of which touch."""
    rng, ids = np.random.default_rng(seed), np.zeros(SIZE[::-1], np.uint8)
    for label in [*range(1, count)] * 2:
        x, y, radius = rng.integers((20, 20, 9), (140, 100, 20)).tolist()
        if rng.random() < 0.5:
            cv2.circle(ids, (x, y), radius, label, -1)
        else:
            cv2.rectangle(ids, (x - radius, y - radius), (x + radius, y + 9), label, -1)
    return ids


def scenes(save, suffix='.png', count=3):
    """Write a dataset whose masks go through ``save``. Returns the true ids of the val split."""
    truth = {}
    for split, files in COUNTS.items():
        truth[split] = [scene([number, files], count) for number in range(files)]
        for number, ids in enumerate(truth[split]):
            photo(f'data/images/{split}/{number}.jpg', *SIZE)
            write(f'data/masks/{split}/{number}{suffix}', save(ids))
    return truth['val']


def loaded(project, path='config_fixed.py'):
    """The class names and the masks of the val split, as the host loads them."""
    dataset = project.runner(path).val_dataloader.dataset
    masks = [sample['data_samples'].gt_sem_seg.data[0].numpy() for sample in dataset]
    return list(dataset.metainfo['classes']), masks


def least_iou(masks, truth):
    masks, truth = np.array(masks), np.array(truth)
    return min(
        np.sum((masks == label) & (truth == label)) / np.sum((masks == label) | (truth == label))
        for label in np.unique([masks, truth])
    )


def scanned(project, arguments):
    return alarms(json.loads(project.run(f'scan {arguments} --format json').out))


def follow(project, finding):
    """Run the finding's first conversion. Returns what it printed, and where it wrote."""
    command = finding['conversions'][0]['command']
    result = project.run(command)
    assert result.status == 0, result.err
    return result.out, shlex.split(command)[3]
