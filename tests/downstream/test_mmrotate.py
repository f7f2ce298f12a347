"""MMRotate's own RetinaNet, on small DOTA files."""

import base64
import io
import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from kit import HOOK, alarms, photo, shipped_config, write
from PIL import Image

from mmlabelcheck import LabelCheckError

pytest.importorskip('mmrotate', reason='`make downstream` installs it')
LINES = '20 4 44 20 32 40 8 24 plane 0\n50 10 80 10 80 40 50 40 ship 1\n'
CONFIG = """
_base_ = {base!r}
for name, split in (('train', 'train'), ('val', 'val'), ('test', 'val')):
    _base_[name + '_dataloader'].update(num_workers=0, persistent_workers=False)
    _base_[name + '_dataloader'].dataset.update(
        data_root='data', metainfo=dict(classes={names!r}), ann_file=split + '/annfiles',
        data_prefix=dict(img_path=split + '/images'))
    for step in _base_[name + '_dataloader'].dataset.pipeline:
        step.update(dict(scale=(96, 64)) if step.type == 'mmdet.Resize' else dict())
model = dict(
    backbone=dict(depth=18, stem_channels=4, base_channels=4, init_cfg=None,
                  frozen_stages=-1, norm_eval=False),
    neck=dict(in_channels=[4, 8, 16, 32], out_channels=4),
    bbox_head=dict(num_classes={count}, in_channels=4, feat_channels=4),
    test_cfg=dict(nms_pre=10))
param_scheduler = None
work_dir = 'work'
"""


def dota(line='', names=('plane', 'ship'), count=2, more=''):
    for split in ('train', 'val'):
        for number in range(4):
            photo(f'data/{split}/images/{number}.png', 96, 64)
            own = line if (split, number) == ('train', 2) else ''
            write(f'data/{split}/annfiles/{number}.txt', LINES + own)
    base = shipped_config(
        'mmrotate', 'rotated_retinanet/rotated-retinanet-rbox-le90_r50_fpn_1x_dota.py'
    )
    write('config.py', CONFIG.format(base=str(base), names=names, count=count) + more)


def test_valid_files_are_clean_and_train(project):
    dota(more=HOOK.format(''))
    report = project.check(deep=True)
    assert (alarms(report), report['gaps']) == ([], ['not checked: the metric (val)'])
    assert report['labels']['train']['counts'] == [4, 4]
    assert project.train_and_validate()


@pytest.mark.parametrize(
    'line, rule, words',
    [
        ('20 4 44 20 32 40 8 24 Plane 0', 'class-name-mismatch', 'KeyError'),
        ('20 4 44 20 32 40 8 24 tank 0', 'class-name-mismatch', 'KeyError'),
        ('imagesource:GoogleEarth', 'malformed-annotations', 'header'),
        ('\n', 'malformed-annotations', 'blank line'),
        ('20 4 44 20 32 40 8 24 plane', 'malformed-annotations', 'difficulty'),
        ('20 4 44 20 32 40 8 24 small car 0', 'malformed-annotations', 'spaces'),
        ('20,4,44,20,32,40,8,24,plane,0', 'malformed-annotations', 'separated by spaces'),
    ],
)
def test_a_line_on_which_the_dataset_fails(project, line, rule, words):
    dota(line)
    (finding,) = alarms(project.check())
    assert (finding['rule'], finding['severity']) == (rule, 'error')
    assert finding['samples'][0]['path'] == 'data/train/annfiles/2.txt'
    assert 'line 3' in finding['samples'][0]['detail'] and words in json.dumps(finding)
    with pytest.raises((KeyError, IndexError, ValueError)):
        project.train_and_validate()
    dota(line, more=HOOK.format(''))
    with pytest.raises(LabelCheckError, match=r'annfiles/2\.txt'):
        project.train()


@pytest.mark.parametrize(
    'corners, rule, words',
    [
        ('nan 4 44 20 32 40 8 24', 'boxes-invalid', 'not finite'),
        ('10 10 20 20 30 30 40 40', 'boxes-invalid', 'zero size'),
        ('.2 .1 .4 .3 .3 .6 .1 .4', 'box-convention', 'normalised'),
    ],
)
def test_corners_that_are_no_box(project, corners, rule, words):
    dota(f'{corners} plane 0')
    (finding,) = alarms(project.check())
    assert (finding['rule'], finding['severity']) == (rule, 'error') and words in finding['message']
    assert 'line 3' in finding['samples'][0]['detail']
    if words == 'not finite':
        assert not all(map(math.isfinite, project.train(**{'train_cfg.max_epochs': 1})))


def test_corners_in_a_crossed_order_are_a_box(project):
    dota('10 10 40 40 40 10 10 40 plane 0')
    assert not alarms(project.check())


@pytest.mark.parametrize(
    'settings, rule',
    [
        (dict(count=1), 'head-too-small'),
        (dict(count=15), 'head-too-large'),
        (dict(names=('plane', 'shipp')), 'class-name-mismatch'),
    ],
)
def test_the_fixed_config_trains(project, settings, rule):
    dota(**settings)
    assert [finding['rule'] for finding in alarms(project.check())] == [rule]
    assert project.run('fix config.py -o fixed.py').status == 0
    assert project.train_and_validate('fixed.py')


def test_images_that_are_no_png_files(project):
    dota()
    for path in list(Path('data/train/images').iterdir()):
        path.rename(path.with_suffix('.jpg'))
    (finding,) = alarms(project.check())
    assert finding['rule'] == 'missing-files' and '.jpg exists' in finding['samples'][0]['detail']


def test_a_test_split_without_labels(project):
    dota(more="_base_.test_dataloader.dataset.ann_file = ''")
    report = project.check()
    assert (alarms(report), report['gaps']) == ([], ['not checked: the metric (val)'])


def test_the_page_draws_rotated_boxes(project):
    dota()
    project.check(html='page.html')
    examples = Path('page.html').read_text().split('Examples of each class')[1]
    data = base64.b64decode(re.search(r'base64,([^"]+)', examples)[1])
    pixels = np.asarray(Image.open(io.BytesIO(data)), int)
    widths = (np.abs(pixels - (25, 230, 140)).max(2) < 40).sum(1)
    # An upright box would have a long row of the outline's colour.
    assert np.count_nonzero(widths) > 60 and widths.max() < 40


def test_s2anet_for_hrsc_never_uses_the_pipeline_of_its_data_section():
    from mmengine import Config

    config = Config.fromfile(shipped_config('mmrotate', 's2anet/s2anet-le135_r50_fpn_3x_hrsc.py'))
    types = [step.type for step in config.data.train.pipeline]
    assert 'RResize' in types and 'RResize' not in repr(config.train_dataloader)
