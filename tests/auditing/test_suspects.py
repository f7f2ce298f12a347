"""Labels that were damaged on purpose come first."""

import json
from pathlib import Path

import numpy as np
import pytest
import trained
from kit import alarms, shipped_model, write
from trained import CHECKPOINT, edit_masks, exchange

import mmlabelcheck
from mmlabelcheck.auditing.labels.regions import find_offset


def audit(**options):
    return mmlabelcheck.audit('config.py', CHECKPOINT, **options).to_dict()


def paint_a_stem(mask):
    top = 0 if not mask[:8, 16:26].any() else 24
    mask[top : top + 8, 16:26] = 2
    return mask


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'damage, kinds, names',
    [
        (exchange, {'wrong-class'}, {'leaf', 'stem'}),
        (lambda mask: mask * (mask != 1), {'missing'}, {'background', 'leaf'}),
        (paint_a_stem, {'spurious', 'misplaced'}, {'background', 'stem'}),
        (lambda mask: np.roll(mask, 4, 1), {'misplaced'}, None),
    ],
)
@pytest.mark.parametrize('split', ['train', 'val'])
def test_a_damaged_mask_comes_first(segmentor, split, damage, kinds, names):
    edit_masks(f'{split}/5.png', damage)
    report = audit()
    first = report['suspects'][0]
    assert (Path(first['image']).stem, first['split']) == ('5', split) and first['kind'] in kinds
    assert names in (None, {first['given'], first['suggested']})
    assert alarms(report) == []


@pytest.mark.slow
def test_a_mistake_in_many_training_masks_does_not_pass_as_usual(project):
    trained.write_squares()
    edit_masks('train/[1-4].png', exchange)
    trained.train(project)
    images = dict.fromkeys(Path(one['image']).stem for one in audit()['suspects'])
    assert sorted(list(images)[:4]) == ['1', '2', '3', '4']


def test_a_mistake_at_the_edge_is_not_taken_for_a_move():
    given, predicted = np.zeros((2, 96, 128), int)
    given[70:90, 100:122], predicted[70:90, 100:122] = 1, 2
    assert find_offset(given, predicted).gain == 0
    moved = find_offset(np.roll(given, (-3, -4), (0, 1)), given)
    assert moved[:2] == (4, 3) and moved.gain > 0.5


def test_a_healthy_run_has_no_finding_and_still_a_ranking(segmentor):
    report = audit()
    assert report['findings'] == [] and report['gaps'] == []
    assert len({one['image'] for one in report['suspects']}) >= 32 / 4
    scores = [one['score'] for one in report['suspects']]
    assert scores == sorted(scores, reverse=True) and 0 <= scores[-1] <= scores[0] < 0.6


def test_the_score_of_val_is_that_of_the_host(segmentor):
    runner = segmentor.runner()
    runner.model.load_state_dict(trained.load_state())
    assert audit()['scores']['val']['mean'] == pytest.approx(runner.val()['mIoU'], abs=0.01)


@pytest.mark.slow
def test_a_class_that_was_never_learned_gives_no_suspects(project):
    def add_a_speck(mask):
        top, left = np.argwhere(mask == 0)[mask.argmax() % 200 * 3]
        mask[top : top + 3, left : left + 3] = 2
        return mask

    trained.write_squares(values=(1,))
    edit_masks('*/*', add_a_speck)
    trained.train(project)
    report = audit()
    assert report['suspects']
    assert not [one for one in report['suspects'] if 'stem' in (one['given'], one['suggested'])]


@pytest.mark.slow
def test_one_channel_and_a_resized_val_image(project):
    trained.write_squares(values=(1,))
    trained.train(
        project,
        """
        for split in ('train', 'val'):
            _base_[f'{split}_dataloader'].dataset.metainfo = dict(classes=('background', 'leaf'))
        for name in ('decode_head', 'auxiliary_head'):
            _base_.model[name].update(num_classes=2, out_channels=1, threshold=0.5,
                loss_decode=dict(type='CrossEntropyLoss', use_sigmoid=True))
        _base_.val_dataloader.dataset.pipeline.insert(1, dict(type='Resize', scale=(54, 36)))
        """,
    )
    edit_masks('train/7.png', np.zeros_like)
    first = audit()['suspects'][0]
    assert (Path(first['image']).stem, first['kind'], first['suggested']) == (
        '7',
        'missing',
        'leaf',
    )


