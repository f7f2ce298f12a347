"""Whatever tool wrote them, the host then loads the true labels."""

import base64
import io
import json
import math
import os
import random
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import exports
import numpy as np
import pytest
from kit import photo, write
from mangling import mangled
from PIL import Image
from results import init, loaded_boxes, loaded_masks

from mmlabelcheck.formats import archive
from mmlabelcheck.formats.common.export_folder import ExportFolder
from mmlabelcheck.formats.common.outlines import region_of, run_lengths
from mmlabelcheck.formats.recognition import find_export

NAMES = np.array(['background', 'cat', 'dog'], object)


def each(layouts):
    return pytest.mark.parametrize('layout', layouts, ids=lambda layout: layout.__name__)


def assert_a_sound_split(splits):
    assert len(splits['val']) == 2 and len(splits['train']) in (6, 8)
    assert not set(splits['train']) & set(splits['val'])
    assert all(any(number % 2 for number in numbers) for numbers in splits.values())  # the dogs


@pytest.mark.mostly_slow
@each([*exports.OF_BOXES, *exports.OF_OUTLINES, exports.labelme])
def test_boxes(project, layout):
    layout()
    init(project, 'detection')
    splits = loaded_boxes()
    assert_a_sound_split(splits)
    for number, boxes in {**splits['train'], **splits['val']}.items():
        assert boxes == exports.objects(number)


@pytest.mark.mostly_slow
@each([*exports.OF_MASKS, *exports.OF_OUTLINES])
def test_masks(project, layout):
    layout()
    init(project, 'segmentation')
    splits = loaded_masks()
    assert_a_sound_split(splits)
    for number, mask in {**splits['train'], **splits['val']}.items():
        assert np.array_equal(mask, NAMES[exports.ids(number)])
    if layout in exports.OF_MASKS or layout is exports.coco_of_cvat:
        assert project.train_and_validate('new.py')['mIoU'] >= 0


def test_every_kind_of_labelme_shape(project):
    patch = io.BytesIO()
    Image.fromarray(np.eye(5, dtype=np.uint8) * 255).save(patch, 'PNG')
    shapes = [
        dict(label='cat', shape_type='rectangle', points=[[30, 20], [10, 10]]),
        dict(label='dog', shape_type='circle', points=[[60, 30], [60, 40]]),
        dict(label='__ignore__', points=[[0, 50], [9, 50], [9, 59], [0, 59]]),
        dict(label='_background_', shape_type='rectangle', points=[[12, 12], [13, 13]]),
        dict(
            label='dog',
            shape_type='mask',
            points=[[80, 2], [84, 6]],
            mask=base64.b64encode(patch.getvalue()).decode(),
        ),
    ]
    for number in range(5):
        photo(f'x/{number}.jpg', 96, 64)
        write(f'x/{number}.json', json.dumps(dict(shapes=shapes, imageWidth=96, imageHeight=64)))
    init(project, 'segmentation')
    (mask,) = loaded_masks()['val'].values()
    assert ((mask == 'cat').sum(), (mask == 'void').sum()) == (21 * 11 - 4, 100)
    assert np.array_equal(mask[2:7, 80:85] == 'dog', np.eye(5, dtype=bool))
    assert abs((mask[10:] == 'dog').sum() - np.pi * 10.5**2) < 20


