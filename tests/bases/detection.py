default_scope = 'mmdet'
insects = dict(
    type='CocoDataset',
    data_root='data',
    data_prefix=dict(img='images'),
    metainfo=dict(classes=('ant', 'bee', 'fly')),
    pipeline=[
        dict(type='LoadImageFromFile'),
        dict(type='LoadAnnotations'),
        dict(type='Resize', scale=(96, 64), keep_ratio=True),
        dict(type='PackDetInputs'),
    ],
)
train_dataloader = dict(
    batch_size=2,
    sampler=dict(type='DefaultSampler'),
    dataset=dict(insects, ann_file='train.json', filter_cfg=dict(filter_empty_gt=True)),
)
val_dataloader = dict(
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(insects, ann_file='val.json', test_mode=True),
)
val_evaluator = dict(type='CocoMetric', ann_file='data/val.json')
model = dict(
    type='YOLOV3',
    data_preprocessor=dict(
        type='DetDataPreprocessor', mean=[99] * 3, std=[50] * 3, pad_size_divisor=32
    ),
    backbone=dict(type='ResNet', depth=18, stem_channels=4, base_channels=4, out_indices=(1, 2, 3)),
    neck=dict(type='YOLOV3Neck', num_scales=3, in_channels=[32, 16, 8], out_channels=[4] * 3),
    bbox_head=dict(type='YOLOV3Head', num_classes=3, in_channels=[4] * 3, out_channels=[4] * 3),
    train_cfg=dict(assigner=dict(type='GridAssigner', pos_iou_thr=0.5, neg_iou_thr=0.5)),
    test_cfg=dict(score_thr=0.05, max_per_img=5, nms=dict(type='nms', iou_threshold=0.5)),
)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.0001))
train_cfg = dict(by_epoch=True, max_epochs=1)
val_cfg = dict()
default_hooks = dict(checkpoint=None)
randomness = dict(seed=1)
work_dir = 'work'
