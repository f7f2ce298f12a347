default_scope = 'mmseg'
data_root = 'data'
num_classes = 3
metainfo = dict(classes=('background', 'leaf', 'stem'))
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations'),
    dict(type='RandomCrop', crop_size=(32, 48)),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PackSegInputs'),
]
train_dataloader = dict(
    batch_size=2,
    sampler=dict(type='InfiniteSampler'),
    dataset=dict(
        type='BaseSegDataset',
        data_root=data_root,
        data_prefix=dict(img_path='images/train', seg_map_path='masks/train'),
        metainfo=metainfo,
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='BaseSegDataset',
        data_root=data_root,
        data_prefix=dict(img_path='images/val', seg_map_path='masks/val'),
        metainfo=metainfo,
        pipeline=[*train_pipeline[:2], train_pipeline[-1]],
    ),
)
val_evaluator = dict(type='IoUMetric')
model = dict(
    type='EncoderDecoder',
    data_preprocessor=dict(type='SegDataPreProcessor', size=(32, 48), mean=[99] * 3, std=[50] * 3),
    backbone=dict(type='ResNet', depth=18, stem_channels=4, base_channels=4),
    decode_head=dict(
        type='FCNHead', in_index=1, in_channels=8, channels=4, num_classes=num_classes
    ),
    auxiliary_head=dict(
        type='FCNHead',
        in_index=0,
        in_channels=4,
        channels=4,
        num_classes=num_classes,
        loss_decode=dict(type='CrossEntropyLoss'),
    ),
    train_cfg=dict(),
    test_cfg=dict(mode='whole'),
)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
train_cfg = dict(type='IterBasedTrainLoop', max_iters=6, val_interval=6)
val_cfg = dict()
default_hooks = dict(checkpoint=None)
randomness = dict(seed=1)
work_dir = 'work'