def move(row):
    row['bbox'][1] += 20 if row['bbox'][1] < 40 else -20


@pytest.mark.operators
@pytest.mark.parametrize(
    'damage, kind',
    [
        (lambda row: row.update(category_id=row['category_id'] % 3 + 1), 'wrong-class'),
        (lambda row: row.update(image_id=-1), 'missing'),
        (move, 'misplaced'),
    ],
)
def test_a_damaged_box_comes_first(detector, damage, kind):
    with detector.edit() as document:
        row = document['annotations'][16]
        true_name, (x, y, _, _) = ('ant', 'bee', 'fly')[row['category_id'] - 1], row['bbox']
        damage(row)
    report = audit()
    first = report['suspects'][0]
    assert (Path(first['image']).stem, first['kind']) == ('train5', kind)
    assert first['suggested'] == true_name and alarms(report) == []
    assert first['suggested_box'] == pytest.approx([x, y, x + 44, y + 44], abs=9)


@pytest.mark.operators
def test_a_box_on_nothing_is_spurious_and_a_crowd_is_not_missing(detector):
    with detector.edit() as document:
        row = document['annotations'][0]
        free = 0 if row['bbox'][1] > 42 else 98
        document['annotations'].append(dict(row, id=999, bbox=[10, free, 30, 30]))
        document['annotations'][30]['iscrowd'] = 1
    first, *others = audit()['suspects']
    assert (Path(first['image']).stem, first['kind']) == ('train0', 'spurious')
    assert not [one for one in others if one['kind'] == 'missing' and one['score'] > 0.4]


@pytest.mark.operators
def test_wrappers_and_their_pipelines_are_left_out(detector):
    plain = audit()
    wrap = """
_base_.train_dataloader.dataset = dict(type='RepeatDataset', times=3, dataset=dict(
    type='MultiImageMixDataset',
    pipeline=[dict(type='Mosaic', img_scale=(48, 32)), dict(type='PackDetInputs')],
    dataset={**_base_.train_dataloader.dataset, 'pipeline': _base_.insects.pipeline[:2]}))
"""
    write('config.py', Path('config.py').read_text() + wrap)
    assert audit()['suspects'] == plain['suspects']


@pytest.mark.operators
@pytest.mark.slow
@pytest.mark.parametrize(
    'host, name',
    [
        ('mmdet', 'mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py'),
        ('mmdet', 'detr/detr_r18_8xb2-500e_coco.py'),
        ('mmseg', 'mask2former/mask2former_r50_8xb2-90k_cityscapes-512x1024.py'),
    ],
)
def test_shipped_models_can_be_audited(project, host, name):
    line = shipped_model(host, name).replace("'score_thr': 0.", "'score_thr': 0.000")
    if host == 'mmdet':
        masks = '_base_.train_dataloader.dataset.pipeline[1].with_mask = True'
        project.coco(line, masks)
    else:
        project.seg(line, '_base_.model.decode_head.loss_cls.class_weight = [1.0] * 4')
    project.runner().save_checkpoint('work', 'trained.pth', save_optimizer=False)
    report = audit(html='audit.html', coco='review.json')
    assert [note for note in report['not_checked'] if 'has not learned' not in note] == []
    assert report['coverage']['train'] == dict(checked=6, total=6)
    assert json.loads(Path('review.json').read_text())['categories']


@pytest.mark.slow
@pytest.mark.parametrize(
    'model', ['segmentor', pytest.param('detector', marks=pytest.mark.operators)]
)
def test_two_ranks_under_torchrun_give_the_result_of_one_process(request, model):
    request.getfixturevalue(model)
    done = trained.run_two_ranks('audit', 'config.py', CHECKPOINT, '--format', 'json')
    shared, alone = json.loads(done.stdout), audit()
    assert shared['coverage'] == alone['coverage']
    for split, scores in alone['scores'].items():
        assert shared['scores'][split]['confusion'] == scores['confusion']
    found, expected = ({(s['image'], s['kind']) for s in r['suspects']} for r in (shared, alone))
    assert found == expected and found
