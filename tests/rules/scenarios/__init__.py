"""A scenario builds a project with one fault, or its nearest valid neighbour."""

from typing import Callable, NamedTuple, Optional

import pytest
from kit import HAS_OPERATORS

SCENARIOS = []


class Scenario(NamedTuple):
    build: Callable
    rule: str
    severity: str
    mentions: tuple
    repair: Optional[str]  # 'fix', 'convert', or 'offered' for options and for a partial repair
    untrainable: Optional[str]  # why the host cannot train even the valid project here
    deep: bool  # only the model shows it
    operators: bool  # and only with an mmcv that has compiled operators

    def prepare(self, project, bad):
        if self.operators and not HAS_OPERATORS:
            pytest.skip('needs compiled operators')
        self.build(project, bad)

    def report(self, project, bad):
        self.prepare(project, bad)
        return project.check(deep=self.deep)


def fault(
    rule, severity='error', *mentions, repair=None, untrainable=None, deep=False, operators=False
):
    def register(build):
        SCENARIOS.append(
            Scenario(build, rule, severity, mentions, repair, untrainable, deep, operators)
        )

    return register


from . import (  # noqa: E402, F401
    boxes,
    contents,
    files,
    kinds,
    mask_configs,
    mask_values,
    misfits,
    observed,
    slips,
    whole_job,
)
