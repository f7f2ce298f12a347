"""Each key is traced to the file and line that set it."""

import pytest
from kit import write

from mmlabelcheck.hosts.registry import open_project

BASE = """size = 3
steps = [
    dict(type='A'),
    dict(type='B', flag=True),
]
model = dict(
    head=dict(
        size=size,
        width=8),
    steps=steps)
"""


def place(key, path='child.py', **options):
    setting = open_project(path, options).current(key)
    return f'{setting.file}:{setting.line}' if setting.file else setting.origin


@pytest.mark.parametrize(
    'child, key, expected',
    [
        ('', 'model.head.size', 'base.py:8'),
        ('', 'model.steps.1.flag', 'base.py:4'),
        ('size = 5', 'model.head.size', 'base.py:8'),
        ('model = dict(\n    head=dict(size=5))', 'model.head.size', 'child.py:3'),
        ('model = dict(\n    head=dict(size=5))', 'model.head.width', 'base.py:9'),
        ("model = {'head': {'size': 2 + 3}}", 'model.head.size', 'child.py:2'),
        ('\n_base_.model.steps[-1].flag = False', 'model.steps.1.flag', 'child.py:3'),
        ('_base_.steps[1].flag = False', 'model.steps.1.flag', 'base.py:4'),
        ("_base_.model.steps.insert(0, dict(type='C'))", 'model.steps.2.flag', 'base.py:4'),
        (
            'for s in _base_.model.steps:\n    s.update(flag=False)',
            'model.steps.1.flag',
            'child.py:3',
        ),
        ('other = {**_base_.model.head,\n    "size": 1}', 'other.width', 'base.py:9'),
        ('other = {{_base_.model.head}}', 'other.width', 'base.py:9'),
        ('if True:\n    _base_.model.head.size = 7', 'model.head.size', 'child.py:3'),
    ],
)
def test_python_configs(child, key, expected):
    write('base.py', BASE)
    write('child.py', f"_base_ = 'base.py'\n{child}\n")
    assert place(key) == expected


def test_command_line():
    write('child.py', BASE)
    assert place('model.head.size', **{'model.head.size': 3}) == 'command line'


def test_yaml_child():
    write('base.py', BASE)
    write('child.yaml', '_base_: base.py\nmodel:\n  head:\n    size: 5\n')
    assert place('model.head.size', 'child.yaml') == 'child.yaml:4'
    assert place('model.head.width', 'child.yaml') == 'base.py:9'


def test_lazy_import_child():
    write('base.py', 'from mmengine.config import read_base\n' + BASE)
    start = 'from mmengine.config import read_base\nwith read_base():\n    from .base import *\n'
    write('child.py', start + 'model.head.update(size=5)\n')
    assert place('model.head.size') == 'child.py:4'
    assert place('model.head.width') == 'base.py:10'
