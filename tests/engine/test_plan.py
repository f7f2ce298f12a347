"""The verdict claims a stage only once a positive result has ticked it off."""

import json
from pathlib import Path

import pytest
from kit import HOOK, alarms, both, classes, heads, rules, step

from mmlabelcheck import LabelCheckError
from mmlabelcheck.core.observations import Passed
from mmlabelcheck.plugin import supervisor
from mmlabelcheck.probe.prober import Prober

WHOLE = HOOK.format('time_budget=None')
HEAD = """
    from mmseg.models import FCNHead

    @MODELS.register_module(force=True)
    class Failing(FCNHead):
        def loss(self, *arguments):
            {}
"""


def report():
    return json.loads(Path('work/mmlabelcheck.json').read_text())


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'stage, split, gap',
    [
        ('PIPELINE', 'val', 'the pipeline (val)'),
        ('UPDATE', 'train', 'the update of the weights (train)'),
        ('HOOK', 'train', 'the later epochs (train)'),
        ('PREDICTION', 'val', 'the model (val)'),
        ('METRIC', 'val', 'the metric (val)'),
    ],
)
def test_a_stage_that_ends_in_silence_is_a_gap(project, monkeypatch, no_worker, stage, split, gap):
    run = Prober._run

    def without_the_tick(*arguments):
        found = run(*arguments)
        return [
            o
            for o in found
            if not isinstance(o, Passed) or (o.stage.name, o.split) != (stage, split)
        ]

    project.seg()
    assert project.check(deep=True)['gaps'] == []
    monkeypatch.setattr(Prober, '_run', without_the_tick)
    result = project.check(deep=True)
    assert result['gaps'] == [f'not checked: {gap}'] and result['not_checked']


@pytest.mark.slow
def test_a_silenced_crash_is_no_all_clear(project):
    project.seg("model = dict(test_cfg=dict(mode='slide'))")
    assert 'the model (val)' in project.check(deep=True, ignore='model-fails')['gaps'][0]


def test_a_model_that_cannot_be_built_here_is_a_gap(project):
    project.seg("model = dict(decode_head=dict(loss_decode=dict(type='LossOfTheScript')))")
    result = project.check(deep=True)
    assert result['gaps'] == ['not checked: the model (train, val)']
    assert 'LossOfTheScript is not registered' in str(result['not_checked'])


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'failure, is_a_finding',
    [
        ("raise KeyError('driver')", True),
        ("raise RuntimeError('no class is called gloo or triton')", True),
        ("raise ValueError('the class inductor has no install date')", True),
        ("raise RuntimeError('CUDA error: no kernel image is available')", False),
        ('raise MemoryError', False),
        ('import torch; torch.distributed.barrier()', False),
    ],
)
def test_a_fault_of_the_machine_is_not_told_by_a_word(project, failure, is_a_finding):
    project.seg(project.module(HEAD.format(failure)), heads("type='Failing'"))
    result = project.check(deep=True)
    assert bool(alarms(result)) == is_a_finding and result['gaps']


@pytest.mark.parametrize('name', ['0.jpg', '5.jpg'])
def test_a_step_that_fails_on_one_of_some_equal_images_is_an_error(project, name):
    imports = project.module(f"""
        @TRANSFORMS.register_module(force=True)
        class Picky:
            def __call__(self, results):
                assert not results['img_path'].endswith({name!r})
                return results
    """)
    project.seg(imports, step(2, "type='Picky'"))
    (finding,) = alarms(project.check())
    assert finding['severity'] == 'error' and name in str(finding['samples'])


def test_each_dataset_is_built_once(project):
    imports = project.module("""
        from mmseg.datasets import BaseSegDataset

        @DATASETS.register_module(force=True)
        class Counted(BaseSegDataset):
            def __init__(self, **arguments):
                with open('count/builds.txt', 'a') as file:
                    print(arguments['data_prefix']['img_path'], file=file)
                super().__init__(**arguments)
    """)
    project.seg(imports, both("type='Counted'"))
    assert project.check(deep=True, html='page.html', writable='count')['gaps'] == []
    assert Path('count/builds.txt').read_text().split() == ['images/train', 'images/val']


def add_a_flip(runner):
    from mmcv.transforms import RandomFlip

    runner.train_dataloader.dataset.pipeline.transforms.insert(1, RandomFlip(prob=1.0))


def change_an_argument(runner):
    runner.val_dataloader.dataset.pipeline.transforms[0].to_float32 = True


def reduce_in_the_loader(runner):
    runner.val_dataloader.dataset.pipeline.transforms[-2].reduce_zero_label = True
    runner.val_loop.run = lambda: None  # The host would refuse this loader.


def replace_the_last_layer(runner):
    import torch

    head = runner.model.decode_head
    head.conv_seg = torch.nn.Conv2d(head.channels, 5, 1)


def replace_the_loss(runner):
    from mmseg.models.losses import DiceLoss

    runner.model.auxiliary_head.loss_decode = DiceLoss()


