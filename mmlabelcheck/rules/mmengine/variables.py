"""Variables that a child config sets in vain."""

from __future__ import annotations

from dataclasses import replace

from mmlabelcheck.core.keys import is_within
from mmlabelcheck.core.outcome import Evidence
from mmlabelcheck.core.report import ERROR, INFO, WARNING, Finding, Fix
from mmlabelcheck.core.words import brief, listed
from mmlabelcheck.labels.patches import assign
from mmlabelcheck.rules.judging import Results, check
from mmlabelcheck.rules.rule import Rule


def _add_to_its_effect(finding: Finding, of_variable: Finding) -> Finding | None:
    """Join it to a finding about the keys that the variable was meant to set."""
    variable, *targets = of_variable.config
    if finding.severity == INFO or variable.key.endswith('pipeline'):
        return None
    if not any(is_within(own.key, target.key) for own in finding.config for target in targets):
        return None
    note = (
        f'Setting the variable {variable.key} = {brief(variable.value, 40)} changes nothing, '
        'because the inherited keys already have their values.'
    )
    fixes = finding.fixes
    # Where the variable names other data or classes, it says what the user wants.
    if not fixes or (variable.key != 'num_classes' and finding.severity == ERROR):
        fixes = of_variable.fixes
    return replace(
        finding, notes=(*finding.notes, note), config=(*finding.config, variable), fixes=fixes
    )


VARIABLE_HAS_NO_EFFECT = Rule(
    'variable-has-no-effect',
    """A helper variable such as num_classes, data_root, metainfo or train_pipeline changes nothing.
    A base config computes its values when it is loaded, so setting the variable again in a child or
    on the command line does not reach them. Set the nested keys. Where this is the cause of another
    finding, it appears as a note there.""",
    example='A child config has only num_classes = 3.',
    repair='Write model = dict(decode_head=dict(num_classes=3)).',
    blocks_checks=True,
    join=_add_to_its_effect,
)


@check("the config's variables", emits=[VARIABLE_HAS_NO_EFFECT])
def check_variables_without_effect(evidence: Evidence) -> Results:
    for variable in evidence.setup.dead_variables:
        name = variable.setting.key
        if variable.holds_check:
            message = (
                f'CheckLabelRange never runs: the variable {name} holds it, '
                'but no dataset uses that'
            )
        else:
            keys = listed((target.key for target in variable.targets), 3)
            message = f'the variable {name} changes nothing: the inherited value stays in {keys}'
        patch = assign(variable.targets, variable.setting.value)
        yield VARIABLE_HAS_NO_EFFECT.found(
            WARNING,
            message,
            config=[variable.setting, *variable.targets],
            count=1,
            notes=[
                'A base config is computed before its child, so the nested key has to be set too.'
            ],
            fixes=[Fix(f'apply {name} where it is used', patch)],
        )
