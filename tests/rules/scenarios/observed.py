"""Faults that show only when the real pipeline, model or metric runs."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from kit import ONEDL, both, classes, heads, photo, shipped_model, step, stripes, write

from . import fault

UNCHANGED = """
for loader in (_base_.train_dataloader, _base_.val_dataloader):
    loader.dataset.pipeline[0].color_type = 'unchanged'
"""
NO_CROP = '_base_.train_dataloader.dataset.pipeline.pop(2)'
LARGE = (144, 96)


def resized(split, number, width, height):
    photo(f'data/images/{split}/{number}.jpg', width, height)
    write(f'data/masks/{split}/{number}.png', stripes((0, 1, 2), width, height))


def rewrite_photos(change):
    for path in Path('data/images').rglob('*.png'):
        cv2.imwrite(str(path), change(cv2.imread(str(path))))


def four_bands(p, *lines):
    if ONEDL:
        pytest.skip("the fork's preprocessor refuses four means")
    p.seg(both("img_suffix='.png'"), UNCHANGED, *lines, photos='.png')
    rewrite_photos(lambda image: np.dstack([image, image[..., 0]]))


def bands(backbone, means):
    preprocessor = f'data_preprocessor=dict(mean=[99] * {means}, std=[50] * {means})'
    return f'model = dict(backbone=dict(in_channels={backbone}), {preprocessor})'


def own_step(p, body):
    """The lines that put a transform of the user's after LoadAnnotations."""
    imports = p.module(f"""
        import cv2

        @TRANSFORMS.register_module(force=True)
        class Mine:
            def __call__(self, results):
                {body}
                return results
    """)
    return imports, step(2, "type='Mine'")


@fault(
    'batch-fails',
    'error',
    'train/4.png',
    'cannot be stacked',
    'data_preprocessor.size',
    repair='offered',
)
def one_image_is_larger_than_the_padding(p, bad):
    p.seg(NO_CROP if bad else '')
    resized('train', 4, 64, 40)


@fault('batch-fails', 'error', 'val_dataloader.batch_size', '64 x 40', repair='offered')
def val_images_of_two_sizes_in_a_batch(p, bad):
    p.seg(f'val_dataloader = dict(batch_size={1 + bad})')
    resized('val', 1, 64, 40)


@fault('batch-fails', 'error', '4 channels', 'mean has 3', 'color_type')
def four_bands_and_three_means(p, bad):
    four_bands(p, bands(4, 4 - bad))


@fault('model-fails', 'error', 'the backbone takes 3', 'in_channels', deep=True, repair='offered')
def four_bands_and_a_backbone_for_three(p, bad):
    four_bands(p, bands(4 - bad, 4))


@fault(
    'model-fails',
    'error',
    'decode_head.in_channels',
    'in_channels = 8',
    deep=True,
    repair='offered',
)
def head_of_a_wider_backbone(p, bad):
    p.seg(f'model = dict(decode_head=dict(in_channels={16 if bad else 8}))')


@fault('model-fails', 'error', 'last batch', 'drop_last', deep=True, repair='offered')
def last_batch_of_one_under_global_pooling(p, bad):
    sampler = f"sampler=dict(type='DefaultSampler'), drop_last={not bad}"
    p.seg(
        "model = dict(decode_head=dict(type='PSPHead', norm_cfg=dict(type='BN')))",
        f'train_dataloader = dict({sampler})',
        train=5,
    )


@fault(
    'model-fails',
    'error',
    'a validation step',
    '47 x 31',
    'size_divisor',
    deep=True,
    repair='offered',
)
def odd_val_image_in_a_unet(p, bad):
    stages = 'num_stages=2, strides=(1, 1), enc_num_convs=(1, 1), enc_dilations=(1, 1)'
    stages += ', dec_num_convs=(1,), dec_dilations=(1,), downsamples=(True,)'
    padding = None if bad else dict(size_divisor=2)
    p.seg(f"""
        _base_.model.backbone = dict(type='UNet', base_channels=4, {stages})
        _base_.model.decode_head.in_channels = 4
        _base_.model.auxiliary_head.in_channels = 8
        _base_.model.data_preprocessor.test_cfg = {padding}
    """)
    resized('val', 2, 47, 31)