def test_polygons_cover_what_pycocotools_takes_them_to():
    from pycocotools import mask as tools

    dice, wrong, total = np.random.default_rng(0), 0, 0
    for _ in range(50):
        angles = np.sort(dice.uniform(0, 2 * np.pi, 9))
        points = dice.uniform(15, 45, (9, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
        outline = [(points + np.array([48, 32])).ravel().tolist()]
        theirs = tools.decode(tools.frPyObjects(outline, 64, 96))[..., 0] > 0
        wrong, total = (
            wrong + (region_of(outline, (96, 64), False) != theirs).sum(),
            total + theirs.sum(),
        )
        assert np.array_equal(tools.decode(tools.frPyObjects(run_lengths(theirs), 64, 96)), theirs)
        assert np.array_equal(region_of(run_lengths(theirs), (96, 64), False), theirs)
    assert wrong < total / 100


def test_a_sound_coco_export_is_used_where_it_is(project):
    exports.coco('x/train.json', range(8), 'x/images/{}.jpg', '{}.jpg')
    exports.coco('x/val.json', range(8, 10), 'x/images/{}.jpg', '{}.jpg')
    init(project, 'detection')
    assert sorted(os.listdir('new_labels')) == ['.mmlabelcheck-written', 'data.py', 'record.json']


@pytest.mark.parametrize('old, new', [('"iscrowd": 0', '"iscrowd": "0"'), ('"iscrowd"', '"crowd"')])
def test_a_coco_export_with_wrong_types_is_copied(project, old, new):
    exports.coco('x/train.json', range(8), 'x/images/{}.jpg', '{}.jpg')
    exports.coco('x/val.json', range(8, 10), 'x/images/{}.jpg', '{}.jpg')
    for path in Path('x').glob('*.json'):
        write(path, path.read_text().replace(old, new))
    init(project, 'detection')
    copy = json.loads(Path('new_labels/val.json').read_text())
    assert {row['iscrowd'] for row in copy['annotations']} == {0}


def test_classes_select_and_order_named_labels(project):
    exports.voc_of_cvat()
    assert "'cat' and 'dog'" in init(project, 'detection', '--classes cow', status=2)
    assert 'left out 1 class' in init(project, 'detection', '--classes dog')
    assert {name for boxes in loaded_boxes()['train'].values() for name, _ in boxes} == {'dog'}


def test_of_two_sets_of_masks_the_user_chooses(project):
    exports.masks('x/first/{}.png', 'x/images/{}.jpg')
    exports.masks('x/second/{}.png', 'x/images/{}.jpg', lambda mask: mask // 2)
    assert '--labels second/' in init(project, 'segmentation', status=1)
    init(project, 'segmentation', '--labels second/')
    for number, mask in loaded_masks()['train'].items():
        assert np.array_equal(mask == 'foreground', exports.ids(number) == 2)


def test_a_folder_for_each_case(project):
    exports.masks('x/case{}/label.png', 'x/case{}/img.png')
    for number in range(10):
        photo(f'x/case{number}/label_viz.png', 96, 64)
    init(project, 'segmentation', '--classes background,cat,dog')
    masks = {number: mask for split in loaded_masks().values() for number, mask in split.items()}
    assert len(masks) == 10
    assert all(np.array_equal(mask, NAMES[exports.ids(number)]) for number, mask in masks.items())


def test_splits_may_use_the_same_names(project):
    exports.masks('x/train/masks/{}.png', 'x/train/images/{}.jpg')
    exports.masks('x/val/masks/{}.png', 'x/val/images/{}.jpg', np.fliplr, range(2))
    init(project, 'segmentation', '--classes background,cat,dog')
    splits = loaded_masks()
    assert np.array_equal(splits['train'][1], NAMES[exports.ids(1)])
    assert np.array_equal(splits['val'][1], NAMES[np.fliplr(exports.ids(1))])


def test_a_second_mask_is_not_dropped_unasked(project):
    exports.masks('x/scan ({})_mask.png', 'x/scan ({}).png')
    for number in (3, 4):
        write(f'x/scan ({number})_mask_1.png', exports.ids(9))
    assert 'has 2 masks' in init(project, 'segmentation', status=1)


def test_many_crowds_are_a_question(project):
    exports.coco('x/all.json', range(10), 'x/{}.jpg', '{}.jpg')
    write('x/all.json', Path('x/all.json').read_text().replace('"iscrowd": 0', '"iscrowd": 1', 6))
    assert '--crowds train' in init(project, 'detection', status=1)
    init(project, 'detection', '--crowds train')
    assert not any('"iscrowd": 1' in path.read_text() for path in Path('new_labels').iterdir())
    assert sum(len(boxes) for split in loaded_boxes().values() for boxes in split.values()) == 15


def test_the_fuller_of_two_formats_is_used(project):
    exports.yolo_with_its_own_names()
    exports.coco('x/old.json', range(4), 'x/images/{}.jpg', '{}.jpg')
    assert 'cover only 4 images' in init(project, 'detection')
    assert [sorted(split) for split in loaded_boxes().values()] == [[*range(8)], [8, 9]]


def test_two_orders_of_names_are_a_question(project):
    exports.yolo_with_its_own_names()
    write('x/pets.yaml', 'names: [no, 010]')
    write('x/labels/classes.txt', '010\nno\n')
    assert '--classes no,010' in init(project, 'detection', status=1)
    init(project, 'detection', '--classes 010,no')
    splits = loaded_boxes()
    assert [name for name, _ in {**splits['train'], **splits['val']}[0]] == ['010']


def test_a_background_that_is_named_last_is_a_question(project):
    exports.masks('x/masks/{}.png', 'x/images/{}.jpg', lambda mask: (mask > 0) * np.uint8(255))
    asked = init(project, 'segmentation', '--classes crack,background', status=1)
    assert '0=background,255=crack' in asked


def test_a_mask_never_goes_to_an_image_with_another_number(project):
    exports.masks('x/masks/tile{0}_1.png', 'x/images/tile{0}_1.jpg')
    for number in (3, 4):
        write(f'x/masks/tile{number}_2.png', exports.ids(9))
    assert 'left out 2 masks without an image' in init(project, 'segmentation')


def test_the_name_of_each_object_is_not_taken_for_its_class(project):
    exports.via()
    os.remove('x/via_project.json')
    images = json.loads(Path('x/via_export_json.json').read_text())
    for number, region in enumerate(one for image in images.values() for one in image['regions']):
        region['region_attributes'] = dict(
            name=f'Rex {number}', type=region['region_attributes']['Animal']
        )
    write('x/via_export_json.json', json.dumps(images))
    assert list(find_export(ExportFolder('x'), None).classes.names) == ['cat', 'dog']


def test_a_soft_edge_is_no_class(project):
    def soften(mask):
        mask = (mask == 1) * np.uint8(255)
        mask[5] = mask[6] // 4
        return mask

    exports.masks('x/masks/{}.png', 'x/images/{}.jpg', soften)
    init(project, 'segmentation')
    for number, mask in loaded_masks()['train'].items():
        assert np.array_equal(mask == 'foreground', exports.ids(number) == 1)


def test_classes_are_merged_and_renamed(project):
    exports.voc_of_cvat()
    write('x/Annotations/0.xml', Path('x/Annotations/0.xml').read_text().replace('cat', 'Cat '))
    assert "'cow'" in init(project, 'detection', '--classes cow=calf', status=2)
    init(project, 'detection', '--classes Cat=cat,dog=hound')
    names = [name for split in loaded_boxes().values() for own in split.values() for name, _ in own]
    assert Counter(names) == dict(cat=10, hound=5)


def test_the_frames_of_many_videos_stay_with_their_own_masks(project):
    for clip in range(12):
        frames = range(3 + clip % 2)
        exports.masks(f'x/masks/c{clip}/{{}}.png', f'x/images/c{clip}/{{}}.jpg', numbers=frames)
    write('x/masks/c0/3.png', exports.ids(3))
    export = find_export(ExportFolder('x'), 'masks')
    assert len(export.items) == 42 and 'left out 1 mask' in export.notes[0]
    assert all(Path(one.image).parent.name == Path(one.mask).parent.name for one in export.items)


def test_leaving_out_many_files_is_a_question(project):
    exports.voc_of_cvat()
    for number in range(10, 16):
        photo(f'x/JPEGImages/{number}.PNG')
    assert '--leave-out' in init(project, 'detection', status=1)
    assert 'left out 6 images' in init(project, 'detection', '--leave-out')


def test_a_split_in_a_yaml_file_is_kept(project):
    exports.masks('x/masks/{:03}_mask.png', 'x/images/{:03}_image.jpg')
    write('x/split.yaml', 'train: [0, 1, 2, 3, 4, 5, 6]\nvalid: [7, 8, 9]')
    init(project, 'segmentation')
    assert sorted(loaded_masks()['val']) == [7, 8, 9]


def test_run_lengths_in_square_images_are_a_question(project):
    for number in range(4):
        photo(f'x/{number}.jpg', 8, 8)
    write('x/train.csv', 'id,rle_mask\n' + ''.join(f'{n},2 3 10 3\n' for n in range(4)))
    assert '--run-lengths rows' in init(project, 'segmentation', status=1)
    init(project, 'segmentation', '--run-lengths rows')
    for mask in loaded_masks()['train'].values():
        assert (mask[:2, 1:4] == 'object').all() and (mask == 'object').sum() == 6


@pytest.mark.parametrize(
    'file, content, box',
    [
        (
            'annotations.xml',
            '<annotations><image name="0.jpg"><box label="a" xtl="10" ytl="20" xbr="50" ybr="30" '
            'rotation="90"/></image></annotations>',
            [25, 5, 10, 40],
        ),
        (
            'tasks.json',
            '[{"image": "0.jpg", "label": [{"x": 50, "y": 25, "width": 25, "height": 25, '
            '"rotation": 90, "rectanglelabels": ["a"]}]}]',
            [32, 16, 16, 24],
        ),
    ],
)
def test_a_turned_box_becomes_its_outline(file, content, box):
    photo('x/0.jpg', 96, 64)
    write(f'x/{file}', content)
    (shape,) = find_export(ExportFolder('x'), None).items[0].shapes
    assert shape.box == pytest.approx(box) and shape.outline


@pytest.mark.parametrize(
    'file, content, words',
    [
        ('labels/0.txt', '1 1 9 1 9 9 1 9 plane 0', 'rotated boxes'),
        (
            '0.xml',
            '<annotation><object><name>a</name><robndbox/></object></annotation>',
            'MMRotate',
        ),
        ('labels.tfrecord', '', 'TFRecord'),
        ('README.md', '', 'Supported formats'),
    ],
)
def test_a_format_that_is_not_read_is_named_and_photos_are_no_masks(project, file, content, words):
    photo('x/0.jpg')
    write(f'x/{file}', content)
    assert words in init(project, 'detection', status=2)
    scanned = project.run('scan x')
    assert scanned.status == 2 and words in scanned.err


def test_a_zip_is_read_as_it_was_downloaded(project):
    exports.yolo_of_roboflow()
    shutil.make_archive('pets', 'zip', 'x')
    shutil.rmtree('x')
    project.config('detection')
    assert project.run('init pets.zip -o new.py --base base.py').status == 0
    assert loaded_boxes()['val'] == {number: exports.objects(number) for number in (6, 7)}


@pytest.mark.parametrize('name, words', [('../out.txt', 'outside'), ('a.jpg', 'times its size')])
def test_a_zip_is_unpacked_only_within_its_limits(project, monkeypatch, name, words):
    monkeypatch.setattr(archive, '_ALWAYS_ALLOWED', 1000)
    os.mkdir('x')
    with zipfile.ZipFile('x/pets.zip', 'w', zipfile.ZIP_DEFLATED) as file:
        file.writestr(name, bytes(10**6 if name == 'a.jpg' else 1))
    assert words in init(project, 'detection', status=2)
    assert not list(Path().rglob('out.txt'))


MANY_ALIASES = ''.join(f'a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n' for n in range(1, 24))
MANY_ALIASES = f'a0: &a0 cat\n{MANY_ALIASES}names: [*a23]'
BRUSH = dict(label='cat', shape_type='mask', mask=base64.b64encode(b'P5 1 1 255 x').decode())
BRUSH_AT_INFINITY = json.dumps(dict(shapes=[dict(BRUSH, points=[[math.inf, 0]])]))


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'layout, file, content, words',
    [
        (exports.yolo_of_label_studio, 'x/labels/3.txt', '0 .5 .5 .2 .2\n1 40 30 9 9', '3.txt:2'),
        (exports.yolo_of_label_studio, 'x/labels/3.txt', '2 .5 .5 .2 .2', 'class id 2'),
        (exports.yolo_of_roboflow, 'x/data.yaml', 'names: [', 'data.yaml'),
        (exports.yolo_of_roboflow, 'x/data.yaml', MANY_ALIASES, 'expands to more than'),
        (exports.labelme, 'x/3.json', BRUSH_AT_INFINITY, 'shapes[0]'),
        (
            exports.voc_of_cvat,
            'x/Annotations/3.xml',
            '<annotation><object/></annotation>',
            '3.xml:1',
        ),
        (exports.labelme, 'x/3.json', '{"shapes": [{"label": "cat"}]}', 'shapes[0]'),
        (exports.labelme, 'x/3.json', '{"vers', '3.json'),
        (exports.coco_of_cvat, 'x/annotations/instances_default.json', '{"images": [', 'JSON'),
    ],
)
def test_a_broken_file_is_named(project, layout, file, content, words):
    layout()
    write(file, content)
    assert words in init(project, 'detection', status=2)


@pytest.mark.mostly_slow
@each([*exports.OF_BOXES, *exports.OF_OUTLINES, *exports.OF_MASKS, exports.labelme])
def test_scan_says_what_it_holds(project, layout):
    layout()
    report = json.loads(project.run('scan x --format json').out)
    assert sum(split['total'] for split in report['coverage'].values()) == 10
    counts = np.sum([split['counts'] for split in report['labels'].values()], 0).tolist()
    pixels = np.bincount(np.ravel([exports.ids(number) for number in range(10)])).tolist()
    assert sorted(counts) == sorted(pixels if layout in exports.OF_MASKS else [10, 5])
    assert 'mmlabelcheck init x' in project.run('scan x').out


@pytest.mark.mostly_slow
@each([*exports.OF_BOXES, *exports.OF_OUTLINES, *exports.OF_MASKS, exports.labelme])
def test_mangled_exports_give_no_traceback(project, layout):
    layout()
    files = [
        path
        for path in sorted(Path('x').rglob('*.*'))
        if path.suffix.lower() not in ('.jpg', '.png')
    ]
    dice = random.Random(3)
    for _ in range(int(os.environ.get('FUZZ_ROUNDS', 60)) // 3):
        path = dice.choice(files)
        sound = path.read_bytes()
        path.write_bytes(mangled(sound, dice))
        assert 'bug in mmlabelcheck' not in project.run('scan x').err, path.read_bytes()
        path.write_bytes(sound)
