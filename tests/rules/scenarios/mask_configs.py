from pathlib import Path

from kit import ONEDL, both, classes, heads, shipped_model, step, write

from . import fault

TWO = classes('background', 'crack')
WRAPPED = """
inner = _base_.train_dataloader.dataset
train_dataloader = dict(dataset=dict(_delete_=True, type='RepeatDataset', times=2, {}))
"""
NO_NAMES = (
    "del _base_.train_dataloader.dataset['metainfo'], _base_.val_dataloader.dataset['metainfo']"
)
WEIGHTED = "loss_decode=dict(type='CrossEntropyLoss', class_weight={}, {})"


def weighted(weights, more=''):
    return f'model = dict(decode_head=dict({WEIGHTED.format(weights, more)}))'


@fault('classes-missing', 'error', 'metainfo.classes', repair='fix')
def no_names_in_val(p, bad):
    p.seg("del _base_.val_dataloader.dataset['metainfo']" if bad else '')


@fault('classes-is-string', 'error', 'comma', repair='fix')
def names_in_one_string(p, bad):
    p.seg(
        both(
            "metainfo=dict(classes='background, leaf, stem')"
            if bad
            else "metainfo=dict(classes='names.txt')"
        )
    )
    write('names.txt', 'background\nleaf\nstem\n')


@fault('classes-misplaced', 'error', 'CLASSES', repair='fix')
def upper_case_key(p, bad):
    p.seg(both(f"metainfo=dict(_delete_=True, {'CLASSES' if bad else 'classes'}=('a', 'b', 'c'))"))


@fault('classes-misplaced', 'error', 'wrapper', repair='fix')
def names_on_a_wrapper(p, bad):
    p.seg(WRAPPED.format('dataset=inner' + ", metainfo=inner.pop('metainfo')" * bad))


@fault('classes-misplaced', 'error', 'not an argument', repair='fix')
def names_as_an_argument(p, bad):
    p.seg(NO_NAMES, both("classes=('a', 'b', 'c')") if bad else classes('a', 'b', 'c'))


@fault('classes-not-subset', 'error', "'leaf'", repair='fix')
def own_names_on_a_public_class(p, bad):
    p.seg(both(f"type='{'ADE20KDataset' if bad else 'BaseSegDataset'}', reduce_zero_label=False"))


@fault('classes-differ', 'error', 'another order', repair='fix')
def val_names_in_another_order(p, bad):
    names = ['background', 'stem', 'leaf'] if bad else ['background', 'leaf', 'stem']
    p.seg(f'val_dataloader = dict(dataset=dict(metainfo=dict(classes={names})))')


@fault('class-list-too-short', 'error', 'background', repair='fix')
def background_is_not_named(p, bad):
    p.seg(classes('leaf', 'stem') if bad else '')


@fault('class-list-too-short', 'error', 'background', repair='fix')
def only_the_foreground_is_named(p, bad):
    head = heads("num_classes=1, loss_decode=dict(type='CrossEntropyLoss', use_sigmoid=True)")
    p.seg(classes('crack') if bad else TWO, head, values=(0, 1))


@fault('class-list-too-short', 'error', 'background', repair='fix')
def one_class_and_one_softmax_output(p, bad):
    p.seg(classes('crack') if bad else TWO, heads(f'num_classes={2 - bad}'), values=(0, 1))


@fault('palette-length', 'error', '2 colours', repair='fix')
def short_palette(p, bad):
    p.seg(both(f'metainfo=dict(palette=[[1, 2, 3]] * {3 - bad})'))


@fault('head-too-small', 'error', 'auxiliary_head.1.num_classes', "'stem'", repair='fix')
def second_auxiliary_head(p, bad):
    p.seg(f"""
        head = _base_.model.auxiliary_head
        _base_.model.auxiliary_head = [head, dict(head, num_classes={3 - bad})]
    """)


@fault('head-too-small', 'error', 'one-channel', repair='fix')
def one_channel_for_three_classes(p, bad):
    loss = "loss_decode=dict(type='CrossEntropyLoss', use_sigmoid=True)"
    p.seg(heads(f'out_channels={1 if bad else 3}, {loss}'))