def replace_the_head(runner):
    from mmseg.registry import MODELS

    runner.model.decode_head = MODELS.build(dict(runner.cfg.model.decode_head, num_classes=5))


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'change, key',
    [
        (add_a_flip, 'train_dataloader.dataset.pipeline'),
        (change_an_argument, 'val_dataloader.dataset.pipeline'),
        (reduce_in_the_loader, 'val_dataloader.dataset.pipeline'),
        (replace_the_head, 'model.decode_head'),
        (replace_the_last_layer, 'model.decode_head'),
        (replace_the_loss, 'model.auxiliary_head'),
    ],
)
def test_what_a_script_changes_after_building_is_a_gap(project, change, key):
    project.seg(WHOLE)
    runner = project.runner()
    change(runner)
    runner.train()
    assert report()['gaps'] == [f'not checked: {key}']


def test_a_script_may_look_at_samples_and_convert_norms(project):
    from mmengine.model import convert_sync_batchnorm, revert_sync_batchnorm

    project.seg(WHOLE, heads("norm_cfg=dict(type='BN')"))
    runner = project.runner()
    assert runner.train_dataloader.dataset[0]
    revert_sync_batchnorm(convert_sync_batchnorm(runner.model))
    runner.train()
    assert report()['gaps'] == []


@pytest.mark.slow
def test_a_new_argument_of_an_own_step_stops_no_job(project):
    imports = project.module("""
        @TRANSFORMS.register_module(force=True)
        class Hide:
            def __init__(self, value):
                self.value = value

            def __call__(self, results):
                results['gt_seg_map'][results['gt_seg_map'] == self.value] = 255
                return results
    """)
    hook = "default_hooks = dict(check=dict(type='LabelSanityHook', time_budget=None))"
    project.seg(imports, hook, step(2, "type='Hide', value=9"), values=(0, 1, 2, 7))
    runner = project.runner(val_cfg=None, val_dataloader=None, val_evaluator=None)
    runner.train_dataloader.dataset.pipeline.transforms[2].value = 7
    runner.train()
    assert 'train_dataloader.dataset.pipeline' in report()['gaps'][-1]


@pytest.mark.slow
def test_an_outdated_config_stops_no_job(project):
    hook = HOOK.format("time_budget=None, fail_on='warning'")
    lines = (
        classes(*'abcde'),
        'model = dict(auxiliary_head=None)',
        step(2, "type='CheckLabelRange'"),
    )
    project.seg(hook, *lines, values=range(5))
    with pytest.raises(LabelCheckError, match='head-too-small'):
        project.train()
    runner = project.runner()
    replace_the_head(runner)
    runner.train()
    assert {finding['severity'] for finding in alarms(report())} == {'warning'}


def test_a_test_run_says_that_it_has_not_looked_for_leaks(project):
    parts = [f'test_{part} = _base_.val_{part}' for part in ('dataloader', 'evaluator')]
    project.seg(WHOLE, *parts, "test_cfg = dict(type='TestLoop')")
    project.runner().test()
    log = ''.join(path.read_text(encoding='utf-8') for path in Path('work').glob('*/*.log'))
    assert 'not checked: test: whether its images are also in train' in log


SLOW_IN_THE_WORKER = "import sys, time; 'kit' in sys.modules or time.sleep({})"


@pytest.mark.slow
def test_the_job_waits_past_its_budget_for_the_tested_fix(project):
    imports = project.module(SLOW_IN_THE_WORKER.format(4))
    project.seg(
        imports, HOOK.format('time_budget=3').splitlines()[-1], both('reduce_zero_label=True')
    )
    with pytest.raises(LabelCheckError, match=r'fix \(tested\)'):
        project.train()
    log = ''.join(path.read_text(encoding='utf-8') for path in Path('work').glob('*/*.log'))
    assert log.index('the run will stop') < log.index('fix (tested)') and not project.losses


@pytest.mark.slow
def test_the_job_does_not_wait_for_a_fix_for_ever(project, monkeypatch):
    monkeypatch.setattr(supervisor, '_SECONDS_FOR_THE_FIX', 1)
    imports = project.module(SLOW_IN_THE_WORKER.format(600))
    project.seg(imports, WHOLE.splitlines()[-1], both('reduce_zero_label=True'))
    with pytest.raises(LabelCheckError, match='not checked: the fixes, since the time ran out'):
        project.train()
    assert rules(report()) == ['reduce-zero-drops-class'] and not project.losses


def test_a_repeated_check_sees_what_the_config_now_evaluates_to(project, monkeypatch):
    project.seg(both("data_root='{{$ROOT_OF_THE_DAY:data}}'"))
    project.masks((0, 1, 7), root='bad')
    assert project.run('check config.py').status == 0
    monkeypatch.setenv('ROOT_OF_THE_DAY', 'bad')
    assert project.run('check config.py') == project.run('check config.py --no-cache')
    assert project.run('check config.py').status == 1
