"""Every rule fires on its fault, spares the nearest valid neighbour, and its repair works."""

import json
import re
import shlex

import pytest
from claims import prove_claimed_failure, require_known_keys
from kit import alarms, can_train, read_files, rules
from scenarios import SCENARIOS

from mmlabelcheck.rules.registry import REGISTRY

VALID_REPORTS = {}


def each(scenarios=SCENARIOS):
    return pytest.mark.parametrize('scenario', scenarios, ids=lambda one: one.build.__name__)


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
        'for a second rule, see "One cause, one finding" in docs/contributing.md'
    )
    (finding,) = [finding for finding in report['findings'] if finding['rule'] == scenario.rule]
    assert finding['severity'] == scenario.severity
    text = json.dumps(finding, ensure_ascii=False)
    assert [words for words in scenario.mentions if words not in text] == [], text
    prove_claimed_failure(project, finding)
    require_known_keys(project, finding)
    require_readable(repr(project.last_report))
    if scenario.repair == 'fix':
        (fix,) = finding['fixes']
        assert fix['verified'] and '--choose' not in fix['command']
    if scenario.repair == 'convert':
        require_working_conversions(project, finding)
    offers_a_repair = bool(list_fix_commands(alarms(report)))
    assert offers_a_repair == bool(scenario.repair), 'give the scenario its `repair`'


@each()
def test_valid_neighbour_gives_none(project, scenario):
    scenario.prepare(project, False)
    # Many scenarios have the same neighbour, which is checked once.
    key = hash((scenario.deep, *sorted(read_files('.').items())))
    report = VALID_REPORTS[key] = VALID_REPORTS.get(key) or project.check(deep=scenario.deep)
    assert alarms(report) == []
    assert scenario.rule not in [finding['rule'] for finding in report['findings']]


def list_fix_commands(findings):
    fixes = [fix['command'] for finding in findings for fix in finding['fixes']]
    conversions = [one['fix_command'] for finding in findings for one in finding['conversions']]
    return list(dict.fromkeys([*fixes, *conversions]))


def require_working_conversions(project, finding):
    originals, options = read_files('data'), []
    for conversion in finding['conversions']:
        result = project.run(conversion['command'])
        assert result.status == 0, result.err
        assert conversion['cfg_options'] in result.out
        options += shlex.split(conversion['cfg_options'])[1:]
    assert alarms(project.check(cfg_options=options)) == []
    assert originals.items() <= read_files('data').items()


@pytest.mark.slow
@each([scenario for scenario in SCENARIOS if scenario.repair])
def test_each_printed_repair_runs_and_trains(project, scenario):
    findings = alarms(scenario.report(project, True))
    revealed = [rule for finding in findings for fix in finding['fixes'] for rule in fix['reveals']]
    for command in list_fix_commands(findings):
        result = project.run(f'{command} --force')
        is_announced = any(f'error[{rule}]' in result.out for rule in revealed)
        assert result.status == is_announced, result.out + result.err
        if scenario.repair == 'fix':
            assert alarms(project.check('config_fixed.py')) == []
        if not scenario.untrainable and can_train('config_fixed.py'):
            assert project.train_and_validate('config_fixed.py')
    if scenario.repair == 'fix' and (options := findings[0]['fixes'][0]['cfg_options']):
        assert project.run(f'check config.py --strict {options}').status == 0
