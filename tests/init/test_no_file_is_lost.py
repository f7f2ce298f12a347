"""No command deletes or replaces what it has not written, and old labels are never silent."""

import json
import os
import shutil
from pathlib import Path

import exports
import pytest
from advice import scenes
from kit import read_files, rules, stripes, write
from mmengine import Config
from results import init, loaded_boxes

from mmlabelcheck.engine import source_changes
from mmlabelcheck.formats.common.new_folder import Draft
from mmlabelcheck.hosts.registry import open_project
from mmlabelcheck.init import update
from mmlabelcheck.scan.scanner import Scanner

INIT = 'init x -o new.py --base detection.py'


def deliver(numbers):
    exports.voc('x/Annotations/{}.xml', 'x/JPEGImages/{}.jpg', numbers)


def count_images():
    return sum(map(len, loaded_boxes().values()))


@pytest.fixture
def boxes(project):
    deliver(range(10))
    init(project, 'detection')
    return project


def test_an_update_passes_over_a_folder_of_the_user(boxes):
    write('new_labels/v2/mine.json', '{}')
    deliver(range(10, 12))
    assert boxes.run('update new.py').status == 0
    assert read_files('new_labels/v2') == {'new_labels/v2/mine.json': b'{}'}
    assert count_images() == 12


@pytest.mark.slow
@pytest.mark.parametrize('option', ['', '--force'])
def test_the_labels_of_a_renamed_config_stay_and_can_be_updated(boxes, option):
    os.rename('new.py', 'pets.py')
    before = read_files('new_labels')
    assert boxes.run(f'{INIT} --classes dog {option}').status == 0
    assert read_files('new_labels') == before and Path('new_labels_2/data.py').exists()
    assert boxes.run(f'{INIT} --classes cat --force').status == 0
    assert read_files('new_labels') == before and not Path('new_labels_3').exists()
    for config, names in (('pets.py', ('cat', 'dog')), ('new.py', ('cat',))):
        assert boxes.run(f'update {config}').status == 0
        assert Config.fromfile(config).train_dataloader.dataset.metainfo.classes == names


def test_force_deletes_only_what_was_written_and_is_unchanged(boxes):
    assert boxes.run('update new.py').status == 0
    write('new_labels/v2/notes.txt', 'mine')
    write('new_labels/val.json', 'corrected by hand')
    assert 'new_labels_old' in boxes.run(f'{INIT} --force').out
    assert read_files('new_labels_old') == {'new_labels_old/val.json': b'corrected by hand'}
    assert read_files('new_labels/v2') == {'new_labels/v2/notes.txt': b'mine'}
    assert count_images() == 10


def test_a_folder_without_a_list_of_its_files_is_kept_whole(boxes):
    os.remove('new_labels/.mmlabelcheck-written')
    before = read_files('new_labels')
    assert boxes.run(f'{INIT} --force').status == 0
    assert sorted(read_files('new_labels_old').values()) == sorted(before.values())


@pytest.mark.mostly_slow
@pytest.mark.parametrize('command', [f'{INIT} --force', 'update new.py', f'{INIT} -o a/b/c.py'])
@pytest.mark.parametrize('fault', ['cancelled', 'refused'])
def test_a_command_that_does_not_finish_leaves_the_old_state(boxes, monkeypatch, command, fault):
    def cancel(*arguments):
        raise KeyboardInterrupt

    deliver(range(10, 14))
    if fault == 'refused':
        write('x/Annotations/12.xml', '<annotation><obj')
    monkeypatch.setattr(Draft, 'publish', cancel)
    before = read_files('.')
    assert boxes.run(command).status == (2 if fault == 'refused' else 130)
    assert read_files('.') == before


def test_of_two_updates_at_once_the_later_one_steps_back(boxes, monkeypatch):
    write_record = update.write_record

    def let_another_finish(*arguments):
        monkeypatch.setattr(update, 'write_record', write_record)
        deliver(range(12, 14))
        assert boxes.run('update new.py').status == 0
        return write_record(*arguments)

    deliver(range(10, 12))
    monkeypatch.setattr(update, 'write_record', let_another_finish)
    result = boxes.run('update new.py')
    assert result.status == 2 and 'meanwhile' in result.err
    assert count_images() == 14 and len(list(Path('new_labels').glob('v[0-9]*'))) == 1


