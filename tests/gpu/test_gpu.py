"""What only CUDA can show. Each job is a process of its own, since an assert ruins its context."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import scenes
import torch
import trained
from kit import HOOK, heads, rules, stripes, write

import mmlabelcheck

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')

WHOLE = 'time_budget=None'
# A bilinear resize has no deterministic backward pass on CUDA, so the weights stand still.
# Any change of the data or of a generator still shows in the losses.
COMPARABLE = """
_base_.optim_wrapper.optimizer.lr = 0.0
_base_.model.decode_head.update(dropout_ratio=0.5, norm_cfg=dict(type='BN'))
"""
AMP = "_base_.optim_wrapper.type = 'AmpOptimWrapper'"
JOB = """
import json, torch
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators
allow_missing_operators()
from mmengine import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

result = dict(losses=[], error='', cause='')

class Recorder(Hook):
    def after_train_iter(self, runner, batch_idx, data_batch, outputs):
        result['losses'].append(float(outputs['loss']))

runner = Runner.from_cfg(Config.fromfile('config.py'))
result['on_the_gpu'] = next(runner.model.parameters()).is_cuda
result['backend'] = torch.distributed.is_initialized() and str(torch.distributed.get_backend())
runner.register_hook(Recorder())
try:
    runner.train()
except Exception as error:
    result.update(error=f'{type(error).__name__}: {error}', cause=str(error.__cause__))
with open('result.json', 'w') as file:
    json.dump(result, file)
"""
OWN_HEAD = """
    import torch.nn.functional as F
    from mmseg.models import FCNHead

    @MODELS.register_module(force=True)
    class Own(FCNHead):
        def loss_by_feat(self, logits, samples):
            labels = self._stack_batch_gt(samples).squeeze(1)
            logits = F.interpolate(logits, labels.shape[1:])
            return dict(loss_own=F.cross_entropy(logits, labels, ignore_index=255))
"""


def hook(options=WHOLE):
    return HOOK.format(options).splitlines()[-1]


def train(**variables):
    write('job.py', JOB)
    subprocess.run([sys.executable, 'job.py'], env={**os.environ, **variables}, timeout=300)
    result = json.loads(Path('result.json').read_text())
    os.remove('result.json')
    assert result['on_the_gpu']
    return result


def report():
    return json.loads(Path('work/mmlabelcheck.json').read_text())


@pytest.mark.parametrize('precision', ['', AMP], ids=['float32', 'amp'])
def test_losses_are_equal_with_and_without_the_hook(project, precision):
    project.seg(COMPARABLE, precision)
    plain = train()
    project.seg(COMPARABLE, precision, HOOK.format(WHOLE))
    assert train() == plain and len(set(plain['losses'])) == 6
    assert (rules(report()), report()['not_checked']) == ([], [])


@pytest.mark.skipif(torch.__version__ < '2.10', reason='an older kernel may check no label')
def test_a_label_out_of_range_makes_the_stock_loss_assert(project):
    project.seg(values=(0, 1, 7))
    assert 'device-side assert' in train(CUDA_LAUNCH_BLOCKING='1')['error']


def test_a_device_side_assert_is_prevented(project):
    project.seg(HOOK.format(WHOLE), values=(0, 1, 7))
    result = train()
    assert result['error'].startswith('LabelCheckError') and result['losses'] == []
    assert result['cause'] == 'None'


def test_a_device_side_assert_behind_an_own_loss_is_prevented_or_explained(project):
    imports = project.module(OWN_HEAD)
    project.seg(imports, heads("type='Own'"), hook(), values=(0, 1, 7))
    prevented = train()
    assert prevented['error'].startswith('LabelCheckError') and prevented['cause'] == 'None'
    no_time = hook('time_budget=0, background=False')
    project.seg(imports, heads("type='Own'"), no_time)
    write('data/masks/train/4.png', stripes((0, 1, 7)))
    explained = train(CUDA_LAUNCH_BLOCKING='1')
    assert '4.png' in explained['error'] and 'device-side assert' in explained['cause']


def test_the_worker_takes_no_memory_of_the_gpu(project):
    """Without a CUDA context, a process holds none."""
    imports = project.module("""
        import torch
        from mmseg.models import ResNet

        @MODELS.register_module(force=True)
        class Telling(ResNet):
            def forward(self, x):
                with open('log/devices.txt', 'a') as file:
                    seen = torch.cuda.is_available(), torch.cuda.is_initialized()
                    print(x.device.type, *seen, file=file)
                return super().forward(x)
    """)
    os.mkdir('log')
    project.seg(imports, "_base_.model.backbone.type = 'Telling'", hook(f"{WHOLE}, writable='log'"))
    assert not train()['error']
    lines = set(Path('log/devices.txt').read_text().splitlines())
    assert lines == {'cuda True True', 'cpu False False'}


@pytest.mark.skipif(sys.platform != 'linux', reason='NCCL needs Linux')
def test_one_nccl_rank(project):
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        port = str(probe.getsockname()[1])
    rank = dict(RANK='0', LOCAL_RANK='0', WORLD_SIZE='1', MASTER_ADDR='127.0.0.1', MASTER_PORT=port)
    lines = "launcher = 'pytorch'", 'find_unused_parameters = True', HOOK.format(WHOLE)
    project.seg(*lines)
    result = train(**rank)
    assert (result['backend'], result['error'], len(result['losses'])) == ('nccl', '', 6)
    assert report()['not_checked'] == []
    project.seg(*lines, values=(0, 1, 7))
    assert train(**rank)['error'].startswith('LabelCheckError')


def test_an_audit_gives_the_same_result_as_on_the_cpu(project):
    trained.write_squares()
    trained.edit_masks('train/5.png', trained.exchange)
    trained.train(project, HOOK.format(WHOLE))
    reports = [mmlabelcheck.audit('config.py', trained.CHECKPOINT, device=d) for d in (None, 'cpu')]
    assert [Path(one.suspects[0].image).stem for one in reports] == ['5', '5']
    assert reports[0].scores['val'].mean == pytest.approx(reports[1].scores['val'].mean, abs=0.01)


@pytest.mark.operators
def test_an_audit_of_boxes_gives_the_same_result_as_on_the_cpu(project):
    trained.write_objects()
    project.change(count=1, category_id=lambda old: old % 3 + 1)
    trained.train(project, base='detection')
    reports = [mmlabelcheck.audit('config.py', trained.CHECKPOINT, device=d) for d in (None, 'cpu')]
    assert [Path(one.suspects[0].image).stem for one in reports] == ['train0', 'train0']


def write_scenes_with_a_mistake():
    scenes.write_scenes({'train': 24, 'val': 8})
    scenes.write_config('masks')
    trained.edit_masks('train/009.png', lambda mask: mask * (mask != 3))
    return scenes.write_backbone()


def test_a_frozen_backbone_gives_the_same_result_as_on_the_cpu():
    options = dict(backbone=write_scenes_with_a_mistake(), no_cache=True)
    reports = [mmlabelcheck.audit('config.py', device=d, **options) for d in (None, 'cpu')]
    assert [Path(one.suspects[0].image).stem for one in reports] == ['009', '009']
    assert reports[0].scores['val'].mean == pytest.approx(reports[1].scores['val'].mean, abs=0.01)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason='needs two GPUs')
def test_two_gpus_share_an_audit():
    words = 'audit', 'config.py', '--backbone', write_scenes_with_a_mistake(), '--format', 'json'
    shared = json.loads(trained.run_two_ranks(*words).stdout)
    assert Path(shared['suspects'][0]['image']).stem == '009'
    assert shared['coverage']['train'] == dict(checked=24, total=24)
