"""Any kind of job gets the whole check from its worker, and comes to no harm."""

import copy
import importlib
import json
import os
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from kit import HOOK, alarms, both, heads, rules, step, stripes, unformatted_config, write

from mmlabelcheck import LabelCheckError, LabelSanityHook
from mmlabelcheck.core.observations import Stage
from mmlabelcheck.engine.plan import Depth, Plan
from mmlabelcheck.engine.worker import parent as worker
from mmlabelcheck.plugin import supervisor

WHOLE = 'time_budget=None'
# Like a job on a GPU, it leaves the CPUs to the worker for most of each step.
ENDLESS = """
train_cfg = dict(max_iters=2000, val_interval=9999)
custom_hooks = [dict(type='Idle')]
"""
IDLE = """
    import time
    from mmengine.hooks import Hook
    from mmengine.registry import HOOKS

    @HOOKS.register_module(force=True)
    class Idle(Hook):
        def after_train_iter(self, *arguments, **keywords):
            time.sleep(0.1)
"""
SCRIPT = """
from mmlabelcheck.hosts.openmmlab.runtime.intrusions import allow_missing_operators
allow_missing_operators()
from mmengine import Config
from mmengine.runner import Runner
from mmseg.registry import DATASETS, MODELS, TRANSFORMS

with open('starts.txt', 'a') as starts:
    starts.write('start')
config = Config.fromfile('config.py')
{}
Runner.from_cfg(config).train()
"""
BACKBONE = """
    import os, sys, time
    from mmseg.models import ResNet

    @MODELS.register_module(force=True)
    class Own(ResNet):
        def forward(self, x):
            in_the_job = 'kit' in sys.modules
            {}
            return super().forward(x)
"""
OWN_BACKBONE = "_base_.model.backbone.type = 'Own'"


def hook(options=WHOLE):
    return HOOK.format(options).splitlines()[-1]


def report():
    return json.loads(Path('work/mmlabelcheck.json').read_text())


def log():
    return ''.join(path.read_text(encoding='utf-8') for path in Path('work').glob('*/*.log'))


def run_script(source='', command=('job.py',), **variables):
    """It has no main guard, like a notebook."""
    write('job.py', SCRIPT.format(textwrap.dedent(source)))
    done = subprocess.run(
        [sys.executable, *command],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        errors='replace',
    )
    assert Path('starts.txt').read_text() == 'start'
    return done


def workers():
    children = psutil.Process().children(recursive=True)
    commands = [one.as_dict(['cmdline'])['cmdline'] or () for one in children if one.is_running()]
    return [words for words in commands if 'mmlabelcheck.engine.worker.main' in words]


NOTEBOOK = """
    import functools
    from mmseg.datasets import BaseSegDataset, LoadAnnotations

    STEP = 50

    @TRANSFORMS.register_module()
    class Divide:
        def __call__(self, results):
            return dict(results, gt_seg_map=results['gt_seg_map'] // STEP)

    load = LoadAnnotations._load_seg_map

    @functools.wraps(load)
    def load_half(self, results):
        load(self, results)
        results['gt_seg_map'] //= 2

    LoadAnnotations._load_seg_map = load_half
    BaseSegDataset.METAINFO = dict(classes=('x', 'y', 'z'))
    for loader in (config.train_dataloader, config.val_dataloader):
        del loader.dataset.metainfo
        loader.dataset.pipeline.insert(2, dict(type='Divide'))
"""


@pytest.mark.windows
@pytest.mark.slow
@pytest.mark.parametrize('command', [['job.py'], ['-c', 'import job']])
def test_what_a_script_defines_and_patches_reaches_the_worker(project, command):
    project.seg(HOOK.format(WHOLE), values=(0, 100, 200))
    done = run_script(NOTEBOOK, command)
    assert done.returncode == 0, done.stderr
    assert (rules(report()), report()['gaps']) == ([], [])
    assert report()['labels']['val']['classes'] == ['x', 'y', 'z']
    assert report()['best_scores'] and 'the model' not in str(report()['not_checked'])