@fault('model-fails', 'error', 'LovaszLoss', 'loss_type', '2 channels', deep=True)
def binary_loss_on_two_channels(p, bad):
    kind = 'binary' if bad else 'multi_class'
    loss = f"loss_decode=dict(type='LovaszLoss', loss_type={kind!r}, reduction='none')"
    p.seg(classes('background', 'crack'), heads(f'num_classes=2, {loss}'), values=(0, 1))


@fault('unknown-argument', 'error', "FCNHead has no argument 'chanels'", repair='offered')
def misspelt_argument_of_a_head(p, bad):
    p.seg(f'model = dict(decode_head=dict({"chanels" if bad else "channels"}=4))')


@fault('model-fails', 'error', 'gt_edge_map', 'GenerateEdge', deep=True)
def head_whose_edges_are_not_made(p, bad):
    p.seg(
        shipped_model('mmseg', 'pidnet/pidnet-s_2xb6-120k_1024x1024-cityscapes.py'),
        '_base_.model.data_preprocessor.size = (64, 64)',
        '_base_.train_dataloader.dataset.pipeline[2].crop_size = (64, 64)',
        'for loss in _base_.model.decode_head.loss_decode:\n    loss.pop("class_weight", None)',
        '' if bad else step(4, "type='GenerateEdge'"),
        size=(64, 64),
    )


@fault('metric-fails', 'error', 'instances', 'ann_file', repair='fix')
def coco_metric_without_any_truth(p, bad):
    p.coco('val_evaluator = dict(ann_file=None)' if bad else '')


@fault('metric-fails', 'error', 'IoUMetric', 'mAcc')
def unknown_score_of_a_metric(p, bad):
    p.seg(f"val_evaluator = dict(iou_metrics=['{'mAcc' if bad else 'mDice'}'])")


@fault('metric-fails', 'error', 'segm', "val_evaluator.metric = 'bbox'", deep=True, operators=True)
def mask_metric_on_a_box_model(p, bad):
    p.coco(f'val_evaluator = dict(metric={["bbox", "segm"] if bad else ["bbox"]})')


@fault('pipeline-fails', 'error', 'MultiImageMixDataset', 'RandomMosaic')
def mosaic_without_its_wrapper(p, bad):
    p.seg(step(2, "type='RandomMosaic', prob=0.01, img_scale=(32, 48)") if bad else '')


@fault('pipeline-fails', 'error', 'Mine', 'train/3.png', 'the smallest image')
def own_step_fails_on_one_small_image(p, bad):
    p.seg(*own_step(p, "results['img'][20, 20]"))
    resized('train', 3, 24, 16 if bad else 24)


@fault('labels-misaligned', 'error', 'RandomFlip', 'before LoadAnnotations', repair='fix')
def flip_before_the_mask_is_loaded(p, bad):
    p.seg(step(2 - bad, "type='RandomFlip', prob=0.1"), size=LARGE)


@fault('labels-misaligned', 'error', 'Resize', 'RandomCrop', repair='fix')
def resize_before_the_mask_is_loaded(p, bad):
    p.seg(step(2 - bad, "type='Resize', scale=(96, 64)"), size=LARGE)


@fault('labels-misaligned', 'error', 'Resize', 'boxes', repair='fix')
def resize_before_the_boxes_are_loaded(p, bad):
    p.coco(step(2 - bad, "type='Resize', scale=(192, 128)"))


@fault('labels-misaligned', 'error', 'Mine', 'its mask')
def own_rare_flip_forgets_the_mask(p, bad):
    keys = ['img'] if bad else ['img', 'gt_seg_map']
    flip = f'{{key: results[key][::-1].copy() for key in {keys}}}'
    p.seg(*own_step(p, f'results.update({flip} if np.random.rand() < 0.05 else {{}})'), size=LARGE)


