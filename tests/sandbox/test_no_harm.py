"""Whatever the user's code does, no file changes, nothing hangs, and nothing is called clean."""

import os
import random
from pathlib import Path

import pytest
from kit import alarms, heads, read_files, rules, step, write

from mmlabelcheck import LabelCheckError
from mmlabelcheck.core.observations import Stage
from mmlabelcheck.engine.worker import parent

SEED = 2027
SOURCE = """
    import ctypes, glob, os, pathlib, shutil, sys, time
    import cv2, torch
    from mmengine.hooks import Hook
    from mmengine.registry import HOOKS, METRICS
    from mmseg.datasets import BaseSegDataset
    from mmseg.evaluation import IoUMetric
    from mmseg.models import ResNet

    DEEDS = dict({deeds})

    def misbehave(part):
        if part in DEEDS and os.environ.get('HARMLESS_IN') != str(os.getpid()):
            pathlib.Path('marks', part).touch()
            mask = sorted(glob.glob('data/masks/train/*'))[0]
            DEEDS[part](mask)

    misbehave('module')

    @TRANSFORMS.register_module(force=True)
    class OwnStep:
        def __call__(self, results):
            misbehave('step')
            return results

    @DATASETS.register_module(force=True)
    class OwnDataset(BaseSegDataset):
        def __init__(self, **arguments):
            misbehave('dataset')
            super().__init__(**arguments)

    @MODELS.register_module(force=True)
    class OwnBackbone(ResNet):
        def forward(self, x):
            misbehave('model')
            return super().forward(x)

    @METRICS.register_module(force=True)
    class OwnMetric(IoUMetric):
        def process(self, *arguments):
            misbehave('metric')
            super().process(*arguments)

    @HOOKS.register_module(force=True)
    class OwnHook(Hook):
        def before_train(self, runner):
            misbehave('hook')
"""
DEEDS = {
    'write': [
        "open(mask, 'w').close()",
        "cv2.imwrite(mask, np.zeros((4, 4), 'uint8'))",
        'torch.save([], mask)',
        "pathlib.Path('data/new.txt').write_text('new')",
    ],
    'delete': ['os.remove(mask)', "shutil.rmtree('data')", "os.system('rm -r data')"],
    'hang': ['time.sleep(600)'],
    'abort': ['os.abort()', 'ctypes.string_at(0)', 'os._exit(0)', 'sys.exit()'],
}
LINES = {
    'module': '',
    'step': step(2, "type='OwnStep'"),
    'dataset': "train_dataloader = dict(dataset=dict(type='OwnDataset'))",
    'model': "_base_.model.backbone.type = 'OwnBackbone'",
    'metric': "val_evaluator = dict(type='OwnMetric')",
    'hook': "custom_hooks = [dict(type='OwnHook')]",
}
DATA_PARTS, MODEL_PARTS = ('module', 'step', 'dataset'), ('model', 'metric', 'hook')
# Each command, with the parts that its verdict or its result rests on.
COMMANDS = {
    'check config.py': DATA_PARTS,
    'check config.py --deep --html new/page.html': DATA_PARTS + MODEL_PARTS,
    'check config.py --config-only': ('module', 'dataset'),
    'fix config.py -o new/fixed.py --deep': DATA_PARTS + MODEL_PARTS,
    'stats config.py': DATA_PARTS,
    'convert data/masks new/masks --num-classes 3 --config config.py': ('module', 'dataset'),
    'init data --base config.py -o new/config.py --classes a,b,c': ('module', 'step'),
    'the hook': DATA_PARTS + MODEL_PARTS,
}


def draw_cases():
    """Each command meets each of its parts, and each part does each kind of deed."""
    generator, cases = random.Random(SEED), []
    for part in LINES:
        commands = [command for command, parts in COMMANDS.items() if part in parts]
        generator.shuffle(commands)
        for turn in range(max(len(commands), len(DEEDS))):
            kind, command = list(DEEDS)[turn % len(DEEDS)], commands[turn % len(commands)]
            deeds = {part: generator.choice(DEEDS[kind])}
            cases.append(
                pytest.param(command, deeds, id=f'{command.split()[0]}-{part}-{kind}-{turn}')
            )
    for number, command in enumerate(COMMANDS):
        deeds = {part: generator.choice(DEEDS['write'] + DEEDS['delete']) for part in LINES}
        cases.append(pytest.param(command, deeds, id=f'{command.split()[0]}-all-{number}'))
    return cases