@fault('head-too-small', 'error', 'kernel_generate_head.num_classes', repair='fix')
def knet(p, bad):
    p.seg(
        shipped_model('mmseg', 'knet/knet-s3_r50-d8_fcn_8xb2-adamw-80k_ade20k-512x512.py'),
        '_base_.model.decode_head.kernel_update_head[0].num_classes = 150',
        f'_base_.model.decode_head.kernel_generate_head.num_classes = {3 - bad}',
    )


@fault('head-too-small', 'error', repair='offered')
def void_has_a_name_but_no_output(p, bad):
    void = '' if bad else 'ignore_index=3'
    p.seg(
        classes('a', 'b', 'c', 'void'),
        heads(void),
        f'val_evaluator = dict({void})',
        values=range(4),
    )


@fault('head-too-large', 'warning', 'decode_head.num_classes', repair='fix')
def inherited_size_with_its_weights(p, bad):
    size = 19 if bad else 3
    boundary = "_base_.model.auxiliary_head.update(type='STDCHead', num_classes=2)"
    p.seg(boundary, f'_base_.model.decode_head.num_classes = {size}', weighted([1.0] * size))


@fault('head-channels', 'error', 'out_channels', repair='fix')
def inherited_out_channels(p, bad):
    p.seg(heads(f'out_channels={19 if bad else 3}'))


@fault('one-channel-without-sigmoid', 'error', 'use_sigmoid', repair='fix')
def one_channel_softmax(p, bad):
    loss = '' if bad else "loss_decode=dict(type='CrossEntropyLoss', use_sigmoid=True)"
    p.seg(TWO, heads(f'num_classes=2, out_channels=1, {loss}'), values=(0, 1))


@fault('one-channel-dice', 'warning', 'DiceLoss', repair='fix')
def one_channel_dice(p, bad):
    loss = "loss_decode=dict(type='DiceLoss')"
    p.seg(TWO, heads(f'num_classes=2, out_channels={2 - bad}, {loss}'), values=(0, 1))


@fault('class-weight-length', 'error', '2 entries', repair='fix')
def too_few_weights(p, bad):
    p.seg(weighted([1.0] * (3 - bad)))


@fault('class-weight-length', 'error', 'single weight', repair='fix')
def two_weights_under_a_sigmoid(p, bad):
    loss = WEIGHTED.format([1.0, 4.0] if bad else [4.0], 'use_sigmoid=True')
    p.seg(TWO, heads(f'num_classes=2, out_channels=1, {loss}'), values=(0, 1))


@fault('class-weight-length', 'error', 'no object', repair='fix')
def stale_maskformer_weights(p, bad):
    p.seg(
        shipped_model('mmseg', 'mask2former/mask2former_r50_8xb2-160k_ade20k-512x512.py'),
        f'_base_.model.decode_head.loss_cls.class_weight = [1.0] * {150 if bad else 3} + [0.1]',
    )


@fault('class-weight-meets-ignore', 'error', 'WeightedCrossEntropyLoss', repair='fix')
def weights_and_void(p, bad):
    more = f'avg_non_ignore={bad}' if ONEDL else ''
    p.seg(weighted([1.0, 2.0, 3.0], more), values=(0, 1, 2, 255) if bad or ONEDL else (0, 1, 2))


@fault('ignore-mismatch', 'error', 'padding', 'seg_pad_val', repair='fix')
def padding_that_the_heads_do_not_ignore(p, bad):
    p.seg(heads('ignore_index=0'), 'val_evaluator = dict(ignore_index=0)', size=(48, 32 - 8 * bad))


@fault('ignore-mismatch', 'error', 'pipeline.2.seg_pad_val', repair='fix')
def rotation_that_the_heads_do_not_ignore(p, bad):
    rotate = step(2, f"type='RandomRotate', prob=0.5, degree=20, seg_pad_val={255 if bad else 3}")
    p.seg(heads('ignore_index=3'), 'val_evaluator = dict(ignore_index=3)', rotate, values=range(4))


