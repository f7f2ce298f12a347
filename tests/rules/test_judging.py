"""The registry, and the precedence among findings."""

import importlib
import pkgutil
from dataclasses import replace

import pytest

import mmlabelcheck.auditing.rules
import mmlabelcheck.rules
from mmlabelcheck.auditing.rules.registry import ALL_RULES, TRAINED_REGISTRY
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.scan_results import ScanResults
from mmlabelcheck.core.setup import Setup
from mmlabelcheck.rules.judging import Check, FirstCause, Registry, judge
from mmlabelcheck.rules.registry import REGISTRY, RULE_NAMES
from mmlabelcheck.rules.rule import Rule

NOTHING = Evidence(Setup(), ScanResults())
FIRE = Rule('fire', 'It burns.', example='A pan.', repair='Cover it.', hides=['smoke'])
SMOKE = Rule('smoke', 'It smells.', example='Toast.', repair='Open a window.')


def finding(rule):
    return rule.found('error', rule.summary)


def giving(*results, emits=(FIRE, SMOKE)):
    return Check(lambda evidence: iter(results), 'the stove', emits)


def reported(registry, *silenced):
    return [one.rule for one in judge(NOTHING, registry, silenced).findings]


def test_every_check_and_rule_in_the_package_is_registered():
    packages = mmlabelcheck.rules, mmlabelcheck.auditing.rules
    found = [one for p in packages for one in pkgutil.walk_packages(p.__path__, f'{p.__name__}.')]
    things = [thing for one in found for thing in vars(importlib.import_module(one.name)).values()]
    checks = {thing.run.__name__ for thing in things if isinstance(thing, Check)}
    assert checks == {one.run.__name__ for one in (*REGISTRY.checks, *TRAINED_REGISTRY.checks)}, (
        'list the module in rules/registry.py'
    )
    assert {thing.name for thing in things if isinstance(thing, Rule)} == set(ALL_RULES)
    assert set(ALL_RULES) == set(RULE_NAMES)


def test_doubled_names_are_refused():
    with pytest.raises(ValueError, match="two rules are named 'fire'"):
        Registry([giving(), giving(emits=[Rule('fire', 'Another.', example='', repair='')])])


def test_unknown_names_are_refused():
    with pytest.raises(ValueError, match="'flame', which no check emits"):
        Registry([giving(emits=[replace(FIRE, hides=['flame'])])])


def test_rules_may_not_hide_each_other():
    with pytest.raises(ValueError, match='hide each other'):
        Registry([giving(emits=[FIRE, replace(SMOKE, hides=['fire'])])])


def test_a_warning_that_hides_an_error_becomes_one():
    glow = Rule('glow', 'It glows.', '', '', hides_if={'smoke': lambda cause, symptom: True})
    results = glow.found('warning', 'It glows.'), finding(SMOKE)
    (kept,) = judge(NOTHING, Registry([giving(*results, emits=[glow, SMOKE])])).findings
    assert (kept.rule, kept.severity) == ('glow', 'error')


def test_a_check_emits_only_what_it_declares():
    with pytest.raises(ValueError, match='emits fire, which it does not declare'):
        reported(Registry([giving(finding(FIRE), emits=[SMOKE])]))


@pytest.mark.parametrize(
    'registry',
    [
        Registry([giving(finding(SMOKE), finding(FIRE))]),
        Registry([giving(FirstCause([None, finding(FIRE), finding(SMOKE)]))]),
    ],
    ids=['across checks', 'within a check'],
)
def test_a_cause_hides_its_symptom_unless_it_is_silenced(registry):
    assert reported(registry) == ['fire']
    assert reported(registry, 'fire') == ['smoke']
    assert reported(registry, 'smoke') == ['fire']


def test_a_check_that_crashes_costs_only_itself(monkeypatch):
    monkeypatch.delenv('MMLABELCHECK_DEBUG')
    broken = Check(lambda evidence: 1 / 0, 'the chimney', [SMOKE])
    judgement = judge(NOTHING, Registry([broken, giving(finding(FIRE))]))
    assert [one.rule for one in judgement.findings] == ['fire']
    (note,) = judgement.not_checked
    assert (note.what, note.is_gap) == ('the chimney', True) and 'ZeroDivisionError' in note.why
