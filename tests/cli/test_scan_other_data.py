"""scan on what is not a folder of masks."""

import json

import pytest
from advice import scanned
from kit import photo, write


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
    'build, words',
    [
        (lambda project: labelme('data'), 'data holds labelme labels'),
        (lambda project: yolo('data'), 'holds YOLO labels'),
        (lambda project: project.masks(), '`mmlabelcheck scan data/masks --num-classes 3`'),
        (lambda project: project.coco(), 'data/train.json is a COCO file'),
        (lambda project: project.voc(), 'data/Annotations holds Pascal VOC labels'),
    ],
    ids=['labelme', 'yolo', 'root', 'coco', 'voc'],
)
def test_photos_get_no_conversion_but_the_place_of_their_labels(project, build, words):
    build(project)
    (finding,) = scanned(project, 'data --num-classes 3')
    assert (finding['rule'], finding['conversions']) == ('photos-as-masks', [])
    assert words in ' '.join(finding['notes'])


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