def test_a_class_that_cannot_be_handed_over_is_named_and_the_labels_are_read(project):
    from threading import Lock

    from mmengine.registry import TRANSFORMS

    lock = Lock()

    @TRANSFORMS.register_module(force=True)
    class Locked:
        def __call__(self, results):
            with lock:
                return results

    project.seg(HOOK.format(WHOLE), step(2, "type='Locked'"))
    assert len(project.train()) == 6
    assert report()['coverage']['train'] == dict(checked=6, total=6)
    assert 'Locked cannot be handed to another process' in str(report()['not_checked'])
    checked = project.check()
    assert checked['findings'] == [] and checked['coverage']['train']['checked'] == 6
    assert 'Locked cannot be handed to another process' in str(checked['not_checked'])


def test_a_dataset_that_only_the_job_can_build_is_judged_as_the_job_has_it(project):
    imports = project.module("""
        import sys
        from mmseg.datasets import BaseSegDataset

        @DATASETS.register_module(force=True)
        class Filtered(BaseSegDataset):
            def filter_data(self):
                left_out = '4.jpg' if 'kit' in sys.modules else 'nothing'
                return [one for one in self.data_list if left_out not in one['img_path']]
    """)
    project.seg(imports, hook(), both("type='Filtered'"))
    write('data/masks/train/4.png', stripes((0, 77)))
    assert len(project.train()) == 6
    assert report()['coverage']['train'] == dict(checked=5, total=5)
    assert 'only the job itself can build train_dataloader' in report()['not_checked'][-1]


def test_importing_a_module_again_destroys_no_file_of_the_job(project):
    imports = project.module("""
        import os, pathlib, shutil

        shutil.rmtree('out', ignore_errors=True)
        pathlib.Path('out').mkdir()
        os.makedirs(f'runs/{len(list(pathlib.Path().glob("runs/*")))}')
        log = open('out/log.txt', 'w', buffering=1)
    """)
    project.seg(imports, hook())
    runner = project.runner()
    write('out/log.txt', 'of the job')
    runner.train()
    assert (Path('out/log.txt').read_text(), os.listdir('runs')) == ('of the job', ['0'])
    (note,) = report()['not_checked']
    assert 'since it writes to out' in note and 'the model (train, val)' in report()['checked']


@pytest.mark.parametrize('stem, severities', [(2, []), (7, ['error'])])
def test_what_a_script_sets_in_its_modules_reaches_the_worker(
    project, monkeypatch, stem, severities
):
    monkeypatch.setenv('DIVISOR', 'unset')
    imports = project.module("""
        import os
        from mmseg.datasets import BaseSegDataset

        TABLE = {0: 0}
        importer = os.getpid()
        os.environ['DIVISOR'] = '1'

        @DATASETS.register_module(force=True)
        class Named(BaseSegDataset):
            METAINFO = dict(classes=('only',))

        @TRANSFORMS.register_module(force=True)
        class Look:
            def __call__(self, results):
                assert importer == os.getpid()
                stored = results['gt_seg_map'] // int(os.environ['DIVISOR'])
                return dict(results, gt_seg_map=np.vectorize(TABLE.get)(stored).astype('uint8'))
    """)
    steps = step(2, "type='Look'"), step(2, "type='Look'", 'val')
    own = both("type='Named', metainfo=None")
    project.seg(imports, hook(f"{WHOLE}, fail_on='never'"), *steps, own, values=(0, 100, 200))
    module = importlib.import_module(next(Path().glob('own_*.py')).stem)
    module.TABLE.update({10: 1, 20: stem})
    module.Named.METAINFO = dict(classes=('x', 'y', 'z'))
    os.environ['DIVISOR'] = '10'
    with suppress(IndexError):
        project.train()
    for found in (report(), project.check()):
        assert [finding['severity'] for finding in alarms(found)][:1] == severities
    assert report()['labels']['val']['classes'] == ['x', 'y', 'z']


