"""python benchmarks/run.py [NAME ...]: the figures of docs/testing.md. It needs Linux."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
import warnings
from pathlib import Path

import commands
import contents
import data
import numpy as np
import shipped_model
import startup
import trained_model
from PIL import Image
from timing import seconds

SCRIPT = """
import glob, multiprocessing, sys
from PIL import Image
def histogram(path):
    return Image.open(path).histogram()
with multiprocessing.get_context('fork').Pool(2) as pool:
    pool.map(histogram, glob.glob(sys.argv[1] + '/*.png'))
"""
# Runs its first argument unmeasured and its second measured, in a fresh process.
MEASURE = """
import json, sys, time
def kilobytes(name):
    return int(open('/proc/self/status').read().split(name + ':')[1].split()[0])
exec(sys.argv[1])
before, start = kilobytes('VmRSS'), time.perf_counter()
exec(sys.argv[2])
print(json.dumps([time.perf_counter() - start, kilobytes('VmHWM') - before]), file=sys.stderr)
"""
CLI = 'from mmlabelcheck.cli import main, scan'


def measured(setup: str, code: str) -> tuple[float, int]:
    """Seconds, and kilobytes of peak memory beyond the set-up's."""
    command = [sys.executable, '-c', MEASURE, setup, code]
    result = subprocess.run(command, check=True, capture_output=True, text=True)
    return tuple(json.loads(result.stderr.splitlines()[-1]))


def scan_words(folder: str, *more: str) -> list[str]:
    return ['scan', folder, '--num-classes', '19', '--workers', '2', *more]


def against_the_script(folder: str) -> float:
    ours = ['-m', 'mmlabelcheck', *scan_words(folder, '--no-cache')]
    pairs = [(seconds(*ours), seconds('-c', SCRIPT, folder)) for _ in range(3)]
    own, script = map(statistics.median, zip(*pairs))
    print(f'{folder}: scan {own:.2f} s, script {script:.2f} s, {script / own:.1f} times as fast')
    return script


def streets() -> None:
    data.write_masks(Path('streets'), 2975, data.street)
    script = against_the_script('streets')
    seconds('-m', 'mmlabelcheck', *scan_words('streets'))
    cached, _ = measured(CLI, f'assert not main({scan_words("streets")})')
    print(f'cached: {cached:.3f} s after start-up, {cached / script:.1%} of the script')


def noisy() -> None:
    data.write_masks(Path('noisy'), 600, data.noise)
    against_the_script('noisy')


def scaling() -> None:
    results = []
    for count in (20_000, 200_000):
        data.write_masks(Path(str(count)), count, lambda seed: data.street(seed, 128, 64))
        results.append(measured(CLI, f'assert not main({scan_words(str(count), "--no-cache")})'))
    (few, small), (many, large) = results
    print(
        f'scaling: {few:.2f} s and {many:.2f} s, {many / few:.1f} times as long for 10 times the '
        f'files; {(large - small) * 1024 / 180_000:.0f} bytes per further file'
    )


def transform() -> None:
    from mmengine import Config
    from mmengine.dataset import Compose
    from mmengine.registry import init_default_scope

    from mmlabelcheck import CheckLabelRange
    from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators

    allow_missing_operators()
    import mmseg

    init_default_scope('mmseg')
    stock = Path(mmseg.__file__).parent / '.mim/configs/_base_/datasets/cityscapes.py'
    pipeline = Compose(Config.fromfile(stock).train_pipeline)
    mask = np.array(data.street(0))
    Image.fromarray(mask).save('mask.png')
    Image.fromarray(np.dstack([mask * 13] * 3)).save('photo.png')  # it decodes faster than a photo
    paths = dict(img_path='photo.png', seg_map_path='mask.png', reduce_zero_label=False)
    np.random.seed(0)
    whole = timeit.timeit(lambda: pipeline(dict(paths, seg_fields=[])), number=100) / 100
    check, sample = CheckLabelRange(num_classes=19), dict(paths, gt_seg_map=mask)
    own = timeit.timeit(lambda: check(sample), number=2000) / 2000
    print(
        f'transform: {own * 1e3:.3f} ms, {own / whole:.2%} of the pipeline ({whole * 1e3:.0f} ms)'
    )


