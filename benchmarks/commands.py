"""How long a user waits for each command and for the hook, on a small and on a large dataset."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

import data
import numpy as np
from PIL import Image
from timing import seconds

import mmlabelcheck.demo

_SIZES = (100, 10_000)  # images of 320 x 240
_PROGRAM = '-m', 'mmlabelcheck'
_CONFIG = """
_base_ = 'base.py'
model = dict(decode_head=dict(num_classes={count}))
names = [f'class {{label}}' for label in range(19)]
dataset = dict(reduce_zero_label=False, metainfo=dict(classes=names))
train_dataloader, val_dataloader = dict(dataset=dataset), dict(dataset=dataset)
"""
_JOB = """
from mmlabelcheck.demo.training import train
train('config.py', log_level='ERROR', **{changes!r})
"""
_ONE_STEP = {'train_cfg.max_iters': 1, 'val_dataloader.dataset.indices': 1}
# Each starts with an empty cache, unless its name says 'again'.
_STEPS = {
    'explain': (*_PROGRAM, 'explain', 'grey-levels'),
    'scan': (*_PROGRAM, 'scan', 'data/masks', '--num-classes', '19'),
    'convert': (*_PROGRAM, 'convert', 'data/masks', 'copies', '--num-classes', '19'),
    'check --config-only': (*_PROGRAM, 'check', 'config.py', '--config-only'),
    'check': (*_PROGRAM, 'check', 'config.py'),
    'check, again': (*_PROGRAM, 'check', 'config.py'),
    'check from Python': ('-c', "import mmlabelcheck; assert mmlabelcheck.check('config.py').ok"),
    'check --html': (*_PROGRAM, 'check', 'config.py', '--html', 'report.html'),
    'check --deep': (*_PROGRAM, 'check', 'config.py', '--deep'),
    'stats': (*_PROGRAM, 'stats', 'config.py'),
    'fix': (*_PROGRAM, 'fix', 'wrong.py', '-o', 'fixed.py'),
    'init': (*_PROGRAM, 'init', 'data', '-o', 'new.py', '--ignore-index', '255'),
    'update': (*_PROGRAM, 'update', 'new.py'),
    'a job of one step': (
        '-c',
        _JOB.format(changes={**_ONE_STEP, 'default_hooks.label_sanity.enabled': False}),
    ),
    'the same with the hook': ('-c', _JOB.format(changes=_ONE_STEP)),
}


def _write_project(images: int) -> None:
    dice = np.random.default_rng(0)
    colours = dice.integers(0, 256, (256, 3), np.uint8)
    for number in range(images):
        split, mask = 'train' if number % 5 else 'val', data.street(number, 320, 240)
        for folder in ('images', 'masks'):
            os.makedirs(f'data/{folder}/{split}', exist_ok=True)
        mask.save(f'data/masks/{split}/{number}.png')
        Image.fromarray(colours[np.array(mask)]).save(f'data/images/{split}/{number}.jpg')
    shutil.copyfile(Path(mmlabelcheck.demo.__file__).with_name('segmentation.py.txt'), 'base.py')
    Path('config.py').write_text(_CONFIG.format(count=19))
    Path('wrong.py').write_text(_CONFIG.format(count=12))


def commands() -> None:
    times: dict[str, list[str]] = {name: [] for name in _STEPS}
    for images in _SIZES:
        os.mkdir(str(images))
        os.chdir(str(images))
        _write_project(images)
        for name, words in _STEPS.items():
            if 'again' not in name:
                shutil.rmtree(os.environ['MMLABELCHECK_CACHE_DIR'], ignore_errors=True)
            times[name].append(f'{seconds(*words):.1f} s on {images:,} images')
        os.chdir('..')
    for name, own in times.items():
        print(f'commands: {name}: {", ".join(own)}')