def test_the_loaders_that_a_runner_is_given_count_and_not_its_config(project):
    from mmengine.runner import Runner

    project.seg(values=(0, 60, 120))
    project.masks(root='sound')
    config = unformatted_config('config.py')
    loader = copy.deepcopy(config.train_dataloader)
    loader.dataset.data_root = 'sound'
    given = {name: config[name] for name in ('train_cfg', 'optim_wrapper', 'default_scope')}
    hooks = [LabelSanityHook(time_budget=None)]
    Runner(config.model, 'work', loader, custom_hooks=hooks, cfg=config, **given).train()
    assert (rules(report()), report()['not_checked']) == ([], [])


def test_a_job_that_was_stopped_late_is_checked_again(project):
    project.seg(project.module(IDLE), hook('time_budget=0'), ENDLESS)
    write('data/masks/val/1.png', stripes((0, 77)))
    runner = project.runner()
    for _ in range(2):
        with pytest.raises(LabelCheckError, match='1.png'):
            runner.train()


def test_code_that_the_config_runs_counts(project):
    write('sets_up.py', 'import builtins; builtins.is_set_up = True')
    imports = project.module("""
        @TRANSFORMS.register_module(force=True)
        class Needy:
            def __call__(self, results):
                return is_set_up and results
    """)
    project.seg(imports, hook(), step(2, "type='Needy'"), "__import__('sets_up') and None")
    project.train()
    assert report()['not_checked'] == []


@pytest.mark.slow
@pytest.mark.windows
def test_a_fault_in_the_files_stops_the_job_even_if_the_worker_has_no_torch(project):
    block = "import sys\nif sys.argv[0] == '-m': sys.modules['torch'] = None"
    write('blocked/sitecustomize.py', block)
    project.seg(HOOK.format(WHOLE), both('reduce_zero_label=True'))
    path = os.pathsep.join(filter(None, ['blocked', os.environ.get('PYTHONPATH')]))
    done = run_script(PYTHONPATH=path)
    assert 'LabelCheckError' in done.stderr, done.stderr
    assert (rules(report()), report()['findings'][0]['fixes']) == (['reduce-zero-drops-class'], [])
    assert 'the fixes, since' in Path('work/mmlabelcheck.html').read_text(encoding='utf-8')


@pytest.mark.slow
@pytest.mark.fresh_worker
@pytest.mark.windows
def test_a_late_error_stops_the_job_and_its_worker(project):
    project.seg(
        project.module(IDLE),
        hook('time_budget=0'),
        ENDLESS,
        "model = dict(test_cfg=dict(mode='slide'))",
    )
    with pytest.raises(LabelCheckError, match='a validation step'):
        project.train()
    assert project.losses and not workers()
    assert (rules(report()), report()['gaps']) == (['model-fails'], [])


def test_the_report_and_the_log_are_completed_while_the_job_trains(project):
    project.seg(project.module(IDLE), hook('time_budget=0'), ENDLESS, heads('num_classes=19'))
    runner = project.runner()
    from mmengine.hooks import Hook

    class StopWhenChecked(Hook):
        def after_train_iter(self, runner, **others):
            runner.train_loop.stop_training = not report()['not_checked']

    runner.register_hook(StopWhenChecked())
    runner.train()
    assert (rules(report()), report()['gaps']) == (['head-too-large'], [])
    assert log().count('the check goes on') == log().count('warning[head-too-large]') == 1


@pytest.mark.fresh_worker
@pytest.mark.windows
@pytest.mark.parametrize(
    'options, cause',
    [('time_budget=0', 'the job ended first'), ('time_budget=0, background=False', 'time ran out')],
)
def test_a_worker_that_hangs_ends_with_the_job_or_the_budget(project, options, cause):
    source = BACKBONE.format('in_the_job or time.sleep(600)')
    project.seg(project.module(source), OWN_BACKBONE, hook(options))
    assert len(project.train()) == 6
    assert cause in report()['not_checked'][-1] and not workers()