def coco() -> None:
    data.write_coco(Path('coco.json'), 100_000, 800_000)
    ours = f"{CLI}; assert not main(['scan', 'coco.json', '--no-cache'])"
    print(f'coco: scan {_describe_runs(ours)}')
    for peer in ('ultrafast_pycocotools', 'pycocotools.coco'):
        loading = f"from {peer} import COCO; COCO('coco.json')"
        print(f'coco: {peer} only loads it in {_describe_runs(loading)}')


def _describe_runs(code: str) -> str:
    elapsed, kilobytes = map(statistics.median, zip(*(measured('', code) for _ in range(3))))
    return f'{elapsed:.2f} s and {kilobytes / 1024:.0f} MB'


def baseline() -> None:
    """Each of 100,000 images has one box without area. The images themselves are not needed."""
    data.write_coco(Path('coco.json'), 100_000, 300_000)
    document = json.loads(Path('coco.json').read_text())
    for image, row in zip(document['images'], document['annotations']):
        row.update(image_id=image['id'], bbox=[5, 5, 0, 10])
    Path('coco.json').write_text(json.dumps(document))
    setup = (
        'from mmlabelcheck.engine.check import CheckTask; '
        'from mmlabelcheck.engine.options import Options; '
        'from mmlabelcheck.cli.scan import CocoFile, Scanner, _read_coco; '
        "project = CocoFile('coco.json', None, _read_coco('coco.json', Scanner(2, True)))"
    )
    measured(setup, "next(CheckTask(baseline_to_write='b.json')(project, Options()))")
    plain, accepted = (
        measured(setup, f'next(CheckTask()(project, Options(baseline={name!r})))')[0]
        for name in (None, 'b.json')
    )
    entries = Path('b.json').read_text().count('\n')
    print(f'baseline: {plain:.1f} s, and {accepted:.1f} s with a baseline of {entries:,} lines')


def guard() -> None:
    import torch
    from torch import nn

    import mmlabelcheck

    torch.set_num_threads(1)
    layers = [nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Conv2d(16, 5, 3, padding=1))
    optimiser = torch.optim.SGD(model.parameters(), 0.01)
    images, labels = torch.randn(4, 3, 64, 64), torch.randint(5, (4, 64, 64))

    def step() -> None:
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()

    pairs = []
    for _ in range(15):
        with mmlabelcheck.guard():
            guarded = timeit.timeit(step, number=40) / 40
        pairs.append((timeit.timeit(step, number=40) / 40, guarded))
    plain, guarded = map(statistics.median, zip(*pairs))
    print(
        f'guard: {plain * 1e3:.2f} ms a step without, {guarded * 1e3:.2f} ms with '
        f'({guarded / plain - 1:+.1%})'
    )


def audit() -> None:
    trained_model.train_on_shapes()
    call = (
        f'mmlabelcheck.audit({trained_model.CONFIG!r}, {trained_model.CHECKPOINT!r}, html="a.html")'
    )
    for count in (300, 3000):
        trained_model.grow_split('train', count - 100)
        elapsed, kilobytes = measured('import mmlabelcheck', call)
        print(f'audit: {count:,} images in {elapsed:.1f} s and {kilobytes / 1024:.0f} MB')


def untrained() -> None:
    """An audit without a checkpoint. The larger run takes a quarter of an hour."""
    trained_model.write_project()
    call = f'mmlabelcheck.audit({trained_model.CONFIG!r}, html="a.html")'
    for count in (300, 3000):
        trained_model.grow_split('train', count - 100)
        elapsed, kilobytes = measured('import mmlabelcheck', call)
        print(f'untrained: {count:,} images in {elapsed:.1f} s and {kilobytes / 1024:.0f} MB')


def validation() -> None:
    runner = trained_model.train_on_shapes()
    for side in (96, 512):
        whole, own = trained_model.time_validation(runner, side)
        print(f'validation at {side} pixels: {whole:.2f} s, of which the hook {own / whole:.2%}')


BENCHMARKS = {
    f.__name__: f
    for f in (
        streets,
        noisy,
        scaling,
        transform,
        coco,
        baseline,
        startup.start,
        commands.commands,
        shipped_model.job,
        guard,
        contents.deep,
        contents.leaks,
        audit,
        shipped_model.prediction,
        untrained,
        validation,
    )
}

if __name__ == '__main__':
    if not set(sys.argv[1:]) <= set(BENCHMARKS):
        sys.exit(f'usage: run.py [{" | ".join(BENCHMARKS)} ...]')
    warnings.simplefilter('ignore')
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ['MMLABELCHECK_CACHE_DIR'] = 'cache'
            BENCHMARKS[name]()
            os.chdir('..')