@fault('ignore-mismatch', 'error', 'pad_val.seg', repair='fix')
def pad_transform_with_a_scalar(p, bad):
    pad = step(2, f"type='Pad', size=({64 if bad else 48}, 32), pad_val=7")
    p.seg(heads('ignore_index=3'), 'val_evaluator = dict(ignore_index=3)', pad, values=range(4))


@fault('ignore-mismatch', 'error', 'auxiliary_head.ignore_index', repair='fix')
def only_one_head_ignores_void(p, bad):
    change = 'model = dict(decode_head=dict(ignore_index=3))' if bad else heads('ignore_index=3')
    p.seg(change, 'val_evaluator = dict(ignore_index=3)', values=range(4))


@fault('ignore-mismatch', 'error', 'evaluator', repair='fix')
def evaluator_scores_void(p, bad):
    p.seg(
        heads('ignore_index=3'),
        '' if bad else 'val_evaluator = dict(ignore_index=3)',
        values=range(4),
    )


@fault('ignore-mismatch', 'error', 'loss_decode.ignore_index', repair='fix')
def loss_with_an_ignore_value_of_its_own(p, bad):
    loss = f"loss_decode=dict(type='TverskyLoss', ignore_index={255 if bad else 3})"
    p.seg(heads(f'ignore_index=3, {loss}'), 'val_evaluator = dict(ignore_index=3)', values=range(4))


@fault('ignore-mismatch', 'error', 'reduce_zero_label turns 0 into 255', repair='fix')
def reduced_zero_is_no_longer_zero(p, bad):
    p.seg(both('reduce_zero_label=True'), heads('ignore_index=0') if bad else '', values=range(4))


@fault('ignore-mismatch', 'warning', "trains as 'road'", repair='fix')
def padding_with_a_class(p, bad):
    names = classes('road' if bad else 'background', 'car', 'sign')
    p.seg(names, 'model = dict(data_preprocessor=dict(seg_pad_val=0))', size=(48, 24))


@fault('ignore-on-dataset-only', 'error', 'decode_head.ignore_index', repair='fix')
def void_declared_on_the_dataset(p, bad):
    p.seg(both('ignore_index=3'), values=range(3 + bad))


@fault('ignore-on-dataset-only', 'warning', 'still trains', repair='fix')
def class_declared_void_on_the_dataset(p, bad):
    p.seg(both(f'ignore_index=0, reduce_zero_label={not bad}'), values=range(4 - bad))


@fault('variable-has-no-effect', 'warning', 'CheckLabelRange never runs', repair='fix')
def transform_in_a_dead_pipeline(p, bad):
    target = 'train_pipeline' if bad else 'train_dataloader.dataset.pipeline'
    p.seg(f"_base_.{target}.insert(2, dict(type='CheckLabelRange'))")


@fault('variable-has-no-effect', 'warning', 'train_pipeline', repair='fix')
def dead_pipeline(p, bad):
    used = '' if bad else 'train_dataloader = dict(dataset=dict(pipeline=train_pipeline))'
    kinds = ['LoadImageFromFile', 'LoadAnnotations', 'PackSegInputs']
    p.seg(f'train_pipeline = {[dict(type=kind) for kind in kinds]}', used)


@fault('variable-has-no-effect', 'warning', 'data_root', repair='fix')
def dead_data_root(p, bad):
    p.masks(root='new')
    p.seg("data_root = 'new'", '' if bad else both('data_root=data_root'))


@fault('variable-has-no-effect', 'warning', 'data_root', repair='offered')
def dead_data_root_in_a_base(p, bad):
    p.masks(root='new')
    p.masks(root='old')
    p.seg("data_root = 'old'")
    write('first.py', Path('config.py').read_text())
    keys = '' if bad else both("data_root='new'")
    write('second.py', f"_base_ = ['first.py']\n{keys}")
    write('config.py', "_base_ = ['second.py']")


@fault('variable-has-no-effect', 'warning', 'metainfo', repair='fix')
def dead_metainfo(p, bad):
    p.seg("metainfo = dict(classes=('a', 'b', 'c'))", '' if bad else both('metainfo=metainfo'))


