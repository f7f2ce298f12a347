"""What `audit` refuses, and the files that it writes."""

import json
from pathlib import Path

import numpy as np
import pytest
import trained
from kit import classes, write
from PIL import Image
from reviews import read_rows
from trained import CHECKPOINT, edit_masks, exchange

import mmlabelcheck

AUDIT = f'audit config.py {CHECKPOINT}'
ODD_NAMES = ('background', '=1+1', '</script><b>"é",葉')


@pytest.fixture
def odd_names(segmentor):
    segmentor.config('segmentation', trained.SEGMENTOR, classes(*ODD_NAMES))
    edit_masks('train/5.png', exchange)
    edit_masks('val/2.png', lambda mask: mask * (mask != 1))
    return segmentor


@pytest.mark.parametrize(
    'change, words',
    [
        ('model.decode_head.channels=16', 'of model.decode_head differ'),
        ('model.backbone.depth=34', 'backbone.layer1.2.conv1.weight is not in the file'),
        ('model.decode_head.type=Nothing', 'Nothing'),
        ('val_dataloader=None', 'has no val_dataloader'),
        ('val_dataloader.dataset.seg_map_suffix=.no', 'cannot predict the images'),
    ],
)
def test_a_config_that_does_not_suit_is_refused(segmentor, change, words):
    result = segmentor.run(f'{AUDIT} --cfg-options {change}')
    assert result.status == 2 and words in result.err and 'Traceback' not in result.err


def test_the_auxiliary_head_need_not_fit(segmentor):
    assert segmentor.run(f'{AUDIT} --cfg-options model.auxiliary_head.channels=6').status == 0


@pytest.mark.parametrize(
    'words, message',
    [
        ('config.py nothing.pth', 'is not a file'),
        (f'{CHECKPOINT} config.py', 'the config comes first'),
        (f'config.py {CHECKPOINT} --html base.py', 'choose a new name'),
        ('config.py config.py', 'is no checkpoint'),
        (f'config.py {CHECKPOINT} --device toaster', "'toaster' cannot be used"),
        (f'config.py {CHECKPOINT} --coco base.py', 'choose a new name'),
        (f'config.py {CHECKPOINT} --csv data', 'a file name of their own'),
    ],
)
def test_bad_arguments_are_refused(segmentor, words, message):
    result = segmentor.run(f'audit {words}')
    assert result.status == 2 and message in result.err


def test_an_unreadable_image_is_a_gap_and_the_rest_is_audited(segmentor):
    write('data/images/train/3.jpg', b'nothing')
    result = segmentor.run(AUDIT)
    assert result.status == 1 and 'error[unreadable-files]' in result.out and '3.jpg' in result.out
    assert 'train 23 of 24' in result.out


TEST_SPLIT = """
    test_dataloader = dict(dataset={
        **_base_.val_dataloader.dataset,
        'data_prefix': dict(img_path='images/test', seg_map_path='masks/test')})
"""
FAILING_HEAD = """
    from mmseg.models import FCNHead

    @MODELS.register_module(force=True)
    class Failing(FCNHead):
        has_failed = False

        def predict(self, inputs, metas, config):
            self.has_failed |= {condition}
            if self.has_failed:
                raise RuntimeError({message!r})
            return super().predict(inputs, metas, config)
"""


def test_the_results_are_kept_when_the_device_fails_for_good(segmentor):
    trained.write_squares(splits={'test': 4})
    condition = "metas[0]['img_path'].endswith('test/2.jpg')"
    head = FAILING_HEAD.format(condition=condition, message='CUDA error: an illegal memory access')
    lines = segmentor.module(head), "_base_.model.decode_head.type = 'Failing'"
    segmentor.config('segmentation', trained.SEGMENTOR, *lines, TEST_SPLIT)
    edit_masks('train/11.png', exchange)
    options = dict(split=['train', 'test'], html='audit.html', coco='review.json')
    report = mmlabelcheck.audit('config.py', CHECKPOINT, **options).to_dict()
    assert report['gaps'] and 'illegal memory access' in str(report['not_checked'])
    assert '11.jpg' in report['suspects'][0]['image'] and '11.jpg' in Path('audit.html').read_text()


