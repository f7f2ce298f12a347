# Masks under data/cracks hold 0 and 1, not 0 and 255. Both classes are named, the head has one
# channel, and its loss is the sigmoid one.
_base_ = ['_pets.py']

cracks = dict(data_root='data/cracks', metainfo=dict(classes=('background', 'crack')))
train_dataloader = dict(dataset=cracks)
val_dataloader = dict(dataset=cracks)
test_dataloader = dict(dataset=cracks)

model = dict(
    backbone=dict(type='ResNetV1c', depth=18, strides=(1, 2, 1, 1), dilations=(1, 1, 2, 4)),
    decode_head=dict(
        type='FCNHead',
        in_index=3,
        in_channels=512,
        channels=128,
        num_classes=2,
        out_channels=1,
        threshold=0.5,
        norm_cfg=dict(type='BN'),
        loss_decode=dict(type='CrossEntropyLoss', use_sigmoid=True),
    ),
)