@pytest.mark.fresh_worker
def test_the_worker_ends_with_a_job_that_fails(project):
    source = BACKBONE.format("time.sleep(600 * (not in_the_job)); raise MemoryError('full')")
    project.seg(project.module(source), OWN_BACKBONE, hook('time_budget=0'))
    with pytest.raises(MemoryError):
        project.train()
    assert not workers()


@pytest.mark.slow
@pytest.mark.parametrize(
    'action, cause', [('time.sleep(600)', 'the time ran out'), ('os._exit(9)', 'exit status 9')]
)
def test_a_model_that_ends_the_worker_costs_only_its_trial(project, monkeypatch, action, cause):
    monkeypatch.setitem(worker._PATIENCE, Stage.TRAINING, 1)
    project.seg(project.module(BACKBONE.format(f'in_the_job or {action}')), OWN_BACKBONE, hook())
    assert len(project.train()) == 6
    (note,) = report()['not_checked']
    assert note.startswith('the model, since') and cause in note and report()['best_scores']


@pytest.mark.slow
def test_a_model_that_is_too_slow_to_try_does_not_cost_the_fix(project, monkeypatch):
    monkeypatch.setattr(supervisor, '_SECONDS_FOR_THE_FIX', 8)
    source = BACKBONE.format('in_the_job or time.sleep(600)')
    project.seg(project.module(source), OWN_BACKBONE, heads('num_classes=2'), hook())
    with pytest.raises(LabelCheckError, match='not tried on the model'):
        project.train()
    (finding,) = report()['findings']
    assert [(fix['verified'], fix['tested']) for fix in finding['fixes']] == [(True, False)]


def test_only_the_job_calls_its_model(project):
    source = BACKBONE.format("open(f'log/{in_the_job}', 'a').write('.')")
    project.seg(project.module(source), OWN_BACKBONE, hook(f"{WHOLE}, writable='log'"))
    Path('log').mkdir()
    project.train()
    assert len(Path('log/True').read_text()) == 6 + 3 and Path('log/False').exists()


@pytest.mark.slow
def test_a_model_that_trains_only_in_the_job_raises_no_alarm(project):
    source = BACKBONE.format("assert in_the_job, 'a quirk of the CPU'")
    project.seg(project.module(source), OWN_BACKBONE, hook(f"{WHOLE}, fail_on='warning'"))
    assert len(project.train()) == 6
    assert 'a quirk of the CPU' in report()['not_checked'][0]


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    'text',
    [
        'CUDA error: no kernel image is available for execution on the device',
        'NCCL error in: ProcessGroupNCCL.cpp:1275, unhandled system error',
        'cuDNN error: CUDNN_STATUS_NOT_INITIALIZED',
        'CUDA out of memory. Tried to allocate 2.00 GiB',
        'CUDA error: device-side assert triggered',  # the labels are sound
    ],
)
def test_a_fault_of_the_machine_passes_unchanged(project, text):
    source = BACKBONE.format(f'if in_the_job: raise RuntimeError({text!r})')
    project.seg(project.module(source), OWN_BACKBONE, hook())
    with pytest.raises(RuntimeError) as failure:
        project.train()
    assert str(failure.value) == text and rules(report()) == []


@pytest.mark.parametrize('options', [WHOLE, 'time_budget=0, background=False'])
def test_a_device_side_assert_in_a_later_step_is_explained_by_the_labels(project, options):
    imports = project.module("""
        import sys
        from mmseg.models import FCNHead

        @MODELS.register_module(force=True)
        class OnAGpu(FCNHead):
            def loss_by_feat(self, logits, samples):
                if 'kit' not in sys.modules or self._stack_batch_gt(samples).max() == 7:
                    raise RuntimeError('CUDA error: device-side assert triggered')
                return super().loss_by_feat(logits, samples)
    """)
    project.seg(imports, heads("type='OnAGpu'"), hook(options))
    write('data/masks/train/4.png', stripes((0, 1, 7)))
    with pytest.raises(LabelCheckError, match=r'(?s)(?=.*4\.png).*likely cause of the') as stop:
        project.train()
    assert project.losses and 'device-side assert' in str(stop.value.__cause__)


