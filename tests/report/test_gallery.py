"""The page shows what the data is, and a report shows itself."""

import base64
import html
import io
import json
import re
from pathlib import Path

import numpy as np
import photos
import pytest
import yaml
from kit import ROOT, classes, heads, photo, write
from PIL import Image

import mmlabelcheck


def page_of(project):
    project.run('check config.py --html page.html')
    return Path('page.html').read_text()


def pictures_of(page, name):
    card = (
        page.split('Examples of each class')[1].split(f'<h3>{name}</h3>')[1].split('</section>')[0]
    )
    found = re.findall(r'<figure class="(\w+)".*?<img src="[^,]*,([^"]*)"', card, re.DOTALL)
    return [
        (split, np.asarray(Image.open(io.BytesIO(base64.b64decode(data))))) for split, data in found
    ]


def test_each_class_is_shown_in_each_split_and_the_rest_is_dimmed(project):
    photos.segmentation(project)
    page = page_of(project)
    for name, channel in (('leaf', 0), ('stem', 2)):
        pictures = pictures_of(page, name)
        assert [split for split, _ in pictures] == ['train'] * 3 + ['val'] * 3
        for _, pixels in pictures:
            assert (pixels[..., channel] > 160).mean() > 5 * (pixels[..., 2 - channel] > 160).mean()


def test_samples_are_shown_as_the_pipeline_leaves_them(project):
    photos.segmentation(project)
    part = page_of(project).split('as they leave the augmentations')[1].split('<h2>')[0]
    assert part.count('48 x 32') == 8 and '>background</text>' in part


def test_boxes_are_shown_with_their_names(project):
    photos.detection(project)
    page = page_of(project)
    assert len(pictures_of(page, 'bee')) == 6 and page.count('>bee</text>') == 8
    assert page.count('33.3%') == 6


@pytest.mark.slow
def test_150_classes_of_noise_stay_under_5_megabytes(project):
    project.config('segmentation', classes(*map(str, range(150))), heads('num_classes=150'))
    cells = np.arange(150, dtype=np.uint8).reshape(10, 15)
    for name in ('train/0', 'val/0'):
        photo(f'data/images/{name}.jpg', 900, 600)
        write(f'data/masks/{name}.png', cells.repeat(60, 0).repeat(60, 1))
    page = page_of(project)
    assert page.count('<figure class=') == 300 and len(page.encode()) < 5e6


def test_a_report_prints_as_the_command_does_and_shows_in_a_notebook(project):
    project.seg(classes('<script>', 'leaf'), values=(0, 1, 7))
    report = mmlabelcheck.check('config.py')
    assert isinstance(report, mmlabelcheck.Report)
    assert f'{report}\n' == project.run('check config.py').out
    page = html.unescape(report._repr_html_().split('srcdoc="')[1])
    assert report.findings[0].rule in page and '&lt;script&gt;' in page and '<script>' not in page


def test_several_configs_in_the_hook_for_pre_commit(project):
    (hook,) = yaml.safe_load((ROOT / '.pre-commit-hooks.yaml').read_text())
    project.config('segmentation')
    assert project.run(f'{hook["entry"]} config.py base.py').status == 0
    write('small.py', "_base_ = 'config.py'\n" + heads('num_classes=2'))
    assert project.run(f'{hook["entry"]} small.py config.py').status == 1
    result = project.run(f'{hook["entry"]} nowhere.py small.py --format json')
    missing, small = json.loads(result.out)
    assert result.status == 2 and 'nowhere.py' in missing['error']
    assert (small['config'], small['findings'][0]['rule']) == ('small.py', 'head-too-small')


def test_the_hook_for_pre_commit_checks_the_children_of_a_changed_base(project):
    (hook,) = yaml.safe_load((ROOT / '.pre-commit-hooks.yaml').read_text())
    project.config('segmentation')
    write('configs/_base_/head.py', 'size = 2\n')
    parent = "_base_ = ['../../config.py', '../_base_/head.py']\n"
    write('configs/nets/parent.py', parent + heads('num_classes=_base_.size'))
    write('configs/nets/child.py', "_base_ = './parent.py'\n")
    write('configs/nets/other.py', "_base_ = '../../config.py'\n")
    result = project.run(f'{hook["entry"]} configs/_base_/head.py --format json')
    found = {Path(one['config']).stem: one['findings'][0]['rule'] for one in json.loads(result.out)}
    assert found == {'parent': 'head-too-small', 'child': 'head-too-small'}
