"""A message is short, and names the true cause."""

from pathlib import Path

import pytest
from kit import classes, heads, shipped_config, write

from mmlabelcheck.core.report import Report
from mmlabelcheck.report.lines import Line, fit_lines, plain_text
from mmlabelcheck.report.text import report_lines


def test_a_clean_run_says_what_ran(project):
    project.seg()
    plain, deep = (project.run(f'check config.py {flag}').out for flag in ('', '--deep'))
    assert 'the pipelines (train, val)' in plain and 'model' not in plain
    assert 'the model (train, val)' in deep and len(deep.splitlines()) <= 5
    assert 'perfect' not in deep and 'perfect' in project.run('check config.py --info').out


def test_a_clean_run_counts_the_notes_that_do_not_fit():
    report = Report(checked=('a', 'b'), not_checked=tuple(f'part {n}' for n in range(9)))
    lines = plain_text(report_lines(report)).splitlines()
    assert len(lines) == 5 and lines[3] == 'not checked: 7 more parts, which --info lists'
    assert 'part 8' in plain_text(report_lines(report, show_info=True))


def test_a_long_line_is_not_broken_inside_a_name_or_a_command():
    text = f"It's here: classes={tuple(f'traffic light {n}' for n in range(30))} `run {'a ' * 30}`"
    lines = [line.text for line in fit_lines([Line(text)])]
    assert max(map(len, lines)) <= 160 and ' '.join(line.strip() for line in lines) == text
    assert all(line.count("'") % 2 == line.count('`') % 2 == 0 for line in lines[1:])


def test_a_test_split_that_repeats_val_gets_no_note_of_its_own(project):
    project.seg('test_dataloader = _base_.val_dataloader', 'test_cfg = dict()', val=0)
    assert not [note for note in project.check()['not_checked'] if note.startswith('test')]


@pytest.mark.parametrize(
    'source, words',
    [
        ('from mmcv.runner import BaseModule', 'is installed, but has no mmcv.runner'),
        ('import gpu_only_kernels', "No module named 'gpu_only_kernels' (own_"),
        ('1 / 0', '.py:3)'),
    ],
)
def test_a_module_that_cannot_be_imported(project, source, words):
    project.seg(project.module(source))
    result = project.run('check config.py')
    assert result.status == 2 and words in result.err and 'not installed' not in result.err


def test_a_syntax_error_in_a_base(project):
    project.seg()
    write('base.py', '<<<<<<< HEAD\n' + Path('base.py').read_text())
    assert 'syntax error in base.py, line 1' in project.run('check config.py').err


def test_the_advice_for_one_dict_over_a_list_works(project):
    from mmengine import Config

    path = shipped_config('mmdet', 'cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py')
    base = f'_base_ = [{str(path)!r}]'
    write('config.py', f'{base}\nmodel = dict(roi_head=dict(bbox_head=dict(num_classes=3)))')
    advice = project.run('check config.py --config-only').err.split('`')[1]
    write('config.py', f'{base}\n{advice.replace("...", "num_classes=3")}')
    heads = Config.fromfile('config.py').model.roi_head.bbox_head
    assert [head.num_classes for head in heads] == [3, 3, 3]


def test_a_conversion_that_failed_is_not_asked_for_again(project):
    project.seg(values=(0, 76, 132))
    write('data/masks/val/unused.png', b'not a picture')
    result = project.run('fix config.py -o new.py --convert --choose grey-levels')
    assert result.status == 1 and 'nothing was written: the conversion failed' in result.out


def test_many_long_names_fit_on_a_screen(project):
    names = [f'a rather long name for one of the many classes {n}' for n in range(90)]
    project.seg(classes(*names), heads('num_classes=90'), values=range(1, 91), size=(400, 32))
    lines = project.run('check config.py').out.splitlines()
    assert 'one-based-ids' in lines[0] and len(lines) <= 40 and max(map(len, lines)) <= 160
