"""Every rule fires on its fault, spares the nearest valid neighbour, and its repair works."""

import hashlib
import json
import re
import shlex
from pathlib import Path

import pytest
from kit import alarms, rules
from PIL import Image
from scenarios import SCENARIOS, boxes, files, kinds, mask_configs, mask_values  # noqa: F401

from mmlabelcheck.rules.registry import RULES


def each(repair=None):
    chosen = [scenario for scenario in SCENARIOS if repair in (None, scenario.repair)]
    return pytest.mark.parametrize('scenario', chosen, ids=lambda scenario: scenario.build.__name__)


@pytest.fixture(autouse=True)
def pillow_limit_restored(monkeypatch):
    monkeypatch.setattr(Image, 'MAX_IMAGE_PIXELS', Image.MAX_IMAGE_PIXELS)


def test_every_rule_has_a_scenario():
    only_other_trainers = {'palette-read-as-grey'}  # in test_trainers.py
    assert {scenario.rule for scenario in SCENARIOS} == set(RULES) - only_other_trainers


@each()
def test_fault_gives_one_finding(project, scenario):
    scenario.build(project, True)
    report = project.check()
    expected = [] if scenario.severity == 'info' else [scenario.rule]
    assert rules(report) == expected, 'for a second rule, see Precedence in docs/architecture.md'
    (finding,) = [finding for finding in report['findings'] if finding['rule'] == scenario.rule]
    assert finding['severity'] == scenario.severity
    text = json.dumps(finding, ensure_ascii=False)
    assert [words for words in scenario.mentions if words not in text] == [], text


@each()
def test_valid_neighbour_gives_none(project, scenario):
    scenario.build(project, False)
    report = project.check()
    assert alarms(report) == []
    assert scenario.rule not in [finding['rule'] for finding in report['findings']]


@each('fix')
def test_fix_repairs_it(project, scenario):
    scenario.build(project, True)
    (fix,) = alarms(project.check())[0]['fixes']
    assert fix['verified']
    assert project.run('fix config.py -o fixed.py').status == 0
    assert alarms(project.check('fixed.py')) == []
    if fix['cfg_options']:
        assert project.run(f'check config.py --strict {fix["cfg_options"]}').status == 0


@each('convert')
def test_printed_conversion_repairs_it(project, scenario):
    scenario.build(project, True)
    originals = {
        path: hashlib.sha256(path.read_bytes()).digest() for path in Path('data').rglob('*.*')
    }
    options = []
    for conversion in alarms(project.check())[0]['conversions']:
        result = project.run(conversion['command'])
        assert result.status == 0, result.err
        assert conversion['cfg_options'] in result.out
        options += shlex.split(conversion['cfg_options'])[1:]
    assert alarms(project.check(cfg_options=options)) == []
    assert originals == {path: hashlib.sha256(path.read_bytes()).digest() for path in originals}


def train_and_validate(project, path):
    from mmengine import Config

    config = Config.fromfile(path)
    config.train_cfg = dict(type='IterBasedTrainLoop', max_iters=2)
    if 'score_thr' in (config.model.get('test_cfg') or ()):
        config.model.test_cfg.score_thr = 0  # without a prediction, the metric does nothing
    config.dump('short.py')
    runner = project.runner('short.py')
    runner.train()
    return runner.val()


@pytest.mark.parametrize(
    'scenario',
    [scenario for scenario in SCENARIOS if not scenario.untrainable],
    ids=lambda scenario: scenario.build.__name__,
)
def test_every_fixed_config_trains_and_validates(project, scenario, pytestconfig):
    scenario.build(project, True)
    commands = {}
    for finding in alarms(project.check()):
        commands.update(dict.fromkeys(fix['command'] for fix in finding['fixes']))
        commands.update(dict.fromkeys(one['fix_command'] for one in finding['conversions']))
    assert commands or not scenario.repair
    for command in commands:
        result = project.run(f'{command} --force')
        assert result.status == 0, result.out + result.err
        needs_operators = re.search(
            'mmdet|PointHead', Path('base.py').read_text() + Path('config.py').read_text()
        )
        if needs_operators and not pytestconfig.has_operators:
            pytest.skip('needs compiled operators')
        assert train_and_validate(project, 'config_fixed.py')


UNBUILDABLE = [scenario for scenario in SCENARIOS if scenario.rule == 'dataset-build-failed']


@pytest.mark.parametrize('scenario', UNBUILDABLE, ids=lambda scenario: scenario.build.__name__)
def test_the_host_cannot_build_what_we_call_unbuildable(project, scenario):
    def build():
        runner = project.runner(test_dataloader=None)
        return runner.train_dataloader, runner.val_dataloader

    scenario.build(project, False)
    assert all(map(len, (loader.dataset for loader in build())))
    scenario.build(project, True)
    with pytest.raises(Exception) as crash:
        build()
    assert 'mmlabelcheck' not in str(crash.traceback[-1].path)
