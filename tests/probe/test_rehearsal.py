"""The whole job in miniature, and the experiment that follows a crash."""

import socket
from pathlib import Path

import pytest
from kit import HOOK, alarms, heads, rules, step, write

from mmlabelcheck import LabelCheckError
from mmlabelcheck.hosts.openmmlab.runtime.weights import load_weights

pytestmark = pytest.mark.slow

OWN_HOOK = """
    import os, socket, subprocess, sys, cv2, torch
    from mmengine.hooks import Hook
    from mmengine.registry import HOOKS

    @HOOKS.register_module(force=True)
    class Mine(Hook):
        def {}(self, runner, **arguments):
            {}
"""
WITH_THE_HOOK = "custom_hooks = [dict(type='Mine')]"
THREE_EPOCHS = """
train_cfg = dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=3)
train_dataloader = dict(sampler=dict(type='DefaultSampler'))
"""


def find_cure(project):
    (finding,) = alarms(project.check(deep=True))
    (fix,) = finding['fixes']
    assert finding['severity'] == 'error' and fix['tested']
    return fix


@pytest.mark.parametrize(
    'line, cure',
    [
        ('_base_.model.decode_head.in_index = 2', {'model.decode_head.in_index': 1}),
        ('_base_.model.backbone.strides = (1, 2)', {'model.backbone.strides': [1, 2, 2, 2]}),
        ('_base_.model.data_preprocessor.std = [0] * 3', {'model.data_preprocessor.std': [50] * 3}),
    ],
)
def test_the_users_own_change_is_named(project, line, cure):
    project.seg(line, '_base_.model.auxiliary_head.channels = 8', '_base_.train_cfg.max_iters = 4')
    fix = find_cure(project)
    assert fix['set'] == cure and not fix['automatic']
    assert project.run(fix['command']).status == 0
    assert project.train_and_validate('config_fixed.py')


def test_the_cause_among_many_changes_is_found_by_halving(project):
    harmless = [
        f'_base_.model.{head}_head.{name} = {value}'
        for head in ('decode', 'auxiliary')
        for name, value in dict(
            channels=6, num_convs=1, kernel_size=1, dilation=2, dropout_ratio=0.2
        ).items()
    ]
    project.seg(*harmless, '_base_.model.backbone.out_indices = (0,)')
    assert list(find_cure(project)['set']) == ['model.backbone.out_indices']


def test_a_number_in_quotation_marks_keeps_its_value(project):
    project.seg("optim_wrapper = dict(optimizer=dict(lr='3e-4'))")
    assert find_cure(project)['set'] == {'optim_wrapper.optimizer.lr': 0.0003}


def test_a_value_that_the_error_names_is_tried(project):
    project.seg("_base_.model.decode_head.loss_decode = dict(type='LovaszLoss')")
    assert find_cure(project)['set'] == {'model.decode_head.loss_decode.reduction': 'none'}


@pytest.mark.parametrize(
    'line, error',
    [
        ("custom_hooks = [dict(type='EarlyStoppingHook', strict=True, {})]", RuntimeError),
        ("param_scheduler = [dict(type='ReduceOnPlateauLR', {})]", KeyError),
    ],
)
def test_a_score_that_is_awaited_and_never_given(project, line, error):
    project.seg(line.format("monitor='mIoU', rule='greater'"))
    assert not alarms(project.check(deep=True))
    project.seg(line.format("monitor='miou', rule='greater'"))
    (finding,) = alarms(project.check(deep=True))
    assert finding['severity'] == 'error' and finding['config'][0]['key'].endswith('.0.monitor')
    with pytest.raises(error, match='miou'):
        project.train_and_validate()


def test_a_config_without_a_base(project):
    project.seg()
    write('config.py', Path('base.py').read_text().replace('in_channels=8', 'in_channels=24'))
    assert find_cure(project)['set'] == {'model.decode_head.in_channels': 8}


def test_a_crash_without_a_cure_is_reported_as_it_is(project):
    project.seg()
    write('config.py', Path('base.py').read_text().replace("type='ResNet'", "type='VGGish'"))
    source = """
        @MODELS.register_module(force=True)
        class VGGish:
            def __init__(self, **keywords):
                raise RuntimeError('never works')
    """
    write('child.py', "_base_ = 'config.py'\n" + project.module(source))
    (finding,) = alarms(project.check('child.py', deep=True))
    assert 'never works' in finding['message'] and finding['fixes'] == []


def test_a_crash_in_an_own_model_is_an_error_once_another_size_passes(project):
    imports = project.module("""
        from mmseg.models import FCNHead

        @MODELS.register_module(force=True)
        class Grouped(FCNHead):
            def __init__(self, groups=2, **arguments):
                super().__init__(**arguments)
                self.groups = groups

            def forward(self, inputs):
                inputs[self.in_index].unflatten(1, (self.groups, -1))
                return super().forward(inputs)
    """)
    project.seg(imports, "model = dict(decode_head=dict(type='Grouped', groups=3))")
    assert find_cure(project)['set'] == {'model.decode_head.groups': 2}


def test_the_hook_names_the_cause_before_the_first_step(project):
    project.seg(HOOK.format('time_budget=None'), '_base_.model.decode_head.in_index = 2')
    with pytest.raises(LabelCheckError, match='passes with model.decode_head.in_index = 1'):
        project.train()
    assert project.losses == []


