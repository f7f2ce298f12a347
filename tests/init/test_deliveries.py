"""A delivery is tried before it is taken, and may hold only the corrected files."""

import json
import re
import shutil
from pathlib import Path

import exports
import numpy as np
import pytest
from kit import read_files, rules, write
from PIL import Image
from results import init, loaded_boxes, loaded_masks


def deliver_voc(numbers):
    exports.voc('x/Annotations/{}.xml', 'x/JPEGImages/{}.jpg', numbers)


def update(project, options='', status=0):
    result = project.run(f'update new.py --format json {options}')
    assert result.status == status, result.out + result.err
    return json.loads(result.out)


def list_changes(result):
    return {Path(one['path']).stem: one['change'] for one in result['images']}


def load(loader):
    """The labels of each image as text, by its number."""
    return {n: str(list(map(list, one))) for own in loader().values() for n, one in own.items()}


def read_splits():
    record = max(Path('new_labels').rglob('record.json'), key=lambda path: len(path.parts))
    images = json.loads(record.read_text())['images']
    return {Path(name).stem: split for name, (split, *_) in images.items()}


@pytest.fixture
def boxes(project):
    deliver_voc(range(10))
    init(project, 'detection')
    return project


@pytest.mark.slow
def test_a_dry_run_changes_nothing_and_says_what_the_update_then_does(boxes):
    deliver_voc(range(10, 14))
    write('x/Annotations/1.xml', Path('x/Annotations/1.xml').read_text().replace('dog', 'ant'))
    emptied = re.sub('<object>.*</object>', '', Path('x/Annotations/2.xml').read_text(), flags=re.S)
    write('x/Annotations/2.xml', emptied)
    before = read_files('.')
    tried = update(boxes, '--dry-run --strict', status=1)
    text = boxes.run('update new.py --dry-run').out
    assert read_files('.') == before and 'partial' not in str(tried) + text
    assert re.search(rf'JPEGImages/1.jpg +{read_splits()["1"]} +changed', text)
    added = {str(number): 'added' for number in range(10, 14)}
    assert list_changes(tried) == {'2': 'emptied', '1': 'changed', **added}
    assert 'labels-lost' in rules(tried) and 'ant' in tried['labels']['train']['classes']
    taken = update(boxes)
    for key in ('images', 'classes', 'labels', 'coverage'):
        assert taken[key] == tried[key]
    assert rules(taken) == rules(tried) and taken['written'] and not tried['written']


def test_a_dry_run_checks_the_edits_of_the_user_too(boxes):
    write('new.py', Path('new.py').read_text() + '_base_.model.bbox_head.num_classes = 1\n')
    assert 'head-too-small' in rules(update(boxes, '--dry-run', status=1))


def test_keep_val_adds_to_train_and_lets_no_copy_of_val_in(boxes):
    before = read_splits()
    deliver_voc(range(10, 20))
    scored = next(name for name, split in before.items() if split == 'val')
    shutil.copyfile(f'x/JPEGImages/{scored}.jpg', 'x/JPEGImages/19.jpg')
    result = update(boxes, '--keep-val')
    assert read_splits() == {**before, **{str(number): 'train' for number in range(10, 19)}}
    assert 'left out 1 new image that would leak' in str(result['notes'])


def patch_voc(number, folder='fixed'):
    text = Path(f'x/Annotations/{number}.xml').read_text()
    write(f'{folder}/{number}.xml', text.replace('dog', 'cat'))
    shutil.copy(f'x/JPEGImages/{number}.jpg', folder)


def patch_yolo(number):
    text = Path(f'x/labels/{number}.txt').read_text()
    write(f'fixed/labels/{number}.txt', re.sub('(?m)^1', '0', text))


def patch_coco(number):
    document = json.loads(Path('x/all.json').read_text())
    (image,) = [one for one in document['images'] if one['file_name'] == f'{number}.jpg']
    cat = next(one['id'] for one in document['categories'] if one['name'] == 'cat')
    rows = [
        dict(r, category_id=cat) for r in document['annotations'] if r['image_id'] == image['id']
    ]
    write('fixed/corrected.json', json.dumps(dict(document, images=[image], annotations=rows)))


