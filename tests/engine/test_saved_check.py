"""A second `check` gives the saved report, unless anything that it rests on has changed."""

import os
import pickle
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from kit import ROOT, both, stripes, write

from mmlabelcheck.scan import cache

MARK = 'this report was saved'


def check(*options, **variables):
    """In a process of its own, since one that has imported torch saves nothing."""
    path = os.pathsep.join([str(ROOT), str(Path('site-packages').absolute())])
    return subprocess.run(
        [sys.executable, '-m', 'mmlabelcheck', 'check', 'config.py', *options],
        env={**os.environ, 'PYTHONPATH': path, **variables},
        capture_output=True,
        text=True,
    )


def mark_saved_reports():
    """Return their inputs. A report that is used again then shows the mark."""
    with closing(sqlite3.connect(cache.location())) as database:
        rows = database.execute('SELECT key, result FROM results').fetchall()
    saved = {k: pickle.loads(zlib.decompress(v)) for k, v in rows if k.startswith(b'check ')}
    with closing(cache.Cache(True)) as own:
        for key, (inputs, report) in saved.items():
            marked = pickle.dumps((inputs, replace(report, not_checked=(MARK,))))
            own.put([cache.Row(key, '', zlib.compress(marked))])
    return [inputs for inputs, _ in saved.values()]


def overwrite_unnoticed(path):
    """With the same size, and with the same date where the system records the change apart."""
    status = os.stat(path)
    Path(path).write_bytes(Path(path).read_bytes())
    if os.name != 'nt':
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = {
    'config.py': overwrite_unnoticed,
    'base.py': overwrite_unnoticed,
    'data/masks/train/1.png': overwrite_unnoticed,
    'data/images/val/0.jpg': overwrite_unnoticed,
    'data/masks/val/1.png': os.remove,
    'data/images/train/deeper/9.jpg': lambda path: write(path, b''),
    'site-packages/mmdet.py': lambda path: write(path, ''),
}


@pytest.mark.slow
def test_each_input_ends_the_reuse(project):
    from mmlabelcheck.scan.stamps import stamp_entries, stamp_path

    write('site-packages/other.py', '')
    project.seg()
    assert check().returncode == 0
    (inputs,) = mark_saved_reports()
    assert MARK in check().stdout and any('mmseg' in path for path in inputs.files)
    for path, change in CHANGES.items():
        assert inputs.are_unchanged(2)
        change(path)
        assert not inputs.are_unchanged(2), path
        inputs.files = {one: stamp_path(one) for one in inputs.files}
        inputs.folders = {one: stamp_entries(one) for one in inputs.folders}


@pytest.mark.slow
@pytest.mark.windows
def test_a_new_fault_is_found_and_is_then_reused(project):
    project.seg()
    assert check().returncode == 0
    write('data/masks/train/1.png', stripes([0, 1, 77]))
    first = check()
    assert first.returncode == 1 and '77' in first.stdout and mark_saved_reports()
    again = check('--format', 'json')
    assert again.returncode == 1 and MARK in again.stdout


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != 'linux', reason='these folders are those of Linux')
@pytest.mark.parametrize('start', ['/dev/shm/../..{}', '/proc/self/cwd'])
def test_data_below_a_folder_of_the_kernel_counts(project, start):
    project.seg(both(f"data_root='{start.format(os.getcwd())}/data'"))
    assert check().returncode == 0
    write('data/masks/train/1.png', stripes([0, 1, 77]))
    assert check().returncode == 1


@pytest.mark.slow
def test_the_config_is_evaluated_and_the_options_count(project):
    write('size.txt', '3')
    project.seg("model = dict(decode_head=dict(num_classes=int(open('size.txt').read())))")
    assert check().returncode == 0 and mark_saved_reports()
    assert MARK in check().stdout
    assert MARK not in check('--no-cache').stdout + check('--strict').stdout + check(X='1').stdout
    write('size.txt', '2')
    assert check().returncode == 1


@pytest.mark.slow
@pytest.mark.parametrize('kind', ['module', 'installed module', 'secret'])
def test_nothing_is_saved_with(project, kind):
    write('site-packages/installed.py', '')
    lines = {
        'module': project.module(''),
        'installed module': "custom_imports = dict(imports=['installed'])",
        'secret': both("metainfo=dict(note='{{$MY_TOKEN:none}}')"),
    }
    project.seg(lines[kind])
    assert check(MY_TOKEN='abcdefghijk').returncode == 0
    assert mark_saved_reports() == []
