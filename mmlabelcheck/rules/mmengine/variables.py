"""Variables that a child config sets in vain."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.model.keys import is_within
from mmlabelcheck.model.report import ERROR, INFO, WARNING, Finding, Fix
from mmlabelcheck.model.setup import DeadVariable, Setup
from mmlabelcheck.model.words import brief, listed
from mmlabelcheck.rules.rule import Rule, assign

DEAD_VARIABLE = Rule(
    'variable-has-no-effect',
    """A helper variable such as num_classes, data_root, metainfo or train_pipeline changes nothing.
    A base config computes its values when it is loaded, so setting the variable again in a child or
    on the command line does not reach them. Set the nested keys. Where this is the cause of another
    finding, it appears as a note there.""",
    hides=True,
)


def with_dead_variables(setup: Setup, findings: list[Finding]) -> list[Finding]:
    findings = list(findings)
    for variable in setup.dead_variables:
        caused = [index for index, f in enumerate(findings) if _caused_by(f, variable)]
        for index in caused:
            findings[index] = _annotated(findings[index], variable)
        if not caused:
            findings.append(_on_its_own(variable))
    return findings


def _caused_by(finding: Finding, variable: DeadVariable) -> bool:
    if finding.severity == INFO or variable.setting.key.endswith('pipeline'):
        return False
    return any(is_within(s.key, target.key) for s in finding.config for target in variable.targets)


def _fix(variable: DeadVariable) -> Fix:
    setting = variable.setting
    return Fix(f'apply {setting.key} where it is used', assign(variable.targets, setting.value))


def _annotated(finding: Finding, variable: DeadVariable) -> Finding:
    setting = variable.setting
    note = (
        f'Setting the variable {setting.key} = {brief(setting.value, 40)} changes nothing, because '
        'the inherited keys already have their values.'
    )
    # Where the variable names other data or classes, it says what the user wants.
    own_first = setting.key != 'num_classes' and (not finding.fixes or finding.severity == ERROR)
    fixes = (_fix(variable),) if own_first or not finding.fixes else finding.fixes
    return replace(
        finding, notes=(*finding.notes, note), config=(*finding.config, setting), fixes=fixes
    )


def _on_its_own(variable: DeadVariable) -> Finding:
    name = variable.setting.key
    keys = listed((target.key for target in variable.targets), 3)
    message = f'the variable {name} changes nothing: the inherited value stays in {keys}'
    if variable.holds_check:
        message = (
            f'CheckLabelRange never runs: the variable {name} holds it, but no dataset uses that'
        )
    return DEAD_VARIABLE.found(
        WARNING,
        message,
        config=[variable.setting, *variable.targets],
        count=1,
        notes=['A base config is computed before its child, so the nested key has to be set too.'],
        fixes=[_fix(variable)],
    )
