"""Settings that look wrong, and with which the host trains and validates."""

import pytest
from kit import classes, heads, rules, shipped_model


@pytest.mark.operators
def test_spare_outputs_of_a_mask_head(project):
    project.coco(
        shipped_model('mmdet', '_base_/models/mask-rcnn_r50_fpn.py'),
        '_base_.model.rpn_head.num_classes = 1',
        '_base_.model.roi_head.mask_head.num_classes = 80',
        '_base_.model.test_cfg.rcnn.score_thr = 0',
        '_base_.train_dataloader.dataset.pipeline[1].with_mask = True',
        "val_evaluator = dict(metric=['bbox', 'segm'])",
    )
    assert [finding['severity'] for finding in project.check()['findings']] == ['warning']
    assert 'coco/segm_mAP' in project.train_and_validate()


def test_sigmoid_weights_with_one_entry_for_each_channel(project):
    loss = "type='CrossEntropyLoss', use_sigmoid=True, class_weight=[[[1.0]], [[2.0]], [[3.0]]]"
    project.seg(heads(f'loss_decode=dict({loss})'))
    assert rules(project.check(deep=True)) == []
    assert 'mIoU' in project.train_and_validate()


@pytest.mark.parametrize('channels', [1, 2])
def test_a_focal_loss_with_one_weight_for_each_channel(project, channels):
    """It runs only on a GPU, so its failure here is no fault of the config."""
    loss = f"loss_decode=dict(type='FocalLoss', class_weight={[2.0] * channels})"
    head = heads(f'num_classes=2, out_channels={channels}, {loss}')
    project.seg(classes('background', 'crack'), head, values=(0, 1))
    assert rules(project.check(deep=True)) == []