@fault('labels-misaligned', 'error', 'Mine', 'its instance masks')
def own_flip_forgets_the_instance_masks(p, bad):
    body = "results['img'] = results['img'][:, ::-1].copy(); results['gt_bboxes'].flip_((64, 96))"
    if not bad:
        body += "; results['gt_masks'] = results['gt_masks'].flip()"
    p.coco(*own_step(p, body), '_base_.train_dataloader.dataset.pipeline[1].with_mask = True')


def own_resize(p, interpolation):
    mask = f"cv2.resize(results['gt_seg_map'], (200, 120), interpolation=cv2.{interpolation})"
    return own_step(
        p, f"results.update(img=cv2.resize(results['img'], (200, 120)), gt_seg_map={mask})"
    )


@fault('labels-blended', 'warning', 'Mine', 'between 0 and 2')
def own_resize_interpolates_the_mask(p, bad):
    p.seg(*own_resize(p, 'INTER_LINEAR' if bad else 'INTER_NEAREST'), size=LARGE)


@fault('labels-padded', 'warning', 'Mine', "'background'")
def own_border_trains_as_background(p, bad):
    image = "np.pad(results['img'], ((9, 9), (9, 9), (0, 0)))"
    mask = f"np.pad(results['gt_seg_map'], 9, constant_values={0 if bad else 255})"
    p.seg(*own_step(p, f'results.update(img={image}, gt_seg_map={mask})'), size=LARGE)


@fault('best-score-low', 'error', 'Pad', 'mIoU', 'test_cfg')
def padding_that_nothing_cuts_off(p, bad):
    if bad:
        p.seg(step(1, "type='Pad', size=(96, 64)", 'val'))
    else:
        p.seg('model = dict(data_preprocessor=dict(test_cfg=dict(size=(64, 96))))')


@fault('best-score-low', 'error', 'also moves the true labels', 'mAP', repair='fix')
def true_boxes_are_resized_with_the_image(p, bad):
    p.voc('_base_.val_dataloader.dataset.pipeline[2].scale = (192, 128)' if bad else '')


@fault('bit-depth-lost', 'warning', '15 of 255', 'color_type')
def twelve_bit_images(p, bad):
    whole = UNCHANGED + '    loader.dataset.pipeline[0].to_float32 = True'
    whole += '\n_base_.model.data_preprocessor.update(mean=[2000] * 3, std=[1000] * 3)'
    p.seg(both("img_suffix='.png'"), '' if bad else whole, photos='.png')
    rewrite_photos(lambda image: image.astype(np.uint16) * 16)


@fault('too-many-objects', 'warning', 'max_per_img is 2', '33')
def more_objects_than_detections(p, bad):
    p.coco(f'model = dict(test_cfg=dict(max_per_img={3 - bad}))')


@fault('objects-without-anchor', 'warning', 'anchor_generator', 'min_pos_iou')
def objects_far_smaller_than_the_anchors(p, bad):
    p.coco(
        shipped_model('mmdet', '_base_/models/faster-rcnn_r50_fpn.py'),
        '_base_.model.rpn_head.num_classes = 1',
        f'_base_.model.rpn_head.anchor_generator.scales = [{32 if bad else 6}]',
    )


@fault('old-data-section', 'error', 'train_dataloader.dataset')
def data_section_of_an_older_version(p, bad):
    old = "data = dict(train=dict(data_root='new'), val=dict(data_root='new'))"
    p.seg(old if bad else both("data_root='new'"), root='new')


@fault('label-map-unused', 'error', 'Late', 'get_label_map')
def label_map_that_comes_too_late(p, bad):
    late = """
            def __init__(self, **arguments):
                super().__init__(**arguments)
                self.label_map = {7: 2}
    """
    in_time = """
            def load_data_list(self):
                self.label_map = {7: 2}
                return super().load_data_list()
    """
    imports = p.module(f"""
        from mmseg.datasets import BaseSegDataset

        @DATASETS.register_module(force=True)
        class Late(BaseSegDataset):{late if bad else in_time}
    """)
    p.seg(imports, both("type='Late'"), values=(0, 1, 7))


