"""The hook tries a model of its own, and leaves every result as it would have been."""

import json
import re
from pathlib import Path

import pytest
from kit import HOOK, heads, photo, rules, step, stripes, write

from mmlabelcheck import LabelCheckError

WRONG_WIDTH = 'model = dict(decode_head=dict(in_channels=16))'
COUNTING_BACKBONE = """
    from mmseg.models import ResNet

    @MODELS.register_module(force=True)
    class Counting(ResNet):
        def forward(self, x):
            with open('log/calls', 'a') as file:
                file.write('.')
            return super().forward(x)
"""
TOO_LARGE_BACKBONE = """
    from mmseg.models import ResNet

    @MODELS.register_module(force=True)
    class TooLarge(ResNet):
        def forward(self, x):
            raise RuntimeError('CUDA out of memory')
"""
WITH_STATE = """
    import torch
    from mmseg.models import ResNet

    generator = np.random.default_rng(0)

    @TRANSFORMS.register_module(force=True)
    class Darken:
        def __call__(self, results):
            results['img'] = (results['img'] * generator.uniform(0.5, 1)).astype('uint8')
            return results

    @MODELS.register_module(force=True)
    class Noisy(ResNet):
        noise = torch.Generator().manual_seed(0)

        def forward(self, x):
            return super().forward(x + torch.rand(x.shape, generator=self.noise))
"""
STATEFUL = """
_base_.model.decode_head.update(dropout_ratio=0.5, norm_cfg=dict(type='BN'))
custom_hooks = [dict(type='EMAHook', momentum=0.1)]
"""


def hook(options=''):
    return HOOK.format(options).splitlines()[-1]


def report():
    return json.loads(Path('work/mmlabelcheck.json').read_text())


def results(project):
    runner, losses = project.runner(), []
    from mmengine.hooks import Hook

    recorder = Hook()
    recorder.after_train_iter = lambda _, outputs, **rest: losses.append(float(outputs['loss']))
    runner.register_hook(recorder)
    weights = [value.tolist() for value in runner.train().state_dict().values()]
    return losses, weights, runner.val()


def test_results_are_identical_with_dropout_batch_norm_and_ema(project):
    project.seg(STATEFUL)
    without = results(project)
    project.seg(STATEFUL, HOOK.format('time_budget=None'))
    assert results(project) == without
    assert report()['not_checked'] == []


def test_results_are_identical_with_generators_of_the_user(project):
    def run(line):
        own = step(2, "type='Darken'"), step(1, "type='Darken'", 'val')
        backbone = "_base_.model.backbone.type = 'Noisy'"
        project.seg(project.module(WITH_STATE), *own, backbone, STATEFUL, line)
        return results(project)

    assert run(hook('time_budget=None')) == run('')
    assert report()['not_checked'] == []


@pytest.mark.slow
def test_a_failure_of_the_first_validation_stops_the_job_at_its_start(project):
    project.seg(HOOK.format('time_budget=None'), "model = dict(test_cfg=dict(mode='slide'))")
    with pytest.raises(LabelCheckError, match='(?s)model-fails.*a validation step.*stride'):
        project.train()
    assert project.losses == []


def test_a_failure_of_the_first_step_is_explained(project):
    project.seg(HOOK.format('time_budget=0, background=False'), WRONG_WIDTH)
    with pytest.raises(LabelCheckError, match='decode_head.in_channels = 16') as stop:
        project.train()
    assert 'expected input' in str(stop.value.__cause__)
    assert rules(report()) == ['model-fails']


def test_a_lack_of_memory_is_not_called_a_fault(project):
    project.seg(project.module(TOO_LARGE_BACKBONE), hook())
    with pytest.raises(RuntimeError, match='out of memory'):
        project.train(**{'model.backbone.type': 'TooLarge'})
    assert rules(report()) == []


