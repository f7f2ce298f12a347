"""An audit without a checkpoint. Each case runs on a random backbone, and on the real weights."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from kit import rules, write
from PIL import Image
from scenes import NAMES, write_backbone, write_config, write_scenes
from trained import edit_masks

import mmlabelcheck

SPLITS = {'train': 24, 'val': 8}


@pytest.fixture(params=['random', pytest.param('real', marks=pytest.mark.weights)])
def audit(request):
    backbone = write_backbone() if request.param == 'random' else None
    return lambda subject='config.py', **options: mmlabelcheck.audit(
        subject, backbone=backbone, **options
    )


def write_project(task, folders=SPLITS, **looks):
    if (
        task != 'masks'
    ):  # A random backbone sees only its own cell, so the objects have to be small.
        looks.setdefault('sides', (18, 20))
    write_scenes(folders, outlines=task == 'instances', **looks)
    write_config(task, dict.fromkeys(folder.split('/')[0] for folder in folders))


def list_likely(report):
    return {(Path(one.image).stem, one.kind, one.given, one.suggested) for one in report.likely}


def exchange(mask):
    return np.array([0, 2, 1, 3])[mask]


def widen(box, factor):
    left, top, side, _ = box
    return [left - side * (factor - 1) / 2, top - side * (factor - 1) / 2, *[side * factor] * 2]


@pytest.mark.slow
def test_wrong_masks_are_the_only_likely_errors(audit):
    write_project('masks')
    clean = audit()
    assert clean.suspects and not (clean.likely or clean.findings or clean.gaps)
    edit_masks('train/005.png', lambda mask: np.where(mask == 1, 2, mask))
    edit_masks('train/009.png', lambda mask: mask * (mask != 3))
    edit_masks('val/002.png', lambda mask: np.roll(mask, 7, 1))
    report = audit(html='audit.html', coco='review.json')
    assert list_likely(report) == {
        ('005', 'wrong-class', 'tile', 'disc'),
        ('009', 'missing', 'background', 'wedge'),
        ('002', 'misplaced', None, None),
    }
    assert repr(report).startswith('3 labels in 3 images are likely to be wrong')
    assert report.to_dict()['likely'] == 3 < len(report.to_dict()['suspects'])


@pytest.mark.slow
@pytest.mark.parametrize('task', ['boxes', 'instances'])
def test_wrong_objects_are_the_only_likely_errors(audit, project, task):
    write_project(task)
    clean = audit()
    assert clean.suspects and not (clean.likely or clean.findings or clean.gaps)
    assert clean.scores['val'].metric == ('AP50' if task == 'boxes' else 'mask AP50')
    with project.edit() as document:
        document['annotations'][3 * 4]['category_id'] = 2
        del document['annotations'][3 * 9 + 2]
    assert list_likely(audit(html='audit.html', coco='review.json')) == {
        ('004', 'wrong-class', 'tile', 'disc'),
        ('009', 'missing', None, 'wedge'),
    }


@pytest.mark.weights
def test_an_image_that_was_skipped_is_a_likely_error(project):
    write_project('boxes', count=9)
    with project.edit() as document:
        del document['annotations'][9 * 4 : 9 * 5]
    assert {one[:2] for one in list_likely(mmlabelcheck.audit('config.py'))} == {('004', 'missing')}


@pytest.mark.weights
def test_a_second_class_on_one_object_is_a_likely_error(project):
    write_project('boxes', sides=(36, 56))
    with project.edit() as document:
        document['annotations'].append(dict(document['annotations'][3 * 4], id=999, category_id=3))
    assert list_likely(mmlabelcheck.audit('config.py')) == {('004', 'wrong-class', 'wedge', 'disc')}


def test_a_loose_box_is_a_likely_error(audit, project):
    write_project('boxes')
    with project.edit() as document:
        inner = [row for row in document['annotations'] if 60 < min(row['bbox'][:2]) < 100]
        inner[0]['bbox'] = widen(inner[0]['bbox'], 1.6)
    (found,) = audit().likely
    assert (found.position, found.kind) == (inner[0]['image_id'] - 1, 'misplaced')
    assert 'times the area' in found.reason


@pytest.mark.slow
def test_a_loose_outline_is_a_likely_error(audit):
    from scipy.ndimage import distance_transform_edt

    write_project('masks')
    edit_masks('train/007.png', lambda m: np.where(distance_transform_edt(m != 1) <= 5, 1, m))
    found = {(name, kind, given) for name, kind, given, _ in list_likely(audit())}
    assert found == {('007', 'misplaced', 'disc')}


@pytest.mark.slow
@pytest.mark.parametrize(
    'pattern, place',
    [
        ('val/*', 'between val and train'),
        ('train/june/*', 'june and the rest of train'),
        ('train/may/01*', '019.jpg and the rest of train'),
    ],
)
def test_exchanged_ids_are_a_finding(audit, pattern, place):
    write_project('masks', {'train/may': 32, 'train/june': 10, 'val': 8})
    edit_masks(pattern, exchange)
    (finding,) = [one for one in audit().findings if one.rule == 'ids-exchanged']
    assert "'disc' and 'tile'" in finding.message and place in finding.message


@pytest.mark.slow
def test_a_bad_delivery_is_a_finding_and_can_be_audited_alone(audit, project):
    write_project('boxes', {'train/may': 30, 'train/june': 10, 'test': 4})
    assert not audit().findings
    with project.edit() as document:
        for row in document['annotations'][3 * 30 :]:
            row['bbox'][0] = abs(row['bbox'][0] - 0.6 * row['bbox'][2])
    whole = audit().to_dict()
    assert rules(whole) == ['folder-scores-low'] and 'june' in whole['findings'][0]['message']
    scores = {Path(one['folder']).name: one['mean'] for one in whole['folders']}
    assert scores['june'] < 40 < 70 < scores['may']
    alone = audit(only='june')
    assert {Path(one.image).parent.name for one in alone.suspects} == {'june'}
    assert alone.to_dict()['coverage'] == {'train': dict(checked=10, total=40)}
    assert audit(split='test').to_dict()['coverage'] == {'test': dict(checked=4, total=4)}


@pytest.mark.slow
@pytest.mark.parametrize('kept', [(), (1, 2)], ids=['no label', 'no wedge'])
def test_a_delivery_that_leaves_out_classes_is_a_finding(audit, project, kept):
    write_project('boxes', {'train/may': 30, 'train/june': 10})
    with project.edit() as document:
        rows = document['annotations']
        rows[90:] = [row for row in rows[90:] if row['category_id'] in kept]
    for report in (audit(), audit(only='june')):
        (finding,) = report.findings
        assert 'june has no label of' in finding.notes[0] and "'wedge'" in finding.notes[0]


@pytest.mark.slow
def test_a_folder_without_the_objects_of_a_class_is_no_finding(audit, project):
    write_project('masks', {'train/june': 10}, count=2)
    write_project('masks', {'train/may': 30})
    report = audit()
    assert report.findings == () and len(report.folders['train']) == 2


@pytest.mark.slow
def test_images_of_16_bits_share_one_scale(audit):
    write_project('masks', count=1)
    for path in Path('data/masks').glob('*/*'):
        label, mask = int(path.stem) % 3 + 1, np.array(Image.open(path))
        noise = np.random.default_rng(int(path.stem)).normal(1000, 30, mask.shape)
        write(path, mask * np.uint8(label))
        write(str(path).replace('masks', 'deep'), (noise + 800.0 * label * mask).astype(np.uint16))
    text = Path('config.py').read_text().replace('images/', 'deep/')
    write('config.py', text.replace("'data_root'", "'img_suffix': '.png', 'data_root'"))
    # Only their brightness tells the classes apart. A scale for each image would hide that.
    assert audit().scores['val'].mean > 0.75


@pytest.mark.slow
def test_objects_that_are_smaller_than_a_cell_give_no_suspects(audit):
    write_project('boxes', size=(336, 252), sides=(5, 8), count=9)
    report = audit()
    assert set(report.blind) == set(NAMES) and report.suspects == []
    assert 'smaller than a cell' in repr(report) and 'no likely error' not in repr(report)


@pytest.mark.slow
def test_a_class_that_no_image_shows_is_not_judged(audit):
    def add_a_patch(mask):
        top, left = np.argwhere(mask[:-16, :-16] == 0)[int(mask.sum()) * 7 % 9000]
        mask[top : top + 16, left : left + 16] = 3
        return mask

    write_project('masks', count=2)
    edit_masks('*/*', add_a_patch)
    report = audit()
    assert list(report.blind) == ['wedge'] and report.gaps and not report.likely


@pytest.mark.slow
def test_small_objects_in_large_images_are_seen_in_tiles(audit, project):
    write_project('boxes', {'train': 12}, size=(700, 520), sides=(24, 32), count=12)
    with project.edit() as document:
        document['annotations'][12 * 5]['category_id'] = 2
    report = audit()
    assert report.tiles == 4 and list_likely(report) == {('005', 'wrong-class', 'tile', 'disc')}


@pytest.mark.slow
@pytest.mark.parametrize('kind', ['coco', 'masks', 'ultralytics'])
def test_an_export_or_another_trainer_needs_no_config_of_mmengine(audit, project, kind):
    write_scenes({'train': 24}, sides=(18, 20))
    edit_masks('train/004.png', lambda mask: np.where(mask == 1, 2, mask))
    with project.edit() as document:
        document['annotations'][3 * 4]['category_id'] = 2
    subject, names = 'data', ('tile', 'disc')
    if kind == 'masks':
        Path('data/train.json').unlink()
        names = 'value 2', 'value 1'
    else:
        shutil.rmtree('data/masks')
    if kind == 'ultralytics':
        write_yolo_labels(json.loads(Path('data/train.json').read_text()))
        text = f'train: images/train\nval: images/train\nnames: {list(NAMES)}\n'
        subject = str(write('data/data.yaml', text))
    first = audit(subject).likely[0]
    assert (Path(first.image).stem, first.given, first.suggested) == ('004', *names)


def write_yolo_labels(document):
    for image in document['images']:
        size, lines = Image.open(f'data/images/{image["file_name"]}').size, []
        for row in document['annotations']:
            left, top, side, _ = row['bbox']
            numbers = np.divide([left + side / 2, top + side / 2, side, side], size * 2)
            if row['image_id'] == image['id']:
                lines.append(' '.join(map(str, [row['category_id'] - 1, *numbers])))
        write(f'data/labels/{image["file_name"][:-4]}.txt', '\n'.join(lines))
