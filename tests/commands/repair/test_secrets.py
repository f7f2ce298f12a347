"""No secret of the config or of the environment is printed, or written into a file."""

import json
import random

import pytest
from kit import HOOK, both, read_files, step, write

from mmlabelcheck import LabelCheckError
from mmlabelcheck.commands.fix.child_config import Change, child_config
from mmlabelcheck.hosts.openmmlab.config import loading

SECRET = 'made-up-key-4711'
STORE = """
    from mmengine.fileio import LocalBackend, register_backend

    @register_backend('store', force=True)
    class Store(LocalBackend):
        def __init__(self, secret_key):
            pass

    @TRANSFORMS.register_module(force=True)
    class Remote:
        def __init__(self, login, fails=False):
            self.login, self.fails = login, fails

        def __call__(self, results):
            assert not (self.fails and '1.jpg' in results['img_path']), f'{self.login} is refused'
            return results
"""
STORAGE = "dict(backend='store', secret_key='{{$STORE:none}}')"
IN_THE_LOADER = f'_base_.train_dataloader.dataset.pipeline[0].backend_args = {STORAGE}'
TOO_EARLY = step(1, "type='CheckLabelRange'")
FAULTS = {
    'a step is moved': [IN_THE_LOADER, TOO_EARLY],
    'another step has it': [step(2, "type='Remote', login='{{$STORE:none}}'"), TOO_EARLY],
    'the loader is gone': [
        IN_THE_LOADER,
        '_base_.train_dataloader.dataset.pipeline.pop(1) and None',
    ],
    'an error quotes it': [step(2, "type='Remote', login='{{$STORE_KEY:none}}', fails=True")],
    'a variable is unused': [
        f"train_pipeline = [dict(type='LoadImageFromFile', backend_args={STORAGE}), "
        "dict(type='LoadAnnotations'), dict(type='CheckLabelRange'), dict(type='PackSegInputs')]"
    ],
}


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv('STORE', SECRET)


def find_secret(folder='.'):
    return [name for name, data in read_files(folder).items() if data and SECRET.encode() in data]


@pytest.mark.slow
@pytest.mark.parametrize('fault', FAULTS)
def test_no_command_shows_or_writes_it(project, monkeypatch, fault):
    if 'quotes' in fault:
        monkeypatch.setenv('STORE_KEY', SECRET)
    project.seg(project.module(STORE), *FAULTS[fault])
    report = project.run('check config.py --format json --html page.html').out
    assert any(one['severity'] != 'info' for one in json.loads(report)['findings'])
    said = [project.run(one) for one in ('check config.py', 'fix config.py -o new.py')]
    assert SECRET not in str([report, said]) and find_secret() == []


@pytest.mark.parametrize('login, is_whole', [('guest', True), ('{{$STORE:none}}', False)])
def test_the_json_gives_a_whole_list_only_if_the_config_spells_it_out(project, login, is_whole):
    project.seg(project.module(STORE), step(2, f"type='Remote', login='{login}'"), TOO_EARLY)
    (fix,) = project.check()['findings'][0]['fixes']
    assert list(fix['set']) == (['train_dataloader.dataset.pipeline'] if is_whole else [])
    assert [edit['action'] for edit in fix['edits']] == ([] if is_whole else ['move'])


@pytest.mark.mostly_slow
@pytest.mark.parametrize('name', ['MY_TOKEN', 'PGPASSWORD', 'DB_PASS'])
@pytest.mark.parametrize(
    'line',
    [
        "train_dataloader = dict(dataset=dict(data_root='data/{{$NAME:none}}'))",
        "assert 0, 'bad key {{$NAME:none}}'",
        "storage = dict(key='VALUE' a=1)",
    ],
)
def test_no_path_and_no_load_error_shows_it(project, monkeypatch, name, line):
    value = f'value-of-{name}-{len(line)}'  # No other test has taught it to this process.
    monkeypatch.setenv(name, value)
    project.seg(line.replace('NAME', name).replace('VALUE', value))
    said = project.run('check config.py')
    assert said.status and value not in said.out + said.err


def test_the_fixed_config_still_has_it(project):
    project.seg(project.module(STORE), IN_THE_LOADER, TOO_EARLY)
    assert project.run('fix config.py -o new.py').status == 0
    steps = loading.load('new.py').train_dataloader.dataset.pipeline
    assert [one.type for one in steps[:3]] == [
        'LoadImageFromFile',
        'LoadAnnotations',
        'CheckLabelRange',
    ]
    assert steps[0].backend_args.secret_key == SECRET


def test_the_hook_writes_it_nowhere(project, monkeypatch, tmp_path_factory):
    from mmlabelcheck.engine.worker import parent

    stored, stop = [], parent._stop

    def look_before_it_goes(popen, folder, *others):
        stored.extend(find_secret(folder))
        stop(popen, folder, *others)

    monkeypatch.setattr(parent, '_stop', look_before_it_goes)
    project.seg(HOOK.format('time_budget=None'), both('reduce_zero_label=True'))
    with pytest.raises(LabelCheckError):
        project.train()
    assert stored == [] and [name for name in find_secret() if 'mmlabelcheck' in name] == []


def make_step(generator):
    kind = generator.choice('ABCD')
    if generator.random() < 0.3:
        return dict(type=kind, backend_args=dict(key=SECRET))
    return dict(type=kind, **{name: generator.randrange(2) for name in generator.sample('xyz', 2)})


@pytest.mark.parametrize('seed', range(40))
def test_the_edits_of_a_list_give_exactly_the_new_list(seed):
    generator = random.Random(seed)
    old = [make_step(generator) for _ in range(generator.randint(1, 6))]
    added = [make_step(generator) for _ in range(generator.randint(0, 2))]
    new = generator.sample(old + added, generator.randint(1, len(old + added)))
    kind = generator.choice([list, tuple])
    tree = dict(data=dict(pipeline=kind(old)), storage=dict(backend_args=dict(key=SECRET)))
    write('base.py', '\n'.join(f'{name} = {value!r}' for name, value in tree.items()))
    change = Change('A change.', {'data.pipeline': new})
    text = write('new.py', child_config(tree, 'base.py', 'new.py', [change], False)).read_text()
    assert list(loading.make_tree(loading.load('new.py'))['data']['pipeline']) == new
    assert SECRET not in text
