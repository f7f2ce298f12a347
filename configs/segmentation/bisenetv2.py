_base_ = ['_pets.py']

# Five heads, each with a class count of its own.
head = dict(type='FCNHead', num_classes=3, concat_input=False, norm_cfg=dict(type='BN'))
model = dict(
    backbone=dict(type='BiSeNetV2'),
    decode_head=dict(head, in_index=0, in_channels=128, channels=1024, num_convs=1),
    auxiliary_head=[
        dict(head, in_index=1, in_channels=16, channels=16),
        dict(head, in_index=2, in_channels=32, channels=64),
        dict(head, in_index=3, in_channels=64, channels=256),
        dict(head, in_index=4, in_channels=128, channels=1024),
    ],
)
