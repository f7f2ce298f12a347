import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from kit import heads, photo, rules, step, stripes, write

import mmlabelcheck


def python(*words, **variables):
    return subprocess.run(
        [sys.executable, *words], capture_output=True, env={**os.environ, **variables}
    )


def without(module, command):
    """A command that cannot import a module, and nor can its worker."""
    write(f'no_{module}/sitecustomize.py', f'import sys; sys.modules[{module!r}] = None')
    return python('-m', 'mmlabelcheck', *command.split(), PYTHONPATH=f'no_{module}')


def test_exit_statuses(project):
    project.seg(heads('num_classes=19'))
    assert project.run('check config.py').status == 0
    assert project.run('check config.py --strict').status == 1
    result = project.run('check config.py --strict --ignore head-too-large --ignore head-to-small')
    assert result.status == 0
    assert 'did you mean head-too-small?' in result.out


@pytest.mark.slow
def test_standard_output_is_only_json(project):
    project.coco("print('chatter')", names=('ant', 'Bee', 'fly'))
    result = python('-m', 'mmlabelcheck', 'check', 'config.py', '--format', 'json')
    report = json.loads(result.stdout)
    assert (result.returncode, report['schema'], rules(report)) == (1, 1, ['class-name-mismatch'])
    assert set(report['findings'][0]) >= {
        'rule',
        'severity',
        'message',
        'notes',
        'splits',
        'count',
        'config',
        'samples',
        'fixes',
    }


def test_config_object_and_config_only(project):
    from mmengine import Config

    project.config('segmentation')
    config = Config.fromfile('config.py')
    config.model.decode_head.num_classes = 2
    report = mmlabelcheck.check(config, config_only=True)
    assert not report.ok
    assert rules(report.to_dict()) == ['head-too-small']
    assert report.to_dict()['findings'][0]['config'][0]['file'] is None


@pytest.mark.parametrize(
    'line, words',
    [
        ('model = dict(', 'syntax error in config.py, line'),
        ('x = undefined', "NameError: name 'undefined' is not defined (config.py:2)"),
        ("custom_imports = dict(imports=['nowhere'])", "No module named 'nowhere'"),
        (
            "train_dataloader = dict(dataset=dict(type='Nope'))",
            "config.py:2: train_dataloader.dataset.type = 'Nope'",
        ),
        (step(1, "type='Nope'"), "pipeline.1.type = 'Nope' is not registered"),
        ("default_scope = 'mmnothing'", 'mmnothing'),
        ('raise SystemExit(3)', 'SystemExit'),
    ],
)
def test_mistake_in_a_config(project, line, words):
    project.seg(line)
    result = project.run('check config.py')
    assert (result.status, result.out) == (2, '')
    assert words in result.err
    assert 'Traceback' not in result.err


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'command, words',
    [
        ('check gone.py', 'cannot read gone.py'),
        ('check child.py', 'gone.py'),
        ('check data', 'is a folder'),
        ('check bom.py', 'byte order mark'),
        ('check config.py --cfg-options nonsense', 'KEY=VALUE'),
        ('check config.py --cfg-options train_pipeline.9.x=1', 'cannot apply'),
        ('check config.py --html config.py/report.html', 'cannot write'),
        ('check config.py --html config.py', 'is not an HTML file'),
        ('check config.py --launcher slurm', 'SLURM_PROCID'),
        ('check config.py --workers 0', 'at least 1'),
        ('scan gone --num-classes 2', 'gone'),
        ('scan empty --num-classes 2', 'no image files'),
        ('explain one-based', 'did you mean one-based-ids'),
        ('demo data', 'not empty'),
        ('run gone.py', 'is not a file'),
    ],
)
def test_mistake_on_the_command_line(project, command, words):
    project.seg()
    write('child.py', "_base_ = 'gone.py'")
    write('bom.py', 'x = 1'.encode('utf-8-sig'))
    Path('empty').mkdir()
    result = project.run(command)
    assert result.status == 2
    assert words in result.err
    assert 'Traceback' not in result.err


def test_scan_and_help_import_no_torch(project):
    project.masks()
    assert without('torch', '--help').returncode == 0
    assert without('torch', 'scan data/masks --num-classes 3').returncode == 0
    assert without('mmengine', 'scan data/masks --num-classes 2').returncode == 1


@pytest.mark.parametrize(
    'module, words',
    [('mmengine', b'pip install mmengine'), ('mmseg', b'pip install mmsegmentation')],
)
def test_missing_host(project, module, words):
    project.seg()
    result = without(module, 'check config.py')
    assert (result.returncode, words in result.stderr) == (2, True)


