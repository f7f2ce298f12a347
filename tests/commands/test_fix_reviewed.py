"""A review becomes corrected copies. The host then has to load the true labels."""

import json
from pathlib import Path

import numpy as np
import pytest
from kit import both, read_files, rules, with_palette, write
from mmengine import Config
from mmengine.registry import DATASETS, init_default_scope
from PIL import Image
from reviews import make_row, write_rows

from mmlabelcheck.core.review import ImageIndex, spell_fingerprint, take_fingerprint
from mmlabelcheck.formats.review import read_review

IMAGE, SQUARE = 'data/images/train/1.jpg', (4, 4, 14, 12)


def fix(project, rows, status=0):
    write_rows('review.csv', rows)
    before = read_files('data')
    result = project.run('fix config.py -o new.py --reviewed review.csv')
    assert result.status == status, result.out + result.err
    assert read_files('data') == before
    return result.out


def build(config='new.py', steps=0):
    tree = Config.fromfile(config)
    init_default_scope(tree.default_scope)
    dataset = tree.train_dataloader.dataset
    return DATASETS.build(dict(dataset, pipeline=dataset.pipeline[:steps]))


def load_mask(config='new.py'):
    return next(one for one in build(config, 2) if one['img_path'] == IMAGE)['gt_seg_map']


def draw_square(value, offset=0):
    mask = np.zeros(Image.open(IMAGE).size[::-1], np.uint8)
    mask[4:12, 4:14], mask[18:24, 4:30] = value, 2
    return mask + offset


@pytest.mark.mostly_slow
@pytest.mark.parametrize('kind', ['plain', 'palette', 'from one'])
def test_a_region_gets_its_class(project, kind):
    offset = int(kind == 'from one')
    project.seg(both(f'reduce_zero_label={bool(offset)}'), values=np.arange(3) + offset)
    stored = draw_square(2, offset)
    write('data/masks/train/1.png', with_palette(stored) if kind == 'palette' else stored)
    fix(project, [make_row(IMAGE, 'wrong-class', 'stem', (5, 5, 13, 11), correct_class='Leaf')])
    assert np.array_equal(load_mask(), draw_square(1))
    again = project.run('fix new.py -o newer.py --reviewed review.csv')
    assert again.status == 0 and '1 x label corrected before' in again.out
    write('data/masks/train/2.png', stored)
    assert rules(project.check('new.py')) == ['export-changed']


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'kind, given, box, correct',
    [
        ('wrong-class', 'leaf', SQUARE, ''),
        ('wrong-class', 'stem', (4, 18, 12, 24), 'leaf'),
        ('missing', 'background', (20, 2, 28, 10), 'leaf'),
    ],
    ids=['no class', 'a part of a region', 'no outline'],
)
def test_what_is_not_certain_is_ignored_and_listed(project, kind, given, box, correct):
    project.seg()
    write('data/masks/train/1.png', draw_square(1))
    said = fix(
        project, [make_row(IMAGE, kind, given, box, correct_class=correct, note='ask Lab 2')]
    )
    mask, (left, top, right, bottom) = load_mask(), box
    assert (mask[top:bottom, left:right] == 255).all() and (mask == 255).sum() <= 12 * 12
    assert np.array_equal(mask[mask != 255], draw_square(1)[mask != 255])
    assert 'draw this region again (ask Lab 2)' in said


def test_a_region_that_has_changed_since_is_refused(project):
    project.seg()
    fingerprint = spell_fingerprint(take_fingerprint(draw_square(1), 1, SQUARE))
    redrawn = draw_square(1)
    redrawn[4:6, 4:6] = 0
    write('data/masks/train/1.png', redrawn)
    row = make_row(
        IMAGE, 'wrong-class', 'leaf', SQUARE, correct_class='stem', fingerprint=fingerprint
    )
    assert 'has changed since the review' in fix(project, [row], status=1)
    assert not list(Path().glob('new*'))


def load_boxes(config='new.py'):
    dataset = build(config)
    names, infos = dataset.metainfo['classes'], map(dataset.get_data_info, range(len(dataset)))
    return {
        info['img_path']: [(names[one['bbox_label']], [*one['bbox']]) for one in info['instances']]
        for info in infos
    }