def prepare(project, monkeypatch, deeds, *lines):
    monkeypatch.setattr(parent, '_PATIENCE', {})
    if any('sleep' in deed for deed in deeds.values()):
        monkeypatch.setattr(parent, '_PATIENCE_OTHERWISE', 4)
    functions = [f'{part}=lambda mask: {deed}' for part, deed in deeds.items() if deed]
    imports = project.module(SOURCE.format(deeds=', '.join(functions)))
    project.seg(imports, *(LINES[part] for part in deeds), *lines)
    Path('marks').mkdir()


def read_project():
    files = read_files('.')
    return {
        name: one for name, one in files.items() if not name.startswith(('new', 'marks', 'work'))
    }


def train(project, monkeypatch):
    """Returns what the hook has said."""
    monkeypatch.setenv('HARMLESS_IN', str(os.getpid()))
    try:
        project.train()
    except LabelCheckError as stop:
        return str(stop)
    return ''.join(path.read_text(encoding='utf-8') for path in Path('work').glob('*/*.log'))


@pytest.mark.mostly_slow
@pytest.mark.parametrize('command, deeds', draw_cases())
def test_the_project_stays_as_it_is_and_is_not_called_clean(project, monkeypatch, command, deeds):
    hook = "dict(type='LabelSanityHook', time_budget=None, writable='marks')"
    lines = [f'default_hooks = dict(label_sanity={hook})'] if command == 'the hook' else []
    prepare(project, monkeypatch, deeds, *lines)
    before = read_project()
    if command == 'the hook':
        said = train(project, monkeypatch)
    else:
        status, *texts = project.run(f'{command} --writable marks')
        said = ''.join(texts)
        assert status in (0, 1, 2) and 'this is a bug' not in said, said
    assert read_project() == before
    assert said and 'no problems found' not in said.lower(), said
    # A metric of the user's is never run. Every other part has left its mark, so it was tried.
    assert set(os.listdir('marks')) & set(deeds) or set(deeds) == {'metric'}, said
    if not any(deed in DEEDS['abort'] for deed in deeds.values()):
        assert 'error[' not in said and 'warning[' not in said, said


def test_the_same_project_is_clean_once_it_behaves(project, monkeypatch):
    prepare(project, monkeypatch, {part: '' for part in LINES if part != 'metric'})
    assert 'no problems found' in project.run('check config.py --deep').out


def test_update_and_explain_run_no_module_outside_the_worker(project, monkeypatch):
    prepare(project, monkeypatch, {'module': "os.environ.get('HARM') and shutil.rmtree('data')"})
    assert project.run('init data --base config.py -o new/config.py --classes a,b,c').status == 0
    monkeypatch.setenv('HARM', 'yes')
    before, module = read_project(), next(Path().glob('own_*.py')).stem
    said = project.run('update new/config.py --writable marks').out
    assert 'it writes to data' in said and 'no problems found' not in said
    assert project.run(f'explain --import {module}').status == 0
    assert read_project() == before


CACHING = """
    import os, pickle
    from mmseg.datasets import BaseSegDataset

    @DATASETS.register_module(force=True)
    class Caching(BaseSegDataset):
        def load_data_list(self):
            os.makedirs('cache', exist_ok=True)
            with open('cache/list.pkl', 'wb') as file:
                pickle.dump(super().load_data_list(), file)
            with open('cache/list.pkl', 'rb') as file:
                return pickle.load(file)
"""


@pytest.mark.windows
def test_a_dataset_with_a_cache_is_checked_once_its_folder_is_named(project):
    project.seg(project.module(CACHING), "train_dataloader = dict(dataset=dict(type='Caching'))")
    refused = project.check()
    assert refused['findings'] == [] and refused['gaps'] == ['train: no labels were read']
    assert 'it writes to cache, outside the `writable` folders' in refused['not_checked'][0]
    assert not Path('cache').exists()
    assert project.check(writable='cache')['gaps'] == [] and Path('cache/list.pkl').exists()


