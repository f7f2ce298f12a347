"""The examples of docs/contributing.md work as they are written."""

import re
import sys
import textwrap
import types

from kit import ROOT, photo, rules, stripes, write

from mmlabelcheck.core.exports import Shape
from mmlabelcheck.formats.common.export_folder import ExportFolder
from mmlabelcheck.formats.recognition import find_export
from mmlabelcheck.formats.registry import FORMATS
from mmlabelcheck.hosts.registry import TRAINERS
from mmlabelcheck.rules.judging import Registry
from mmlabelcheck.rules.registry import REGISTRY

PAGE = ''.join(
    (ROOT / 'docs' / name).read_text() for name in ('architecture.md', 'contributing.md')
)


def example(words, monkeypatch, start=''):
    blocks = re.findall(r'```python\n(.*?) *```', PAGE, re.DOTALL)
    (code,) = [textwrap.dedent(block) for block in blocks if words in block]
    assert max(map(len, code.splitlines())) <= 100
    module = types.ModuleType('example')
    monkeypatch.setitem(sys.modules, 'example', module)
    exec(start + code, vars(module))
    return module


def test_the_rule(project, monkeypatch, no_worker):
    check = example('def check_tiny_masks', monkeypatch).check_tiny_masks
    monkeypatch.setattr('mmlabelcheck.engine.variant.REGISTRY', Registry([*REGISTRY.checks, check]))
    project.seg()
    assert rules(project.check()) == []
    photo('data/images/train/1.jpg', 15, 15)
    write('data/masks/train/1.png', stripes((0, 1, 2), 15, 15))
    assert rules(project.check()) == ['mask-too-small']


def test_the_trainer(project, monkeypatch):
    trainer = example('class MyTrainer', monkeypatch).MY_TRAINER
    monkeypatch.setitem(TRAINERS, trainer.name, trainer)
    project.masks(values=(0, 1, 7))
    write(
        'list.txt',
        ''.join(f'data/images/train/{n}.jpg,data/masks/train/{n}.png\n' for n in range(6)),
    )
    write('my.yaml', 'mask_list: list.txt\nclasses: 2\n')
    assert trainer.recognises('.yaml', 'mask_list: list.txt')
    (finding,) = project.check('my.yaml', trainer=trainer.name)['findings']
    assert finding['fixes'][0]['set'] == {'void': 7}


def test_the_format(project, monkeypatch):
    own = example('BOX_LINES =', monkeypatch).BOX_LINES
    monkeypatch.setattr('mmlabelcheck.formats.recognition.FORMATS', [*FORMATS, own])
    photo('export/a.jpg')
    write('export/a.box', 'traffic light 1 2 11 22\n\n')
    (item,) = find_export(ExportFolder('export'), None).items
    assert item.shapes == [Shape('traffic light', (1, 2, 10, 20))]
    write('export/a.box', 'cat 1 2 3')
    assert 'a.box:1: a line is' in project.run('scan export').err


def test_every_path_exists():
    paths = re.findall(r'`((?:\w+/)+\w*(?:\.py)?)`', PAGE)
    folders = ROOT, ROOT / 'mmlabelcheck'
    missing = {path for path in paths if not any((folder / path).exists() for folder in folders)}
    assert missing == {'masks/tiny.py', 'formats/box_lines.py'}