def test_an_export_with_repeated_boxes_is_repaired(project):
    deliver(range(10))
    for path in Path('x/Annotations').iterdir():
        objects = path.read_text()[len('<annotation>') : -len('</annotation>')]
        write(path, f'<annotation>{objects * 2}</annotation>')
    assert 'overlaps' not in init(project, 'detection')
    assert all(own == exports.objects(n) for n, own in loaded_boxes()['train'].items())
    assert rules(project.check('new.py')) == []


@pytest.mark.slow
def test_a_record_of_schema_1_still_opens(boxes):
    record = json.loads(Path('new_labels/record.json').read_text())
    files = {name: [size, 12345, checksum] for name, (size, checksum) in record['files'].items()}
    for name in ('class_key', 'other_size', 'stray'):
        del record['options'][name]
    write(
        'new_labels/record.json', json.dumps(dict(record, schema=1, files=files, train_labels=''))
    )
    assert rules(boxes.check('new.py')) == []
    deliver(range(10, 12))
    assert rules(boxes.check('new.py')) == ['export-changed']
    assert boxes.run('update new.py').status == 0 and count_images() == 12


def test_dates_do_not_hide_a_change(project):
    def freeze():
        for path in Path('x').rglob('*'):
            os.utime(path, (0, 315532800))

    deliver(range(10))
    freeze()
    init(project, 'detection')
    write('x/Annotations/1.xml', Path('x/Annotations/1.xml').read_text().replace('dog', 'cat'))
    freeze()
    assert rules(project.check('new.py')) == ['export-changed']


def test_a_list_of_classes_counts_where_the_masks_are_read_in_place(project):
    for split, numbers in (('train', range(8)), ('val', range(8, 10))):
        exports.masks(f'x/masks/{split}/{{}}.png', f'x/images/{split}/{{}}.jpg', numbers=numbers)
    write('x/classes.txt', 'background\ncat\ndog')
    init(project, 'segmentation')
    exports.masks('x/masks/train/{}.png', 'x/images/train/{}.jpg', numbers=[20])
    write('x/masks/train/1.png', exports.ids(3))
    assert rules(project.check('new.py')) == []
    write('x/classes.txt', 'background\ndog\ncat')
    assert 'export-changed' in rules(project.check('new.py'))


@pytest.mark.slow
def test_a_copy_knows_its_source_in_a_clone(project, monkeypatch):
    os.mkdir('first')
    monkeypatch.chdir('first')
    scenes(lambda ids: ids * 100)
    project.config('segmentation')
    assert project.run('fix config.py -o fixed.py --convert').status == 0
    shutil.copytree('.', '../clone', copy_function=shutil.copy)
    shutil.rmtree('data')
    monkeypatch.chdir('../clone')
    assert rules(project.check('fixed.py')) == []
    write('data/masks/val/0.png', stripes((0, 200, 100), 160, 120))
    assert rules(project.check('fixed.py')) == ['export-changed']
    assert project.run('fix config.py -o fixed.py --convert --force').status == 0
    assert rules(project.check('fixed.py')) == [] and len(list(Path().glob('fixed*'))) == 2


def test_what_cannot_be_compared_is_listed(project):
    project.coco('train_dataloader = dict(dataset=dict(ann_file="new.json"))')
    assert project.run('convert data/train.json data/new.json --renumber').status == 0
    os.remove('data/train.json')
    assert 'data/train.json is gone' in str(project.check()['not_checked'])


def test_a_job_does_not_wait_for_a_large_source(boxes, monkeypatch):
    monkeypatch.setattr('mmlabelcheck.engine.records._LARGEST_IN_TIME', 10)
    setup = open_project('new.py').setup({}, with_data=True)
    (note,) = source_changes.add_source_changes(setup, Scanner(), seconds=1).not_checked
    assert 'whether 10 files of x changed' in note.text
