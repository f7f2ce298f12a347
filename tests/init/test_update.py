"""A later delivery changes the labels, and nothing else."""

import json
import os
import re
import shutil
from pathlib import Path

import exports
import numpy as np
import pytest
from kit import rules, write
from mmengine import Config
from results import init, loaded_boxes, loaded_masks

NAMES = np.array(['background', 'cat', 'dog'], object)


def deliver_voc(numbers):
    exports.voc('x/Annotations/{}.xml', 'x/JPEGImages/{}.jpg', numbers)


def rename(path, old, new):
    write(path, Path(path).read_text().replace(old, new))


def update(project, options='', status=0):
    result = project.run(f'update new.py {options}')
    assert result.status == status, result.out + result.err
    return result.out + result.err


def get_classes():
    return Config.fromfile('new.py').train_dataloader.dataset.metainfo.classes


@pytest.fixture
def boxes(project):
    deliver_voc(range(10))
    init(project, 'detection')
    return project


@pytest.mark.slow
def test_splits_ids_and_edits_stay(boxes):
    edited = write(
        'new.py', Path('new.py').read_text() + 'randomness = dict(seed=77)\n'
    ).read_text()
    before = loaded_boxes()
    deliver_voc(range(10, 20))
    rename('x/Annotations/1.xml', 'dog', 'ant')
    rename('x/Annotations/2.xml', '<ymin>6', '<ymin>9')
    os.remove('x/Annotations/3.xml')
    report = boxes.check('new.py')
    assert rules(report) == ['export-changed'] and 'mmlabelcheck update new.py' in str(report)

    said = update(boxes)
    assert '10 images added (8 to train and 2 to val), 1 removed, and 2 with changed' in said
    table = [line.split() for line in said.splitlines()]
    assert ['cat', '10', '10', '1', '1', '19'] in table and [
        'dog',
        '5',
        '5',
        '2',
        '0',
        '8',
    ] in table
    assert get_classes() == ('cat', 'dog', 'ant') and Path('new.py').read_text() == edited
    assert Config.fromfile('new.py').model.bbox_head.num_classes == 3
    after = loaded_boxes()
    assert all(set(before[split]) - {3} <= set(after[split]) for split in before)
    assert {**after['train'], **after['val']}[15] == exports.objects(15)
    assert rules(boxes.check('new.py')) == []


def test_a_copied_export_has_not_changed_and_an_edit_of_equal_length_has(boxes):
    for path in Path('x').rglob('*.*'):
        os.utime(path, (1e9, 1e9))
    assert rules(boxes.check('new.py')) == []
    rename('x/Annotations/1.xml', 'dog', 'cat')
    assert rules(boxes.check('new.py')) == ['export-changed']


def test_the_hook_warns_too(project):
    exports.masks_of_cvat()
    init(project, 'segmentation')
    write('x/SegmentationClass/1.png', exports.COLOURS[exports.ids(2)])
    project.train('new.py', **{'default_hooks.label_sanity.time_budget': None})
    assert 'export-changed' in rules(json.loads(Path('work/mmlabelcheck.json').read_text()))


def test_a_repeat_joins_the_split_of_its_original(boxes):
    val = sorted(loaded_boxes()['val'])
    for number in val:
        for pattern in ('x/Annotations/{}.xml', 'x/JPEGImages/{}.jpg'):
            shutil.copy(pattern.format(number), pattern.format(number + 50))
    update(boxes)
    assert sorted(loaded_boxes()['val']) == [*val, *(number + 50 for number in val)]


@pytest.mark.slow
def test_a_new_grey_level_between_two_old_ones_comes_last(project):
    exports.masks('x/masks/{}.png', 'x/images/{}.jpg', lambda mask: (mask == 1) * np.uint8(200))
    init(project, 'segmentation')
    levels = np.array([0, 200, 100], np.uint8)
    exports.masks('x/masks/{}.png', 'x/images/{}.jpg', lambda mask: levels[mask], range(12))
    update(project)
    assert get_classes() == ('background', 'foreground', 'class_100')
    names = np.array(get_classes(), object)
    for number, mask in loaded_masks()['train'].items():
        assert np.array_equal(mask, names[exports.ids(number)])