@fault('voc-names-shown', 'warning', 'aeroplane', 'XMLDataset')
def own_data_in_a_folder_named_voc2007(p, bad):
    kind = 'VOCDataset' if bad else 'XMLDataset'
    p.voc(both(f"type={kind!r}, data_prefix=dict(sub_data_root='VOC2007/')"))
    Path('data/VOC2007').mkdir(exist_ok=True)
    for folder in ('JPEGImages', 'Annotations'):
        Path('data', folder).rename(Path('data/VOC2007', folder))


@fault('classes-differ', 'error', 'joined datasets', 'both train as')
def joined_datasets_with_other_classes(p, bad):
    names = ('fly', 'ant', 'bee') if bad else ('ant', 'bee', 'fly')
    p.coco(root='more', names=names)
    parts = f"[one, dict(one, data_root='more', metainfo=dict(classes={names}))]"
    joined = f"dict(_delete_=True, type='ConcatDataset', datasets={parts}, ignore_keys=['classes'])"
    p.coco('one = _base_.train_dataloader.dataset', f'train_dataloader = dict(dataset={joined})')


@fault('best-score-low', 'error', 'RandomFlip', 'The step is random', repair='fix')
def training_flip_left_in_the_val_pipeline(p, bad):
    p.seg(step(1 + bad, "type='RandomFlip', prob=0.3", 'val'))


@fault('best-score-low', 'warning', 'min_bbox_size=22')
def true_objects_are_below_the_least_size(p, bad):
    p.coco(f'model = dict(test_cfg=dict(min_bbox_size={22 if bad else 2}))')


@fault('metric-fails', 'error', 'save_best', "'mDice'", "'mIoU'")
def checkpoint_waits_for_another_score(p, bad):
    hook = f"dict(type='CheckpointHook', save_best='{'mDice' if bad else 'mIoU'}')"
    p.seg(f'_base_.default_hooks.checkpoint = {hook}')


@fault('model-fails', 'error', 'iou_thresh', 'model.test_cfg', deep=True, operators=True)
def misspelt_nms_behind_a_threshold(p, bad):
    nms = dict(_delete_=True, type='nms', **{'iou_thresh' if bad else 'iou_threshold': 0.5})
    p.coco(f'model = dict(test_cfg=dict(score_thr=0.99, nms={nms}))')


@fault('model-fails', 'error', 'batch_sampler.drop_last', deep=True, repair='offered')
def last_batch_of_one_from_a_batch_sampler(p, bad):
    batcher = f"dict(type='AspectRatioBatchSampler', drop_last={not bad})"
    p.coco(
        f'train_dataloader = dict(batch_size=5, batch_sampler={batcher})',
        '_base_.train_dataloader.dataset.pipeline[2].scale = (32, 32)',
    )


@fault('pipeline-fails', 'error', 'Mine', 'train/4.png')
def own_step_fails_on_one_ordinary_sample(p, bad):
    p.seg(*own_step(p, f"assert not results['img_path'].endswith('{4 if bad else 44}.jpg')"))


@fault('labels-blended', 'error', 'Mine', 'edges of void')
def own_warp_blends_the_mask_with_its_fill(p, bad):
    warp = 'cv2.warpAffine(results[{!r}], np.array([[1, 0.3, 0], [0, 1, 0]]), (144, 96), {})'
    flags = 'cv2.INTER_LINEAR' if bad else 'cv2.INTER_NEAREST'
    mask = warp.format('gt_seg_map', f'flags={flags}, borderValue=255')
    p.seg(
        *own_step(p, f'results.update(img={warp.format("img", "")}, gt_seg_map={mask})'), size=LARGE
    )
