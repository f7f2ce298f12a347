"""Small datasets and configs, written into the working folder."""

import functools
import importlib.util
import json
import re
import shlex
import textwrap
import time
import uuid
import zlib
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pytest
from PIL import Image

import mmlabelcheck
from mmlabelcheck.cli import main
from mmlabelcheck.hosts.openmmlab.runtime.environment import version

ROOT = Path(__file__).resolve().parent.parent
ONEDL = bool(version('onedl-mmsegmentation'))
HAS_OPERATORS = importlib.util.find_spec('mmcv._ext') is not None
COUNTS = {'train': 6, 'val': 3}
WIDTH, HEIGHT = 48, 32
HOOK = """
custom_imports = dict(imports=['mmlabelcheck'])
default_hooks = dict(label_sanity=dict(type='LabelSanityHook', {}))
"""


class Result(NamedTuple):
    status: int
    out: str
    err: str


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(path)


def read_files(folder):
    """The bytes of each file, and None for each folder. Python's own caches are left out."""
    paths = [path for path in Path(folder).rglob('*') if '__pycache__' not in path.parts]
    return {path.as_posix(): path.read_bytes() if path.is_file() else None for path in paths}


def photo(path, width=WIDTH, height=HEIGHT, turned=False):
    noise = np.random.default_rng(zlib.crc32(str(path).encode()))
    image = Image.fromarray(noise.integers(0, 256, (height, width, 3), np.uint8))
    exif = Image.Exif()
    exif[0x0112] = 6 if turned else 1
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, exif=exif)


def stripes(values, width=WIDTH, height=HEIGHT, dtype=np.uint8):
    """Upright stripes; the first value's is twice as wide."""
    values = np.array([values[0], *values], dtype)
    return values[np.arange(width) * len(values) // width][None].repeat(height, 0)


def with_palette(array):
    image = Image.fromarray(array)
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, *[200, 200, 200] * 253])
    return image


def both(arguments):
    return '\n'.join(f'{split}_dataloader = dict(dataset=dict({arguments}))' for split in COUNTS)


def classes(*names):
    return both(f'metainfo=dict(classes={names!r})')


def heads(arguments):
    return f'model = dict(decode_head=dict({arguments}), auxiliary_head=dict({arguments}))'


def step(position, arguments, split='train'):
    return f'_base_.{split}_dataloader.dataset.pipeline.insert({position}, dict({arguments}))'


def shipped_config(package, name):
    return Path(importlib.util.find_spec(package).origin).parent / '.mim/configs' / name


@functools.lru_cache(maxsize=None)
def shipped_model(host, name):
    """The config line for a model that the host ships, with three classes and no download."""
    from mmengine import Config

    ours = dict(num_classes=3, num_things_classes=3, pretrained=None, init_cfg=None)
    ours.update(frozen_stages=-1)
    ours.update(num=8, max_per_img=4, num_points=64)  # few proposals, for a quick step

    def adapted(value):
        if isinstance(value, (list, tuple)):
            return type(value)(map(adapted, value))
        if not isinstance(value, dict):
            return value
        return {key: ours[key] if key in ours else adapted(item) for key, item in value.items()}

    model = adapted(Config.fromfile(shipped_config(host, name)).model)
    if host == 'mmseg':
        model['data_preprocessor']['size'] = (HEIGHT, WIDTH)
    return f'_base_.model = {model!r}'


def unformatted_config(path):
    """A runner prints its config, and formatting that takes longer than a tiny training."""
    from mmengine import Config

    config = Config.fromfile(path)
    vars(config)['_format_python_code'] = False  # fromfile drops the argument of this name
    return config


def can_train(path):
    from mmengine import Config

    return HAS_OPERATORS or not re.search('mmdet|PointHead', repr(Config.fromfile(path)))


def wait_until(condition):
    give_up = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def alarms(report):
    return [finding for finding in report['findings'] if finding['severity'] != 'info']


def rules(report):
    return [finding['rule'] for finding in alarms(report)]


