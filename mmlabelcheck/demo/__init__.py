"""A tour: two faulty projects, their diagnosis, a repair, an audit, and a new config."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Iterator

import numpy as np
from PIL import Image

from mmlabelcheck.auditing.command import audit
from mmlabelcheck.commands.fix.steps import fix
from mmlabelcheck.core.errors import LabelCheckError
from mmlabelcheck.core.report import Table
from mmlabelcheck.core.shell import shell
from mmlabelcheck.demo.shapes import SHAPES, rename_shape, write_dataset, write_export
from mmlabelcheck.demo.training import ious, train
from mmlabelcheck.engine.options import Options
from mmlabelcheck.formats.common.output import explain_write_errors
from mmlabelcheck.hosts.openmmlab.runtime.environment import is_installed, require
from mmlabelcheck.init.options import InitOptions
from mmlabelcheck.init.steps import init
from mmlabelcheck.report.lines import Line, table_lines

_QUIET = {'log_level': 'ERROR'}
_CHECKPOINT = 'work_dirs/fixed/last.pth'
_FILES = {'segmentation': 'config.py', 'detection': 'detection.py', 'train': 'train.py'}


def tour(folder: str) -> Iterator[list[Line]]:
    """Does a step, and yields what to say about it."""
    for package in ('mmengine', 'mmcv', 'mmseg'):
        require(package)
    with explain_write_errors(folder):
        write_dataset(Path(folder, 'data'))
        write_export(Path(folder, 'export'), 60)
        for template, name in _FILES.items():
            shutil.copyfile(Path(__file__).with_name(f'{template}.py.txt'), Path(folder, name))
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield from _segmentation(folder)
        yield from _wrong_label()
        yield from _new_data()
        if is_installed('mmdet'):
            yield _step('6. Detection, with the class names in another order than the COCO file.')
            yield _stopped('detection.py')
    finally:
        os.chdir(before)
    yield [
        Line('The project stays there to play with:', 'bold'),
        Line(f'  {shell(["cd", folder])}'),
        Line('  mmlabelcheck check config.py --html report.html'),
        Line('  mmlabelcheck stats config_fixed.py'),
        Line('  python train.py config_fixed.py'),
    ]


def write_tutorial(folder: str) -> None:
    """An export in which one name is misspelt and one label is wrong, and a base for it."""
    with explain_write_errors(folder):
        write_export(Path(folder, 'export'), 60)
        rename_shape(Path(folder, 'export/008.json'), 'triangle', 'triangel')
        rename_shape(Path(folder, 'export/017.json'), 'circle', 'square')
        for name in ('base', 'train'):
            shutil.copyfile(Path(__file__).with_name(f'{name}.py.txt'), Path(folder, f'{name}.py'))


def _step(text: str) -> list[Line]:
    return [Line(text, 'bold'), Line()]


def _stopped(path: str) -> list[Line]:
    try:
        train(path, **_QUIET)
    except LabelCheckError as error:
        lines = f'LabelCheckError: {error}\n'.split('\n')
        return [Line(line, 'bold red' if line.startswith('error[') else '') for line in lines]
    raise RuntimeError(f'the hook did not stop {path}')


def _wrong_label() -> Iterator[list[Line]]:
    yield _step(f'4. One mask gets a wrong label: mmlabelcheck audit config_fixed.py {_CHECKPOINT}')
    path = Path('data/masks/train/017.png')
    mask = np.array(Image.open(path))
    Image.fromarray(np.where(mask == 1, 2, mask).astype(np.uint8)).save(path)
    first, *others = audit('config_fixed.py', _CHECKPOINT, html='audit.html').suspects
    yield [
        Line(f'  In {path.as_posix()}, the circle is now labelled as a square.'),
        Line(f'  The first suspect, with a score of {first.score:.2f}, is {first.image}:'),
        Line(f'    {first.reason}', 'bold'),
        *(Line(f'  The next has {one.score:.2f}. audit.html shows them.') for one in others[:1]),
        Line(),
    ]


def _new_data() -> Iterator[list[Line]]:
    yield _step(
        "5. New data, in labelme's format: mmlabelcheck init export --base config.py -o new.py"
    )
    done = init(InitOptions('export', 'new.py', 'config.py'), Options())
    yield [*(Line(f'  {note}') for note in done.notes), Line()]
    yield [Line(f'  {line}') for line in Path('new.py').read_text().split('\n')]
    names = done.report.tallies['train'].classes
    scores, _ = ious(train('new.py', **_QUIET, work_dir='work_dirs/new'), len(names))
    rows = [(name, f'{score:.1%}') for name, score in zip(names, scores)]
    yield [*table_lines(Table(('IoU on val', 'new.py'), rows)), Line()]


def _segmentation(folder: str) -> Iterator[list[Line]]:
    yield _step(f'1. Training {os.path.join(folder, "config.py")}, which has a classic mistake.')
    yield _stopped('config.py')

    yield _step('2. mmlabelcheck fix config.py -o config_fixed.py')
    fix('config.py', 'config_fixed.py', Options())
    yield [Line(f'  {line}') for line in Path('config_fixed.py').read_text().split('\n')]

    yield _step('3. Training both briefly, the faulty one with the hook off.')
    names = ('background', *SHAPES)
    off = {'default_hooks.label_sanity.enabled': False, 'work_dir': 'work_dirs/faulty'}
    logged, faulty = ious(train('config.py', **_QUIET, **off), len(names))
    runner = train('config_fixed.py', **_QUIET, work_dir='work_dirs/fixed')
    runner.save_checkpoint(*os.path.split(_CHECKPOINT), save_optimizer=False)
    _, fixed = ious(runner, len(names))
    rows = [
        (name, *('-' if score != score else f'{score:.1%}' for score in scores))
        for name, *scores in zip(names, logged, faulty, fixed)
    ]
    header = ('IoU on val', 'faulty, as its log says', 'faulty, in truth', 'fixed')
    yield [*table_lines(Table(header, rows)), Line()]
