"""How soon `check` shows progress, and how soon it answers when nothing has changed."""

from __future__ import annotations

import os
import pty
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import data
from PIL import Image

import mmlabelcheck.demo

_CHECK = [sys.executable, '-m', 'mmlabelcheck', 'check', 'config.py']
_IMPORTS = (
    'from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators; '
    'allow_missing_operators(); import mmseg.datasets, mmseg.models'
)


def _write_project() -> None:
    for split, count in dict(train=2975, val=500).items():
        masks, images = Path('data/masks', split), Path('data/images', split)
        masks.parent.mkdir(parents=True, exist_ok=True)
        images.mkdir(parents=True)
        data.write_masks(masks, count, lambda seed: data.street(seed, 128, 64))
        for mask in masks.iterdir():
            Image.open(mask).convert('RGB').save(images / f'{mask.stem}.jpg')
    shutil.copyfile(Path(mmlabelcheck.demo.__file__).with_name('segmentation.py.txt'), 'base.py')
    Path('config.py').write_text(
        "_base_ = 'base.py'\n"
        'model = dict(decode_head=dict(num_classes=19))\n'
        'names = [str(label) for label in range(19)]\n'
        'dataset = dict(reduce_zero_label=False, metainfo=dict(classes=names))\n'
        'train_dataloader, val_dataloader = dict(dataset=dataset), dict(dataset=dataset)\n'
    )


def _time_on_a_terminal(command: list[str]) -> tuple[float, float]:
    """The seconds until the first text appears, and until the end."""
    screen, terminal = pty.openpty()
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=terminal, stderr=terminal)
    os.close(terminal)
    text, first = b'', 0.0
    try:
        while part := os.read(screen, 65536):
            text += part
            first = first or (time.perf_counter() - start if b'loading' in text else 0)
    except OSError:  # Linux says in this way that the process has ended.
        pass
    os.close(screen)
    assert process.wait() in (0, 1), text
    return first, time.perf_counter() - start


def start() -> None:
    _write_project()
    os.environ['TERM'] = 'xterm'
    progress, whole = _time_on_a_terminal(_CHECK)
    again = statistics.median(_time_on_a_terminal(_CHECK)[1] for _ in range(5))
    imports = _time_on_a_terminal([sys.executable, '-c', _IMPORTS])[1]
    print(
        f'start: progress after {progress:.2f} s and the verdict after {whole:.1f} s; unchanged, '
        f'after {again:.2f} s; importing MMSegmentation alone takes {imports:.1f} s'
    )