class Project:
    def __init__(self, capture):
        self.capture = capture

    def config(self, base, *lines):
        write('base.py', (ROOT / 'tests' / 'bases' / f'{base}.py').read_text())
        body = '\n'.join(textwrap.dedent(line).strip() for line in lines if line)
        names = re.findall(r'^(\w+) = ', body, re.MULTILINE)
        assert len(names) == len(set(names)), 'a second assignment would replace the first'
        write('config.py', f"_base_ = ['base.py']\n{body}\n")

    def masks(
        self,
        values=(0, 1, 2),
        save=None,
        root='data',
        photos='.jpg',
        suffix='.png',
        size=(WIDTH, HEIGHT),
        dtype=np.uint8,
        **counts,
    ):
        for split, count in {**COUNTS, **counts}.items():
            own = values[split] if isinstance(values, dict) else values
            for number in range(count):
                photo(f'{root}/images/{split}/{number}{photos}', *size)
                mask = stripes(own, *size, dtype)
                write(f'{root}/masks/{split}/{number}{suffix}', save(mask) if save else mask)

    def seg(self, *lines, **data):
        self.masks(**data)
        self.config('segmentation', *lines)

    def coco(self, *lines, names=('ant', 'bee', 'fly'), root='data'):
        for split, count in COUNTS.items():
            own = names[split] if isinstance(names, dict) else names
            images, rows = [], []
            for number in range(count):
                photo(f'{root}/images/{split}{number}.jpg', 96, 64)
                images.append(
                    dict(id=number + 1, file_name=f'{split}{number}.jpg', width=96, height=64)
                )
                for slot in range(len(own)):
                    x, y, w, h = 4 + 22 * slot, 6 + 5 * number, 20, 24
                    rows.append(
                        dict(
                            id=len(rows) + 1,
                            image_id=number + 1,
                            category_id=slot + 1,
                            iscrowd=0,
                            bbox=[x, y, w, h],
                            area=w * h,
                            segmentation=[[x, y, x + w, y, x + w, y + h, x, y + h]],
                        )
                    )
            categories = [dict(id=slot + 1, name=name) for slot, name in enumerate(own)]
            document = dict(info={}, images=images, annotations=rows, categories=categories)
            write(f'{root}/{split}.json', json.dumps(document))
        self.config('detection', *lines)

    @contextmanager
    def edit(self, split='train'):
        document = json.loads(Path(f'data/{split}.json').read_text())
        yield document
        write(f'data/{split}.json', json.dumps(document))

    def change(self, splits='train', count=None, **values):
        """Set keys on the first ``count`` annotations. A function gets the old value."""
        for split in splits.split():
            with self.edit(split) as document:
                for row in document['annotations'][:count]:
                    row.update({k: v(row[k]) if callable(v) else v for k, v in values.items()})

    def xml(self, stem, objects, size=(96, 64)):
        photo(f'data/JPEGImages/{stem}.jpg', 96, 64)
        lines = ['<annotation>', '<size><width>{}</width><height>{}</height></size>'.format(*size)]
        for name, box, *hard in objects:
            corners = ''.join(
                f'<{t}>{v}</{t}>' for t, v in zip(('xmin', 'ymin', 'xmax', 'ymax'), box)
            )
            flag = f'<difficult>{hard[0]}</difficult>' if hard else ''
            lines.append(f'<object><name>{name}</name>{flag}<bndbox>{corners}</bndbox></object>')
        write(f'data/Annotations/{stem}.xml', '\n'.join([*lines, '</annotation>']))

    def voc(self, *lines, names=('ant', 'bee', 'fly'), box=lambda x: (x, 20, x + 20, 60)):
        for split, count in COUNTS.items():
            for number in range(count):
                self.xml(f'{split}{number}', [(n, box(4 + 30 * i)) for i, n in enumerate(names)])
            write(f'data/{split}.txt', ''.join(f'{split}{number}\n' for number in range(count)))
        switch = """
            for split in ('train', 'val'):
                _base_[f'{split}_dataloader'].dataset.update(
                    type='XMLDataset', ann_file=f'{split}.txt', data_prefix=dict(sub_data_root=''))
            val_evaluator = dict(_delete_=True, type='VOCMetric')
        """
        self.config('detection', switch, *lines)

    def module(self, source):
        """The user's own code. Returns the config line that imports it."""
        import sys

        name = f'own_{uuid.uuid4().hex}'
        start = 'import numpy as np\nfrom mmengine.registry import DATASETS, MODELS, TRANSFORMS\n'
        write(f'{name}.py', start + textwrap.dedent(source))
        sys.path.insert(0, str(Path.cwd()))
        return f"custom_imports = dict(imports=['mmlabelcheck', {name!r}])"

    def check(self, path='config.py', **options):
        self.last_report = mmlabelcheck.check(path, **options)
        return self.last_report.to_dict()

    def run(self, command):
        """A command line, as a shell would split it."""
        words = shlex.split(command)
        self.capture.readouterr()
        try:
            status = main(words[words[0] == 'mmlabelcheck' :])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *self.capture.readouterr())

    def runner(self, path='config.py', **overrides):
        from mmengine.registry import init_default_scope
        from mmengine.runner import Runner

        config = unformatted_config(path)
        config.merge_from_dict({'experiment_name': uuid.uuid4().hex, **overrides})
        init_default_scope(config.get('default_scope') or 'mmseg')
        return Runner.from_cfg(config)

    def train(self, path='config.py', **overrides):
        """Returns each step's loss."""
        runner, self.losses = self.runner(path, **overrides), []
        from mmengine.hooks import Hook

        recorder = Hook()
        recorder.after_train_iter = lambda _, outputs, **rest: self.losses.append(
            float(outputs['loss'])
        )
        runner.register_hook(recorder)
        runner.train()
        return self.losses

    def train_and_validate(self, path='config.py', steps=2):
        """Returns the scores."""
        if not can_train(path):
            pytest.skip('needs compiled operators')
        config = unformatted_config(path)
        config.train_cfg = dict(type='IterBasedTrainLoop', max_iters=steps, val_interval=steps)
        if 'score_thr' in (config.model.get('test_cfg') or ()):
            config.model.test_cfg.score_thr = 0  # without a prediction, the metric does nothing
        config.dump('short.py')
        runner = self.runner('short.py')
        runner.train()
        return runner.val()