@pytest.mark.parametrize('layout', ['coco', 'voc'])
def test_boxes_are_renamed_moved_removed_and_added(project, layout):
    getattr(project, layout)()
    if layout == 'coco':
        with project.edit() as document:
            for row in document['annotations']:
                del row['segmentation']
    truth = load_boxes('config.py')
    images = list(truth)
    (name, box), *_ = truth[images[0]]
    other = next(one for own in truth.values() for one, _ in own if one != name)
    rows = [make_row(images[0], 'wrong-class', name, box, correct_class=other)]
    truth[images[0]][0] = other, box
    rows.append(make_row(images[1], 'spurious', *truth[images[1]].pop(0)))
    rows.append(make_row(images[2], 'misplaced', *truth[images[2]][0], new_box=(2, 3, 20, 21)))
    truth[images[2]][0] = truth[images[2]][0][0], [2, 3, 20, 21]
    rows += [make_row(images[3], 'missing', '', (1, 1, 5, 7), suggested=name)] * 2
    truth[images[3]].append((name, [1, 1, 5, 7]))
    rows.append(make_row(images[4], 'spurious', *truth[images[4]][0], verdict='fine'))
    rows.append(make_row(images[4], 'spurious', name, np.add(truth[images[4]][0][1], [0, 0, 2, 0])))
    rows.append(make_row('elsewhere/0.jpg', 'spurious', name, box))
    said = fix(project, rows, status=1)
    assert load_boxes() == truth
    assert (
        '5 x label corrected before' in project.run('fix new.py -o n2.py --reviewed review.csv').out
    )
    assert [line[:8] for line in said.split('refused:\n')[1].splitlines()[:3]] == [
        '  line 6',
        '  line 8',
        '  line 9',
    ]


@pytest.mark.parametrize('box', [(20, 20, 5, 5), (900, 900, 950, 950)], ids=['inverted', 'outside'])
def test_a_new_box_that_cannot_train_is_refused(project, box):
    project.voc()
    image, (first, *_) = next(iter(load_boxes('config.py').items()))
    rows = [
        make_row(image, 'misplaced', *first, new_box=box),
        make_row(image, 'missing', '', box, suggested=first[0]),
    ]
    assert fix(project, rows, status=1).count('is inverted, empty or outside the image') == 2
    assert not list(Path().glob('new*'))


def test_an_outline_is_left_for_a_person(project):
    project.coco()
    before = json.loads(Path('data/train.json').read_text())
    image, (first, *_) = next(iter(load_boxes('config.py').items()))
    said = fix(project, [make_row(image, 'misplaced', *first, new_box=(2, 3, 20, 21))])
    assert 'draw this object again' in said and load_boxes() == load_boxes('config.py')
    assert before['annotations'][0]['segmentation']


RELEASED = (
    'image,split,kind,score,given,suggested,x1,y1,x2,y2,reason,verdict\r\n'
    'a.jpg,train,missing,0.5,,\'=1,4.4,5.0,44.6,45.0,"Seen, with no label.",wrong\r\n'
    'b.jpg,train,spurious,0.4,cat,,1,2,3,4,Not seen.,\r\n'
)


@pytest.mark.parametrize(
    'content',
    [
        RELEASED.encode('utf-8-sig'),
        RELEASED.replace(',', '\t').encode('utf-16'),
        RELEASED.replace(',', ';').replace('4.', '4,').replace("'", '').encode(),
        b'Review of May\n\n' + RELEASED.replace('wrong', ' WRONG').replace('ver', 'Ver').encode(),
    ],
    ids=['as released', 'Unicode text', 'decimal commas', 'a title and capitals'],
)
def test_a_review_is_read_as_it_is_saved(content):
    (row,) = read_review(str(write('review.csv', content)))
    assert (row.image, row.suggested, row.box, row.verdict) == (
        'a.jpg',
        '=1',
        (4, 5, 45, 45),
        'wrong',
    )


@pytest.mark.parametrize(
    'old, new, message',
    [
        (',wrong', ',yes', "line 2 has the verdict 'yes'"),
        ('4.4', '04. Apr', 'line 2 has'),
        ('verdict', 'result', 'is no review'),
    ],
)
def test_an_unclear_review_is_refused(old, new, message):
    with pytest.raises(ValueError, match=message):
        read_review(str(write('review.csv', RELEASED.replace(old, new))))


def test_an_image_is_found_from_another_folder_but_never_a_namesake():
    index = ImageIndex(['data/train/a.jpg', 'data/val/a.jpg', 'data/val/b.jpg'])
    assert (
        index.find('C:\\clone\\data\\val\\a.jpg') == index.find('../val/a.jpg') == 'data/val/a.jpg'
    )
    assert index.find('a.jpg') is index.find('data/train/b.jpg') is None
