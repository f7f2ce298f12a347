"""`check --deep` and `audit` with models that MMSegmentation ships, each beside the host itself."""

from __future__ import annotations

import os
from pathlib import Path

import data
import numpy as np
from PIL import Image
from timing import seconds

_CONFIG = """
_base_ = ['mmseg::{base}']
data = dict(type='BaseSegDataset', data_root='data', metainfo=dict(classes={names}))
train = dict(img_path='images/train', seg_map_path='masks/train')
val = dict(img_path='images/val', seg_map_path='masks/val')
both = dict(img_path='images', seg_map_path='masks')
train_dataloader = dict(dataset=dict(data, data_prefix=train))
val_dataloader = dict(dataset=dict(data, data_prefix=val))
test_dataloader = dict(dataset=dict(data, data_prefix=both))
default_hooks = dict(checkpoint=None)
work_dir = 'work'
"""
_AT_THEIR_SIZE = """
loading = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), dict(type='PackSegInputs')]
for loader in (train_dataloader, val_dataloader, test_dataloader):
    loader['dataset']['pipeline'] = loading
model = dict(
    data_preprocessor=dict(size=(256, 512)),
    backbone=dict(init_cfg=None),
    test_cfg=dict(_delete_=True, mode='whole'),
)
optim_wrapper = dict(optimizer=dict(lr=5e-4))
param_scheduler = None
"""
_RUNNER = """
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators
allow_missing_operators()
from mmengine import Config
from mmengine.runner import Runner
config = Config.fromfile('config.py')
config.merge_from_dict({changes!r})
runner = Runner.from_cfg(config)
{call}
"""
_NAMES = list('abcdefghijklmnopqrs')
_PROGRAM = '-m', 'mmlabelcheck'


def _write_streets(width: int, height: int, **counts: int) -> None:
    """Each class has a colour of its own, under some noise."""
    dice = np.random.default_rng(0)
    colours = dice.integers(30, 226, (256, 3))
    for split, count in counts.items():
        for folder in ('images', 'masks'):
            os.makedirs(f'data/{folder}/{split}')
        for number in range(count):
            mask = data.street(int(dice.integers(2**31)), width, height)
            image = colours[np.array(mask)] + dice.integers(-30, 30, (height, width, 3))
            mask.save(f'data/masks/{split}/{number}.png')
            Image.fromarray(image.astype(np.uint8)).save(f'data/images/{split}/{number}.jpg')


def _time_runner(call: str, changes: dict[str, object]) -> float:
    return seconds('-c', _RUNNER.format(call=call, changes=changes))


def job() -> None:
    """The peer starts the job on the CPU, for one step and one val image."""
    _write_streets(1024, 512, train=200, val=50)
    base = 'deeplabv3plus/deeplabv3plus_r50-d8_4xb2-40k_cityscapes-512x1024.py'
    Path('config.py').write_text(
        _CONFIG.format(base=base, names=_NAMES) + 'model = dict(pretrained=None)\n'
    )
    short = {'train_cfg.max_iters': 1, 'val_dataloader.dataset.indices': 1}
    peer = _time_runner('runner.train()', short)
    own = seconds(*_PROGRAM, 'check', 'config.py', '--deep', '--no-cache')
    print(f'job: check --deep {own:.1f} s, the job {peer:.1f} s, {peer / own:.1f} times as fast')


def prediction() -> None:
    """The peer is the host's test loop over the same 1,000 images."""
    _write_streets(512, 256, train=800, val=200)
    base = 'segformer/segformer_mit-b0_8xb1-160k_cityscapes-1024x1024.py'
    Path('config.py').write_text(_CONFIG.format(base=base, names=_NAMES) + _AT_THEIR_SIZE)
    short = {'train_cfg.max_iters': 100, 'train_cfg.val_begin': 101}
    short.update(val_cfg=None, val_dataloader=None, val_evaluator=None)
    saving = "import torch; torch.save(runner.train().state_dict(), 'last.pth')"
    _time_runner(saving, short)
    peer = _time_runner('runner.test()', dict(load_from='last.pth'))
    own = seconds(*_PROGRAM, 'audit', 'config.py', 'last.pth')
    print(
        f'prediction: audit {own:.0f} s, the test loop {peer:.0f} s, {own / peer:.2f} times as long'
    )