@pytest.mark.slow
def test_a_tool_that_reorders_its_classes_changes_no_id(project):
    exports.masks_of_roboflow()
    init(project, 'segmentation')
    for path in Path('x').rglob('*_mask.png'):
        write(path, np.array([0, 2, 1], np.uint8)[exports.ids(int(path.name[0]))])
    for path in Path('x').rglob('_classes.csv'):
        write(path, 'Pixel Value, Class\n0, background\n1, dog\n2, cat')
    update(project)
    assert get_classes() == tuple(NAMES)
    for number, mask in loaded_masks()['train'].items():
        assert np.array_equal(mask, NAMES[exports.ids(number)])


@pytest.mark.slow
def test_a_second_zip_with_another_top_folder(project):
    deliver_voc(range(10))
    project.config('detection')
    shutil.make_archive('first', 'zip', '.', 'x')
    assert project.run('init first.zip -o new.py --base base.py').status == 0
    val = set(loaded_boxes()['val'])
    deliver_voc(range(10, 12))
    os.rename('x', 'later')
    shutil.make_archive('second', 'zip', '.', 'later')
    assert '2 images added (2 to train), 0 removed, and 0 with' in update(
        project, '--data second.zip'
    )
    assert set(loaded_boxes()['val']) == val


def test_an_edit_of_the_generated_file_is_not_lost(boxes):
    rename('new_labels/data.py', "'dog'", "'hound'")
    assert 'was edited' in update(boxes, status=2) and 'hound' in get_classes()


def test_a_config_without_a_record_is_told_how_to_go_on(boxes):
    before = loaded_boxes()
    old = Config.fromfile('new.py')
    old.pop('mmlabelcheck_record')
    old.dump('old.py')
    os.rename('new.py', 'unused.py')
    refusal = boxes.run('update old.py')
    assert refusal.status == 2 and '--split-like old.py' in refusal.err
    deliver_voc(range(10, 20))
    rename('x/Annotations/1.xml', 'dog', 'ant')
    assert boxes.run('init x -o old_2.py --base detection.py --split-like old.py').status == 0
    write('new.py', "_base_ = ['old_2.py']")
    after = loaded_boxes()
    assert all(set(before[split]) <= set(after[split]) for split in before)
    assert get_classes() == ('cat', 'dog', 'ant')


@pytest.mark.slow
def test_a_copy_that_fix_made_is_known_to_be_old(project):
    deliver_voc(range(12))
    rename('x/Annotations/1.xml', 'dog', 'Cat')
    init(project, 'detection')
    assert project.run('fix new.py -o fixed.py --convert').status == 0
    assert 'export-changed' not in rules(project.check('fixed.py'))
    deliver_voc(range(12, 16))
    assert 'export-changed' in rules(project.check('fixed.py'))
    assert 'from before the last update' in project.run('update fixed.py').out
    assert 'export-changed' in rules(project.check('fixed.py'))
    assert 'export-changed' not in rules(project.check('new.py'))


def test_a_child_with_other_data_is_not_concerned(boxes):
    shutil.copytree('x/JPEGImages', 'other')
    write(
        'child.py', "_base_ = ['new.py']\n_base_.train_dataloader.dataset.data_prefix.img = 'other'"
    )
    deliver_voc(range(10, 12))
    assert 'export-changed' not in rules(boxes.check('child.py'))


@pytest.mark.slow
def test_renamed_classes_keep_their_ids(boxes):
    assert 'and 0 with changed labels' in update(boxes, '--classes cat=tiger')
    assert get_classes() == ('tiger', 'dog')
    assert "no label is left of 'dog'" in update(boxes, '--classes cat=tiger,dog=tiger')
    command = 'init x -o less.py --base detection.py --split-like new.py --classes dog'
    assert boxes.run(command).status == 0
    assert Config.fromfile('less.py').train_dataloader.dataset.metainfo.classes == ('dog',)


def test_stored_values_get_their_names_later(project):
    exports.masks('x/masks/{}.png', 'x/images/{}.jpg', lambda mask: mask * np.uint8(100))
    init(project, 'segmentation')
    update(project, '--classes 0=background,100=cat,200=dog')
    assert get_classes() == tuple(NAMES)
    for number, mask in loaded_masks()['train'].items():
        assert np.array_equal(mask, NAMES[exports.ids(number)])


def test_a_delivery_without_the_old_images_needs_consent(boxes):
    before = loaded_boxes()
    exports.voc('y/Annotations/{}.xml', 'y/JPEGImages/{}.jpg', range(10, 20))
    assert 'lacks 10 of the 10 images' in update(boxes, '--data y', status=1)
    assert loaded_boxes() == before
    assert '10 removed' in update(boxes, '--data y --leave-out')


