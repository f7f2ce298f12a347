"""scan on what is not a folder of masks."""

import json
from pathlib import Path

import pytest
from advice import scanned
from kit import photo, stripes, write


def labelme(folder):
    shapes = [dict(label='leaf', points=[[1, 1], [9, 1], [9, 9]], shape_type='polygon')]
    for number in range(3):
        photo(f'{folder}/{number}.jpg')
        write(f'{folder}/{number}.json', json.dumps(dict(shapes=shapes, imagePath=f'{number}.jpg')))


def yolo(folder):
    for number in range(3):
        photo(f'{folder}/images/train/{number}.jpg')
        write(f'{folder}/labels/train/{number}.txt', '0 0.5 0.5 0.2 0.2\n')


@pytest.mark.parametrize(
    'build, folder',
    [
        (lambda project: yolo('data'), 'images'),
        (lambda project: project.masks(), 'images'),
        (lambda project: project.coco(), 'images'),
        (lambda project: project.voc(), 'JPEGImages'),
    ],
    ids=['yolo', 'masks', 'coco', 'voc'],
)
def test_photos_get_no_conversion_and_are_no_masks_in_their_export(project, build, folder):
    build(project)
    (finding,) = scanned(project, f'data/{folder} --num-classes 3')
    assert (finding['rule'], finding['conversions']) == ('photos-as-masks', [])
    assert 'photos-as-masks' not in project.run('scan data --num-classes 3').out


@pytest.mark.parametrize('option', ['', '--num-classes 3'])
def test_the_rules_judge_an_export_of_objects(project, option):
    project.voc()
    assert scanned(project, f'data {option}') == []
    project.xml('train2', [('ant', (50, 20, 24, 60)), ('Bee', (4, 20, 24, 60))])
    found = {one['rule']: one for one in scanned(project, f'data {option} --html page.html')}
    assert {'boxes-invalid', 'stray-class'} <= set(found)
    assert found['boxes-invalid']['samples'][0]['path'].endswith('train2.jpg')
    assert 'data:image' in Path('page.html').read_text()


def test_the_rules_judge_an_export_of_masks(project):
    project.masks(values=(0, 1, 7))
    assert scanned(project, 'data') == []
    assert '7' in scanned(project, 'data --num-classes 3')[0]['message']
    write('data/masks/train/1.png', stripes((0, 1), 20, 20))
    assert [one['rule'] for one in scanned(project, 'data')] == ['mask-size-differs']


def test_a_label_that_was_not_read_is_no_all_clear(project):
    labelme('data')
    assert 'no problems found' in project.run('scan data').out
    write('data/1.json', Path('data/1.json').read_text().replace('polygon', 'cuboid'))
    said = project.run('scan data').out
    assert '1 cuboid shape' in said and 'no problems found' not in said


def test_convert_refuses_photos(project):
    photo('in/a.jpg')
    assert 'photo' in project.run('convert in out --binary --stray nearest').err


def test_a_coco_file_is_read_as_one(project):
    project.coco()
    assert scanned(project, 'data/train.json --num-classes 3') == []
    project.change(count=1, id=7)
    assert [found['rule'] for found in scanned(project, 'data/train.json')] == ['duplicate-ids']


@pytest.mark.parametrize('outline', [[[1, 2, 3, 4, 5, 1e12]], [1, 2, 3], dict(size=[64, 96])])
def test_damaged_outlines_are_reported_without_a_config(project, outline):
    project.coco()
    project.change(segmentation=[])
    assert 'no problems found' in project.run('scan data/train.json').out
    project.change(count=1, segmentation=outline)
    assert 'warning[instance-masks-unusable]: 1 of 18' in project.run('scan data/train.json').out


@pytest.mark.parametrize('flags', ['', '--num-classes 1'])
def test_a_coco_file_without_annotations_gets_no_all_clear(project, flags):
    image = dict(id=1, file_name='a.jpg', width=9, height=9)
    write('test.json', json.dumps(dict(images=[image], categories=[dict(id=1, name='leaf')])))
    assert project.run(f'scan test.json {flags}').out.splitlines()[-1] == (
        'the file has no annotations; nothing found in what was checked; labels read: all 1'
    )
