"""A baseline accepts the warnings that it has, and no other."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from kit import HOOK, heads, rules, write

import mmlabelcheck
from mmlabelcheck import LabelCheckError
from mmlabelcheck.core.report import WARNING, Finding, Sample
from mmlabelcheck.engine.baseline import Baseline
from mmlabelcheck.formats.baseline import write_baseline
from mmlabelcheck.rules.judging import Judgement

CHECK = 'check config.py --strict --baseline accepted.json'


def leak(*numbers):
    for number in numbers:
        for kind, suffix in (('images', 'jpg'), ('masks', 'png')):
            name = f'{number}.{suffix}'
            shutil.copyfile(f'data/{kind}/train/{name}', f'data/{kind}/val/leak{name}')


@pytest.fixture
def accepted(project):
    project.seg(train=40)
    leak(*range(30))
    assert project.run('check config.py --write-baseline accepted.json').status == 0
    return project


def test_only_a_new_file_counts_also_in_a_clone(accepted, monkeypatch, tmp_path_factory):
    text = Path('accepted.json').read_text()
    assert text.count('"data/images/val/leak') == 30 and text.index('leak10') < text.index('leak2.')
    monkeypatch.chdir(shutil.copytree('.', tmp_path_factory.mktemp('deeper') / 'clone'))
    clean = accepted.run(CHECK)
    assert clean.status == 0 and 'no new problems found (30 in the baseline)' in clean.out
    for path in Path('data').glob('*/val/leak7.*'):
        path.unlink()
    leak(35)
    report = mmlabelcheck.check('config.py', strict=True, baseline='accepted.json')
    (finding,) = report.to_dict()['findings']
    assert not report.ok and [Path(one['path']).name for one in finding['samples']] == [
        'leak35.jpg'
    ]
    assert report.baseline == (29, ('train-val-overlap data/images/val/leak7.jpg',))
    assert 'leak7.jpg' in repr(report) and 'leak8.jpg' not in repr(report)


@pytest.mark.slow
def test_the_hook_and_the_command_share_the_options_of_the_config(accepted):
    options = "fail_on='warning', time_budget=None, baseline='accepted.json'"
    accepted.config('segmentation', HOOK.format(options))
    assert accepted.run('check config.py --strict').status == 0
    accepted.train()
    leak(35)
    with pytest.raises(LabelCheckError, match='leak35'):
        accepted.train()
    accepted.config('segmentation', HOOK.format("ignore=['train-val-overlap', 'ids-exchanged']"))
    result = accepted.run('check config.py --strict')
    assert result.status == 0 and 'nothing to silence' not in result.out


def test_a_baseline_that_the_hook_cannot_read_accepts_nothing(accepted):
    accepted.config('segmentation', HOOK.format("baseline='gone.json'"))
    report = accepted.check()
    assert rules(report) == ['train-val-overlap'] and 'gone.json' in str(report['not_checked'])


def test_an_error_is_never_accepted_and_no_other_file_is_replaced(accepted):
    before = Path('accepted.json').read_bytes()
    accepted.config('segmentation', heads('num_classes=2'))
    result = accepted.run('check config.py --write-baseline accepted.json')
    assert result.status == 1 and 'was not written' in result.out
    assert Path('accepted.json').read_bytes() == before
    assert 'choose a new name' in accepted.run('check config.py --write-baseline base.py').err


def warn(message, *paths, count=None):
    samples = tuple(Sample(path, str(n)) for n, path in enumerate(paths))
    return Finding('odd', WARNING, message, count=count or len(paths), samples=samples)


def keep_new(old, new, save=lambda text: text.encode()):
    write_baseline('b.json', Baseline('b.json').count_warnings(old))
    write('b.json', save(Path('b.json').read_text('utf-8')))
    return Baseline('b.json').apply(Judgement(new))


@pytest.mark.parametrize(
    'old, new, is_new',
    [
        (
            warn("'class 3' has 0.01% of 1,200 pixels"),
            warn("'class 3' has 0.2% of 9 pixels"),
            False,
        ),
        (warn("'class 3' has no pixels"), warn("'class 4' has no pixels"), True),
        (warn('2 boxes', 'a.jpg', 'a.jpg'), warn('1 box', './a.jpg'), False),
        (warn('1 box', 'a.jpg'), warn('2 boxes', 'a.jpg', 'a.jpg'), True),
        (warn('9 boxes', 'a.jpg', count=9), warn('10 boxes', 'a.jpg', count=10), True),
    ],
)
def test_what_counts_as_new(old, new, is_new):
    assert bool(keep_new([old], [new]).findings) == is_new


def test_any_mix_of_old_and_new_files_leaves_the_new_ones():
    random = np.random.default_rng(0)
    for _ in range(30):
        old, new = ({f'é {n % 3}/{n}.png' for n in random.integers(0, 12, 6)} for _ in range(2))
        kept = keep_new([warn('', *old)], [warn('', *new)])
        assert {one.path for found in kept.findings for one in found.samples} == new - old
        assert kept.baseline == (len(old & new), tuple(f'odd {one}' for one in sorted(old - new)))


@pytest.mark.parametrize(
    'save',
    [
        lambda text: text.replace('\n', '\r\n').encode('utf-8-sig'),
        lambda text: text.encode('utf-16'),
        lambda text: text.replace('   "z.png": 1\n', '').encode(),
    ],
    ids=['Notepad', 'PowerShell', 'the last entry deleted'],
)
def test_it_is_read_as_people_save_it(save):
    kept = keep_new([warn('', 'bé.png', 'a.png', 'z.png')], [warn('', 'a.png')], save)
    assert (kept.findings, kept.not_checked) == ([], [])


@pytest.mark.parametrize(
    'text, message',
    [
        ('{\n<<<<<<< HEAD\n}', 'line 2: it has a merge conflict'),
        ('[1]', 'is not a baseline'),
        (json.dumps(dict(mmlabelcheck_baseline=2, warnings={})), 'newer mmlabelcheck'),
    ],
)
def test_a_damaged_baseline_is_refused(project, text, message):
    project.config('segmentation')
    write('accepted.json', text)
    result = project.run(CHECK)
    assert result.status == 2 and message in result.err
