"""The recipe is read back through the hosts' own schedulers and pipelines."""

import json
import math
from pathlib import Path

import exports
import numpy as np
import pytest
from kit import HAS_OPERATORS, photo, rules, shipped_config, write
from mmengine import Config
from results import init

from mmlabelcheck.init.recipe.weights import find_released_weights

RTMDET = shipped_config('mmdet', 'rtmdet/rtmdet_tiny_8xb32-300e_coco.py')
SEGFORMER = shipped_config('mmseg', 'segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512.py')


def run_schedulers(config, per_epoch, steps):
    """The learning rate of each step, as a share of the optimiser's."""
    import torch
    from mmengine.registry import PARAM_SCHEDULERS

    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1)
    arguments = dict(optimizer=optimiser, epoch_length=per_epoch)
    schedulers = [
        PARAM_SCHEDULERS.build(one, default_args=arguments) for one in config.param_scheduler
    ]
    rates = []
    for _ in range(steps):
        rates.append(optimiser.param_groups[0]['lr'])
        optimiser.step()
        for scheduler in schedulers:
            scheduler.step()
    return np.array(rates)


def measure_resizing(config, split, path):
    from mmengine.dataset import Compose
    from mmengine.registry import init_default_scope

    init_default_scope(config.default_scope)
    steps = config[f'{split}_dataloader'].dataset.pipeline
    return Compose(steps[:2])(dict(img_path=path))['scale_factor'][0]


@pytest.mark.slow
def test_a_detector_on_a_small_dataset(project):
    exports.voc('x/{}.xml', 'x/{}.jpg', range(25))
    said = init(project, RTMDET)
    config = Config.fromfile('new.py')
    batch, epochs = config.train_dataloader.batch_size, config.train_cfg.max_epochs
    assert (batch, config.optim_wrapper.optimizer.lr) == (4, 0.004 * math.sqrt(4 / 256))
    rates = run_schedulers(config, 5, 5 * epochs)
    assert (
        len(rates) == 1000
        and rates[0] < 0.01
        and rates[100] == pytest.approx(1)
        and rates[-1] < 0.06
    )
    assert config.custom_hooks[1].switch_epoch == round(epochs * 280 / 300)
    assert config.default_hooks.checkpoint.save_best == 'coco/bbox_mAP'
    assert 'rtmdet_tiny_8xb32-300e_coco' in config.load_from and config.load_from in said


def test_it_says_so_if_this_mmcv_cannot_train(project):
    exports.voc_of_cvat()
    assert ('only mmcv-lite is here' in init(project, 'detection')) == (not HAS_OPERATORS)


@pytest.mark.slow
def test_the_schedule_of_the_base_can_be_kept_and_is_then_warned_of(project):
    exports.voc_of_cvat()
    init(project, RTMDET, '--keep-schedule')
    config = Config.fromfile('new.py')
    assert (config.train_dataloader.batch_size, config.load_from) == (32, None)
    assert rules(project.check('new.py')) == ['warm-up-too-long']


@pytest.mark.slow
def test_small_boxes_in_large_photos_get_a_larger_input(project):
    exports.coco('x/all.json', range(10), 'x/{}.jpg', '{}.jpg')
    document = json.loads(Path('x/all.json').read_text())
    for image in document['images']:
        image.update(width=2560, height=64)
        photo(f'x/{image["file_name"]}', 2560, 64)
    write('x/all.json', json.dumps(document))
    assert '2 times as large' in init(project, RTMDET)
    config = Config.fromfile('new.py')
    assert measure_resizing(config, 'val', 'x/0.jpg') == 0.5
    assert config.train_dataloader.dataset.pipeline[2].img_scale == (1280, 1280)
    assert config.custom_hooks[1].switch_pipeline[3].crop_size == (1280, 1280)


@pytest.mark.slow
def test_small_regions_get_a_larger_scale_and_the_same_crop(project):
    mask = np.zeros((600, 6144), np.uint8)
    mask[20:30, 40:50] = 1
    for number in range(3):
        write(f'x/images/{number}.jpg', np.full((600, 6144, 3), 60 * number, np.uint8))
        write(f'x/masks/{number}.png', mask)
    assert 'in a sample of 2 masks' in init(project, SEGFORMER)
    config = Config.fromfile('new.py')
    assert measure_resizing(config, 'val', 'x/images/0.jpg') == 1
    assert config.model.test_cfg.mode == 'slide'
    assert config.train_dataloader.dataset.pipeline[3].crop_size == (512, 512)
    # An epoch is one step, and 14 crops cover an image. So 100 passes take 1,406 steps.
    assert config.train_cfg.max_iters == 1500
    assert config.default_hooks.checkpoint.save_best == 'mIoU'


@pytest.mark.parametrize(
    'host, config, start',
    [
        ('mmseg', 'pspnet/pspnet_r50b-d32_4xb2-80k_cityscapes-512x1024.py', 'pspnet_r50b-d32_'),
        ('mmseg', 'deeplabv3plus/deeplabv3plus_r50-d8_4xb4-40k_pascal-context-480x480.py', None),
        ('mmdet', 'objects365/retinanet_r50_fpn_1x_objects365v2.py', 'retinanet_r50_fpn_1x_obj'),
    ],
)
def test_a_fault_of_the_model_index_gives_no_wrong_weights(host, config, start):
    weights = find_released_weights(shipped_config(host, config))
    assert Path(weights).name.startswith(start) if start else weights is None