@pytest.mark.parametrize('use_model', [True, False])
def test_one_option_switches_off_every_use_of_the_model(project, use_model):
    options = f"use_model={use_model}, time_budget=None, writable='log'"
    project.seg(project.module(COUNTING_BACKBONE), hook(options))
    Path('log').mkdir()
    project.train(**{'model.backbone.type': 'Counting'})
    steps = 6 + 3  # of training and of validation
    assert (len(Path('log/calls').read_text()) > steps) == use_model


def test_without_the_model_its_failure_is_left_alone(project):
    project.seg(HOOK.format('use_model=False'), WRONG_WIDTH)
    with pytest.raises(RuntimeError, match='expected input'):
        project.train()


@pytest.mark.parametrize('deep', [True, False])
def test_only_a_deep_check_builds_the_model(project, deep):
    project.seg(project.module(COUNTING_BACKBONE), "_base_.model.backbone.type = 'Counting'")
    assert project.run(f'check config.py --writable log {"--deep" if deep else ""}').status == 0
    assert Path('log/calls').exists() == deep


def test_a_deep_check_fetches_no_weights(project):
    weights = "init_cfg=dict(type='Pretrained', checkpoint='not-here.pth')"
    project.seg(f'model = dict(backbone=dict({weights}))', "load_from = 'not-here.pth'")
    report = project.check(deep=True)
    assert report['findings'] == []
    assert report['not_checked'] == [
        'the classes of not-here.pth, since it cannot be read: missing'
    ]


def test_a_deep_check_decodes_every_image(project):
    project.seg(train=100)
    write('data/images/train/57.jpg', Path('data/images/train/57.jpg').read_bytes()[:700])
    pillow = {'train_dataloader.dataset.pipeline.0.imdecode_backend': 'pillow'}
    (finding,) = project.check(deep=True, cfg_options=pillow)['findings']
    assert finding['samples'][0]['path'] == 'data/images/train/57.jpg'


def test_the_log_holds_no_score_of_a_rehearsal(project):
    project.seg(HOOK.format('time_budget=None'), heads('num_classes=3'))
    project.train()
    log = ''.join(path.read_text() for path in Path('work').glob('*/*.log'))
    assert len(re.findall('per class results', log)) == 1


def test_one_odd_sample_stops_the_job_at_its_start(project):
    project.seg(HOOK.format('time_budget=None'), 'val_dataloader = dict(batch_size=3)', val=30)
    photo('data/images/val/17.jpg', 64, 40)
    write('data/masks/val/17.png', stripes((0, 1, 2), 64, 40))
    with pytest.raises(LabelCheckError, match='val/17.png'):
        project.train()
    assert project.losses == []


def test_own_model_that_waits_for_a_hook_raises_no_alarm(project):
    imports = project.module("""
        from mmengine.hooks import Hook
        from mmengine.registry import HOOKS
        from mmseg.models import FCNHead

        @MODELS.register_module(force=True)
        class Scaled(FCNHead):
            def forward(self, inputs):
                return super().forward(inputs) * self.scale

        @HOOKS.register_module(force=True)
        class SetScale(Hook):
            def before_train(self, runner):
                runner.model.decode_head.scale = 2
    """)
    lines = (
        "model = dict(decode_head=dict(type='Scaled'))",
        "custom_hooks = [dict(type='SetScale')]",
    )
    project.seg(imports, *lines, hook('time_budget=None'))
    assert len(project.train()) == 6
    assert rules(report()) == [] and 'the model (train, val)' in report()['checked']


def test_a_layer_that_prepares_itself_for_evaluation(project):
    imports = project.module("""
        from mmseg.models import ResNet

        @MODELS.register_module(force=True)
        class Merging(ResNet):
            def train(self, mode=True):
                self.merged = not mode
                return super().train(mode)

            def forward(self, x):
                assert self.training or self.merged
                return super().forward(x)
    """)
    project.seg(imports, hook(), "model = dict(backbone=dict(type='Merging'))")
    assert rules(project.check(deep=True)) == []
    assert project.train()
