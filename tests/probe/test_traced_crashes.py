"""A mistake in any section is seen, is traced to its key, and its fix lets the job run."""

from contextlib import nullcontext
from pathlib import Path

import pytest
from kit import HAS_OPERATORS, alarms, both, rules, shipped_model, step, write

from mmlabelcheck.probe import crashes

TRAIN = '_base_.train_dataloader'
SCHEDULER = "param_scheduler = [dict(type='PolyLR', by_epoch=False, end=6, {})]"
MISTAKES = {
    'val_dataloader.batch_size': 'val_dataloader = dict(batch_size=0)',
    'train_dataloader.batch_size': f"{TRAIN}.batch_size = '2'",
    'train_dataloader.dataset': f'{TRAIN}.dataset = ({TRAIN}.dataset,)',
    'train_dataloader.dataset.pipeline.3.prob': f'{TRAIN}.dataset.pipeline[3].prob = (0.5,)',
    'train_cfg.val_interval': 'train_cfg = dict(val_interval=0)',
    'param_scheduler.0.power': SCHEDULER.format("power='0.9'"),
    'val_evaluator.type': "val_evaluator = dict(type='IouMetric')",
    'default_hooks.loger': 'default_hooks = dict(loger=None)',
    'model.decode_head.in_channels': 'model = dict(decode_head=dict(in_channels=8.0))',
    'model.backbone.num_stages': 'model = dict(backbone=dict(num_stages=(4,)))',
    'model.test_cfg.mode': "model = dict(test_cfg=dict(mode='Whole'))",
}


@pytest.mark.mostly_slow
@pytest.mark.parametrize('key', MISTAKES)
def test_the_first_error_names_the_key_and_its_fix_trains(project, key):
    project.seg(MISTAKES[key])
    with pytest.raises(Exception):  # noqa: B017
        project.train()
    (finding,) = alarms(project.check(deep=True))
    assert finding['severity'] == 'error' and finding['config'][0]['key'] == key
    assert project.run(finding['fixes'][0]['command']).status == 0
    assert len(project.train('config_fixed.py')) == 6


@pytest.mark.slow
def test_a_statement_names_its_key_where_no_value_cures_it(project):
    source = """
        from mmseg.models import ResNet

        @MODELS.register_module(force=True)
        class Own(ResNet):
            def __init__(self, flavour, spare, **keywords):
                super().__init__(**keywords)
                self.chosen = flavour

            def forward(self, x):
                return dict(plain=super().forward)[
                    self.chosen
                ](x)
    """
    backbone = "model = dict(backbone=dict(type='Own', spare='unused', flavour='unheard of'))"
    project.seg(project.module(source), backbone)
    (finding,) = alarms(project.check(deep=True))
    assert finding['config'][0]['key'] == 'model.backbone.flavour'


def test_a_bug_in_tracing_does_not_hide_the_crash(project, monkeypatch, no_worker):
    monkeypatch.delenv('MMLABELCHECK_DEBUG')
    monkeypatch.setattr(crashes, 'trace_to_keys', lambda *arguments: 1 / 0)
    project.seg('model = dict(decode_head=dict(in_channels=16))')
    assert rules(project.check(deep=True)) == ['model-fails']


def test_removing_a_step_does_not_cure_the_evaluator(project):
    project.coco("val_evaluator = dict(metric='Bbox')")
    (finding,) = alarms(project.check())
    assert finding['fixes'][0]['set'] == {'val_evaluator.metric': 'bbox'}


@pytest.mark.parametrize('with_mask', [False, True])
@pytest.mark.parametrize('files', ['coco', 'voc'])
@pytest.mark.skipif(not HAS_OPERATORS, reason='needs compiled operators')
def test_a_mask_model_on_boxes_is_never_sent_to_with_mask(project, files, with_mask):
    model = shipped_model('mmdet', 'mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py')
    getattr(project, files)(model, f'{TRAIN}.dataset.pipeline[1].with_mask = {with_mask}')
    if files == 'coco':
        project.change('train val', segmentation=[])
    (finding,) = alarms(project.check())
    assert finding['rule'] == 'instance-masks-unusable' and not finding['fixes']
    assert 'a model for boxes' in finding['notes'][0] and 'with_mask' not in str(finding['notes'])


@pytest.mark.parametrize('config_only', [False, True])
def test_no_fix_rests_on_the_classes_that_a_dataset_brings_along(project, config_only):
    project.voc()
    project.config('detection', both('metainfo=None'))
    found = alarms(project.check(config_only=config_only))
    assert [one['rule'] for one in found] == ['head-too-small' if config_only else 'missing-files']
    assert not found[0]['fixes']


def test_a_moved_value_is_not_copied_into_the_fix(project, monkeypatch):
    monkeypatch.setenv('PLACE', 'known-only-to-the-job')
    hook = "dict(type='LoggerHook', out_dirs=__import__('os').environ['PLACE'])"
    project.seg(f'default_hooks = dict(logger={hook})')
    report = project.check()
    assert project.run(alarms(report)[0]['fixes'][0]['command']).status == 0
    assert 'known-only' not in Path('config_fixed.py').read_text()
    assert project.runner('config_fixed.py').cfg.default_hooks.logger.out_dir.startswith('known')


