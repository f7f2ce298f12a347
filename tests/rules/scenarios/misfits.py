"""Dicts that their constructors cannot take, and paths that nearly exist."""

from pathlib import Path

from kit import both, heads, step

from . import fault

CROP = '_base_.train_dataloader.dataset.pipeline[2]'


@fault('unknown-type', 'error', "Did you mean 'RandomFlip'", repair='fix')
def step_with_a_misspelt_type(p, bad):
    p.seg(step(2, f"type='Random{'Filp' if bad else 'Flip'}', prob=0.5"))


@fault('unknown-type', 'error', "Did you mean 'ResNet'", repair='fix')
def type_with_a_doubled_letter(p, bad):
    p.seg(f"model = dict(backbone=dict(type='ResNet{'t' if bad else ''}'))")


@fault('unknown-type', 'error', 'must not stand in quotes', repair='fix')
def variable_in_quotes(p, bad):
    p.seg("kind = 'BaseSegDataset'", both("type='kind'" if bad else 'type=kind'))


@fault('unknown-type', 'error', 'It is a function', 'CrossEntropyLoss')
def function_as_a_loss(p, bad):
    p.seg(heads(f"loss_decode=dict(type='{'cross_entropy' if bad else 'CrossEntropyLoss'}')"))


@fault('unknown-type', 'error', "Did you mean 'SGD'", repair='fix')
def optimiser_in_small_letters(p, bad):
    p.seg(f"optim_wrapper = dict(optimizer=dict(type='{'sgd' if bad else 'SGD'}'))")


@fault('unknown-argument', 'error', "Did you mean 'crop_size'", repair='fix')
def misspelt_argument(p, bad):
    p.seg(f"{CROP}['crop_size{'s' if bad else ''}'] = {CROP}.pop('crop_size')")


@fault('unknown-argument', 'error', "Did you mean 'metric'", repair='fix')
def metric_that_looks_like_an_evaluator(p, bad):
    p.coco(
        f"_base_.val_evaluator.pop('metric', None)\nval_evaluator = dict(metric{'s' * bad}='bbox')"
    )


@fault('unknown-argument', 'error', "Did you mean 'interval'", repair='fix')
def argument_that_fails_only_when_a_checkpoint_is_saved(p, bad):
    hook = f"type='CheckpointHook', by_epoch=False, {'inteval' if bad else 'interval'}=3"
    p.seg(f'default_hooks = dict(checkpoint=dict(_delete_=True, {hook}))')


@fault('batch-fails', 'error', 'cannot be stacked', repair='offered')
def random_sizes_from_images_of_one_size(p, bad):
    resize = "type='RandomResize', scale=(96, 64), ratio_range=(1.0, 1.5), keep_ratio=True"
    p.seg(step(3 if bad else 2, resize))


@fault('unknown-argument', 'error', 'A metric gets it from val_dataloader', repair='fix')
def classes_on_the_metric(p, bad):
    p.coco('val_evaluator = dict(metainfo=_base_.val_dataloader.dataset.metainfo)' if bad else '')


@fault('unknown-argument', 'error', "Did you mean 'prob'", repair='fix')
def argument_of_the_old_version(p, bad):
    p.seg(step(2, f"type='RandomFlip', {'flip_ratio' if bad else 'prob'}=0.5"))


@fault('unknown-argument', 'error', 'It is an argument of train_dataloader.', repair='fix')
def argument_one_level_too_deep(p, bad):
    p.seg(f'train_dataloader = dict({"sampler=dict(drop_last=True)" if bad else "drop_last=True"})')


@fault(
    'unknown-argument',
    'error',
    "no argument 'nesterov' or 'dampening'",
    'has SGD here',
    repair='offered',
)
def arguments_of_the_inherited_class(p, bad):
    p.seg(f"optim_wrapper = dict(optimizer=dict(type='{'RMSprop' if bad else 'SGD'}'))")
    arguments = 'lr=0.01, momentum=0.9, nesterov=True, dampening=0'
    Path('base.py').write_text(Path('base.py').read_text().replace('lr=0.01', arguments))


@fault(
    'missing-argument',
    'error',
    "RandomCrop needs the argument 'crop_size'",
    '[32, 48]',
    repair='offered',
)
def argument_left_out(p, bad):
    p.seg(f"{CROP}.pop('crop_size')" if bad else '')


@fault('missing-argument', 'error', 'typ is misspelt', repair='fix')
def misspelt_key_of_the_type(p, bad):
    p.seg(step(2, f"{'typ' if bad else 'type'}='RandomFlip', prob=0.5"))


@fault('dataset-build-failed', 'error', 'but data/images/train does', repair='fix')
def folder_in_other_letters(p, bad):
    folder = 'Imagez' if bad else 'images'
    p.seg(f"train_dataloader = dict(dataset=dict(data_prefix=dict(img_path='{folder}/train')))")


@fault('missing-files', 'error', 'use masks/val, where the files are', repair='offered')
def folder_beside_the_right_one(p, bad):
    folder = 'masks/validation' if bad else 'masks/val'
    p.seg(f"val_dataloader = dict(dataset=dict(data_prefix=dict(seg_map_path='{folder}')))")


@fault('missing-files', 'error', 'data/Annotations holds Pascal VOC labels')
def coco_config_on_voc_files(p, bad):
    p.voc()
    if bad:
        p.config('detection', both('metainfo=None'))


@fault('labels-not-loaded', 'error', 'add LoadImageFromFile and LoadAnnotations', repair='fix')
def pipeline_that_only_packs(p, bad):
    p.seg(both("pipeline=[dict(type='PackSegInputs')]") if bad else '')
