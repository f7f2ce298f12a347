"""Every rule fires on its fault, spares the nearest valid neighbour, and its repair works."""

import hashlib
import json
import re
import shlex
from pathlib import Path

import pytest
from claims import prove_claimed_failure, require_known_keys
from kit import alarms, can_train, rules
from scenarios import SCENARIOS

from mmlabelcheck.rules.registry import REGISTRY


def each(repair=None):
    chosen = [scenario for scenario in SCENARIOS if repair in (None, scenario.repair)]
    return pytest.mark.parametrize('scenario', chosen, ids=lambda scenario: scenario.build.__name__)


def test_every_rule_has_a_scenario():
    # These are in test_trainers.py, test_lost_loss.py and test_deliveries.py.
    elsewhere = {'palette-read-as-grey', 'loss-not-finite', 'labels-lost'}
    assert {scenario.rule for scenario in SCENARIOS} == set(REGISTRY.rules) - elsewhere


def require_readable(text):
    lines = text.splitlines()
    assert len(lines) <= 40 and max(map(len, lines)) <= 160, text
    one_with_a_plural = r'(?<![\w,.=#])(?<!of )1 (mask|image|box|class|file|pixel|sample)e?s\b'
    assert not re.search(one_with_a_plural, text)


@each()
def test_fault_gives_one_finding(project, scenario):
    report = scenario.report(project, True)
    expected = [] if scenario.severity == 'info' else [scenario.rule]
    assert rules(report) == expected, (
        'for a second rule, see "One cause, one finding" in docs/architecture.md'
    )
    (finding,) = [finding for finding in report['findings'] if finding['rule'] == scenario.rule]
    assert finding['severity'] == scenario.severity
    text = json.dumps(finding, ensure_ascii=False)
    assert [words for words in scenario.mentions if words not in text] == [], text
    prove_claimed_failure(project, finding)
    require_known_keys(project, finding)
    require_readable(repr(project.last_report))


@each()
def test_valid_neighbour_gives_none(project, scenario):
    report = scenario.report(project, False)
    assert alarms(report) == []
    assert scenario.rule not in [finding['rule'] for finding in report['findings']]


def fixed_configs(project, findings):
    """Runs each `fix` command that the findings print, and yields the new config."""
    commands = {}
    for finding in findings:
        commands.update(dict.fromkeys(fix['command'] for fix in finding['fixes']))
        commands.update(dict.fromkeys(one['fix_command'] for one in finding['conversions']))
    for command in commands:
        result = project.run(f'{command} --force')
        assert result.status == 0, result.out + result.err
        yield 'config_fixed.py'


@each('fix')
def test_fix_repairs_it_and_trains(project, scenario):
    scenario.build(project, True)
    findings = alarms(project.check())
    (fix,) = findings[0]['fixes']
    assert fix['verified'] and '--choose' not in fix['command']
    for config in fixed_configs(project, findings):
        assert alarms(project.check(config)) == []
        if not scenario.untrainable and can_train(config):
            assert project.train_and_validate(config)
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


@pytest.mark.parametrize(
    'scenario',
    [scenario for scenario in SCENARIOS if scenario.repair != 'fix' and not scenario.untrainable],
    ids=lambda scenario: scenario.build.__name__,
)
@pytest.mark.slow
def test_every_other_fixed_config_trains(project, scenario):
    scenario.build(project, True)
    findings = alarms(project.check())
    scores = [project.train_and_validate(config) for config in fixed_configs(project, findings)]
    assert all(scores) and (scores or not scenario.repair)
