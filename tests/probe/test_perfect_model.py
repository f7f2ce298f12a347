import json
import multiprocessing

import numpy as np
import pytest
from kit import rules, step, stripes, write

import mmlabelcheck

# Its scores are the distances of a pixel's brightness from 0, 100 and 200.
ORACLE = """
    import torch
    from mmseg.models import EncoderDecoder

    @MODELS.register_module(force=True)
    class Oracle(EncoderDecoder):
        def encode_decode(self, inputs, batch_img_metas):
            grey = inputs[:, :1] * 50 + 99
            return -(grey - torch.tensor([0, 100, 200]).reshape(1, 3, 1, 1)).abs()
"""


def best(report):
    return {score['metric']: score['value'] for score in report['best_scores']}


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'arguments',
    [
        "type='Pad', size=(96, 32), pad_val=200",
        "type='Pad', size=(56, 32), pad_val=200",
        "type='RandomFlip', prob=1.0",
    ],
)
def test_the_score_is_that_of_a_model_which_reads_the_labels_from_the_image(project, arguments):
    project.seg(project.module(ORACLE), step(1, arguments, 'val'))
    for number in range(3):
        write(f'data/images/val/{number}.jpg', np.dstack([stripes((0, 100, 200))] * 3))
    real = project.runner(**{'model.type': 'Oracle'}).val()['mIoU']
    assert best(project.check())['mIoU'] == pytest.approx(real, abs=2)


def test_detail_that_resizing_loses_is_no_fault(project):
    project.seg(step(1, "type='Resize', scale=(12, 8)", 'val'))
    for number in range(3):
        write(f'data/masks/val/{number}.png', stripes((0, 1, 2) * 7))
    report = project.check()
    assert rules(report) == [] and best(report)['mIoU'] < 60


def test_boxes_and_instance_masks_reach_100(project):
    project.coco(
        "val_evaluator = dict(metric=['bbox', 'segm'])",
        '_base_.val_dataloader.dataset.pipeline[2].scale = (192, 128)',
    )
    assert best(project.check()) == {'bbox_mAP': 100, 'segm_mAP': 100}


def test_voc_metric_reaches_100(project):
    project.voc()
    assert best(project.check()) == {'mAP': 100}


def test_a_flip_of_detection_images_is_not_undone(project):
    project.coco(step(3, "type='RandomFlip', prob=1.0, direction='vertical'", 'val'))
    report = project.check()
    assert rules(report) == ['best-score-low'] and best(report)['bbox_mAP'] < 20


@pytest.mark.slow
@pytest.mark.fresh_worker
def test_voc_metric_in_a_worker_of_a_pool(project):
    """Such a worker may start no process, and VOCMetric starts four."""
    project.voc()
    with multiprocessing.get_context('fork').Pool(1) as pool:
        assert pool.apply(scores_of_the_config) == {'mAP': 100}


def scores_of_the_config():
    return best(mmlabelcheck.check('config.py').to_dict())


UNDOING = """
    from mmseg.models import FCNHead

    @TRANSFORMS.register_module(force=True)
    class Border:
        def __call__(self, results):
            results['img'] = np.pad(results['img'], ((16, 16), (16, 16), (0, 0)))
            return results

    @MODELS.register_module(force=True)
    class Cropping(FCNHead):
        def predict_by_feat(self, scores, metas):
            return super().predict_by_feat(scores[..., 2:-2, 2:-2], metas)
"""


@pytest.mark.parametrize(
    'moves, severities', [("type='Border'", []), ("type='Pad', size=(96, 64)", ['warning'])]
)
def test_own_post_processing_may_undo_a_step(project, moves, severities):
    head = "model = dict(decode_head=dict(type='Cropping'))"
    project.seg(project.module(UNDOING), head, step(1, moves, 'val'))
    report = project.check()
    assert [finding['severity'] for finding in report['findings']] == severities
    assert 'Cropping' in json.dumps(report)
