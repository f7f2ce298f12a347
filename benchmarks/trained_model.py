"""What `audit` and the hook's look at validation cost."""

from __future__ import annotations

import os
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import mmlabelcheck.demo
from mmlabelcheck.demo.shapes import write_dataset
from mmlabelcheck.demo.training import train

CONFIG, CHECKPOINT = 'shapes/config.py', 'shapes/work/last.pth'


def write_project() -> None:
    """Write the demo's project without its mistake."""
    write_dataset(Path('shapes/data'))
    grow_split('val', 100)
    text = Path(mmlabelcheck.demo.__file__).with_name('segmentation.py.txt').read_text()
    text = text.replace('label=True', 'label=False').replace("'data'", "'shapes/data'")
    Path(CONFIG).write_text(text)


def train_on_shapes() -> Any:
    """Train the demo's project, and return the runner."""
    write_project()
    runner = train(CONFIG, log_level='ERROR', work_dir='shapes/work')
    runner.save_checkpoint('shapes/work', 'last.pth', save_optimizer=False)
    return runner


def grow_split(split: str, count: int) -> None:
    """It repeats the first 12 samples."""
    for number in range(len(os.listdir(f'shapes/data/images/{split}')), count):
        for folder, suffix in (('images', 'jpg'), ('masks', 'png')):
            root = f'shapes/data/{folder}/{split}'
            shutil.copyfile(
                f'{root}/{number % 12 + 1:03}.{suffix}', f'{root}/copy{number}.{suffix}'
            )


def time_validation(runner: Any, side: int) -> tuple[float, float]:
    """The seconds of one validation, and those of the hook within it."""
    for path in Path('shapes/data').glob('*/val/*'):
        Image.open(path).resize((side, side), Image.NEAREST).save(path)
    (hook,) = [one for one in runner.hooks if isinstance(one, mmlabelcheck.LabelSanityHook)]
    own = []

    def timed(method):
        def call(*arguments, **keywords):
            start = time.perf_counter()
            method(*arguments, **keywords)
            own.append(time.perf_counter() - start)

        return call

    for name in ('before_val_epoch', 'after_val_iter', 'after_val_epoch'):
        setattr(hook, name, timed(getattr(type(hook), name).__get__(hook)))
    start = time.perf_counter()
    runner.val_loop.run()
    return time.perf_counter() - start, float(np.sum(own))
