"""What it costs to compare images with their masks, and with each other."""

from __future__ import annotations

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import data
import numpy as np

import mmlabelcheck
from mmlabelcheck.engine.options import Options
from mmlabelcheck.engine.run import finish_check
from mmlabelcheck.engine.variant import Variant
from mmlabelcheck.hosts.registry import open_project
from mmlabelcheck.labels.contents.leaks import Image, TrainingImages

_DISTINCT = 40


def _write_pairs(width: int, height: int, ending: str, count: int) -> list[str]:
    dice, pairs = np.random.default_rng(0), []
    colours = dice.integers(30, 220, (256, 3))
    for seed in range(_DISTINCT):
        mask = np.asarray(data.street(seed, width, height))
        grain = cv2.blur(dice.normal(0, 20, (height, width, 3)), (3, 3))
        photo = (colours[mask] + grain).clip(0, 255).astype(np.uint8)
        pairs.append((cv2.imencode(ending, photo)[1], cv2.imencode('.png', mask)[1]))
    folder = Path(f'{width}{ending}')
    for kind in ('images', 'masks'):
        (folder / kind).mkdir(parents=True)
    for number in range(count):
        pairs[number % _DISTINCT][0].tofile(folder / f'images/{number}{ending}')
        pairs[number % _DISTINCT][1].tofile(folder / f'masks/{number}.png')
    dataset = dict(
        type='BaseSegDataset',
        data_root=str(folder),
        data_prefix=dict(img_path='images', seg_map_path='masks'),
        img_suffix=ending,
        metainfo=dict(classes=[str(label) for label in range(19)]),
        pipeline=[dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')],
    )
    Path('config.py').write_text(f"default_scope='mmseg'\ntrain_dataloader=dict(dataset={dataset})")
    os.sync()
    return [str(path) for path in (folder / 'images').iterdir()]


def _seconds(work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _against_opencv(paths: list[str]) -> tuple[float, float, float]:
    def check(deep: bool) -> None:
        options = Options(deep=deep, workers=2, use_cache=False)
        finish_check(Variant.open(open_project('config.py'), options)).report()

    def decode() -> None:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda path: cv2.imread(path).shape, paths))

    mmlabelcheck.check('config.py', config_only=True)
    rounds = [
        (_seconds(lambda: check(True)), _seconds(lambda: check(False)), _seconds(decode))
        for _ in range(3)
    ]
    return tuple(map(statistics.median, zip(*rounds)))


def deep() -> None:
    sets = ((2048, 1024, '.png', 300), (2048, 1024, '.jpg', 1000), (640, 480, '.jpg', 4000))
    for width, height, ending, count in sets:
        whole, plain, opencv = _against_opencv(_write_pairs(width, height, ending, count))
        print(
            f'deep: {count} {ending} of {width} x {height}: {whole:.1f} s (plain check '
            f'{plain:.1f} s), OpenCV alone {opencv:.1f} s, ratio {whole / opencv:.2f}, '
            f'or {(whole - plain) / opencv:.2f} beyond the plain check'
        )


def leaks() -> None:
    dice = np.random.default_rng(0)

    def image(number: int) -> Image:
        pixels = cv2.resize(dice.integers(0, 256, (12, 12), np.uint8), (32, 32))
        return Image('', str(number), pixels.tobytes(), lambda: None)

    train, val = [list(map(image, range(count))) for count in (100_000, 10_000)]
    val[:1000] = train[:1000]
    start = time.perf_counter()
    found = TrainingImages(train).search('val', val, None).leaks
    print(f'leaks: {len(found)} of 1000 copies in {time.perf_counter() - start:.1f} s')