def test_missing_libgl(project):
    project.seg()
    write('broken/cv2.py', "raise ImportError('libGL.so.1: cannot open shared object file')")
    result = python('-m', 'mmlabelcheck', 'check', 'config.py', PYTHONPATH='broken')
    assert (result.returncode, b'opencv-python-headless' in result.stderr) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize('absent, build', [('mmdet', 'seg'), ('mmseg', 'coco')])
def test_either_host_may_be_absent(project, absent, build):
    getattr(project, build)()
    result = without(absent, 'check config.py')
    assert result.returncode == 0, result.stderr


def test_a_scan_of_masks_imports_no_library_that_it_does_not_need(project):
    project.masks()
    code = """
import sys
from mmlabelcheck.cli import main
assert main(['scan', 'data/masks/train', '--num-classes', '3']) == 0
assert not {'cv2', 'jinja2', 'mmengine', 'msgspec', 'torch'} & set(sys.modules)
"""
    result = python('-c', code)
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_import_registers_and_patches_nothing():
    code = """
import sys, mmlabelcheck
from mmengine.registry import HOOKS, TRANSFORMS
assert 'torch' not in sys.modules and 'mmcv._ext' not in sys.modules
assert type(TRANSFORMS.build(dict(type='CheckLabelRange'))) is mmlabelcheck.CheckLabelRange
assert type(HOOKS.build(dict(type='LabelSanityHook'))) is mmlabelcheck.LabelSanityHook
"""
    result = python('-c', code)
    assert (result.returncode, result.stdout) == (0, b''), result.stderr


def test_version_names_the_png_reader():
    assert (
        b'Pillow' in python('-m', 'mmlabelcheck', '--version', MMLABELCHECK_NO_EXTENSION='1').stdout
    )


def test_odd_names_stay_text_on_any_console():
    write('数据 [1]/\x1b[31m[bold]a\n.png', stripes((0, 9)))
    result = python(
        '-m', 'mmlabelcheck', 'scan', '数据 [1]', '--num-classes', '3', PYTHONIOENCODING='ascii'
    )
    assert result.returncode == 1
    assert rb'\u6570\u636e [1]/\x1b[31m[bold]a\n.png' in result.stdout


def test_closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run(
        [sys.executable, '-m', 'mmlabelcheck', 'explain'], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (result.returncode, b'Error' in result.stderr) == (0, False)


def test_every_file_bad_gives_a_short_report(project):
    for number in range(300):
        write(f'masks/{number}.png', stripes((0, 20 + number % 200)) if number % 2 else b'x')
    assert len(project.run('scan masks --num-classes 3').out.splitlines()) < 70


def test_scan_follows_links_but_not_loops_or_pipes(project):
    write('real/a.png', stripes((0, 1)))
    Path('masks').mkdir()
    os.symlink('../real', 'masks/linked')
    os.symlink('.', 'masks/loop')
    os.mkfifo('masks/pipe.png')
    report = json.loads(project.run('scan masks --num-classes 2 --format json').out)
    assert report['coverage']['files']['total'] == 2
    assert report['findings'][0]['samples'] == [
        {'path': 'masks/pipe.png', 'detail': 'not a regular file'}
    ]


@pytest.mark.parametrize(
    'line',
    [
        'm/a b.png',
        'i/a.jpg,m/a b.png',
        'i/a.jpg\tm/a b.png',
        'i/a.jpg m/c.png',
        'i\\a.jpg; m\\c.png',
        '/old/i/a.jpg /old/m/c.png',
    ],
)
def test_scan_takes_list_files(project, line):
    photo('set/i/a.jpg')
    for name in ('a b', 'c'):
        write(f'set/m/{name}.png', stripes((1, 2, 3)))
    write('list.txt', f'{line}\r\n\r\n'.encode('utf-8-sig'))
    assert 'one-based-ids' in project.run('scan list.txt --root set --num-classes 3').out
    assert (
        project.run('scan list.txt --root set --num-classes 3 --reduce-zero-label --strict').status
        == 0
    )


def test_explain(project):
    assert 'binary-0-255' in project.run('explain').out
    assert 'foreground has to be 1' in ' '.join(project.run('explain binary-0-255').out.split())


@pytest.mark.parametrize('count', [-1, 10**9])
def test_impossible_number_of_classes(project, count):
    project.seg(f'model = dict(decode_head=dict(num_classes={count}))')
    result = project.run('check config.py')
    assert result.status == 2
    assert f'config.py:2: model.decode_head.num_classes is {count}, not a number' in result.err


def test_scan_with_too_many_classes(project):
    project.masks()
    result = project.run('scan data/masks --num-classes 1000000000')
    assert result.status == 2 and 'not a number of classes' in result.err
