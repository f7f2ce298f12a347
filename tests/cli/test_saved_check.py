"""A second `check` reuses the output of the first, unless anything that it rests on has changed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from kit import ROOT, stripes, write

from mmlabelcheck.cli.saved_check import load_output, read_entry

# It prints the key of the saved output, if it has used one.
PROGRAM = """
import sys
from mmlabelcheck.cli import check, program
def load(key, original=check.load_output):
    return (saved := original(key)) and (print(key.decode(), file=sys.stderr) or saved)
check.load_output = load
sys.exit(program())
"""


def check(*options, **variables):
    """The exit status, the output, and the key if that was reused."""
    path = os.pathsep.join([str(ROOT), str(Path('site-packages').absolute())])
    done = subprocess.run(
        [sys.executable, '-c', PROGRAM, 'check', 'config.py', *options],
        env={**os.environ, 'PYTHONPATH': path, **variables},
        capture_output=True,
        text=True,
    )
    keys = [line.encode() for line in done.stderr.splitlines() if line.startswith('check ')]
    return done.returncode, done.stdout, keys[0] if keys else None


def overwrite_unnoticed(path):
    """With the same size, and with the same date where the system records the change apart."""
    status = os.stat(path)
    Path(path).write_bytes(Path(path).read_bytes()[::-1])
    if os.name != 'nt':
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = {
    'the config': lambda: overwrite_unnoticed('config.py'),
    'its base': lambda: overwrite_unnoticed('base.py'),
    'a file that it reads': lambda: write('names.txt', 'c'),
    'a file that it looks for': lambda: write('data/elsewhere/flag', ''),
    'a mask': lambda: overwrite_unnoticed('data/masks/train/1.png'),
    'an image': lambda: overwrite_unnoticed('data/images/val/0.jpg'),
    'a new image': lambda: write('data/images/train/deeper/9.jpg', b''),
    'a lost mask': lambda: os.remove('data/masks/val/1.png'),
    'a package': lambda: overwrite_unnoticed('site-packages/helper/part.py'),
    'a new package': lambda: write('site-packages/mmdet.py', ''),
}


@pytest.mark.windows
def test_each_input_ends_the_reuse(project):
    write('names.txt', 'a b')
    write('site-packages/helper/__init__.py', 'from . import part')
    write('site-packages/helper/part.py', 'number = 1')
    project.seg(
        "custom_imports = dict(imports=['helper'])",
        "names = open('names.txt').read()",
        "flag = __import__('pathlib').Path('data/elsewhere/flag').exists()",
    )
    status, text, key = check()
    assert (status, key) == (0, None)
    status, again, key = check(GIT_AUTHOR_DATE='today')
    assert (status, again) == (0, text) and key
    status, as_json, same_key = check('--format', 'json')
    assert json.loads(as_json)['coverage']['train']['checked'] == 6 and same_key == key
    entry = read_entry(key)
    for name, change in CHANGES.items():
        before = entry.compute_stamp()
        change()
        assert entry.compute_stamp() != before, name
    assert load_output(key) is None


def test_a_new_fault_is_found_and_is_then_reused(project):
    project.seg()
    assert check()[0] == 0
    write('data/masks/train/1.png', stripes([0, 1, 77]))
    status, text, key = check()
    assert status == 1 and '77' in text and not key
    status, again, key = check()
    assert (status, again) == (1, text) and key


def test_options_and_variables_count(project):
    project.seg("model = dict(decode_head=dict(num_classes=int('{{$SIZE:3}}')))")
    assert check('--config-only')[0] == 0 and check('--config-only')[2]
    assert check('--config-only', SIZE='2')[::2] == (1, None)
    assert check('--config-only', '--no-cache')[2] is None


@pytest.mark.parametrize('kind', ['module', 'program'])
def test_own_code_is_run_each_time(project, kind):
    started = f"status = __import__('subprocess').call([{sys.executable!r}, '-V'])"
    project.seg(project.module('') if kind == 'module' else started)
    assert check('--config-only')[::2] == check('--config-only')[::2] == (0, None)


def test_a_changed_export_is_noticed(project):
    for number in range(8):
        project.xml(str(number), [('ant', (4, 20, 24 + number, 60))])
    assert project.run('init data -o config.py').status == 0
    assert 'update' not in check()[1] and check()[2]
    shutil.copyfile('data/Annotations/1.xml', 'data/Annotations/2.xml')
    assert 'mmlabelcheck update' in check()[1]
