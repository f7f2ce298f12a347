import warnings
from pathlib import Path

import numpy as np
import pytest
from kit import both, heads, step, stripes, write

import mmlabelcheck
from mmlabelcheck import CheckLabelRange, LabelCheckError

CHECK = "type='CheckLabelRange'"


def dataset(project, split='train', scope='mmseg'):
    from mmengine import Config
    from mmengine.registry import DATASETS, init_default_scope

    init_default_scope(scope)
    return DATASETS.build(Config.fromfile('config.py')[f'{split}_dataloader'].dataset)


@pytest.mark.parametrize(
    'start', [None, 'fork', pytest.param('spawn', marks=pytest.mark.operators)]
)
def test_error_arrives_whole(project, start):
    workers = f'_base_.train_dataloader.update(num_workers=1, multiprocessing_context={start!r})'
    project.seg(
        step(2, CHECK), both('reduce_zero_label=True'), workers if start else '', values=range(4)
    )
    write('data/masks/train/2.png', stripes((0, 1, 9)))
    with pytest.raises(LabelCheckError) as stop:
        project.train()
    for words in ('train/2.png', 'stored as 9, trained as 8: 384 pixels', '0..2', 'likely cause'):
        assert words in str(stop.value)


@pytest.mark.slow
def test_takes_the_ignore_value_of_the_heads(project):
    lines = step(2, CHECK), step(2, CHECK, 'val'), heads('ignore_index=7')
    project.seg(*lines, 'train_dataloader = dict(num_workers=1)', values=(0, 1, 2, 7))
    assert len(project.train()) == 6
    write('data/masks/train/2.png', stripes((0, 255)))
    with pytest.raises(
        LabelCheckError, match='255 marks void or padding, but the ignore value is 7'
    ):
        project.train()


def test_under_wrappers(project):
    mixed = """
        inner = _base_.train_dataloader.dataset
        last = inner.pipeline.pop()
        train_dataloader = dict(dataset=dict(
            _delete_=True, type='MultiImageMixDataset',
            pipeline=[dict(type='CheckLabelRange'), last],
            dataset=dict(type='ConcatDataset', datasets=[inner, inner])))
    """
    project.seg(mixed, values=(1, 2, 3))
    with pytest.raises(LabelCheckError, match='set reduce_zero_label=True'):
        project.train()


def test_inside_test_time_augmentation(project):
    project.seg("""_base_.val_dataloader.dataset.pipeline = [
        dict(type='LoadImageFromFile'),
        dict(type='TestTimeAug', transforms=[
            [dict(type='RandomFlip', prob=0.), dict(type='RandomFlip', prob=1.)],
            [dict(type='LoadAnnotations')], [dict(type='CheckLabelRange')],
            [dict(type='PackSegInputs')]])]""")
    write('data/masks/val/1.png', stripes((0, 5)))
    views = dataset(project, 'val')
    assert len(views[0]['inputs']) == 2
    with pytest.raises(LabelCheckError, match='val/1.png'):
        views[1]


def test_warns_once_per_file_across_workers_and_epochs(project):
    project.seg(
        step(2, CHECK + ", on_error='ignore'"),
        "train_dataloader = dict(num_workers=2, sampler=dict(type='DefaultSampler'))",
        'train_cfg = dict(_delete_=True, by_epoch=True, max_epochs=3)',
    )
    write('data/masks/train/2.png', stripes((0, 9)))
    assert len(project.train()) == 9
    assert next(Path('work').glob('*/*.log')).read_text().count('train/2.png') == 1


@pytest.mark.parametrize(
    'action, void, expected', [('warn', 255, 9), ('ignore', 255, 255), ('ignore', -100, -100)]
)
def test_what_becomes_of_bad_pixels(action, void, expected):
    check = CheckLabelRange(num_classes=3, ignore_index=void, on_error=action)
    with pytest.warns(UserWarning, match='label 9'):
        result = check({'gt_seg_map': np.array([[0, 2, 9]], np.uint8)})
    assert result['gt_seg_map'].tolist() == [[0, 2, expected]]


def test_says_when_it_cannot_learn_the_classes():
    with pytest.warns(UserWarning, match='cannot learn the number of classes'):
        CheckLabelRange()({'gt_seg_map': stripes((0, 9))})


def test_inference_samples_pass_in_silence():
    sample = {'img': np.zeros((4, 4, 3)), 'img_path': 'a.jpg'}
    with warnings.catch_warnings():
        warnings.simplefilter('error')
        assert CheckLabelRange()(sample) is sample


def test_reports_standing_before_the_loader(project):
    project.seg(step(1, CHECK))
    with pytest.raises(LabelCheckError, match='before LoadAnnotations'):
        dataset(project)[0]


def test_after_packing(project):
    project.seg(step(9, CHECK), values=(0, 1, 9))
    with pytest.raises(LabelCheckError, match='label 9'):
        dataset(project)[0]


def test_colour_mask(project):
    project.seg(step(2, CHECK), save=lambda mask: np.dstack([mask] * 3))
    with pytest.raises(LabelCheckError, match='3 channels'):
        dataset(project)[0]


@pytest.mark.parametrize(
    'options', [{'on_error': 'skip'}, {'num_classes': 0}, {'ignore_index': '255'}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mmlabelcheck.CheckLabelRange(**options)


def test_detection_label_beyond_the_head(project):
    project.coco(step(2, CHECK), 'model = dict(bbox_head=dict(num_classes=2))')
    with pytest.raises(LabelCheckError, match=r'label 2 \(1 box\)'):
        project.train()


@pytest.mark.parametrize('position', [3, 9])
def test_box_that_an_augmentation_emptied(project, position):
    project.voc(step(position, CHECK))
    project.xml('train1', [('ant', (120, 5, 150, 40)), ('bee', (5, 5, 30, 30))])
    with pytest.raises(LabelCheckError, match=r'(?s)train1.jpg.*is empty.*FilterAnnotations'):
        dataset(project, scope='mmdet')[1]


@pytest.mark.parametrize(
    'lines',
    [
        [step(3, CHECK + ", on_error='ignore'")],
        [step(9, CHECK + ", on_error='ignore'")],
        [step(3, "type='FilterAnnotations'"), step(3, CHECK)],
    ],
)
def test_empty_box_that_does_not_reach_the_model(project, lines):
    project.voc(*lines)
    project.xml('train1', [('ant', (120, 5, 150, 40)), ('bee', (5, 5, 30, 30))])
    assert dataset(project, scope='mmdet')[1]['data_samples'].gt_instances.labels.tolist() == [1]


def test_rotated_boxes_get_only_the_label_check():
    sample = {'gt_bboxes': np.array([[50, 50, 10, 5, 0.3]]), 'gt_bboxes_labels': np.array([2])}
    assert CheckLabelRange(num_classes=3)(sample) is sample
    with pytest.raises(LabelCheckError, match='label 2'):
        CheckLabelRange(num_classes=2)(sample)


def test_semantic_map_of_a_detector_is_not_held_to_the_box_classes(project):
    project.coco(
        step(2, CHECK),
        "_base_.train_dataloader.dataset.data_prefix.seg = 'maps'",
        '_base_.train_dataloader.dataset.pipeline[1].with_seg = True',
    )
    write('data/maps/train0.png', stripes((0, 150), 96, 64))
    with pytest.warns(UserWarning, match='masks are not checked'):
        dataset(project, scope='mmdet')[0]
