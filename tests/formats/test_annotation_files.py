"""COCO and VOC files as people save them, and as accidents leave them."""

import json
import os
import random
from pathlib import Path

import pytest
from kit import alarms, rules, write
from mangling import mangled

ROUNDS = int(os.environ.get('FUZZ_ROUNDS', 30))
WITH_MASKS = '_base_.train_dataloader.dataset.pipeline[1].with_mask = True'


@pytest.mark.parametrize('encoding', ['utf-8-sig', 'utf-16'])
def test_xml_that_the_loader_reads_gives_the_same_report(project, encoding):
    project.voc()
    clean = project.check()
    path = Path('data/Annotations/train1.xml')
    write(
        path, path.read_text().replace('\n', '\r\n').replace('<xmin>', '<xmin> ').encode(encoding)
    )
    assert project.check() == clean


@pytest.mark.parametrize(
    'start, words',
    [
        ('', 'save it as UTF-8'),
        ('<?xml version="1.0" encoding="GBK"?>', 'save it as UTF-8'),
    ],
)
def test_xml_in_gbk(project, start, words):
    project.voc()
    write(
        'data/Annotations/train1.xml',
        f'{start}<annotation><folder>数据</folder></annotation>'.encode('gbk'),
    )
    assert words in project.check()['findings'][0]['samples'][0]['detail']


@pytest.mark.parametrize(
    'build, file, text',
    [('voc', 'Annotations/train1.xml', '<a>' * 100_000), ('coco', 'train.json', '[' * 1_000_000)],
    ids=['xml', 'json'],
)
def test_deep_nesting_is_refused(project, build, file, text):
    getattr(project, build)()
    write(f'data/{file}', text)
    # We refuse it unread, and the real dataset fails on it.
    assert rules(project.check()) == ['dataset-build-failed', 'file-over-limit']


@pytest.mark.parametrize('document', [[], {'images': []}, {'images': [1], 'categories': []}])
def test_json_that_is_no_coco_file(project, document):
    project.coco()
    write('data/train.json', json.dumps(document))
    assert 'not a COCO file' in project.check()['findings'][0]['samples'][0]['detail']


@pytest.mark.mostly_slow
@pytest.mark.parametrize('point', [float('nan'), float('inf'), 1e20, -(10**400), None, 'x', [1]])
def test_polygon_that_would_kill_the_loader(project, point):
    project.coco(WITH_MASKS)
    project.change(count=1, segmentation=lambda old: [[point, *old[0][1:]]])
    (finding,) = alarms(project.check())
    assert (finding['rule'], finding['severity']) == ('instance-masks-unusable', 'error')
    assert finding['count'] == 1 and 'polygon point' in finding['message']


@pytest.mark.parametrize('point, line', [(float('nan'), ''), (-500, WITH_MASKS), ('4', WITH_MASKS)])
def test_odd_polygon_that_does_no_harm(project, point, line):
    project.coco(line)
    project.change(count=1, segmentation=lambda old: [[point, *old[0][1:]]])
    assert rules(project.check()) == []


def test_rle_of_an_enormous_size(project):
    project.coco(WITH_MASKS)
    project.change(count=1, segmentation=dict(size=[10**6, 10**6], counts=[0, 10**9]))
    assert rules(project.check()) == ['instance-masks-unusable']


@pytest.mark.slow
@pytest.mark.parametrize(
    'build, file',
    [
        ('coco', 'train.json'),
        ('coco', 'val.json'),
        ('voc', 'Annotations/train1.xml'),
        ('voc', 'train.txt'),
    ],
)
def test_mangled_files_give_no_traceback(project, build, file):
    getattr(project, build)(WITH_MASKS * (build == 'coco'))
    path, dice = Path('data', file), random.Random(5)
    original = path.read_bytes()
    for _ in range(ROUNDS):
        write(path, mangled(original, dice))
        result = project.run('check config.py --no-cache')
        assert result.status in (0, 1), (result.err, path.read_bytes())
