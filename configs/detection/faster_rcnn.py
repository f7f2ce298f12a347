_base_ = ['_pets.py']

strides = [4, 8, 16, 32, 64]


def matching(positive, negative, samples, fraction, add_truth):
    return dict(
        assigner=dict(
            type='MaxIoUAssigner', pos_iou_thr=positive, neg_iou_thr=negative, min_pos_iou=negative
        ),
        sampler=dict(
            type='RandomSampler', num=samples, pos_fraction=fraction, add_gt_as_proposals=add_truth
        ),
        pos_weight=-1,
    )


def proposals(before_nms):
    return dict(
        nms_pre=before_nms,
        max_per_img=1000,
        min_bbox_size=0,
        nms=dict(type='nms', iou_threshold=0.7),
    )


model = dict(
    type='FasterRCNN',
    backbone=dict(
        type='ResNet',
        depth=50,
        frozen_stages=1,
        init_cfg=dict(type='Pretrained', checkpoint='torchvision://resnet50'),
    ),
    neck=dict(type='FPN', in_channels=[256, 512, 1024, 2048], out_channels=256, num_outs=5),
    # The RPN tells objects from background, so only the RoI head counts the classes.
    rpn_head=dict(
        type='RPNHead',
        in_channels=256,
        anchor_generator=dict(
            type='AnchorGenerator', scales=[8], ratios=[0.5, 1.0, 2.0], strides=strides
        ),
    ),
    roi_head=dict(
        type='StandardRoIHead',
        bbox_roi_extractor=dict(
            type='SingleRoIExtractor',
            roi_layer=dict(type='RoIAlign', output_size=7, sampling_ratio=0),
            out_channels=256,
            featmap_strides=strides[:4],
        ),
        bbox_head=dict(type='Shared2FCBBoxHead', num_classes=3, in_channels=256, roi_feat_size=7),
    ),
    train_cfg=dict(
        rpn=dict(matching(0.7, 0.3, 256, 0.5, add_truth=False), allowed_border=-1),
        rpn_proposal=proposals(2000),
        rcnn=matching(0.5, 0.5, 512, 0.25, add_truth=True),
    ),
    test_cfg=dict(
        rpn=proposals(1000),
        rcnn=dict(score_thr=0.05, nms=dict(type='nms', iou_threshold=0.5), max_per_img=100),
    ),
)