def test_a_constructor_that_reads_its_keywords_takes_any(project):
    source = """
        from mmcv.transforms import RandomFlip

        @TRANSFORMS.register_module(force=True)
        class Reads(RandomFlip):
            def __init__(self, **keywords):
                self.note = keywords.pop('note')
                super().__init__(**keywords)

        @TRANSFORMS.register_module(force=True)
        class HandsOn(RandomFlip):
            def __init__(self, **keywords):
                super().__init__(**keywords)
    """
    project.seg(project.module(source), f"{TRAIN}.dataset.pipeline[3].update(type='Reads', note=1)")
    assert rules(project.check(config_only=True)) == []
    write('config.py', Path('config.py').read_text().replace("'Reads'", "'HandsOn'"))
    assert rules(project.check(config_only=True)) == ['unknown-argument']


def test_a_guess_is_offered_although_the_data_then_has_a_warning(project):
    project.seg(f"{TRAIN}.dataset.pipeline[0].pop('type')")
    photo = Path('data/images/train/2.jpg')
    photo.write_bytes(photo.read_bytes()[:-300] + b'\xff\xd9')
    (finding,) = alarms(project.check())
    assert list(finding['fixes'][0]['set'].values()) == ['LoadImageFromFile']


@pytest.mark.parametrize('split, wrong', [('train', 'val2'), ('val', 'test')])
def test_a_guessed_folder_is_never_that_of_another_split(project, split, wrong):
    prefix = f"img_path='images/{wrong}', seg_map_path='masks/{wrong}'"
    project.seg(f'{split}_dataloader = dict(dataset=dict(data_prefix=dict({prefix})))')
    (fix,) = alarms(project.check())[0]['fixes']
    assert list(fix['set'].values()) == [f'images/{split}', f'masks/{split}']
    assert '--choose' in fix['command']


@pytest.mark.parametrize(
    'line, meant',
    [
        ('optim_wrapper = dict(optimizer=dict(learning_rate=0.5))', {'lr': 0.5}),
        ('model = dict(decode_head=dict(num_class=3))', {'num_classes': 3}),
        ('model = dict(decode_head=dict(dropout=0.3))', {'dropout_ratio': 0.3}),
        (step(2, "type='Resize', scale=(96, 64), ratio_range=(1, 2)"), {'type': 'RandomResize'}),
    ],
)
def test_a_fix_keeps_the_value_that_the_user_has_written(project, line, meant):
    project.seg(line)
    (finding,) = alarms(project.check())
    changes = finding['fixes'][0]['set']
    assert {key.rpartition('.')[2]: value for key, value in changes.items()} == meant


@pytest.mark.parametrize('steps, expected', [(4, ['job-fails']), (6, [])])
def test_a_scheduler_has_to_last_as_long_as_the_training(project, steps, expected):
    cycle = f"dict(type='OneCycleLR', eta_max=0.1, total_steps={steps}, by_epoch=False)"
    project.seg(f'param_scheduler = [{cycle}]')
    assert rules(project.check(deep=True)) == expected
    with pytest.raises(ValueError, match='Tried to step') if expected else nullcontext():
        project.train()


def test_a_sampler_that_inherits_its_order_is_rehearsed(project):
    source = """
        from mmengine.dataset import InfiniteSampler
        from mmengine.registry import DATA_SAMPLERS

        @DATA_SAMPLERS.register_module(force=True)
        class Seeded(InfiniteSampler):
            def __init__(self, dataset, **keywords):
                super().__init__(dataset, seed=1)
    """
    project.seg(project.module(source), "train_dataloader = dict(sampler=dict(type='Seeded'))")
    assert project.check(deep=True)['gaps'] == []


@pytest.mark.parametrize('prefix, expected', [(None, ['metric-fails']), ('out/results', [])])
def test_a_metric_that_only_writes_is_built(project, prefix, expected):
    project.coco(f'val_evaluator = dict(format_only=True, outfile_prefix={prefix!r})')
    report = project.check()
    assert rules(report) == expected and not Path('out').exists()
    assert all('outfile_prefix' in finding['message'] for finding in alarms(report))


def test_a_cure_is_offered_although_a_warning_lies_behind_the_crash(project):
    project.seg('model = dict(backbone=dict(frozen_stages=1.0))')
    (finding,) = alarms(project.check(deep=True))
    assert finding['fixes'][0]['set'] == {'model.backbone.frozen_stages': 1}


def test_masks_of_unlike_sizes_meet_in_a_batch_although_the_images_agree(project):
    resize = step(2, "type='RandomResize', scale=(96, 64), ratio_range=(1.0, 2.0)")
    steps = f'{TRAIN}.dataset.pipeline'
    project.seg(f"{steps} = [*{steps}[:2], dict(type='LoadImageFromFile'), {steps}[-1]]", resize)
    with pytest.raises(RuntimeError, match='equal size'):
        project.train()
    assert rules(project.check(deep=True)) == ['model-fails']