def test_a_lack_of_memory_leads_to_another_device(segmentor):
    head = FAILING_HEAD.format(
        condition=True, message='CUDA out of memory. Tried to allocate 2 GiB'
    )
    lines = segmentor.module(head), "_base_.model.decode_head.type = 'Failing'"
    segmentor.config('segmentation', trained.SEGMENTOR, *lines)
    result = segmentor.run(AUDIT)
    assert result.status == 2 and '--device' in result.err and '--deep' not in result.err


def test_the_test_split_and_one_file_can_be_chosen(segmentor):
    trained.write_squares(splits={'test': 4})
    segmentor.config('segmentation', trained.SEGMENTOR, TEST_SPLIT)
    report = mmlabelcheck.audit('config.py', CHECKPOINT, split='test', only='2.*').to_dict()
    assert report['coverage'] == {'test': dict(checked=1, total=4)}
    assert {Path(one['image']).name for one in report['suspects']} == {'2.jpg'}


def test_weights_that_have_diverged_are_refused(segmentor):
    import torch

    state = trained.load_state()
    state['backbone.conv1.weight'][0] = float('nan')
    torch.save(dict(state_dict=state), CHECKPOINT)
    write('work/last_checkpoint', CHECKPOINT)
    result = segmentor.run('audit config.py work/last_checkpoint')
    assert result.status == 2 and 'has NaN in backbone.conv1.weight' in result.err


def test_a_sample_is_stated(segmentor):
    assert 'train 10 of 24, val all 8' in segmentor.run(f'{AUDIT} --max-samples 10').out


def test_the_table_keeps_names_as_text_and_a_review_is_never_replaced(odd_names):
    assert odd_names.run(f'{AUDIT} --csv review.csv').status == 0
    names = {
        row[column] for row in read_rows('review.csv')[:3] for column in ('given', 'suggested')
    }
    assert names == {'background', "'=1+1", ODD_NAMES[2]}
    assert odd_names.run(f'{AUDIT} --csv review.csv').status == 0
    reviewed = write('review.csv', Path('review.csv').read_bytes().replace(b'.,,', b'.,fine,', 1))
    assert odd_names.run(f'{AUDIT} --csv review.csv').status == 2
    assert b'fine' in reviewed.read_bytes()


def test_the_coco_file_has_the_masks_and_the_suggestions(segmentor):
    from pycocotools.coco import COCO

    edit_masks('train/5.png', exchange)
    for _ in range(2):
        assert segmentor.run(f'{AUDIT} --coco review.json --top 2').status == 0
    coco = COCO('review.json')
    (image,) = coco.imgs.values()
    assert image['file_name'] == '5.jpg'
    by_name = {coco.cats[row['category_id']]['name']: row for row in coco.anns.values()}
    stored = np.array(Image.open('data/masks/train/5.png'))
    for label, name in enumerate(('background', 'leaf', 'stem')):
        own = coco.loadAnns(coco.getAnnIds(catIds=coco.getCatIds([name])))
        assert np.array_equal(np.any([*map(coco.annToMask, own)], 0), stored == label)
    assert all(isinstance(row['segmentation'], list) for row in coco.anns.values())
    assert by_name['suggested: leaf']['bbox'] == pytest.approx(by_name['stem']['bbox'], abs=4)


@pytest.mark.operators
def test_the_coco_file_has_the_boxes_as_they_are_stored(detector):
    detector.change(count=1, category_id=lambda old: old % 3 + 1)
    assert detector.run(f'{AUDIT} --coco review.json --html audit.html --top 1').status == 0
    *labels, suggestion = json.loads(Path('review.json').read_text())['annotations']
    stored = json.loads(Path('data/train.json').read_text())['annotations'][:3]
    keys = 'bbox', 'segmentation', 'category_id'
    assert [[row[k] for k in keys] for row in labels] == [[row[k] for k in keys] for row in stored]
    assert suggestion['category_id'] == 4
