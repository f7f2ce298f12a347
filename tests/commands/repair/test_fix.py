from pathlib import Path

import pytest
from kit import HOOK, ROOT, alarms, both, classes, heads, rules, stripes, write

LAZY = """
from mmseg.datasets import BaseSegDataset
from mmlabelcheck import CheckLabelRange, LabelSanityHook
{base}
train_dataloader['dataset'].update(type=BaseSegDataset)
train_pipeline.insert(2, dict(type=CheckLabelRange))
default_hooks.update(label_sanity=dict(type=LabelSanityHook))
"""


@pytest.mark.slow
def test_writes_a_short_child_that_trains(project):
    project.seg(HOOK.format(''), heads('num_classes=2'), values=(0, 1, 2, 250), photos='.png')
    before = Path('config.py').read_bytes()
    assert project.run('fix config.py -o sub/fixed.py').status == 0
    text = Path('sub/fixed.py').read_text()
    assert text.startswith("_base_ = ['../config.py']")
    assert '# suffix-mismatch: ' in text
    assert len(text.splitlines()) < 20
    assert Path('config.py').read_bytes() == before
    assert len(project.train('sub/fixed.py')) == 6
    assert Path('work/mmlabelcheck.json').exists()


@pytest.mark.slow
def test_does_not_guess_between_two_readings(project):
    project.seg(values=range(4))
    result = project.run('fix config.py -o fixed.py')
    assert result.status == 1
    assert not Path('fixed.py').exists()
    assert 'It ignores 18.8% of the pixels' in result.out
    assert '--choose reduce-zero' in result.out
    assert 'the choices are' in project.run('fix config.py -o fixed.py --choose other').err
    for choice, words in (('void', 'ignore_index = 3'), ('2', 'reduce_zero_label = True')):
        assert project.run(f'fix config.py -o fixed.py --force --choose {choice}').status == 0
        assert words in Path('fixed.py').read_text()


def test_overwrites_nothing_unasked_and_never_its_input(project):
    project.seg(values=(1, 2, 3))
    write('fixed.py', 'mine')
    assert project.run('fix config.py -o fixed.py').status == 2
    assert Path('fixed.py').read_text() == 'mine'
    for name in ('config.py', 'base.py'):
        assert 'choose a new name' in project.run(f'fix config.py -o {name} --force').err


def test_exit_status_tells_of_what_is_left(project):
    project.seg(heads('num_classes=2'))
    write('data/masks/train/1.png', b'')
    assert project.run('fix config.py -o fixed.py').status == 1
    assert rules(project.check('fixed.py')) == ['unreadable-files']


def test_keeps_command_line_values(project):
    project.seg(values=(1, 2, 3), root='new')
    roots = 'train_dataloader.dataset.data_root=new val_dataloader.dataset.data_root=new'
    printed = project.run(f'check config.py --cfg-options {roots}').out.split('run: ')[1]
    assert project.run(printed.splitlines()[0]).status == 0
    assert alarms(project.check('config_fixed.py')) == []


def test_reaches_wrapped_datasets_and_an_idle_test_split(project):
    project.seg(
        """
        inner = _base_.train_dataloader.dataset
        _base_.train_dataloader.dataset = dict(type='ConcatDataset', datasets=(inner, inner))
        test_dataloader = dict(dataset=dict(inner, data_root='elsewhere'))
        """,
        values=(1, 2, 3),
    )
    report = project.check()
    assert report['not_checked'][0] == 'test, since no labels were found for it'
    (fix,) = report['findings'][0]['fixes']
    assert len(fix['set']) == 4
    assert fix['cfg_options'] is None  # MMEngine cannot index a tuple
    assert project.run('fix config.py -o fixed.py').status == 0


@pytest.mark.parametrize('name', ['lazy.py', 'lazy-config.py'])
def test_lazy_import_config(project, name):
    project.masks(values=(1, 2, 3))
    write(name, LAZY.format(base=(ROOT / 'tests/bases/segmentation.py').read_text()))
    assert rules(project.check(name)) == ['one-based-ids']
    assert project.run(f'fix {name} -o fixed.py').status == 0
    assert len(project.train('fixed.py')) == 6


def test_names_stay_text(project):
    names = ("it's", '{{ fileDirname }}\n', '"); raise SystemExit #')
    project.coco(names=names)
    (fix,) = project.check()['findings'][0]['fixes']
    assert fix['cfg_options'] is None
    assert project.run('fix config.py -o fixed.py').status == 0
    assert project.check('fixed.py')['labels']['train']['classes'] == list(names)


def test_names_with_spaces_are_not_offered_as_options(project):
    project.coco(classes('b b', 'a a', 'c'), names=('a a', 'b b', 'c'))
    assert project.check()['findings'][0]['fixes'][0]['cfg_options'] is None


def test_fix_that_would_cause_another_fault_is_not_offered(project):
    project.seg(both('reduce_zero_label=True'), values=(0, 1, 2, 3, 9))
    write('data/masks/train/0.png', stripes((0, 1, 9)))
    (finding,) = alarms(project.check())
    assert finding['fixes'] == []  # ignoring 8 would leave the 255 that the reduction makes


def test_variables_that_change_nothing_say_what_is_meant(project):
    project.seg("num_classes = 4\nmetainfo = dict(classes=('a', 'b', 'c', 'd'))", values=range(4))
    assert project.run('fix config.py -o fixed.py').status == 0
    report = project.check('fixed.py')
    assert (report['findings'], report['labels']['train']['classes']) == ([], ['a', 'b', 'c', 'd'])