def test_a_fault_of_the_backward_pass(project):
    imports = project.module("""
        from mmseg.models import FCNHead

        @MODELS.register_module(force=True)
        class InPlace(FCNHead):
            def forward(self, inputs):
                return super().forward(inputs).sigmoid().mul_(2)
    """)
    project.seg(imports, "model = dict(decode_head=dict(type='InPlace'))")
    (finding,) = alarms(project.check(deep=True))
    assert 'inplace operation' in finding['message']
    with pytest.raises(RuntimeError, match='inplace operation'):
        project.train()


@pytest.mark.parametrize('index', [1, 2])
def test_the_change_that_a_hook_makes_in_a_later_epoch(project, index):
    change = f'runner.epoch == 1 and setattr(runner.model.decode_head, "in_index", {index})'
    project.seg(
        project.module(OWN_HOOK.format('before_train_epoch', change)), WITH_THE_HOOK, THREE_EPOCHS
    )
    found = alarms(project.check(deep=True))
    assert len(found) == index - 1
    assert all('once custom_hooks.0 (Mine) has changed' in one['message'] for one in found)


@pytest.mark.parametrize(
    'action',
    [
        "open('out.txt', 'w').close()",
        "os.remove('keep.txt')",
        "os.makedirs('out.txt')",
        "torch.save({}, 'out.txt')",
        "cv2.imwrite('out.txt.png', np.zeros((2, 2)))",
        'subprocess.run([sys.executable, \'-c\', \'open("out.txt", "w")\'])',
    ],
)
def test_a_hook_changes_none_of_the_users_files(project, action):
    project.seg(project.module(OWN_HOOK.format('before_train', action)), WITH_THE_HOOK)
    write('keep.txt', '')
    before = set(Path().iterdir())
    report = project.check(deep=True)
    assert set(Path().iterdir()) - {Path('__pycache__')} == before - {Path('__pycache__')}
    assert rules(report) == [] and 'the hook Mine, since it' in str(report['not_checked'])


def test_a_hook_reaches_no_server(project):
    with socket.create_server(('127.0.0.1', 0)) as server:
        action = f'socket.create_connection({server.getsockname()})'
        project.seg(project.module(OWN_HOOK.format('before_run', action)), WITH_THE_HOOK)
        assert 'Mine, since it needs the network' in str(project.check(deep=True)['not_checked'])
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_visualiser_draws_and_leaves_nothing_behind(project):
    project.seg("""
        visualizer = dict(type='SegLocalVisualizer', vis_backends=[dict(type='WandbVisBackend')])
        default_hooks = dict(visualization=dict(type='SegVisualizationHook', draw=True, show=True))
    """)
    report = project.check(deep=True)
    assert rules(report) == [] and 'the model (train, val)' in report['checked']
    assert 'hook' not in str(report['not_checked']) and not Path('work').exists()


def test_no_code_of_a_checkpoint_is_run():
    import torch

    class Marker:
        def __reduce__(self):
            return open, ('ran.txt', 'w')

    for new_format in (True, False):
        content = dict(meta=Marker(), state_dict=dict(weight=torch.eye(2)))
        torch.save(content, 'a.pth', _use_new_zipfile_serialization=new_format)
        assert load_weights('a.pth')['state_dict']['weight'].tolist() == [[1, 0], [0, 1]]
        assert not Path('ran.txt').exists()


def test_a_fix_of_the_model_is_tested_only_once_the_model_has_run(project):
    project.seg(heads('num_classes=2'))
    assert 'fix (not tried on the model)' in project.run('check config.py').out
    assert 'fix (tested)' in project.run('check config.py --deep').out
    assert 'the model was run with these changes' in project.run('fix config.py -o new.py').out


def test_a_fix_that_would_crash_a_job_that_trains_is_not_applied(project):
    imports = project.module("""
        from mmseg.models import FCNHead

        @MODELS.register_module(force=True)
        class Fixed(FCNHead):
            def forward(self, inputs):
                scores = super().forward(inputs)
                return scores + scores.new_zeros(1, 5, 1, 1)
    """)
    project.seg(imports, heads("type='Fixed', num_classes=5"))
    assert rules(project.check()) == ['head-too-large']
    project.run('fix config.py -o new.py')
    assert project.train_and_validate('new.py')


def test_heads_that_were_replaced_by_one_dict_are_restored(project):
    project.seg('model = dict(decode_head=dict(_delete_=True, num_classes=3))')
    assert project.run('fix config.py -o new.py').status == 0
    assert project.train_and_validate('new.py')


def test_a_step_that_takes_its_image_from_a_cache_moves_nothing(project):
    imports = project.module("""
        @TRANSFORMS.register_module(force=True)
        class Cached:
            def __call__(self, results):
                image = np.zeros_like(results['img'])
                image[:, 20:], image[16:], image[16:, 20:] = 60, 120, 200
                return dict(results, img=image)
    """)
    project.seg(imports, step(2, "type='Cached'"))
    report = project.check()
    assert rules(report) == [] and 'image from elsewhere' in str(report['not_checked'])


@pytest.mark.parametrize('hook', [HOOK.format(''), HOOK.format('enabled=False'), ''])
def test_the_hook_explains_a_model_that_cannot_be_built(project, hook):
    project.seg(hook, 'model = dict(decode_head=dict(chanels=4))')
    explains = hook == HOOK.format('')
    with pytest.raises(LabelCheckError if explains else TypeError, match='chanels') as stop:
        project.train()
    assert ('config.py:4' in str(stop.value)) == explains
