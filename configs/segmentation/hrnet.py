_base_ = ['_pets.py']

widths = (18, 36, 72, 144)


def stage(modules, branches):
    return dict(
        num_modules=modules,
        num_branches=branches,
        block='BASIC',
        num_blocks=(4,) * branches,
        num_channels=widths[:branches],
    )


model = dict(
    backbone=dict(
        type='HRNet',
        extra=dict(
            stage1=dict(stage(1, 1), block='BOTTLENECK', num_channels=(64,)),
            stage2=stage(1, 2),
            stage3=stage(4, 3),
            stage4=stage(3, 4),
        ),
    ),
    decode_head=dict(
        type='FCNHead',
        num_classes=3,
        in_index=(0, 1, 2, 3),
        in_channels=widths,
        input_transform='resize_concat',
        channels=sum(widths),
        kernel_size=1,
        num_convs=1,
        concat_input=False,
        norm_cfg=dict(type='BN'),
    ),
)
