"""The habits of a base are adapted to the data."""

import subprocess
import sys
from pathlib import Path

import exports
import pytest
from kit import alarms, shipped_config, write
from mmengine import Config
from results import init, loaded_boxes, loaded_masks

SEGFORMER = 'segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512.py'
MASK2FORMER = 'mask2former/mask2former_r50_8xb2-90k_cityscapes-512x1024.py'


@pytest.mark.parametrize(
    'host, name',
    [
        ('mmseg', SEGFORMER),
        ('mmseg', MASK2FORMER),
        ('mmseg', 'fcn/fcn_r50-d8_4xb4-20k_voc12aug-512x512.py'),  # it joins two datasets
        ('mmseg', 'pidnet/pidnet-s_2xb6-120k_1024x1024-cityscapes.py'),  # it has class weights
        ('mmseg', 'unet/unet-s5-d16_fcn_4xb4-40k_drive-64x64.py'),  # it repeats its dataset
        ('mmdet', 'yolox/yolox_tiny_8xb8-300e_coco.py'),
        ('mmdet', 'cascade_rcnn/cascade-mask-rcnn_r50_fpn_1x_coco.py'),
        ('mmdet', 'pascal_voc/retinanet_r50_fpn_1x_voc0712.py'),
        ('mmdet', 'cityscapes/mask-rcnn_r50_fpn_1x_cityscapes.py'),
    ],
)
@pytest.mark.slow
def test_a_shipped_base(project, host, name):
    exports.coco_of_cvat()
    init(project, shipped_config(host, name))
    assert not alarms(project.check('new.py'))
    assert len((loaded_masks if host == 'mmseg' else loaded_boxes)()['train']) == 8
    assert len(Path('new.py').read_text().splitlines()) < 90
    config = Config.fromfile('new.py')
    assert config.test_dataloader.dataset.ann_file == config.val_dataloader.dataset.ann_file
    assert config.default_hooks.label_sanity.type == 'LabelSanityHook'


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'layout, base, words',
    [
        (exports.voc_of_cvat, 'mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py', 'only a box'),
        (exports.voc_of_cvat, f'mmseg::{SEGFORMER}', 'only a box'),
        (exports.masks_of_cvat, 'detection', 'masks of classes'),
        (exports.coco_of_cvat, 'mmdet::htc/htc_r50_fpn_1x_coco.py', 'semantic masks'),
        (exports.coco_of_cvat, 'mmdet::panoptic_fpn/panoptic-fpn_r50_fpn_1x_coco.py', 'panoptic'),
        (exports.coco_of_cvat, 'mmseg::_base_/models/fcn_r50-d8.py', 'no whole training config'),
        (exports.coco_of_cvat, 'mmseg::nothing.py', 'no .py file'),
    ],
)
def test_what_cannot_be_adapted_is_refused(project, layout, base, words):
    layout()
    assert words in init(project, base, status=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    'layout, model',
    [
        (exports.masks_of_cvat, 'segformer'),
        (exports.voc_of_cvat, 'rtmdet_tiny'),
        (exports.coco_of_cvat, 'rtmdet_tiny'),
    ],
)
def test_without_a_base_it_says_which_it_chose(project, layout, model):
    layout()
    assert model in init(project, None).split('chose')[1].splitlines()[0]


def test_weights_of_as_many_other_classes_are_dropped(project):
    exports.masks_of_roboflow()
    project.config(
        'segmentation',
        'model = dict(auxiliary_head=dict(loss_decode=dict(class_weight=[1, 5, 9])))',
    )
    init(project, 'config.py')
    assert Config.fromfile('new.py').model.auxiliary_head.loss_decode.class_weight is None


def test_names_stay_text(project):
    exports.yolo_of_label_studio()
    names = ('c\'a"t\\\\', '{{_base_.x}} 犬')
    write('x/classes.txt', '\n'.join(names))
    init(project, 'detection')
    assert Config.fromfile('new.py').val_dataloader.dataset.metainfo.classes == names


def test_nothing_is_replaced_or_written_into_the_data(project):
    exports.masks_of_cvat()
    init(project, 'segmentation')
    for output, words in (
        ('new.py', '--force'),
        ('x/new.py', 'outside'),
        ('segmentation.py --force', 'is the base'),
    ):
        result = project.run(f'init x --base segmentation.py -o {output}')
        assert result.status == 2 and words in result.err


@pytest.mark.operators
def test_the_printed_command_trains(project):
    exports.masks_of_cvat()
    command = init(project, 'segmentation').splitlines()[-1].split()
    done = subprocess.run([sys.executable, *command[1:]], capture_output=True, text=True)
    assert done.returncode == 0 and 'mIoU' in done.stdout and '--html report.html' in done.stdout