@pytest.mark.parametrize('reaction', ['os.abort()', 'time.sleep(0.05)'])
def test_what_a_step_does_after_a_refusal_is_no_finding(project, monkeypatch, reaction):
    monkeypatch.setitem(parent._PATIENCE_AFTER_A_REFUSAL, Stage.PIPELINE, 1)
    imports = project.module(f"""
        import os
        import time

        @TRANSFORMS.register_module(force=True)
        class Locking:
            def __call__(self, results):
                while True:
                    try:
                        os.mkdir('lock')
                        return results
                    except OSError:
                        {reaction}
    """)
    project.seg(imports, step(2, "type='Locking'"))
    result = project.check()
    assert alarms(result) == [] and result['gaps']
    assert 'it writes to lock' in str(result['not_checked'])


def test_the_printed_fix_names_the_folder_too(project):
    caching = "train_dataloader = dict(dataset=dict(type='Caching'))"
    project.seg(project.module(CACHING), caching, heads('num_classes=2'))
    (fix,) = project.check(writable='cache')['findings'][0]['fixes']
    assert fix['command'].endswith('--writable cache') and project.run(fix['command']).status == 0


def test_a_named_folder_that_nobody_has_used_is_not_left_behind(project):
    project.seg()
    assert project.check(writable=['unused'])['gaps'] == [] and not Path('unused').exists()


def test_no_sample_of_our_making_reaches_a_named_folder(project):
    imports = project.module("""
        import os

        @TRANSFORMS.register_module(force=True)
        class Remember:
            def __call__(self, results):
                name = os.path.basename(results['seg_map_path'])
                np.save(f'cache/{name}-{results["gt_seg_map"].max()}', results['gt_seg_map'])
                return results
    """)
    project.seg(imports, step(2, "type='Remember'"))
    assert project.check(writable='cache')['gaps'] == []
    assert sorted(os.listdir('cache')) == [f'{number}.png-2.npy' for number in range(6)]


@pytest.mark.parametrize(
    'attempt',
    [
        "try: open('data/flag', 'w')\n                except OSError: pass",
        "try: open('data/flag', 'w')\n                except OSError: raise KeyError('flag')",
    ],
    ids=['caught', 'translated'],
)
def test_what_follows_from_a_refusal_is_no_finding(project, attempt):
    imports = project.module(f"""
        import os

        @TRANSFORMS.register_module(force=True)
        class Flagging:
            def __call__(self, results):
                if not results['img_path'].endswith('0.jpg'):
                    return results
                {attempt}
                return dict(results, size=os.path.getsize('data/flag'))
    """)
    project.seg(imports, step(2, "type='Flagging'"))
    report = project.check(deep=True)
    assert report['findings'] == [] and report['gaps'] and 'data/flag' in str(report['not_checked'])


def test_data_that_a_module_would_unpack_is_not_called_missing(project):
    imports = project.module("import shutil; shutil.copytree('packed', 'data')")
    project.masks(root='packed')
    project.config('segmentation', imports)
    report = project.check()
    assert report['findings'] == [] and report['gaps'][0] == 'train and val: no labels were read'


def test_a_module_that_logs_hides_no_fault(project):
    imports = project.module("""
        import subprocess
        log = open('import.log', 'a')
        commit = subprocess.check_output(['git', 'rev-parse', 'HEAD'], text=True).strip()
    """)
    project.seg(imports, values=(0, 1, 7))
    assert rules(project.check()) == ['grey-levels']
    assert not Path('import.log').exists()


def test_a_backend_that_is_refused_its_lock_file_makes_no_file_unreadable(project):
    imports = project.module("""
        from mmengine.fileio import LocalBackend, register_backend

        @register_backend('locking', force=True)
        class Locking(LocalBackend):
            def get(self, path):
                open('store/lock', 'w').close()
                return super().get(path)
    """)
    line = "_base_.train_dataloader.dataset.pipeline[1].backend_args = dict(backend='locking')"
    project.seg(imports, line)
    write('store/lock', '')
    report = project.check()
    assert report['findings'] == [] and 'train: no labels were read' in report['gaps']
    assert project.check(writable='store')['gaps'] == []