@fault('dataset-build-failed', 'error', 'variable data_root', repair='fix')
def dead_data_root_and_no_old_data(p, bad):
    p.seg("data_root = 'new'", '' if bad else both('data_root=data_root'), root='new')


@fault('check-before-loader', 'error', repair='fix')
def transform_too_early(p, bad):
    p.seg(step(2 - bad, "type='CheckLabelRange'"))


@fault('labels-not-loaded', 'error', 'LoadAnnotations', repair='offered')
def no_loader(p, bad):
    p.seg(f'_base_.train_dataloader.dataset.pipeline.pop({1 if bad else 3})')


@fault('labels-not-loaded', 'error', 'no masks', repair='offered')
def no_mask_folder(p, bad):
    p.seg("_base_.val_dataloader.dataset.data_prefix.pop('seg_map_path')" if bad else '')


@fault('val-mask-resized', 'error', 'original size', repair='fix')
def val_mask_is_resized(p, bad):
    p.seg(step(1 + bad, "type='Resize', scale=(96, 64)", 'val'))


@fault('unknown-argument', 'error', "no argument 'angle', and needs 'degree'", repair='offered')
def transform_with_a_wrong_argument(p, bad):
    p.seg(step(2, f"type='RandomRotate', prob=0.5, {'angle' if bad else 'degree'}=10"))


@fault('dataset-build-failed', 'error', 'ignore_keys', repair='offered')
def concatenation_of_unlike_datasets(p, bad):
    p.masks(values=(1, 2, 3), root='more')
    keys = '' if bad else ", ignore_keys=['reduce_zero_label']"
    parts = "[inner, dict(inner, data_root='more', reduce_zero_label=True)]"
    p.seg(WRAPPED.format(f"dataset=dict(type='ConcatDataset', datasets={parts}{keys})"))


@fault('loss-argument-refused', 'error', 'loss_decode.ignore_index', repair='fix')
def ignore_value_on_the_loss(p, bad):
    wrong = '_base_.model.auxiliary_head.loss_decode.ignore_index = 3'
    right = heads('ignore_index=3') + '\nval_evaluator = dict(ignore_index=3)'
    p.seg(wrong if bad else right, values=range(4))


@fault('loss-argument-refused', 'error', 'does not exist')
def weights_in_a_missing_file(p, bad):
    p.seg(weighted(repr('gone.json' if bad else 'weights.json')))
    write('weights.json', '[1, 2, 3]')


@fault('head-too-large', 'error', 'PointHead', repair='fix')
def point_head_after_a_smaller_stage(p, bad):
    p.seg(
        shipped_model('mmseg', '_base_/models/pointrend_r50.py'),
        f'_base_.model.decode_head[1].num_classes = {19 if bad else 3}',
    )


@fault('head-too-small', 'error', "'tvmonitor'", repair='fix')
def public_dataset_under_a_model_for_another(p, bad):
    lists = both("type='PascalVOCDataset', ann_file='list.txt'")
    p.seg(NO_NAMES, lists, heads(f'num_classes={19 if bad else 21}'), values=(0, 3, 20))
    write('data/list.txt', '0\n1\n')


@fault('one-based-ids', 'error', 'ignore_keys', repair='fix')
def one_child_of_a_concatenation_is_one_based(p, bad):
    p.masks(values=(1, 2, 3) if bad else (0, 1, 2), root='more')
    parts = "[inner, dict(inner, data_root='more')]"
    p.seg(WRAPPED.format(f"dataset=dict(type='ConcatDataset', datasets={parts})"))


@fault('void-not-ignored', 'error', 'pipeline.2.ignore_index', repair='fix')
def new_void_value_reaches_our_own_transform(p, bad):
    p.seg(
        step(2, "type='CheckLabelRange', ignore_index=255"), values=(0, 1, 2, 250 if bad else 255)
    )


@fault(
    'class-weight-length',
    'error',
    '19 entries',
    repair='fix',
    untrainable='with several classes, FocalLoss of MMSegmentation fails on the CPU',
)
def focal_loss_weights(p, bad):
    p.seg(heads(f"loss_decode=dict(type='FocalLoss', class_weight=[1.0] * {19 if bad else 3})"))
