"""Small datasets that a model learns in seconds, and the models for them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from kit import write
from PIL import Image

CHECKPOINT = 'work/trained.pth'
COLOURS = np.array([[90, 90, 90], [220, 60, 60], [60, 60, 220], [60, 200, 60]])
SIZES = {'train': 24, 'val': 8}
SEGMENTOR = """
    _base_.model.backbone.update(
        stem_channels=8, base_channels=8, num_stages=1, strides=(1,), dilations=(1,),
        out_indices=(0,))
    _base_.model.decode_head.update(in_index=0, channels=8, dropout_ratio=0)
    _base_.model.auxiliary_head.update(in_channels=8, num_convs=1)
    optim_wrapper = dict(optimizer=dict(_delete_=True, type='Adam', lr=0.01))
    train_cfg = dict(max_iters=120, val_interval=120)
"""
DETECTOR = """
    _base_.model = dict(
        type='FCOS',
        data_preprocessor=dict(type='DetDataPreprocessor', mean=[99] * 3, std=[50] * 3),
        backbone=dict(
            type='ResNet', depth=18, stem_channels=8, base_channels=8, num_stages=2,
            strides=(1, 2), dilations=(1, 1), out_indices=(1,), norm_eval=False),
        neck=None,
        bbox_head=dict(
            type='FCOSHead', num_classes=3, in_channels=16, feat_channels=16, stacked_convs=1,
            strides=[8], regress_ranges=((-1, 1e8),), norm_cfg=dict(type='BN'), norm_on_bbox=True,
            center_sampling=True, loss_bbox=dict(type='GIoULoss')),
        test_cfg=dict(
            nms_pre=50, score_thr=0.05, max_per_img=20, nms=dict(type='nms', iou_threshold=0.5)))
    _base_.train_dataloader.batch_size = 4
    optim_wrapper = dict(optimizer=dict(_delete_=True, type='Adam', lr=0.01))
    param_scheduler = dict(type='CosineAnnealingLR')
    train_cfg = dict(max_epochs=30, val_interval=30)
"""


def paint(labels, random, colours=COLOURS):
    return (colours[labels] + random.integers(-25, 26, (*labels.shape, 3))).astype(np.uint8)


def write_squares(values=(1, 2), side=16, colours=COLOURS, splits=SIZES):
    """Images of 48 x 32 that show their masks: a square for each of two values."""
    for split, count in splits.items():
        for number in range(count):
            random = np.random.default_rng([number, *split.encode()])
            labels = np.zeros((32, 48), np.uint8)
            for slot, value in enumerate(random.permutation(values)):
                top, left = random.integers(0, 32 - side), 24 * slot + random.integers(0, 24 - side)
                labels[top : top + side, left : left + side] = value
            write(f'data/images/{split}/{number}.jpg', paint(labels, random, colours))
            write(f'data/masks/{split}/{number}.png', labels)


def write_objects():
    """COCO files, and images of 192 x 128 with a square of each of three classes."""
    for split, count in SIZES.items():
        images, rows = [], []
        for number in range(count):
            random = np.random.default_rng([number, *split.encode()])
            labels = np.zeros((128, 192), np.uint8)
            for slot, label in enumerate(random.permutation(3).tolist()):
                x, y = 64 * slot + int(random.integers(0, 20)), int(random.integers(0, 84))
                labels[y : y + 44, x : x + 44] = label + 1
                outline = [[x, y, x + 44, y, x + 44, y + 44, x, y + 44]]
                row = dict(bbox=[x, y, 44, 44], area=44 * 44, iscrowd=0, segmentation=outline)
                rows.append(dict(row, id=len(rows) + 1, image_id=number, category_id=label + 1))
            write(f'data/images/{split}{number}.jpg', paint(labels, random))
            images.append(dict(id=number, file_name=f'{split}{number}.jpg', width=192, height=128))
        names = [dict(id=n, name=name) for n, name in enumerate(('ant', 'bee', 'fly'), 1)]
        document = dict(info={}, images=images, annotations=rows, categories=names)
        write(f'data/{split}.json', json.dumps(document))


def edit_masks(pattern, change):
    for path in Path('data/masks').glob(pattern):
        write(path, np.ascontiguousarray(change(np.array(Image.open(path))), np.uint8))


def exchange(mask):
    return np.array([0, 2, 1])[mask]


def train(project, *lines, base='segmentation', **overrides):
    """Writes config.py and CHECKPOINT. Returns the runner."""
    project.config(base, SEGMENTOR if base == 'segmentation' else DETECTOR, *lines)
    runner = project.runner(**overrides)
    runner.train()
    runner.save_checkpoint('work', 'trained.pth', save_optimizer=False)
    return runner


def load_state():
    from mmlabelcheck.hosts.openmmlab.runtime.weights import load_weights

    return load_weights(CHECKPOINT)['state_dict']


def run_two_ranks(*words):
    """Run a command of ours under torchrun."""
    torchrun = [sys.executable, '-m', 'torch.distributed.run', '--nproc_per_node=2']
    torchrun += ['--rdzv_backend=c10d', '--rdzv_endpoint=127.0.0.1:0', '--local_addr=127.0.0.1']
    command = [*torchrun, '-m', 'mmlabelcheck', *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done