@pytest.mark.slow
@pytest.mark.parametrize('was_emptied_before', [False, True])
def test_a_class_that_is_empty_again_can_be_removed(boxes, was_emptied_before):
    edited = write('new.py', Path('new.py').read_text() + 'randomness = dict(seed=7)\n').read_text()
    rename('x/Annotations/1.xml', 'dog', 'dgo')
    update(boxes)
    assert get_classes() == ('cat', 'dog', 'dgo')
    rename('x/Annotations/1.xml', 'dgo', 'dog')
    if was_emptied_before:
        assert '--classes cat,dog' in ' '.join(update(boxes).split()) and len(get_classes()) == 3
    assert "removed 'dgo'" in update(boxes, '--classes cat,dog')
    assert get_classes() == ('cat', 'dog') and Path('new.py').read_text() == edited
    assert Config.fromfile('new.py').model.bbox_head.num_classes == 2
    splits = loaded_boxes()
    assert {**splits['train'], **splits['val']}[1] == exports.objects(1)


def test_a_class_with_labels_keeps_its_id_although_it_is_not_listed(boxes):
    update(boxes, '--classes dog')
    assert get_classes() == ('cat', 'dog')


def deliver_levels(levels, names):
    stored = np.array(levels, np.uint8)
    exports.masks('x/masks/{}.png', 'x/images/{}.jpg', lambda mask: stored[mask])
    write('x/classes.txt', '\n'.join(names))


def add_level(level, names):
    exports.masks(
        'x/masks/{}.png', 'x/images/{}.jpg', lambda mask: (mask > 0) * np.uint8(level), [10]
    )
    write('x/classes.txt', '\n'.join(names))


def assert_masks_mean(names):
    splits = loaded_masks()
    for number, mask in {**splits['train'], **splits['val']}.items():
        wanted = np.array(names if number < 10 else [names[0], 'bird', 'bird'], object)
        assert np.array_equal(mask, wanted[exports.ids(number)])


@pytest.mark.parametrize('levels, new', [((0, 29, 76), 50), ((0, 127, 255), 60)])
def test_a_new_grey_level_takes_the_new_name(project, levels, new):
    deliver_levels(levels, NAMES)
    init(project, 'segmentation')
    add_level(new, [*NAMES, 'bird'])
    update(project)
    assert_masks_mean(NAMES)


def test_a_new_grey_level_without_a_name_is_asked_about(project):
    deliver_levels((0, 127, 255), NAMES)
    init(project, 'segmentation')
    add_level(60, NAMES)
    first = re.search(r'^  (--.*)', update(project, status=1), re.MULTILINE)[1]
    update(project, first.replace('class_60', 'bird'))
    assert_masks_mean(NAMES)


@pytest.mark.slow
@pytest.mark.parametrize('has_list', [True, False])
def test_renames_of_masks_add_up(project, has_list):
    deliver_levels((0, 1, 2), NAMES)
    if not has_list:
        os.remove('x/classes.txt')
    init(project, 'segmentation')
    ground, cat, dog = get_classes()
    for option in (f'--classes {dog}=hound', f'--classes {cat}=kitty', ''):
        update(project, option)
    assert get_classes() == (ground, 'kitty', 'hound')
    assert_masks_mean(get_classes())


@pytest.mark.slow
def test_renames_and_merges_add_up(project):
    deliver_voc(range(10))
    rename('x/Annotations/2.xml', 'cat', 'Cat')
    init(project, 'detection', '--classes Cat=cat')
    for option in ('dog=hound', 'cat=kitty', 'hound=wolf', 'kitty,wolf'):
        update(project, f'--classes {option}')
    assert get_classes() == ('kitty', 'wolf')
    new, splits = {'cat': 'kitty', 'dog': 'wolf'}, loaded_boxes()
    wanted = {n: [(new[name], box) for name, box in exports.objects(n)] for n in range(10)}
    assert {**splits['train'], **splits['val']} == wanted
    assert "'wolve'" in update(project, '--classes wolve=fox', status=2)


def test_a_rename_keeps_the_selection_of_classes(project):
    deliver_voc(range(10))
    init(project, 'detection', '--classes cat')
    update(project, '--classes cat=kitty')
    assert get_classes() == ('kitty',)