def deliver_yolo():
    exports.yolo('x/labels/{}.txt', 'x/images/{}.jpg')
    write('x/classes.txt', 'cat\ndog\n')


@pytest.mark.slow
@pytest.mark.parametrize(
    'deliver, patch',
    [
        (lambda: deliver_voc(range(10)), patch_voc),
        (deliver_yolo, patch_yolo),
        (lambda: exports.coco('x/all.json', range(10), 'x/images/{}.jpg', '{}.jpg'), patch_coco),
    ],
    ids=['VOC', 'YOLO', 'COCO'],
)
def test_a_patch_changes_only_its_images_and_stays(project, deliver, patch):
    deliver()
    init(project, 'detection')
    export, before = read_files('x'), load(loaded_boxes)
    patch(3)
    assert list_changes(update(project, '--patch fixed')) == {'3': 'changed'}
    after = load(loaded_boxes)
    assert [key for key in before if before[key] != after[key]] == [3]
    assert 'dog' not in after[3] and read_files('x') == export
    shutil.rmtree('fixed')
    assert update(project)['images'] == [] and load(loaded_boxes) == after


def test_a_patch_of_masks(project):
    exports.masks('x/masks/{}.png', 'x/images/{}.png')
    init(project, 'segmentation', '--classes background,cat,dog')
    before = load(loaded_masks)
    write('fixed/3.png', np.minimum(np.array(Image.open('x/masks/3.png')), 1))
    assert list_changes(update(project, '--patch fixed')) == {'3': 'changed'}
    after = load(loaded_masks)
    assert [key for key in before if before[key] != after[key]] == [3]


@pytest.mark.slow
def test_the_ids_of_a_patch_keep_the_meaning_of_their_own_list(project):
    deliver_yolo()
    init(project, 'detection')
    before = load(loaded_boxes)
    text = Path('x/labels/3.txt').read_text()
    exchanged = re.sub('(?m)^[01]', lambda match: str(1 - int(match[0])), text)
    write('fixed/3.txt', exchanged + '\n2 0.8 0.8 0.2 0.2\n')
    write('fixed/data.yaml', 'names: [dog, cat, ant]\n')
    update(project, '--patch fixed')
    after = load(loaded_boxes)
    assert after[3].startswith(before[3][:-1]) and 'ant' in after[3]
    write('x/classes.txt', 'cat\ndog\nbee\n')
    write('x/labels/4.txt', '2 0.5 0.5 0.2 0.2\n')
    update(project)
    assert load(loaded_boxes)[3] == after[3] and 'bee' in load(loaded_boxes)[4]


@pytest.mark.slow
def test_masks_whose_values_mean_other_classes_are_refused(project):
    exports.masks('x/masks/{}.png', 'x/images/{}.jpg')
    write('x/classes.txt', 'background\ncat\ndog\n')
    init(project, 'segmentation')
    write('fixed/3.png', (np.array(Image.open('x/masks/3.png')) == 1) * np.uint8(3))
    write('fixed/classes.txt', 'background\ndog\ncat\nant\n')
    assert "1 is 'dog' in fixed, but 'cat'" in project.run('update new.py --patch fixed').err
    write('fixed/classes.txt', 'background\ncat\ndog\nant\n')
    update(project, '--patch fixed')
    assert 'ant' in load(loaded_masks)[3]


@pytest.mark.slow
def test_newer_labels_of_the_export_end_a_patch(boxes):
    for number in (3, 4):
        patch_voc(number, f'fixed{number}')
        update(boxes, f'--patch fixed{number}')
    write('x/Annotations/3.xml', Path('x/Annotations/3.xml').read_text().replace('cat', 'dog'))
    result = update(boxes)
    assert list_changes(result) == {'3': 'changed'} and 'newer labels' in str(result['notes'])
    assert 'cat' not in load(loaded_boxes)[3] and 'dog' not in load(loaded_boxes)[4]


@pytest.mark.parametrize(
    'file, message',
    [('fixed/77.jpg', 'new or changed image'), ('fixed/notes.md', 'holds no Pascal VOC labels')],
)
def test_a_patch_that_corrects_nothing_is_refused(boxes, file, message):
    write(file, 'text')
    before, result = read_files('.'), boxes.run('update new.py --patch fixed')
    assert result.status == 2 and message in result.err and read_files('.') == before