@pytest.mark.windows
def test_a_backend_of_the_user_is_called_from_the_main_thread_only(project):
    imports = project.module("""
        import threading
        from mmengine.fileio import LocalBackend, register_backend

        @register_backend('single', force=True)
        class OneHandle(LocalBackend):
            def get(self, path):
                with open('log/threads.txt', 'a') as file:
                    print(threading.current_thread().name, file=file)
                return super().get(path)
    """)
    loaders = [
        f"_base_.{split}_dataloader.dataset.pipeline[{at}].backend_args = dict(backend='single')"
        for split in ('train', 'val')
        for at in (0, 1)
    ]
    project.seg(imports, *loaders, hook(f"{WHOLE}, workers=4, writable='log'"), train=40)
    Path('log').mkdir()
    project.train()
    project.check(html='page.html', workers=4, writable='log')
    assert report()['coverage']['train']['checked'] == 40
    assert set(Path('log/threads.txt').read_text().split()) == {'MainThread'}


def test_augmentation_at_test_time(project):
    project.seg(
        HOOK.format(WHOLE),
        """
        _base_.model = dict(type='SegTTAModel', module=dict(_base_.model))
        flips = [dict(type='RandomFlip', prob=0.0), dict(type='RandomFlip', prob=1.0)]
        variants = [flips, [dict(type='LoadAnnotations')], [dict(type='PackSegInputs')]]
        steps = [dict(type='LoadImageFromFile'), dict(type='TestTimeAug', transforms=variants)]
        test_dataloader = dict(_base_.val_dataloader)
        test_dataloader['dataset'] = dict(_base_.val_dataloader.dataset, pipeline=steps)
        test_evaluator = dict(type='IoUMetric')
        test_cfg = dict()
        """,
    )
    assert 'mIoU' in project.runner().test()
    assert rules(report()) == [] and 'the model' not in str(report()['not_checked'])


@pytest.mark.slow
@pytest.mark.parametrize(
    'norm, ranks, stops', [('SyncBN', 2, False), ('SyncBN', 1, True), ('BN', 2, True)]
)
def test_a_last_batch_of_one_is_valid_only_under_syncbn_on_several_ranks(
    project, norm, ranks, stops
):
    from mmlabelcheck.engine.options import Options
    from mmlabelcheck.plugin.job_worker import JobWorker

    head = f"dict(type='PSPHead', pool_scales=(1, 2), norm_cfg=dict(type={norm!r}))"
    project.seg(
        f'model = dict(decode_head={head})',
        "train_dataloader = dict(sampler=dict(type='DefaultSampler'))",
        "train_cfg = dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=1)",
        train=5,
    )
    own = JobWorker(project.runner(), ['train'], ranks)
    own.start(Options(), Plan(Depth.MODEL, is_for_a_job=True, stops_on=['error']))
    while own.receive(until=float('inf')):
        pass
    own.close()
    assert (own.report('').ok, own.report('').not_checked) == (not stops, ())
    (finding,) = project.check(deep=True)['findings']
    assert finding['severity'] == ('warning' if norm == 'SyncBN' else 'error')


def test_val_is_read_before_a_large_annotation_file(project):
    from mmlabelcheck.engine.options import Options
    from mmlabelcheck.plugin.job_worker import JobWorker

    project.coco()
    with project.edit() as document:
        document['info'] = dict(padding=' ' * 2**24)
    runner = project.runner()
    assert runner.train_loop and runner.val_loop
    own = JobWorker(runner, ['train', 'val'], 1)
    own.start(Options(), Plan(is_for_a_job=True, stops_on=['error']))
    coverages = []
    while own.receive(until=float('inf')):
        coverages.append(dict(own.latest.report.coverage))
    own.close()
    assert coverages[0] == dict(val=(3, 3)) and coverages[-1] == dict(train=(6, 6), val=(3, 3))
