"""MMYOLO's own YOLOv8, on a small COCO file."""

import pytest
from kit import HOOK, alarms, shipped_config, write

pytest.importorskip('mmyolo', reason='`make downstream` installs it')
CONFIG = """
_base_ = {base!r}
for name, split in (('train', 'train'), ('val', 'val'), ('test', 'val')):
    _base_[name + '_dataloader'].update(batch_size=2, num_workers=0, persistent_workers=False)
    _base_[name + '_dataloader'].dataset.update(
        data_root='data', metainfo=dict(classes=('ant', 'bee', 'fly')), ann_file=split + '.json',
        data_prefix=dict(img='images'))
    for step in _base_[name + '_dataloader'].dataset.pipeline:
        step.update({{key: (96, 96) for key in ('scale', 'img_scale') if key in step}})
        step.update(dict(border=(-48, -48)) if 'border' in step else dict())
val_evaluator = test_evaluator = dict(ann_file='data/val.json')
model = dict(
    backbone=dict(widen_factor=0.125), neck=dict(widen_factor=0.125),
    bbox_head=dict(head_module=dict(widen_factor=0.125, num_classes={head})),
    train_cfg=dict(assigner=dict(num_classes={assigner})),
    test_cfg=dict(score_thr=0.1, nms_pre=50))
work_dir = 'work'
"""


def yolov8(project, head=3, assigner=3, more='', **data):
    project.coco(**data)
    base = shipped_config('mmyolo', 'yolov8/yolov8_n_syncbn_fast_8xb16-500e_coco.py')
    write('config.py', CONFIG.format(base=str(base), head=head, assigner=assigner) + more)


def train(project, path='config.py'):
    return project.train(path, **{'train_cfg.max_epochs': 1, 'default_hooks.checkpoint': None})


def test_a_valid_config_is_clean_and_trains(project):
    yolov8(project, more=HOOK.format(''))
    report = project.check(deep=True)
    assert (alarms(report), report['gaps']) == ([], [])
    assert train(project)


@pytest.mark.parametrize('head, assigner', [(3, 80), (80, 3), (2, 3), (2, 2)])
def test_counts_on_which_the_first_step_fails(project, head, assigner):
    yolov8(project, head, assigner)
    (finding,) = alarms(project.check())
    assert finding['severity'] == 'error'
    with pytest.raises((RuntimeError, ValueError, IndexError)):
        train(project)
    assert project.run('fix config.py -o fixed.py').status == 0
    assert train(project, 'fixed.py')


def test_a_misspelt_name(project):
    yolov8(project, names=('ant', 'Bee', 'fly'))
    assert [finding['rule'] for finding in alarms(project.check())] == ['class-name-mismatch']


def test_a_count_beside_the_head_module(project):
    yolov8(project, 80, more="model['bbox_head']['num_classes'] = 3")
    with pytest.raises(TypeError, match='num_classes'):
        train(project)
    assert project.run('fix config.py -o fixed.py').status == 0
    assert train(project, 'fixed.py')
